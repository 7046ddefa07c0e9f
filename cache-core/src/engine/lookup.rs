//! Finding a value, or else one's part in loading it.

use std::fmt;
use std::sync::Arc;

use super::{Engine, Load, Waiter};
use crate::clock::Time;
use crate::life::Standing;
use crate::memory::Entry;
use crate::outcome::{Lookup, Outcome};
use crate::query::{CacheKey, CacheValue, Query};
use crate::tags::{Epoch, Tags};

/// A value from memory.
#[derive(Clone)]
pub struct Held<V> {
    /// A clone of the value.
    pub value: V,
    /// Where it is in its life.
    pub standing: Standing,
}

impl<V> Held<V> {
    pub(crate) fn store_hit(self) -> Lookup<V> {
        Lookup::new(self.value, Outcome::StoreHit, self.standing.age)
    }

    /// A fresh value is a hit, however the read came to look at it.
    pub(crate) fn served_as(self, if_stale: Outcome) -> Lookup<V> {
        let outcome = if self.standing.phase.is_fresh() {
            Outcome::Hit
        } else {
            if_stale
        };
        Lookup::new(self.value, outcome, self.standing.age)
    }
}

impl<V> fmt::Debug for Held<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.standing.fmt(f)
    }
}

/// A reader's part.
#[derive(Debug)]
pub enum Claim<K, V> {
    /// There is a value that the reader can use.
    Found(Held<V>),
    /// The reader loads, and others wait for it.
    Lead(Load<K, V>),
    /// Another reader is loading.
    Wait(Waiter<K, V>),
}

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// The fast path: a value that is surely fresh, counted as a hit. `None` proves nothing.
    #[inline]
    pub fn hit(&self, query: &impl Query<K>) -> Option<Lookup<V>> {
        // Inlined, so that a caller who wants only the value does not work out its age.
        let (value, [born, now]) = self.surely_fresh(query)?;
        Some(Lookup::new(value, Outcome::Hit, now.since(born)))
    }

    fn surely_fresh(&self, query: &impl Query<K>) -> Option<(V, [Time; 2])> {
        let address = self.address(query);
        let now = self.time.coarse();
        let table = self.memory.read_for_hit(address.shard);
        let entry = table.get(address.hash, |key| query.matches(key))?;
        if !entry.is_fresh_at(Time(now.0.saturating_add(self.margin.0))) {
            return None;
        }
        entry.touch();
        let found = (entry.value.clone(), [entry.born, now]);
        if !table.tally() {
            self.record(Outcome::Hit);
        }
        Some(found)
    }

    /// The value in memory, in whatever phase. It waits for nothing and counts nothing.
    pub fn peek(&self, query: &impl Query<K>) -> Option<Held<V>> {
        let address = self.address(query);
        let table = self.memory.read_for_hit(address.shard);
        let entry = table.get(address.hash, |key| query.matches(key))?;
        entry.touch();
        self.held(entry, self.time.now())
    }

    /// Takes the value in memory if `usable` accepts it; otherwise leads a load or joins one.
    ///
    /// `usable` runs under a lock, so it must be quick and leave the cache alone.
    #[inline]
    pub fn claim(
        self: &Arc<Self>,
        query: &impl Query<K>,
        usable: impl FnOnce(&V, &Standing) -> bool,
    ) -> Claim<K, V> {
        let address = self.address(query);
        let mut flights = self.flights[address.shard].lock();
        let now = self.time.now();
        let flight = flights.find(address.hash, |key| query.matches(key));

        let table = self.memory.read(address.shard);
        let mut has_previous = false;
        if let Some(entry) = table.get(address.hash, |key| query.matches(key))
            && let Some(mut standing) = self.standing(entry, now)
        {
            standing.loading = flight.is_some_and(|id| flights[id].is_loading(now));
            if usable(&entry.value, &standing) {
                entry.touch();
                let value = entry.value.clone();
                return Claim::Found(Held { value, standing });
            }
            has_previous = true;
        }
        drop(table);

        let id = match flight {
            None => flights.open(address.hash, query.to_key()),
            Some(id) => match flights[id].blocker(now) {
                None => id,
                Some(hold) => {
                    let queue = flights.add_waiter(id);
                    return Claim::Wait(Waiter::new(self, address.shard, id, queue, hold));
                }
            },
        };
        let ticket = flights.add_load(id);
        flights[id].hold(ticket.load, now.plus(self.takeover_after));
        let seat = self.seat(address, ticket, true);
        drop(flights);
        Claim::Lead(Load::new(seat, query.to_key(), now, has_previous))
    }

    /// Begins a load that waits for no other, and that no other waits for.
    pub fn begin(self: &Arc<Self>, key: K) -> Load<K, V> {
        let address = self.address(&key);
        let mut flights = self.flights[address.shard].lock();
        let flight = flights.find(address.hash, |other| *other == key);
        let id = flight.unwrap_or_else(|| flights.open(address.hash, key.clone()));
        let seat = self.seat(address, flights.add_load(id), false);
        drop(flights);
        let has_previous = self
            .memory
            .read(address.shard)
            .find(address.hash, |other| *other == key)
            .is_some();
        Load::new(seat, key, self.time.now(), has_previous)
    }

    /// Every tag that `value` has, whether or not it was stored.
    pub(crate) fn tags_of(&self, key: &K, value: &V) -> Tags {
        let own = self.translate_tags(self.policy.limits(key, value).tags);
        let own = own.union(&self.own_tags(key));
        let address = self.address(key);
        let table = self.memory.read(address.shard);
        let entry = table.get(address.hash, |other| other == key);
        entry.into_iter().map(Entry::tags).fold(own, Tags::union)
    }

    /// Whether a selection that covers `tags` has been under way since `began`.
    pub(crate) fn selected_since(&self, began: Epoch, tags: &Tags) -> bool {
        self.barrier_logs().any(|log| {
            let overlap = log.overlap(began, |selector| self.translate(selector).covers(tags));
            overlap.invalidated || overlap.marked_stale
        })
    }

    pub(super) fn held(&self, entry: &Entry<K, V>, now: Time) -> Option<Held<V>> {
        let standing = self.standing(entry, now)?;
        let value = entry.value.clone();
        Some(Held { value, standing })
    }

    pub(super) fn standing(&self, entry: &Entry<K, V>, now: Time) -> Option<Standing> {
        let now = entry.caught_up(now);
        let mut standing = entry
            .life(&self.policy.windows)
            .standing(now, self.policy.refresh_ahead)?;
        if let Some(backoff) = entry.backoff(now) {
            standing.backing_off = true;
            standing.error_covered = backoff.covered;
        }
        Some(standing)
    }
}
