//! Invalidation inside one cache.

use std::any::TypeId;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Engine, News};
use crate::clock::Time;
use crate::error::StoreError;
use crate::group::{Doubt, Member};
use crate::memory::{Address, Entry, Removed};
use crate::outcome::Eviction;
use crate::query::{CacheKey, CacheValue, Query};
use crate::stats::{Counter, Stats};
use crate::store::Backing;
use crate::tags::{BarrierLog, Effect, Selector};

/// A large selection lets hits through after this many entries.
const BATCH: usize = 256;

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// Drops a key from memory, and revokes its loads.
    pub fn invalidate(&self, query: &impl Query<K>) {
        let address = self.address(query);
        let mut flights = self.flights[address.shard].lock();
        if let Some(id) = flights.find(address.hash, |key| query.matches(key)) {
            flights.revoke(id);
        }
        let removed = self.take(address, |key| query.matches(key), Eviction::Invalidated);
        drop(flights);
        self.dispose(removed);
        self.watchers.tell(address.hash, News::INVALIDATED);
    }

    pub(super) fn take(
        &self,
        address: Address,
        is_key: impl Fn(&K) -> bool,
        cause: Eviction,
    ) -> Option<(Entry<K, V>, Eviction)> {
        // Hits are not held up for a key that is not there.
        self.memory
            .read(address.shard)
            .find(address.hash, &is_key)?;
        self.memory.write(address.shard, |table| {
            let slot = table.find(address.hash, &is_key)?;
            Some((table.remove(slot), cause))
        })
    }

    fn clear_shard(&self, shard: usize, selector: &Selector, effect: Effect) {
        let slots = self.memory.read(shard).select(selector);
        for batch in slots.chunks(BATCH) {
            let mut removed = Removed::new();
            let mut first_end = Time::NEVER;
            let now = self.time.now();
            self.memory.write(shard, |table| {
                for &slot in batch {
                    // The slot may have changed hands since it was selected.
                    if !table
                        .at(slot)
                        .is_some_and(|entry| selector.covers(entry.tags()))
                    {
                        continue;
                    }
                    match effect {
                        Effect::Invalidate => {
                            removed.push((table.remove(slot), Eviction::Invalidated))
                        }
                        Effect::MarkStale => first_end = first_end.min(table.mark_stale(slot, now)),
                    }
                }
            });
            self.dispose(removed);
            self.expire_by(first_end);
        }
    }
}

impl<K: CacheKey, V: CacheValue> Member for Engine<K, V> {
    fn barriers(&self) -> &Arc<BarrierLog> {
        &self.barriers
    }

    fn clear(&self, selector: &Selector, effect: Effect) {
        let selector = self.translate(selector);
        for shard in 0..self.memory.shards() {
            // After this, the barrier keeps new entries of the selection out of the shard.
            self.flights[shard].lock().apply(&selector, effect);
            self.clear_shard(shard, &selector, effect);
        }
    }

    fn drop_entries(&self, selector: &Selector) {
        for shard in 0..self.memory.shards() {
            self.clear_shard(shard, selector, Effect::Invalidate);
        }
    }

    fn announce(&self, selector: &Selector, doubt: Doubt) {
        self.watchers.selected(|| self.translate(selector), doubt);
    }

    fn backing(&self) -> Option<&Backing> {
        self.tier.as_ref().map(|tier| &tier.backing)
    }

    fn store_failed(&self, error: &StoreError) {
        self.counters.add(Counter::StoreErrors, 1);
        tracing::error!(cache = &*self.name, %error);
    }

    fn wall(&self) -> SystemTime {
        self.clock().wall()
    }

    fn types(&self) -> TypeId {
        TypeId::of::<Self>()
    }

    fn stats(&self) -> Stats {
        self.snapshot(self.memory.used())
    }
}
