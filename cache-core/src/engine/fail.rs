//! The end of a load that has no value.

use std::time::Duration;

use super::{Held, Load};
use crate::flight::{Ending, SharedError};
use crate::life::Phase;
use crate::memory::Backoff;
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
        let held = (table
            .get(address.hash, is_key)
            .and_then(|entry| engine.held(entry, now)))
        .filter(|held| held.standing.phase <= Phase::StaleIfError);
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
        let everyone = (answered || error.is_some() && !superseded).then(|| flight.wake_all());
        let _next_wave = flight.give_up(ticket.load, true);
        let _ended = self.seat.vacate(&mut flights);
        drop(flights);

        if let Some(everyone) = everyone {
            everyone.with(error.filter(|_| !answered).map(Ending::Failed));
        }
        held.filter(answers)
    }
}
