//! The loads and waiters of one key.

use std::sync::Arc;

use super::queue::{Queue, Wakeup};
use crate::clock::Time;
use crate::tags::{Effect, Epoch, Overlap};

/// The most loads of one key that retry a failing origin at once.
const WIDEST_WAVE: usize = 32;

/// A load that others wait for.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    pub(crate) until: Time,
    /// Whether at `until` every waiter goes its own way, and not just one takes over.
    pub(crate) releases_all: bool,
}

pub(crate) struct Flight<K, V> {
    /// `None` once the flight has ended.
    pub(super) key: Option<K>,
    pub(super) hash: u32,
    /// Loads and waiters. The flight ends with the last of them.
    pub(super) members: usize,
    /// Invalidated: nobody can join, and nothing is stored.
    pub(super) revoked: bool,
    /// By load number, oldest first.
    holds: Vec<(u64, Hold)>,
    /// Since the last success.
    failures: usize,
    newest_answer: u64,
    pub(super) newest_load: u64,
    begun_at_last_answer: u64,
    /// Loads up to this number overlapped a `mark_stale`, which returned no sooner than the epoch.
    marked_stale: Option<(u64, Epoch)>,
    queue: Option<Arc<Queue<V>>>,
}

impl<K, V> Flight<K, V> {
    pub(super) fn vacant() -> Self {
        Self {
            key: None,
            hash: 0,
            members: 0,
            revoked: false,
            holds: Vec::new(),
            failures: 0,
            newest_answer: 0,
            newest_load: 0,
            begun_at_last_answer: 0,
            marked_stale: None,
            queue: None,
        }
    }

    /// Load numbers go on counting, so nothing said of earlier loads applies to the new ones.
    #[inline]
    pub(super) fn start(&mut self, key: K, hash: u32) {
        (self.key, self.hash) = (Some(key), hash);
        (self.revoked, self.failures, self.marked_stale) = (false, 0, None);
    }

    #[inline]
    pub(super) fn end(&mut self) -> Option<K> {
        self.holds.clear();
        self.queue = None;
        self.key.take()
    }

    /// Each failed retry makes room for two, so the waves double.
    fn wave(&self) -> usize {
        self.failures.clamp(1, WIDEST_WAVE)
    }

    pub(crate) fn is_loading(&self, now: Time) -> bool {
        self.holds.iter().any(|(_, hold)| now < hold.until)
    }

    /// The hold that ends first, or `None` if another load may start.
    pub(crate) fn blocker(&mut self, now: Time) -> Option<Hold> {
        self.holds.retain(|(_, hold)| now < hold.until);
        let holds = self.holds.iter().map(|&(_, hold)| hold);
        let first = holds.min_by_key(|hold| hold.until);
        first.filter(|_| self.holds.len() >= self.wave())
    }

    pub(crate) fn hold(&mut self, load: u64, until: Time) {
        let releases_all = false;
        self.holds.push((
            load,
            Hold {
                until,
                releases_all,
            },
        ));
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.queue.is_some()
    }

    pub(super) fn queue(&mut self) -> Arc<Queue<V>> {
        Arc::clone(self.queue.get_or_insert_with(|| Arc::new(Queue::new())))
    }

    pub(super) fn mark_stale(&mut self) {
        let first = self.marked_stale.map(|(_, epoch)| epoch);
        self.marked_stale = Some((self.newest_load, first.unwrap_or(Epoch::now().next())));
    }

    /// Whether a load that began after this one has already answered.
    pub(crate) fn is_superseded(&self, load: u64) -> bool {
        load < self.newest_answer
    }

    /// Whether any load, older ones too, has answered since this one began.
    pub(crate) fn has_answered_since(&self, load: u64) -> bool {
        load <= self.begun_at_last_answer
    }

    /// What was done to this flight while `load` ran.
    pub(crate) fn overlap(&self, load: u64) -> Overlap {
        let mut overlap = Overlap::NONE;
        // All waiters of a revoked flight joined before it was revoked.
        overlap.invalidated = self.revoked;
        if let Some((through_load, epoch)) = self.marked_stale
            && load <= through_load
        {
            overlap.add(Effect::MarkStale, epoch);
        }
        overlap
    }

