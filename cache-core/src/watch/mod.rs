//! Keeping a key current.

mod watchers;

pub(crate) use self::watchers::{News, Watchers};
