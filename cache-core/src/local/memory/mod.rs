//! The bounded, sharded memory of one cache.
//!
//! Invariants:
//! - The bounds belong to the whole cache, not to its shards, so nothing is evicted while there is
//!   room and any value within the bound can be stored.
//! - `used` is the sum over the tables. It exceeds the bounds only during an insertion.
//! - No thread holds two shards' locks.

mod bounds;
mod entry;
mod eviction;
mod idle;
mod lock;
mod table;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::thread::available_parallelism;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

pub(crate) use self::bounds::Bounds;
pub(crate) use self::entry::{Backoff, Entry};
use self::lock::{BiasedLock, ReadGuard, SlotGuard};
pub(crate) use self::table::{Slot, Table};
use super::flight::Flights;
use super::lifetime::Windows;
use super::tags::Tags;
use crate::clock::{Span, Time};
use crate::stats::{Eviction, Size};
use crate::sync::atomic::AtomicU64;

/// Eviction chooses within one shard, and chooses worse from few entries.
const LEAST_ENTRIES_PER_SHARD: u64 = 4096;

/// Entries that have left a table, to be dropped once no lock is held.
pub(crate) type Removed<K, V> = SmallVec<[(Entry<K, V>, Eviction); 1]>;

/// Where a key lives.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) shard: usize,
    pub(crate) hash: u32,
    rest_of_hash: u32,
}

impl Address {
    /// The key's whole hash.
    #[inline]
    pub(crate) fn fingerprint(self) -> u64 {
        u64::from(self.hash) << 32 | u64::from(self.rest_of_hash)
    }
}

/// The entries and the loads in flight of some keys. One lock covers both, so a look and a join
/// are one step, and so are a commit and the check that its load has not been revoked.
pub(crate) struct Shard<K, V> {
    pub(crate) table: Table<K, V>,
    pub(crate) flights: Flights<K, V>,
}

pub(crate) struct Memory<K, V> {
    shards: Box<[BiasedLock<Shard<K, V>>]>,
    /// Entries and weight.
    bound: [std::sync::atomic::AtomicU64; 2],
    /// Those of an entry that has none of its own.
    pub(crate) windows: Windows,
    /// Entries and weight.
    used: CachePadded<[AtomicU64; 2]>,
}

impl<K, V> Memory<K, V> {
    /// Every entry and load will have the `common` tags.
    pub(crate) fn new(bound: Size, windows: Windows, time_to_idle: Span, common: &Tags) -> Self {
        let cores = available_parallelism().map_or(1, |cores| cores.get() as u64);
        let shards = 1
            << (bound.entries / LEAST_ENTRIES_PER_SHARD)
                .clamp(1, 2 * cores)
                .ilog2();
        let shard = |_: usize| {
            let table = Table::new(windows, time_to_idle, common.clone());
            let flights = Flights::new(common.clone());
            BiasedLock::new(Shard { table, flights }, cores as usize)
        };
        Self {
            shards: (0..shards).map(shard).collect(),
            bound: [bound.entries, bound.weight].map(Into::into),
            windows,
            used: CachePadded::default(),
        }
    }

    pub(crate) fn shards(&self) -> usize {
        self.shards.len()
    }

    #[inline]
    pub(crate) fn address(&self, hash: u64) -> Address {
        Address {
            shard: hash as usize & (self.shards.len() - 1),
            hash: (hash >> 32) as u32,
            rest_of_hash: hash as u32,
        }
    }

    pub(crate) fn used(&self) -> Size {
        let (entries, weight) = (self.used[0].load(Relaxed), self.used[1].load(Relaxed));
        Size { entries, weight }
    }

    /// The hits that were counted by [`SlotGuard::count_hit`].
    pub(crate) fn hits(&self) -> u64 {
        self.shards.iter().map(BiasedLock::hits).sum()
    }

    /// It must be followed by [`trim`](Self::trim).
    pub(crate) fn set_bound(&self, bound: Size) {
        self.bound[0].store(bound.entries, Relaxed);
        self.bound[1].store(bound.weight, Relaxed);
    }

    pub(crate) fn admits(&self, weight: u64) -> bool {
        !self.exceeded_by(Size { entries: 1, weight })
    }

