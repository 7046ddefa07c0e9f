//! The fast path of a read: a value that is fresh even by the coarse clock.
//!
//! It is inlined into each caller, but not in a debug build, which would only compile more slowly.

use std::hash::BuildHasher;

use super::{Local, Miss};
use crate::clock::{Time, TimeSource};
use crate::local::dependencies::{is_in_load, note_read};
use crate::local::memory::{Entry, Table};
use crate::query::Query;
use crate::stats::{Counter, Outcome};

/// A value, when it was validated, and the time.
type Found<V> = (V, [Time; 2]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NoHit {
    NoEntry,
    MaybeStale,
    ChosenToVerify,
}

impl<K, V: Clone> Local<K, V> {
    /// A value that is surely fresh. It counts the hit.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn surely_fresh(&self, query: &impl Query<K>) -> Result<Found<V>, Miss> {
        let hash = self.hasher.hash_one(query);
        self.hit(query, hash).map_err(|why| Miss {
            checks: why == NoHit::ChosenToVerify,
            ..Miss::new(self.memory.address(hash), why != NoHit::NoEntry)
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hit(&self, query: &impl Query<K>, hash: u64) -> Result<Found<V>, NoHit> {
        // A user's clock is not called under the lock.
        let now = (!self.time.is_system()).then(|| self.time.now());
        let Some(shard) = self.memory.read_own_slot(self.memory.address(hash).shard) else {
            return self.hit_without_slot(query, hash, now);
        };
        let found = self.hit_in(&shard.table, query, hash, now)?;
        shard.count_hit();
        Ok(found)
    }

    #[cold]
    #[inline(never)]
    fn hit_without_slot(
        &self,
        query: &impl Query<K>,
        hash: u64,
        now: Option<Time>,
    ) -> Result<Found<V>, NoHit> {
        let shard = self.memory.read_for_hit(self.memory.address(hash).shard);
        let found = self.hit_in(&shard.table, query, hash, now)?;
        drop(shard);
        self.counters.add(Counter::Read(Outcome::Hit), 1);
        Ok(found)
    }

    /// Without `now` it reads the system's clock, once there is an entry to judge.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hit_in(
        &self,
        table: &Table<K, V>,
        query: &impl Query<K>,
        hash: u64,
        now: Option<Time>,
    ) -> Result<Found<V>, NoHit> {
        let found = table.get_with_slot(self.memory.address(hash).hash, |key| query.matches(key));
        let (slot, entry) = found.ok_or(NoHit::NoEntry)?;
        let now = now.unwrap_or_else(|| TimeSource::System.coarse());
        let latest = match now.0.checked_add(self.margin.0).map(Time) {
            Some(latest) if entry.is_fresh_at(latest) && !self.silence.has_begun(now) => latest,
            _ => self.sample(entry, now)?,
        };
        if !table.touch_unless_idle((slot, entry), now, latest) {
            return Err(NoHit::MaybeStale);
        }
        if is_in_load() {
            self.note_hit(hash, entry, now);
        }
        Ok((entry.value.clone(), [entry.validated, now]))
    }

    #[cold]
    fn note_hit(&self, hash: u64, entry: &Entry<K, V>, coarse: Time) {
        // By the precise clock, the outer load may have begun in a bus's silence.
        let (address, now) = (
            self.memory.address(hash),
            coarse.plus(self.time.coarse_lag()),
        );
        note_read(|outer| self.record_entry(outer, address, entry, now));
    }
}
