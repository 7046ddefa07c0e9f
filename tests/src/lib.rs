//! What the test suites share.

mod memory_store;
mod rig;

pub use memory_store::{MemoryStore, Op};
pub use rig::{Answer, Origin, Pending, Rig, secs, settle};
