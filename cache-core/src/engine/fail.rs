//! The end of a load that has no value.

use std::time::Duration;

use super::{Held, Load};
use crate::flight::{Ending, SharedError};
use crate::life::Phase;
use crate::memory::{Backoff, Entry};
use crate::query::{CacheKey, CacheValue};
use crate::redact::Redacted;
use crate::stats::Counter;

/// How long a failing origin is left alone, while there is a stale value to serve.
const BACKOFF: Duration = Duration::from_secs(1);

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    /// Ends the load with an error. `covered` says whether a stale value may stand in for it.
    ///
    /// Returns the value that does: one that is in memory now, and inside a stale window. The
    /// waiters then find it too. Otherwise they retry in waves.
    pub fn fail(self, covered: bool) -> Option<Held<V>> {
        self.fail_sharing(covered, None)
    }

    /// [`fail`](Self::fail), giving `error` to the waiters that no stale value answers.
    pub fn fail_sharing(self, covered: bool, error: Option<SharedError>) -> Option<Held<V>> {
        let engine = self.engine();
        let (address, ticket) = (self.seat.address, self.seat.ticket);
        let now = engine.time.now();
        self.count(now);
        engine.counters.add(Counter::LoadErrors, 1);
        tracing::debug!(cache = &*engine.name, key = %Redacted(&self.key), "load failed");

        let mut flights = engine.flights[address.shard].lock();
        let is_key = |key: &K| *key == self.key;
        let table = engine.memory.read(address.shard);
        let entry = table.get(address.hash, is_key);
        // The phase comes first, so that no clone is made only to be dropped under the lock.
        let servable = |entry: &&Entry<K, V>| {
            let standing = engine.standing(entry, now);
            standing.is_some_and(|standing| standing.phase <= Phase::StaleIfError)
        };
        let held = entry
            .filter(servable)
            .and_then(|entry| engine.held(entry, now));
        drop(table);
        if held.is_some() {
            let backoff = Backoff {
                until: now.plus(BACKOFF),
                covered,
            };
            engine.memory.write(address.shard, |table| {
                if let Some(slot) = table.find(address.hash, is_key) {
                    table.back_off(slot, backoff);
                }
            });
        }
        let answers = |held: &Held<V>| covered || held.standing.phase.is_fresh();
        let answered = held.as_ref().is_some_and(answers);
        let flight = &mut flights[ticket.flight];
        let superseded = flight.is_superseded(ticket.load);
        let shared = error.clone().filter(|_| !answered && !superseded);
        let wakeup = if answered || shared.is_some() {
            flight.settle(ticket.load)
        } else {
            flight.give_up(ticket.load, self.seat.leads && !superseded)
        };
        let _ended = self.seat.vacate(&mut flights);
        drop(flights);

        wakeup.with(shared.map(Ending::Failed));
        held.filter(answers)
    }
}
