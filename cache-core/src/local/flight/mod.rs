//! Single-flight: the loads in progress in one shard.
//!
//! Invariants:
//! - A key has at most one current flight. Revoked ones live on, unreachable by key, for the
//!   members that they already have.
//! - A flight exists only while it has members, so bookkeeping is bounded by the callers.
//! - Flights are apart from entries, so eviction cannot touch a load.

mod queue;
mod state;

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;

pub use self::queue::SharedError;
pub(crate) use self::queue::{Ending, Queue, Wakeup};
pub(crate) use self::state::{Flight, Leader};
use super::epoch::Effect;
use super::tags::{Selector, TagIndex, Tags};
use crate::clock::Time;

/// Room for more flights than this is given back once a burst is over.
const IDLE_CAPACITY: usize = 64;

pub(crate) type FlightId = usize;

/// Hashbrown reads both ends of a hash.
#[inline]
pub(super) fn widen(hash: u32) -> u64 {
    u64::from(hash) * 0x1_0000_0001
}

/// Names one load.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LoadId {
    pub(crate) flight: FlightId,
    /// Counts up within the flight.
    pub(crate) number: u64,
}

pub(crate) struct Flights<K, V> {
    /// Those that can be joined. The first skips the hash table, since most shards have only one.
    first: Option<FlightId>,
    others: HashTable<FlightId>,
    /// Reused in place: moving flights in and out of a slab was a tenth of a miss.
    flights: Vec<Flight<K, V>>,
    ended: Vec<FlightId>,
    by_tag: TagIndex<LoadId>,
}

impl<K, V> Flights<K, V> {
    pub(crate) fn new(common: Tags) -> Self {
        Self {
            first: None,
            others: HashTable::new(),
            flights: Vec::new(),
            ended: Vec::new(),
            by_tag: TagIndex::new(common),
        }
    }

    #[inline]
    pub(crate) fn find(&self, hash: u32, is_key: impl Fn(&K) -> bool) -> Option<FlightId> {
        let has_key = |&id: &FlightId| self.flights[id].has_key(hash, &is_key);
        match self.first.filter(has_key) {
            None if !self.others.is_empty() => self.others.find(widen(hash), has_key).copied(),
            found => found,
        }
    }

    /// The caller must add a member before it unlocks.
    #[inline]
    pub(crate) fn open(&mut self, hash: u32, key: K) -> FlightId {
        let id = self.ended.pop().unwrap_or_else(|| {
            self.flights.push(Flight::vacant());
            self.flights.len() - 1
        });
        self.flights[id].start(key, hash);
        if *self.first.get_or_insert(id) != id {
            let rehash = |&id: &FlightId| widen(self.flights[id].hash);
            self.others.insert_unique(widen(hash), id, rehash);
        }
        id
    }

    /// Others wait for the load until `leads_until`, if that is given.
    #[inline]
    pub(crate) fn add_load(
        &mut self,
        flight: FlightId,
        now: Time,
        leads_until: Option<Time>,
    ) -> LoadId {
        let number = self.flights[flight].add_load(now, leads_until);
        LoadId { flight, number }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ended.len() == self.flights.len()
    }

    pub(crate) fn tag(&mut self, load: LoadId, tags: &Tags) {
        self.by_tag.insert(tags, load);
    }

    #[inline]
    pub(crate) fn untag(&mut self, load: LoadId, tags: &Tags) {
        self.by_tag.remove(tags, load);
    }

    /// Takes one member out. If the flight ends, its key is returned, to be dropped outside the lock.
    #[must_use]
    #[inline]
    pub(crate) fn leave(&mut self, id: FlightId) -> Option<K> {
        self.flights[id].members -= 1;
        if self.flights[id].members > 0 {
            return None;
        }
        self.unlist(id);
        let key = self.flights[id].end();
        self.ended.push(id);
        if self.flights.len() > IDLE_CAPACITY && self.is_empty() {
            *self = Self::new(self.by_tag.common());
        }
        key
    }

    /// From now on nobody joins the flight, and none of its loads is stored.
    pub(crate) fn revoke_key(
        &mut self,
        hash: u32,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<Wakeup<V>> {
        Some(self.revoke(self.find(hash, is_key)?))
    }

    fn revoke(&mut self, id: FlightId) -> Wakeup<V> {
        self.unlist(id);
        self.flights[id].revoke()
    }

    /// Applies a selection to the loads whose tags are known already.
    pub(crate) fn apply(&mut self, selector: &Selector, effect: Effect) -> Vec<Wakeup<V>> {
        let selected: Vec<FlightId> = match self.by_tag.select(selector) {
            Some(loads) => loads.iter().map(|load| load.flight).collect(),
            None => self.others.iter().copied().chain(self.first).collect(),
        };
        Vec::from_iter(
            selected
                .into_iter()
                .filter_map(|id| self.apply_to(id, effect)),
        )
    }

    pub(crate) fn apply_to(&mut self, id: FlightId, effect: Effect) -> Option<Wakeup<V>> {
        if effect != Effect::MarkStale {
            return Some(self.revoke(id));
        }
        self.flights[id].mark_stale();
        None
    }

    #[inline]
    fn unlist(&mut self, id: FlightId) {
        let hash = widen(self.flights[id].hash);
        if self.first == Some(id) {
            self.first = None;
        } else if let Ok(listed) = self.others.find_entry(hash, |&other| other == id) {
            listed.remove();
        }
    }
}

impl<K, V> Index<FlightId> for Flights<K, V> {
    type Output = Flight<K, V>;

    fn index(&self, id: FlightId) -> &Flight<K, V> {
        &self.flights[id]
    }
}

impl<K, V> IndexMut<FlightId> for Flights<K, V> {
    fn index_mut(&mut self, id: FlightId) -> &mut Flight<K, V> {
        &mut self.flights[id]
    }
}