    #[inline]
    pub(crate) fn read(&self, shard: usize) -> ReadGuard<'_, Shard<K, V>> {
        self.shards[shard].read()
    }

    #[inline]
    pub(crate) fn read_for_hit(&self, shard: usize) -> ReadGuard<'_, Shard<K, V>> {
        self.shards[shard].read_biased()
    }

    /// The shard, if this thread can read it without contention.
    #[inline(always)]
    pub(crate) fn read_own_slot(&self, shard: usize) -> Option<SlotGuard<'_, Shard<K, V>>> {
        self.shards.get(shard)?.read_own_slot()
    }

    #[inline(always)]
    pub(crate) fn write<R>(&self, shard: usize, change: impl FnOnce(&mut Shard<K, V>) -> R) -> R {
        let mut guard = self.shards[shard].write();
        let shard = guard.get_mut();
        let (entries, weight) = (shard.table.len(), shard.table.weight());
        let result = change(shard);
        self.account_for(&mut shard.table, Size { entries, weight });
        result
    }

    /// [`write`](Self::write) for a change that leaves the table alone.
    #[inline(always)]
    pub(crate) fn write_flights<R>(
        &self,
        shard: usize,
        change: impl FnOnce(&Table<K, V>, &mut Flights<K, V>) -> R,
    ) -> R {
        let mut guard = self.shards[shard].write();
        let Shard { table, flights } = guard.get_mut();
        change(table, flights)
    }

    #[inline(always)]
    fn account_for(&self, table: &mut Table<K, V>, before: Size) {
        if table.len() != before.entries {
            self.used[0].fetch_add(table.len().wrapping_sub(before.entries), Relaxed);
            table.shrink();
        }
        if table.weight() != before.weight {
            self.used[1].fetch_add(table.weight().wrapping_sub(before.weight), Relaxed);
        }
    }

    /// Stores `entry`, making room in its own shard as far as that is fair. It must be the first
    /// change of its [`write`](Self::write), and be followed by [`trim`](Self::trim).
    #[inline(always)]
    pub(crate) fn insert(
        &self,
        table: &mut Table<K, V>,
        entry: Entry<K, V>,
        now_and_end: [Time; 2],
        removed: &mut Removed<K, V>,
    ) where
        K: Eq,
    {
        let used = self.used();
        let elsewhere = Size {
            entries: used.entries - table.len(),
            weight: used.weight - table.weight(),
        };
        let old = table.take(entry.hash, |key| *key == entry.key);
        // A shard that has fallen well below its share grows at the cost of the others. Shares are
        // counted in entries, or a shard with one heavy entry would have to give that up.
        let share = used.entries >> self.shards.len().trailing_zeros();
        let floor = share - share / 8;
        let is_over = |table: &Table<K, V>, others: Size| {
            self.exceeded_by(Size {
                entries: others.entries + table.len() + 1,
                weight: others.weight + table.weight() + entry.weight(),
            })
        };
        // The entry must fit in its own shard, or the trim could choose it.
        while is_over(table, elsewhere)
            && (table.len() >= floor || is_over(table, Size::default()))
            && let Some(victim) = table.evict(entry.size())
        {
            removed.push((victim, Eviction::Capacity));
        }
        table.insert(entry, old.as_ref(), now_and_end);
        if let Some(old) = old {
            removed.push((old, Eviction::Replaced));
        }
    }

    /// Evicts until the cache is within its bounds, sparing the shard just written to if it can.
    #[inline]
    pub(crate) fn trim(&self, spared: usize, removed: &mut Removed<K, V>) {
        while self.exceeded_by(self.used())
            && let Some(shard) = fullest(self.shards(), spared, &|it| self.read(it).table.len())
        {
            if let Some(victim) = self.write(shard, |shard| shard.table.evict(0)) {
                removed.push((victim, Eviction::Capacity));
            }
        }
    }

    fn exceeded_by(&self, size: Size) -> bool {
        size.entries > self.bound[0].load(Relaxed) || size.weight > self.bound[1].load(Relaxed)
    }
}

/// The shard to evict from. It is `spared` only if all others are empty.
fn fullest(shards: usize, spared: usize, size_of: &dyn Fn(usize) -> u64) -> Option<usize> {
    let sizes = (0..shards).map(|shard| (size_of(shard), shard));
    let occupied = sizes.filter(|&(size, _)| size > 0);
    let (_, shard) = occupied.max_by_key(|&(size, shard)| (shard != spared, size))?;
    Some(shard)
}
