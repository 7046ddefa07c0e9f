//! A load in progress: the right to store a value, and the duty to wake those who wait for it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::tier::InStore;
use super::{Engine, Held, News};
use crate::clock::Time;
use crate::flight::{Ending, Flights, Ticket, Wakeup};
use crate::group::Doubt;
use crate::memory::Address;
use crate::query::{CacheKey, CacheValue};
use crate::stats::Counter;
use crate::tags::{Epoch, Overlap, Tags};

/// One load of one key. Dropping it lets a waiter take over.
///
/// It must be made, and given its tags, before the origin is called.
pub struct Load<K, V> {
    pub(super) seat: Seat<K, V>,
    pub(super) key: K,
    pub(super) started: Time,
    /// Whether memory may have had a value, too old to use, when the load began.
    pub(crate) has_previous: bool,
    pub(super) lineage: Option<Box<Lineage>>,
    pub(super) in_store: InStore,
}

/// What a revalidated value keeps from its last life.
#[derive(Clone)]
pub(super) struct Lineage {
    pub(super) fetched: Time,
    pub(super) tags: Tags,
}

/// A load's membership of its flight.
pub(super) struct Seat<K, V> {
    pub(super) engine: Arc<Engine<K, V>>,
    pub(super) address: Address,
    pub(super) ticket: Ticket,
    /// Whether others wait for this load.
    pub(super) leads: bool,
    /// Indexed, so that a selection finds this load and revokes it.
    pub(super) tags: Tags,
    began: Epoch,
    /// A selection was under way as the load began, and may have passed its shard already.
    under_barrier: bool,
    /// What no flight or barrier tells: the fate of the load that this one was forked from, and the
    /// store's refusal.
    learnt: Overlap,
    /// Atomic only so that vacating can share the borrow of `engine` with a lock guard.
    vacated: AtomicBool,
}

impl<K, V> Engine<K, V> {
    /// The shard's flights lock must be held.
    #[inline]
    pub(super) fn seat(
        self: &Arc<Self>,
        address: Address,
        ticket: Ticket,
        leads: bool,
    ) -> Seat<K, V> {
        Seat {
            engine: Arc::clone(self),
            address,
            ticket,
            leads,
            tags: Tags::NONE,
            began: Epoch::now(),
            under_barrier: self.is_under_barrier(),
            learnt: Overlap::NONE,
            vacated: AtomicBool::new(false),
        }
    }
}

impl<K, V> Seat<K, V> {
    #[inline]
    fn add_tags(&mut self, tags: &Tags) {
        if !tags.is_empty() {
            self.index_tags(tags);
        }
    }

    fn index_tags(&mut self, tags: &Tags) {
        self.tags = self.tags.clone().union(tags);
        let mut flights = self.engine.flights[self.address.shard].lock();
        flights.tag(self.ticket, tags);
        self.under_barrier |= self.engine.is_under_barrier();
    }

    /// What selections and invalidations mean for this load, if its value has `value_tags`.
    #[inline]
    pub(super) fn overlap(&self, flights: &Flights<K, V>, value_tags: &Tags) -> Overlap {
        let mut overlap = self.learnt;
        overlap.merge(flights[self.ticket.flight].overlap(self.ticket.load));
        if self.under_barrier || !value_tags.is_empty() {
            for log in self.engine.barrier_logs() {
                overlap.merge(log.overlap(self.began, |selector| {
                    let selector = self.engine.translate(selector);
                    selector.covers(value_tags) || self.under_barrier && selector.covers(&self.tags)
                }));
            }
        }
        overlap
    }

    /// Keeps the value from watches, and from every read that may have begun after this load. The
    /// loads that begin from now on are later than all of those reads, so they can answer them.
    pub(super) fn withhold(&mut self) {
        self.learnt.withheld_from = self.learnt.withheld_from.min(self.began);
        Epoch::advance();
        (self.engine.watchers).tell(self.address.hash, News::doubt(Doubt::Load));
    }

    /// Leaves the flight. If that has ended, its key is returned: drop it outside the lock.
    #[inline]
    pub(super) fn vacate(&self, flights: &mut Flights<K, V>) -> Option<K> {
        self.vacated.store(true, Relaxed);
        flights.untag(self.ticket, &self.tags);
        flights.leave(self.ticket.flight)
    }
}

