//! Changing what is cached: putting a response in, giving it up, and waiting for the store to hear.

mod candidate;
mod change;
mod give_up;
mod lease;
mod placement;
mod repay;

pub(crate) use self::candidate::Candidate;
pub(crate) use self::change::Change;
pub(crate) use self::give_up::Claimed;
pub(crate) use self::repay::{owe, try_to_repay};
