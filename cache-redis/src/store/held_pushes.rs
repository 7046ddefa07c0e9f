//! Holding back the pushes for a tag while this process extends its life.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cache_core::store::{Digest, Subscribers};
use tokio::sync::watch;

use super::layout::ROOT;
use super::reported::Reported;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Holding,
    /// Pushes get through again, but one that was held back may yet be reported.
    Checking,
}

/// Reports changed tags to the caches.
pub(super) struct TagReports {
    subscribers: Subscribers,
    /// One for each `Hush`. There are seldom any.
    hushes: watch::Sender<Vec<(Digest, Phase)>>,
    reported: Mutex<Reported>,
}

/// Reports the tag when dropped, unless it is known that no change was held back.
pub(super) struct Hush<'a> {
    reports: &'a TagReports,
    tag: Digest,
    phase: Phase,
    owes_report: bool,
}

impl TagReports {
    pub fn new(subscribers: Subscribers) -> Self {
        Self {
            subscribers,
            hushes: watch::Sender::default(),
            reported: Mutex::default(),
        }
    }

    pub fn hush(&self, tag: Digest) -> Hush<'_> {
        let phase = Phase::Holding;
        self.hushes.send_modify(|hushes| hushes.push((tag, phase)));
        Hush {
            reports: self,
            tag,
            phase,
            owes_report: true,
        }
    }

    pub fn pushed(&self, tag: Digest) {
        let hushed = self.hushes.borrow().contains(&(tag, Phase::Holding));
        if !hushed {
            self.report(tag);
        }
    }

    /// Waits until every push so far for one of `tags` has been reported, or found harmless.
    pub async fn catch_up(&self, tags: &[Digest]) {
        let none = |hushes: &Vec<(Digest, _)>| !hushes.iter().any(|(tag, _)| tags.contains(tag));
        _ = self.hushes.subscribe().wait_for(none).await;
    }

    /// A push does not say what changed. Records that are only stale will be read again.
    pub fn report(&self, tag: Digest) {
        match tag {
            ROOT => self.subscribers.flush(),
            _ => self.subscribers.tag_invalidated(tag),
        }
        // Last, so that a load which does not count this report cannot read what it drops.
        self.reported().add(tag);
    }

    pub fn reported(&self) -> MutexGuard<'_, Reported> {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hush<'_> {
    /// Lets later pushes through.
    pub fn end(&mut self) {
        self.step(Some(Phase::Checking));
        self.phase = Phase::Checking;
    }

    /// Call only on the strength of a read made after [`end`](Self::end).
    pub fn missed_nothing(mut self) {
        self.owes_report = false;
    }

    fn step(&self, next: Option<Phase>) {
        self.reports.hushes.send_modify(|hushes| {
            if let Some(at) = hushes.iter().position(|own| *own == (self.tag, self.phase)) {
                hushes.swap_remove(at);
            }
            hushes.extend(next.map(|phase| (self.tag, phase)));
        });
    }
}

impl Drop for Hush<'_> {
    fn drop(&mut self) {
        self.end();
        if self.owes_report {
            self.reports.report(self.tag);
        }
        self.step(None);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_load_waits_for_the_verdict_on_its_own_tags_only() {
        let reports = TagReports::new(Subscribers::new());
        let other = Digest::from_bytes([1; 32]);
        let waits = |tag| reports.catch_up(&[tag]).now_or_never().is_none();
        let (mut first, second) = (reports.hush(ROOT), reports.hush(ROOT));
        assert!(waits(ROOT) && !waits(other));
        first.end();
        drop(second);
        assert!(waits(ROOT));
        first.missed_nothing();
        assert!(!waits(ROOT));
    }
}
