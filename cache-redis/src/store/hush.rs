//! Holding back the pushes for a tag while this process extends its life.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cache_core::store::{Digest, Subscribers};

use super::layout::ROOT;

/// Reports changed tags to the caches.
pub(super) struct TagReports {
    subscribers: Subscribers,
    /// Once for each `Hush` that has not ended. There are seldom any.
    hushed: Mutex<Vec<Digest>>,
}

/// Reports the tag when dropped, unless it is known that no change was held back.
pub(super) struct Hush<'a> {
    reports: &'a TagReports,
    tag: Digest,
    ended: bool,
    owes_report: bool,
}

impl TagReports {
    pub fn new(subscribers: Subscribers) -> Self {
        Self {
            subscribers,
            hushed: Mutex::default(),
        }
    }

    pub fn hush(&self, tag: Digest) -> Hush<'_> {
        self.hushed().push(tag);
        Hush {
            reports: self,
            tag,
            ended: false,
            owes_report: true,
        }
    }

    pub fn pushed(&self, tag: Digest) {
        let hushed = self.hushed().contains(&tag);
        if !hushed {
            self.report(tag);
        }
    }

    /// A push does not say what changed. Records that are only stale will be read again.
    fn report(&self, tag: Digest) {
        match tag {
            ROOT => self.subscribers.flush(),
            _ => self.subscribers.tag_invalidated(tag),
        }
    }

    fn hushed(&self) -> MutexGuard<'_, Vec<Digest>> {
        self.hushed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hush<'_> {
    /// Lets later pushes through.
    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.ended, true) {
            let mut hushed = self.reports.hushed();
            if let Some(at) = hushed.iter().position(|tag| *tag == self.tag) {
                hushed.swap_remove(at);
            }
        }
    }

    /// Call only on the strength of a read made after [`end`](Self::end).
    pub fn missed_nothing(mut self) {
        self.owes_report = false;
    }
}

impl Drop for Hush<'_> {
    fn drop(&mut self) {
        self.end();
        if self.owes_report {
            self.reports.report(self.tag);
        }
    }
}
