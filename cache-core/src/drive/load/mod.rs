//! A load in flight. It ends in one of three ways: it commits, it fails, or it is dropped.

#![expect(
    clippy::boxed_local,
    reason = "moving a load out of its box would copy it"
)]

mod check;
mod commit;
mod fail;
mod hand_over;
mod in_flight;
mod in_load;
mod labels;
mod loader;
mod run;
mod save;
mod tracking;
mod update;

use std::sync::Arc;
use std::time::Duration;

pub(super) use self::check::{Checked, Verdict};
pub(super) use self::in_flight::InFlight;
pub(crate) use self::loader::Revalidating;
pub(super) use self::run::counted;
pub(crate) use self::run::joined;
use super::driver::Driver;
use super::reader::KeyReader;
use super::{Cached, Engine, Reader, Turn};
use crate::backend::Lease;
use crate::clock::Time;
use crate::invalidation::Running;
use crate::invalidation::bus::fingerprint;
use crate::local::dependencies::{Deadlines, Dependent, Scope};
use crate::local::{Ending, Tags};
use crate::protocol::{Read, Step};
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::stats::Counter;
use crate::tier::digests;

/// One load of one key. Dropping it lets a waiter take over.
///
/// It must be made, and given its tags, before the origin is called.
pub struct Load<K, V> {
    pub(super) in_flight: InFlight<K, V>,
    key: K,
    previous: Option<Box<PreviousValue>>,
    /// In a cache with a store, the value cannot be kept without one.
    pub(super) lease: Option<Lease>,
    /// The read that this load belongs to, and its next step.
    pub(super) read: Read,
    pub(super) step: Step,
    /// Whether its end is counted as a read. It is not if nobody may be waiting for it.
    counts_read: bool,
    scope: Scope,
    /// Set if it runs in the background.
    task: Option<Running>,
}

/// What a revalidated value inherits from the one that it renews.
#[derive(Clone)]
struct PreviousValue {
    fetched: Time,
    tags: Tags,
    retained_until: Time,
    /// With how often it had been marked when the origin was asked.
    dependent: Option<(Arc<Dependent>, u32)>,
}

impl PreviousValue {
    /// Makes `heir` depend on all that this value did.
    fn pass_reads_to(&self, heir: &Arc<Dependent>) {
        if let Some((dependent, times_marked)) = &self.dependent {
            heir.record_all(dependent, || dependent.times_marked() == *times_marked);
        }
    }
}

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    #[inline(always)]
    pub(super) fn new(in_flight: InFlight<K, V>, key: K, (read, step): (Read, Step)) -> Box<Self> {
        // Allocated first, so that it is built in place.
        let mut load = Box::write(
            Box::new_uninit(),
            Self {
                in_flight,
                key,
                previous: None,
                lease: None,
                read,
                step,
                counts_read: true,
                scope: Scope::not_tracking(),
                task: None,
            },
        );
        let tags = load.engine().key_tags(&load.key);
        load.in_flight.add_tags(&tags);
        load
    }

    /// The key being loaded.
    pub fn key(&self) -> &K {
        &self.key
    }

    #[inline]
    pub(super) fn engine(&self) -> &Arc<Engine<K, V>> {
        &self.in_flight.engine
    }

    /// Adds to the tags that the builder's `tags` gave.
    #[inline(always)]
    pub fn tag(&mut self, tags: Tags) {
        let tags = self.engine().as_indexed(tags);
        self.in_flight.add_tags(&tags);
    }

    /// Its tags, for a load that may have another key.
    pub(super) fn tags_without_key(&self) -> Tags {
        match self.engine().has_store() {
            true => digests::without_key(&self.in_flight.tags),
            false => fingerprint::remove_from(&self.in_flight.tags),
        }
    }

    /// The value in memory, which the origin may confirm.
    ///
    /// Revalidate this one, and none seen before the load began: that may have been invalidated.
    pub fn previous(&mut self) -> Option<Cached<V>> {
        let InFlight { engine, tags, .. } = &self.in_flight;
        engine.with_entry(&ByRef(&self.key), |table, entry, freshness| {
            // It may have been invalidated without a report.
            if !freshness.is_confirmed {
                return None;
            }
            let lifetime = entry.lifetime(&engine.policy.windows);
            self.previous = Some(Box::new(PreviousValue {
                fetched: lifetime.fetched,
                tags: entry.tags().without(tags),
                retained_until: Deadlines::of(&lifetime).retained_until,
                dependent: (entry.dependent()).map(|it| (Arc::clone(it), it.times_marked())),
            }));
            Some(Cached::of(table, entry, freshness))
        })?
    }

    /// Whether an invalidation of its key or its tags has overlapped this load so far.
    pub fn is_invalidated(&self) -> bool {
        self.in_flight.overlap(&Tags::NONE).invalidated
    }

    /// False if the cache has a store and the load has no lease from it, unless the store has
    /// failed and has an outage TTL.
    pub fn can_keep(&self) -> bool {
        let engine = self.engine();
        !engine.has_store()
            || self.lease.is_some()
            || self.in_flight.store_failed && !engine.unconfirmed().unreported
    }

    /// Makes [`drain`](crate::drain) wait for this load.
    pub(super) fn count_as_task(&mut self) {
        self.task = Some(self.engine().registry.tasks.enter());
    }

    /// Tells every waiter to load for itself after `delay`, even if nobody polls this load's owner
    /// by then. The load can still be stored.
    pub fn release_after(&self, delay: Duration) {
        let (time, id) = (self.engine().now().plus(delay), self.in_flight.id);
        let wakeup = self
            .in_flight
            .write(|shard| shard.flights[id.flight].release(id.number, time));
        if delay.is_zero() {
            wakeup.with(|| Ending::Released);
        }
    }

    /// A load of another key that counts as having begun with this one, and has its tags and its
    /// previous value: for an answer that turns out to belong elsewhere.
    ///
    /// Only selections reach back in this way, not an invalidation of `key` alone.
    pub fn fork(&self, key: K) -> Box<Self> {
        let mut fork = self.engine().begin(&key);
        // From here on a selection finds the fork itself.
        fork.in_flight.add_tags(&self.tags_without_key());
        fork.in_flight.inherit(&self.in_flight);
        fork.share_scope(&self.scope);
        fork.previous.clone_from(&self.previous);
        fork.task.clone_from(&self.task);
        fork
    }

    /// Goes on with a load from [`Turn::Refresh`]. The store may yet make it unnecessary.
    pub async fn resume(self: Box<Self>, reader: &mut impl Reader<K, V>) -> Turn<K, V> {
        let engine = Arc::clone(self.engine());
        Driver::resume(&engine, self).run(reader).await
    }

    /// For a load from [`Engine::begin`] or [`fork`](Self::fork): asks the store for the right to
    /// replace whatever it has. It waits for no other load.
    pub async fn with_lease(self: Box<Self>) -> Box<Self> {
        let mut reader = KeyReader::new(self.key.clone(), None);
        match self.resume(&mut reader).await {
            Turn::Load(load) => load,
            _ => unreachable!("a read that accepts no value has to load"),
        }
    }

    /// Counts a call to the origin that has just ended.
    #[inline]
    fn count(&self, now: Time) {
        let nanos = now.0.saturating_sub(self.in_flight.started.0).max(0) as u64;
        let counts = [(Counter::Loads, 1), (Counter::LoadNanos, nanos)];
        self.engine().local.counters.add_each(counts);
    }
}