    pub(crate) fn answer(&mut self, load: u64) -> Wakeup<V> {
        self.newest_answer = load;
        self.begun_at_last_answer = self.newest_load;
        self.failures = 0;
        self.holds.retain(|&(holder, _)| holder > load);
        self.wake_all()
    }

    /// Ends the hold of `load`, and gives its place to waiters. A failure widens the wave, even
    /// one so slow that its hold had ended.
    pub(crate) fn give_up(&mut self, load: u64, failed: bool) -> Wakeup<V> {
        let (holds_before, wave_before) = (self.holds.len(), self.wave());
        self.holds.retain(|&(holder, _)| holder != load);
        self.failures += usize::from(failed);
        let turns = holds_before - self.holds.len() + self.wave() - wave_before;
        match &self.queue {
            Some(queue) if turns > 0 => Wakeup::Some(Arc::clone(queue), turns),
            _ => Wakeup::Nobody,
        }
    }

    /// Ends the hold of `load` with an answer that is no value, but that leaves nobody to retry.
    pub(crate) fn settle(&mut self, load: u64) -> Wakeup<V> {
        self.failures = 0;
        self.holds.retain(|&(holder, _)| holder != load);
        self.wake_all()
    }

    /// Ends the hold of `load` by `time`. Waiters are woken to see the change.
    pub(crate) fn release(&mut self, load: u64, time: Time) -> Wakeup<V> {
        let Some((_, hold)) = self.holds.iter_mut().find(|(holder, _)| *holder == load) else {
            return Wakeup::Nobody;
        };
        hold.until = hold.until.min(time);
        hold.releases_all = true;
        self.wake_all()
    }

    /// A waiter that was given a turn may leave without using it: it was cancelled, found a
    /// value, or moved on from a revoked flight.
    pub(crate) fn pass_turn_on(&self) -> Wakeup<V> {
        match &self.queue {
            Some(queue) if self.holds.is_empty() => Wakeup::Some(Arc::clone(queue), 1),
            _ => Wakeup::Nobody,
        }
    }

    pub(crate) fn wake_all(&mut self) -> Wakeup<V> {
        self.queue.take().map_or(Wakeup::Nobody, Wakeup::All)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a waiter, and the loads that hold it.
    fn flight(holders: &[u64]) -> Flight<(), ()> {
        let mut flight = Flight::vacant();
        holders.iter().for_each(|&it| flight.hold(it, Time::NEVER));
        flight.newest_load = 3;
        flight.queue();
        flight
    }

    #[test]
    fn an_answer_supersedes_older_loads_and_leaves_newer_ones_their_holds() {
        let mut flight = flight(&[1, 2, 3]);
        flight.answer(2);
        let superseded = [1, 2, 3].map(|load| flight.is_superseded(load));
        assert_eq!(superseded, [true, false, false]);
        assert!(flight.has_answered_since(3) && !flight.has_answered_since(4));
        assert!(matches!(flight.holds[..], [(3, _)]));
    }

    #[test]
    fn an_ended_flight_keeps_no_key_and_no_answer() {
        let mut flight = flight(&[1]);
        flight.start((), 0);
        assert_eq!((flight.end(), flight.key), (Some(()), None));
        assert!(flight.holds.is_empty() && !flight.has_waiters());
    }

    #[test]
    fn giving_up_wakes_as_many_waiters_as_may_load() {
        let mut flight = flight(&[1, 2, 3]);
        let mut turns = |load, failed| match flight.give_up(load, failed) {
            Wakeup::Some(_, turns) => Some(turns),
            _ => None,
        };
        assert_eq!(turns(9, false), None);
        assert_eq!(turns(1, true), Some(1));
        assert_eq!(turns(2, true), Some(2));
        assert_eq!(turns(3, false), Some(1));
    }
}
