//! The ways through the layer for a request that is not a fresh hit.

pub(crate) mod exchange;
#[cfg(feature = "tonic")]
pub(crate) mod grpc;
pub(crate) mod uncacheable;
pub(crate) mod write;
