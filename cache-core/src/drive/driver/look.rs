//! Looking in memory, and joining or beginning a load under the same lock.

use super::{Driver, Waiter};
use crate::clock::Time;
use crate::drive::load::InFlight;
use crate::drive::{Cached, Load};
use crate::local::dependencies::Deadlines;
use crate::local::{Address, FlightId, Flights, Miss, Table};
use crate::protocol::{Event, Freshness, Leaders, Seen, Step};
use crate::query::{CacheKey, CacheValue, Query};

impl<K: CacheKey, V: CacheValue> Driver<'_, K, V> {
    /// `see` says what a value is good for.
    #[inline(always)]
    pub(crate) fn look(
        &mut self,
        query: &impl Query<K>,
        miss: Miss,
        see: impl Fn(&V, &Freshness) -> Seen,
    ) {
        let (engine, address, now) = (self.engine, miss.address, self.engine.now());
        let memory = &engine.local.memory;
        // Kept until the end, so that the flight lasts and remembers its failures.
        let _waiter = self.waiter.take();
        self.found = None;
        if let Some(outer) = &self.outer {
            let tags = engine.key_tags(&query.to_key());
            engine.record_tags(outer, Some(address), &tags, Deadlines::NONE);
        }
        if miss.has_entry {
            // A read that is served does not hold up hits with the write lock.
            let (before, shard) = (self.read, memory.read_for_hit(address.shard));
            self.observe((&shard.table, &shard.flights), query, address, &see, now);
            if !matches!(self.step, Step::Wait { .. } | Step::Begin { .. }) {
                return;
            }
            self.read = before;
        }
        let in_flight = memory.write_flights(address.shard, |table, flights| {
            let flight = self.observe((table, flights), query, address, &see, now);
            match (self.step, flight) {
                (Step::Wait { .. }, Some(id)) => {
                    let in_silence = engine.local.silence.has_begun(now);
                    self.waiter = Some(Waiter::join(memory, address, flights, id, now, in_silence));
                    None
                }
                (Step::Begin { leads }, _) => {
                    let id = flight.unwrap_or_else(|| flights.open(address.hash, query.to_key()));
                    let leads_until = leads.then(|| now.plus(engine.takeover_after));
                    let id = flights.add_load(id, now, leads_until);
                    Some(InFlight::new(engine, address, id, leads, now))
                }
                _ => None,
            }
        });
        if let Some(in_flight) = in_flight {
            let mut load = Load::new(in_flight, query.to_key(), (self.read, self.step));
            load.in_flight.outer.clone_from(&self.outer);
            load.in_flight.add_tags(&self.tags);
            (self.load, self.rejected) = (Some(load), None);
        }
    }

    /// Tells the protocol what a shard has, and gives the key's flight.
    #[inline(always)]
    fn observe(
        &mut self,
        (table, flights): (&Table<K, V>, &Flights<K, V>),
        query: &impl Query<K>,
        address: Address,
        see: &impl Fn(&V, &Freshness) -> Seen,
        now: Time,
    ) -> Option<FlightId> {
        let id = flights.find(address.hash, |key| query.matches(key));
        let flight = id.map(|id| &flights[id]);
        let leaders = match flight.map(|it| (it.leaders(now).count(), it.max_leaders())) {
            None | Some((0, _)) => Leaders::None,
            Some((count, max)) if count < max => Leaders::Some,
            Some(_) => Leaders::Full,
        };
        let entry = table.get(address.hash, |key| query.matches(key));
        let entry =
            entry.and_then(|entry| Some((entry, self.engine.freshness(table, entry, now)?)));
        let seen = entry.map_or(Seen::Nothing, |(entry, age)| see(&entry.value, &age));
        self.step = self.read.on(Event::Looked(seen, leaders), now);
        if let (Step::Serve(_) | Step::ServeAndRefresh(_), Some((entry, freshness))) =
            (self.step, entry)
        {
            self.found = Some(Cached::of(table, entry, freshness));
            if let Some(outer) = &self.outer {
                self.engine.local.record_entry(outer, address, entry, now);
            }
        }
        id
    }
}
