//! What the test suites share.

mod memory_store;
mod rig;

pub use memory_store::{MemoryStore, Op};
pub use rig::{Answer, Origin, Pending, Rig, secs, settle};

/// The manual's samples, compiled and run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/cache.md")]
    mod cache {}
    #[doc = include_str!("../../docs/invalidation.md")]
    mod invalidation {}
    #[doc = include_str!("../../docs/observability.md")]
    mod observability {}
    #[doc = include_str!("../../docs/personal-data.md")]
    mod personal_data {}
    #[doc = include_str!("../../docs/stores.md")]
    mod stores {}
    #[doc = include_str!("../../docs/testing.md")]
    mod testing {}
}
