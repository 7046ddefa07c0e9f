//! Asking the store, before the origin.

use std::sync::Arc;
use std::time::Duration;

use super::InStore;
use crate::clock::before;
use crate::engine::commit::Answer;
use crate::engine::place::Refusal;
use crate::engine::{Engine, Held, Load};
use crate::error::StoreError;
use crate::group::Member;
use crate::life::Standing;
use crate::outcome::Lookup;
use crate::query::{CacheKey, CacheValue};
use crate::stats::Counter;
use crate::store::{Acquire, Acquired, Digest, Record, Tier, Unsealed, WallOffset};
use crate::tags::Tags;

/// What the store had for a load.
#[derive(Debug)]
pub enum Consulted<K, V> {
    /// A usable value. It has gone to memory and to the waiters, and the load is over.
    Found(Held<V>),
    /// A value too old to use, which is now the load's [`previous`](Load::previous). Consult again
    /// before calling the origin.
    Restored(Load<K, V>),
    /// Nothing usable: call the origin.
    Lead(Load<K, V>),
}

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// The store's value for `key`, if `usable` accepts it. It takes no lease and waits for none.
    pub async fn read_store(
        self: &Arc<Self>,
        key: K,
        usable: impl FnOnce(&V, &Standing) -> bool,
    ) -> Option<Held<V>> {
        let tier = self.tier.as_ref()?;
        let digest = self.or_miss(tier.key_digest(&key))?;
        let load = self.begin(key);
        let record = self.or_miss(tier.backing.store.read(digest).await)??;
        let (answer, standing) = load.open(tier, &record)?;
        let value = usable(&answer.value, &standing).then(|| answer.value.clone())?;
        load.restore(answer);
        Some(Held { value, standing })
    }

    async fn acquire(
        &self,
        tier: &Tier<K, V>,
        request: &Acquire,
        timeout: Duration,
        patience: Duration,
    ) -> Result<Acquired, StoreError> {
        let store = &tier.backing.store;
        if timeout.min(patience) == Duration::MAX {
            return store.acquire(request).await;
        }
        let timer = |span| self.time.timer(self.time.now().plus(span));
        // Silence is a fault only in a request that does not wait.
        let at_once = request.clone().without_waiting();
        let first = before(timer(timeout), store.acquire(&at_once)).await;
        let first = first.ok_or_else(|| StoreError::new("it did not answer in time"))??;
        if !request.waits() || !matches!(first, Acquired::Busy) {
            return Ok(first);
        }
        let patience = patience.min(request.hold_for().saturating_add(timeout));
        (before(timer(patience), store.acquire(request)).await).unwrap_or(Ok(Acquired::Busy))
    }

    fn or_miss<T>(&self, result: Result<T, StoreError>) -> Option<T> {
        result.inspect_err(|error| self.store_failed(error)).ok()
    }
}

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    /// Whether the store has yet to be consulted.
    #[inline]
    pub fn must_consult(&self) -> bool {
        self.engine().has_store() && matches!(self.in_store, InStore::Unasked { .. })
    }

    /// False if the cache has a store, and the load has no lease from it.
    #[inline]
    pub fn can_keep(&self) -> bool {
        !self.engine().has_store() || matches!(self.in_store, InStore::Asked(Some(_)))
    }

    /// [`consult`](Self::consult)s until the load has its answer, `Err`, or has to call the origin.
    #[inline]
    pub(crate) async fn ask_store(
        mut self,
        usable: impl Fn(&V, &Standing) -> bool + Copy,
    ) -> Result<Self, Lookup<V>> {
        while self.must_consult() {
            self = match Box::pin(self.consult(usable)).await {
                Consulted::Found(held) => return Err(held.store_hit()),
                Consulted::Restored(load) | Consulted::Lead(load) => load,
            };
        }
        Ok(self)
    }

    /// Whoever holds several leases takes them in this order, so that two processes never wait for
    /// each other.
    pub(crate) fn lease_order(&self) -> Option<Digest> {
        self.engine().tier.as_ref()?.key_digest(&self.key).ok()
    }

    /// Asks the store for a value that `usable` accepts, or else for the right to write one. A load
    /// that leads waits for other processes' loads; one that was merely begun does not.
    pub fn consult(
        self,
        usable: impl Fn(&V, &Standing) -> bool,
    ) -> impl Future<Output = Consulted<K, V>> {
        self.consult_within(Duration::MAX, Duration::MAX, usable)
    }

    /// [`consult`](Self::consult) that counts a store as failed if it is silent for `timeout`, and
    /// then waits no longer than `patience` for another process's load.
    pub async fn consult_within(
        mut self,
        timeout: Duration,
        patience: Duration,
        usable: impl Fn(&V, &Standing) -> bool,
    ) -> Consulted<K, V> {
        let engine = Arc::clone(self.engine());
        while let (Some(tier), &InStore::Unasked { rejected }) = (&engine.tier, &self.in_store) {
            self.in_store = InStore::Asked(None);
            let Some(key) = engine.or_miss(tier.key_digest(&self.key)) else {
                break;
            };
            let hold_for = engine.policy.takeover_after;
            let request = Acquire::new(key, &self.seat.tags, hold_for, self.seat.leads, rejected)
                .with_life(engine.policy.life());
            let acquired = engine.acquire(tier, &request, timeout, patience).await;
            let record = match engine.or_miss(acquired) {
                Some(Acquired::Hit(record)) if Some(record.id()) != rejected => record,
                Some(Acquired::Lead(lease)) => {
                    self.in_store = InStore::Asked(Some(lease));
                    break;
                }
                _ => break,
            };
            self.in_store = InStore::Unasked {
                rejected: Some(record.id()),
            };
            match self.open(tier, &record) {
                Some((answer, standing)) if usable(&answer.value, &standing) => {
                    let value = answer.value.clone();
                    self.commit(answer, true);
                    return Consulted::Found(Held { value, standing });
                }
                Some((answer, _)) if !self.has_previous => {
                    self.restore(answer);
                    self.has_previous = true;
                    return Consulted::Restored(self);
                }
                _ => {}
            }
        }
        Consulted::Lead(self)
    }

    /// `None` if the record holds no value that is still alive.
    fn open(&self, tier: &Tier<K, V>, record: &Record) -> Option<(Answer<V>, Standing)> {
        let engine = self.engine();
        let (offset, now) = WallOffset::read(&engine.time);
        let (value, mut life) = match tier.unseal(record, offset, now) {
            Unsealed::Value(value, life) => (value, life),
            Unsealed::Placeholder => return None,
            Unsealed::Undecodable => {
                engine.counters.add(Counter::Undecodable, 1);
                tracing::warn!(
                    cache = &*engine.name,
                    "a record in the store does not decode"
                );
                return None;
            }
        };
        engine.policy.cap(&self.key, &value, &mut life);
        let standing = life.standing(now, engine.policy.refresh_ahead)?;
        let tags: Tags = record.tags().iter().map(|tag| tag.as_tag()).collect();
        let tags = tags.without(&self.seat.tags);
        Some((
            Answer {
                value,
                life,
                tags,
                memory_only: false,
                now,
            },
            standing,
        ))
    }

    /// Copies the store's value to memory, and goes on loading.
    fn restore(
        &self,
        Answer {
            value,
            life,
            tags,
            now,
            ..
        }: Answer<V>,
    ) {
        let (engine, seat) = (self.engine(), &self.seat);
        let key = self.key.clone();
        let mut label = engine.label(&key, &value, life, seat.tags.clone().union(&tags));

        let mut flights = engine.flights[seat.address.shard].lock();
        let overlap = seat.overlap(&flights, &tags);
        if overlap.marked_stale {
            label.life.mark_stale(now);
        }
        let flight = &mut flights[seat.ticket.flight];
        let refusal = (overlap.invalidated.then_some(Refusal::Invalidated)).or(flight
            .has_answered_since(seat.ticket.load)
            .then_some(Refusal::Superseded));
        let placed = engine.place(seat.address, (key, value), label, now, refusal);
        let wakeup = flight.wake_all();
        drop(flights);
        drop(wakeup);
        engine.tidy(placed);
    }
}
