//! Putting a response into storage, or giving it up.

mod candidate;
mod give_up;
mod lease;
mod placement;

pub(crate) use self::candidate::Candidate;
pub(crate) use self::give_up::Claimed;