impl<K, V> Drop for Seat<K, V> {
    #[inline]
    fn drop(&mut self) {
        if !*self.vacated.get_mut() {
            let mut flights = self.engine.flights[self.address.shard].lock();
            let _wakeup = flights[self.ticket.flight].give_up(self.ticket.load, false);
            let _ended = self.vacate(&mut flights);
            drop(flights);
        }
    }
}

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    #[inline]
    pub(super) fn new(mut seat: Seat<K, V>, key: K, started: Time, has_previous: bool) -> Self {
        let tags = seat.engine.own_tags(&key);
        seat.add_tags(&tags);
        Self {
            seat,
            key,
            started,
            has_previous,
            lineage: None,
            in_store: InStore::Unasked { rejected: None },
        }
    }

    /// The key being loaded.
    pub fn key(&self) -> &K {
        &self.key
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine<K, V>> {
        &self.seat.engine
    }

    /// Adds to the tags that the builder's `tags` gave.
    #[inline]
    pub fn tag(&mut self, tags: Tags) {
        let tags = self.seat.engine.translate_tags(tags);
        self.seat.add_tags(&tags);
    }

    /// The value in memory, which [`renew`](Self::renew) can give another life.
    ///
    /// Revalidate this one, and none seen before the load began: that may have been invalidated.
    pub fn previous(&mut self) -> Option<Held<V>> {
        let Seat {
            engine,
            address,
            tags,
            ..
        } = &self.seat;
        let table = engine.memory.read(address.shard);
        let entry = table.get(address.hash, |key| *key == self.key)?;
        let held = engine.held(entry, engine.time.now())?;
        self.lineage = Some(Box::new(Lineage {
            fetched: entry.life(&engine.policy.windows).fetched,
            tags: entry.tags().without(tags),
        }));
        Some(held)
    }

    /// Whether an invalidation of its key or its tags has overlapped this load so far.
    pub fn is_invalidated(&self) -> bool {
        let flights = self.seat.engine.flights[self.seat.address.shard].lock();
        self.seat.overlap(&flights, &Tags::NONE).invalidated
    }

    /// Lets every waiter go, as [`Woken::Released`](super::Woken). The load can still be stored.
    pub fn release(&self) {
        self.end_hold(Time::DAWN).with(Some(Ending::Released));
    }

    /// [`release`](Self::release) after `delay`, even if nobody polls this load's owner by then.
    pub fn release_after(&self, delay: Duration) {
        drop(self.end_hold(self.seat.engine.time.now().plus(delay)));
    }

    fn end_hold(&self, time: Time) -> Wakeup<V> {
        let Seat {
            engine,
            address,
            ticket,
            ..
        } = &self.seat;
        engine.flights[address.shard].lock()[ticket.flight].release(ticket.load, time)
    }

    /// A load of another key that counts as having begun with this one, and has its tags and its
    /// previous value: for an answer that turns out to belong elsewhere.
    ///
    /// Only selections reach back in this way, not an invalidation of `key` alone.
    pub fn fork(&self, key: K) -> Self {
        let Seat {
            engine,
            address,
            ticket,
            ..
        } = &self.seat;
        let mut fork = engine.begin(key);
        fork.seat
            .add_tags(&engine.without_key_digest(&self.seat.tags));
        // From here on a selection finds the fork itself.
        let flights = engine.flights[address.shard].lock();
        fork.seat.learnt = self.seat.learnt;
        fork.seat
            .learnt
            .merge(flights[ticket.flight].overlap(ticket.load));
        drop(flights);
        fork.seat.began = self.seat.began;
        fork.seat.under_barrier |= self.seat.under_barrier;
        fork.started = self.started;
        fork.lineage.clone_from(&self.lineage);
        fork
    }

    /// Counts a call to the origin that has just ended.
    #[inline]
    pub(crate) fn count(&self, now: Time) {
        let nanos = now.0.saturating_sub(self.started.0).max(0) as u64;
        let counts = [(Counter::Loads, 1), (Counter::LoadNanos, nanos)];
        self.seat.engine.counters.add_each(counts);
    }
}

impl<K, V> fmt::Debug for Load<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Load").finish_non_exhaustive()
    }
}
