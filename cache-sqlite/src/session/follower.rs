//! Passing other processes' changes on to this one's caches.
//!
//! Invariants:
//! - Every transaction catches up before it answers, so an answer is as new as `seen`, and only
//!   later changes concern it.
//! - Every key that memory may hold, or be loading, is in `keys`, unless that has overflowed.
//! - Reports wait for the end of the transaction, since they run the user's listeners.

use std::collections::HashSet;

use cache_core::store::{Digest, Subscribers};
use rusqlite::Connection;

use crate::error::Result;
use crate::tables::changes::{self, Change};

const MAX_KEYS: usize = 50_000;

pub(super) struct Follower {
    subscribers: Subscribers,
    seen: Option<i64>,
    /// A needless report would keep a load in flight, such as the one that waited for that very
    /// change, out of memory. `None` stands for all keys.
    keys: Option<HashSet<Digest>>,
    reports: Vec<Change>,
}

impl Follower {
    pub(super) fn new(subscribers: Subscribers) -> Self {
        Self {
            subscribers,
            seen: None,
            keys: Some(HashSet::new()),
            reports: Vec::new(),
        }
    }

    /// Returns the number of the last change.
    pub(super) fn catch_up(&mut self, db: &Connection) -> Result<i64> {
        let last = changes::last(db)?;
        if let Some(seen) = self.seen.filter(|&seen| seen != last) {
            for change in changes::between(db, seen, last)? {
                self.note(change);
            }
        }
        self.seen = Some(last);
        Ok(last)
    }

    /// Passes over this store's own changes, once they are committed.
    pub(super) fn skip_to(&mut self, last: i64) {
        self.seen = Some(last);
    }

    /// The caches are about to get an answer about `key`.
    pub(super) fn follow(&mut self, key: Digest) {
        if let Some(keys) = &mut self.keys
            && keys.insert(key)
            && keys.len() > MAX_KEYS
        {
            self.keys = None;
        }
    }

    /// Changes can no longer be seen, so memory can no longer be trusted.
    pub(super) fn lose_track(&mut self) {
        self.seen = None;
        self.note(Change::Everything);
    }

    fn note(&mut self, change: Change) {
        let concerns_us = match (change, &mut self.keys) {
            (Change::Key(key), Some(keys)) => keys.remove(&key),
            (_, Some(keys)) => !keys.is_empty(),
            (_, None) => true,
        };
        if let Change::Everything = change {
            self.keys = Some(HashSet::new());
        }
        if concerns_us {
            self.reports.push(change);
        }
    }

    pub(super) fn report(&mut self) {
        for change in self.reports.drain(..) {
            match change {
                Change::Key(key) => self.subscribers.key_changed(key),
                Change::Invalidated(tag) => self.subscribers.tag_invalidated(tag),
                Change::MarkedStale(tag, _) => self.subscribers.tag_marked_stale(tag),
                Change::Everything => self.subscribers.flush(),
            }
        }
    }
}

impl Drop for Follower {
    /// After a panic, say in the user's clock, nobody is left to follow changes.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.subscribers.flush();
        }
    }
}
