//! The entries of one shard, with every index over them.
//!
//! Invariants:
//! - An entry is in `index`, `queues` and `by_tag` exactly while it is in `entries`.
//! - No entry's life ends before the deadline of its block.
//! - Entries are handed back, never dropped here: the caller holds a lock.

use hashbrown::HashTable;
use slab::Slab;

use super::entry::{Backoff, Entry};
use super::eviction::Queues;
use super::idle::IdleTimes;
use crate::clock::{Span, Time};
use crate::local::flight::widen;
use crate::local::lifetime::Windows;
use crate::local::tags::{Selector, TagIndex, Tags};

pub(crate) type Slot = u32;

/// Slots share one deadline per block: an expiry index at an eighth of a byte an entry.
const BLOCK: usize = 64;

pub(crate) struct Table<K, V> {
    index: HashTable<Slot>,
    entries: Slab<Entry<K, V>>,
    queues: Queues,
    by_tag: TagIndex<Slot>,
    deadlines: Vec<Time>,
    weight: u64,
    windows: Windows,
    idle: IdleTimes,
}

impl<K, V> Table<K, V> {
    pub(super) fn new(windows: Windows, time_to_idle: Span, common: Tags) -> Self {
        Self {
            index: HashTable::new(),
            entries: Slab::new(),
            queues: Queues::default(),
            by_tag: TagIndex::new(common),
            deadlines: Vec::new(),
            weight: 0,
            windows,
            idle: IdleTimes::new(time_to_idle),
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.entries.len() as u64
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    /// Entries or weight, whichever the cache is bounded by.
    #[cfg(test)]
    pub(super) fn size(&self) -> u64 {
        self.queues.size()
    }

    #[inline]
    pub(crate) fn get(&self, hash: u32, is_key: impl Fn(&K) -> bool) -> Option<&Entry<K, V>> {
        Some(self.get_with_slot(hash, is_key)?.1)
    }

    #[inline(always)]
    pub(crate) fn get_with_slot(
        &self,
        hash: u32,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<(Slot, &Entry<K, V>)> {
        let mut found = None;
        self.index.find(widen(hash), |&slot| {
            found = self
                .at(slot)
                .filter(|entry| is_key(&entry.key))
                .map(|entry| (slot, entry));
            found.is_some()
        });
        found
    }

    #[inline]
    pub(crate) fn find(&self, hash: u32, is_key: impl Fn(&K) -> bool) -> Option<Slot> {
        self.find_entry(hash, |entry| is_key(&entry.key))
    }

    #[inline]
    pub(crate) fn find_entry(
        &self,
        hash: u32,
        is_it: impl Fn(&Entry<K, V>) -> bool,
    ) -> Option<Slot> {
        let holds_it = |&slot: &Slot| is_it(&self.entries[slot as usize]);
        self.index.find(widen(hash), holds_it).copied()
    }

    #[inline]
    pub(crate) fn at(&self, slot: Slot) -> Option<&Entry<K, V>> {
        self.entries.get(slot as usize)
    }

    /// Notes that `entry` was read, for eviction and for `time_to_idle`.
    #[inline]
    pub(crate) fn touch(&self, entry: &Entry<K, V>, now: Time) {
        self.idle.note_read(self.slot_of(entry), now);
        self.queues.touch(&entry.usage);
    }

    /// [`touch`](Self::touch) by the coarse clock. False if the entry may be idle by `latest`.
    #[inline(always)]
    pub(crate) fn touch_unless_idle(
        &self,
        (slot, entry): (Slot, &Entry<K, V>),
        now: Time,
        latest: Time,
    ) -> bool {
        let is_alive = self.idle.renew(slot, now, latest);
        if is_alive {
            self.queues.touch(&entry.usage);
        }
        is_alive
    }

    /// When `entry` will have been idle for too long.
    #[inline]
    pub(crate) fn idle_at(&self, entry: &Entry<K, V>) -> Time {
        self.idle.end(self.slot_of(entry))
    }

    #[inline]
    fn slot_of(&self, entry: &Entry<K, V>) -> Slot {
        self.entries.key_of(entry) as Slot
    }

    pub(crate) fn first_from(&self, slot: Slot) -> Option<(Slot, &Entry<K, V>)> {
        (slot..self.entries.capacity() as Slot).find_map(|slot| Some((slot, self.at(slot)?)))
    }

    /// The key must be absent. An entry that replaces another inherits its place in the queues.
    /// `end` is what [`end_of_new`](Self::end_of_new) gives.
    #[inline]
    pub(super) fn insert(
        &mut self,
        entry: Entry<K, V>,
        replaces: Option<&Entry<K, V>>,
        [now, end]: [Time; 2],
    ) {
        if self.entries.len() == self.entries.capacity() {
            // Doubling would leave up to half of a full cache's memory unused.
            self.entries.reserve_exact(self.entries.len() / 8 + 4);
        }
        let (hash, slot) = (entry.hash, self.entries.vacant_key() as Slot);
        self.idle.start(slot, self.entries.capacity(), now);
        self.weight += entry.weight();
        self.by_tag.insert(entry.tags(), slot);
        self.entries.insert(entry);
        let replaces = replaces.map(|old| &old.usage);
        self.queues.link(&mut self.entries, slot, replaces);
        let rehash = |&slot: &Slot| widen(self.entries[slot as usize].hash);
        self.index.insert_unique(widen(hash), slot, rehash);
        self.expire_by(slot, end);
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, slot: Slot) -> Entry<K, V> {
        self.queues.unlink(&mut self.entries, slot);
        let entry = self.entries.remove(slot as usize);
        if let Ok(indexed) = self.index.find_entry(widen(entry.hash), |&s| s == slot) {
            indexed.remove();
        }
        self.by_tag.remove(entry.tags(), slot);
        self.weight -= entry.weight();
        entry
    }

    #[inline]
    pub(crate) fn take(&mut self, hash: u32, is_key: impl Fn(&K) -> bool) -> Option<Entry<K, V>> {
        Some(self.remove(self.find(hash, is_key)?))
    }

    /// Removes an entry to make room for one of the size `incoming`.
    #[inline]
    pub(super) fn evict(&mut self, incoming: u64) -> Option<Entry<K, V>> {
        let slot = self.queues.victim(&mut self.entries, incoming)?;
        Some(self.remove(slot))
    }

    /// When the life of `entry` ends.
    #[inline]
    pub(crate) fn end_of(&self, entry: &Entry<K, V>) -> Time {
        (entry.lifetime(&self.windows).end()).min(self.idle_at(entry))
    }

    /// [`end_of`](Self::end_of) for an entry that is inserted `now`.
    #[inline]
    pub(crate) fn end_of_new(&self, entry: &Entry<K, V>, now: Time) -> Time {
        (entry.lifetime(&self.windows).end()).min(now.plus(self.idle.limit))
    }

    /// Returns when the entry's life now ends.
    pub(crate) fn change(&mut self, slot: Slot, change: impl FnOnce(&mut Entry<K, V>)) -> Time {
        let entry = &mut self.entries[slot as usize];
        change(entry);
        let end = entry.lifetime(&self.windows).end();
        self.expire_by(slot, end);
        end
    }

    pub(crate) fn back_off(&mut self, slot: Slot, backoff: Backoff) {
        self.entries[slot as usize].back_off(backoff);
    }

    /// A slot may come more than once.
    pub(crate) fn select(&self, selector: &Selector) -> Vec<Slot> {
        let all = || self.entries.iter().map(|(slot, _)| slot as Slot).collect();
        self.by_tag.select(selector).unwrap_or_else(all)
    }

    pub(crate) fn deadlines(&self) -> &[Time] {
        &self.deadlines
    }

    /// Removes the entries of `block` whose life has ended, and renews its deadline.
    pub(crate) fn expire(&mut self, block: usize, now: Time, mut gone: impl FnMut(Entry<K, V>)) {
        let mut deadline = Time::NEVER;
        for slot in block * BLOCK..(block + 1) * BLOCK {
            let entry = self.entries.get(slot);
            match entry.map(|entry| self.end_of(entry)) {
                Some(end) if end <= now => gone(self.remove(slot as Slot)),
                Some(end) => deadline = deadline.min(end),
                None => {}
            }
        }
        if let Some(renewed) = self.deadlines.get_mut(block) {
            *renewed = deadline;
        }
    }

    /// Gives back the memory of a table that was large and is now empty.
    #[inline]
    pub(super) fn shrink(&mut self) {
        if self.entries.is_empty() && self.entries.capacity() > BLOCK {
            *self = Self::new(self.windows, self.idle.limit, self.by_tag.common());
        }
    }

    fn expire_by(&mut self, slot: Slot, end: Time) {
        let block = slot as usize / BLOCK;
        if block >= self.deadlines.len() {
            self.deadlines.resize(block + 1, Time::NEVER);
        }
        self.deadlines[block] = self.deadlines[block].min(end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::memory::tests::entry;

    #[test]
    fn a_table_grows_seldom_and_by_an_eighth() {
        let (mut table, mut capacities) = (
            Table::new(Windows::NONE, Span::FOREVER, Default::default()),
            Vec::new(),
        );
        for key in 0..1000 {
            table.insert(entry(key, 0), None, [Time(0), Time::NEVER]);
            assert!(table.entries.capacity() <= key as usize * 9 / 8 + 4);
            capacities.push(table.entries.capacity());
        }
        capacities.dedup();
        assert!(capacities.len() < 40, "{capacities:?}");
    }
}
