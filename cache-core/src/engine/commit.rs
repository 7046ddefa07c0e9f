//! The end of a load that has a value.

use super::place::Refusal;
use super::{Load, News};
use crate::clock::Time;
use crate::error::StoreError;
use crate::flight::Ending;
use crate::life::Life;
use crate::outcome::Eviction;
use crate::policy::{Allowance, Terms};
use crate::query::{CacheKey, CacheValue};
use crate::tags::{Overlap, Tags};

/// A value with its life decided.
pub(crate) struct Answer<V> {
    pub(super) value: V,
    pub(super) life: Life,
    /// Known only from the value, so selections could not find the load by them.
    pub(super) tags: Tags,
    pub(super) memory_only: bool,
    /// When it was decided.
    pub(super) now: Time,
}

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    /// Ends the load with a new value, which replaces the old one and answers the waiters.
    ///
    /// Returns whether it was stored. It is not if an invalidation overlapped the load, a newer
    /// load has answered, its life is over already, or it is heavier than the whole cache. A cache
    /// that [has a store](super::Engine::has_store) keeps only what is [saved](Self::save).
    pub fn store(self, value: V, terms: Terms) -> bool {
        let allowance = self.engine().policy.grant(terms);
        self.finish(value, allowance, false)
    }

    /// [`store`](Self::store) for the value of [`previous`](Self::previous), after the origin said
    /// "not modified". It keeps its tags, and `max_retention` goes on counting.
    pub fn renew(self, value: V, terms: Terms) -> bool {
        let allowance = self.engine().policy.grant(terms);
        self.finish(value, allowance, true)
    }

    /// [`store`](Self::store) for bookkeeping that cost no call to the origin, and is no load in
    /// the stats.
    pub fn store_uncounted(self, value: V, terms: Terms) -> bool {
        let answer = self.decide(value, self.engine().policy.grant(terms), false);
        let may_keep = !self.engine().has_store();
        self.commit(answer, may_keep)
    }

    /// [`store`](Self::store), or [`renew`](Self::renew) if `renewed`, through the cache's store if
    /// it has one. The load must have [consulted](Self::consult) it.
    pub async fn save(self, value: V, terms: Terms, renewed: bool) -> Result<bool, StoreError> {
        let allowance = self.engine().policy.grant(terms);
        self.finish_through_store(value, allowance, renewed).await
    }

    #[inline]
    pub(crate) fn finish(self, value: V, allowance: Allowance, renewed: bool) -> bool {
        let answer = self.answer(value, allowance, renewed);
        let may_keep = !self.engine().has_store();
        self.commit(answer, may_keep)
    }

    pub(crate) async fn finish_through_store(
        self,
        value: V,
        allowance: Allowance,
        renewed: bool,
    ) -> Result<bool, StoreError> {
        let answer = self.answer(value, allowance, renewed);
        if self.engine().has_store() {
            Box::pin(self.persist(answer)).await
        } else {
            Ok(self.commit(answer, true))
        }
    }

    /// [`store_uncounted`](Self::store_uncounted) for a cache with a store.
    pub async fn save_uncounted(self, value: V, terms: Terms) -> Result<bool, StoreError> {
        let answer = self.decide(value, self.engine().policy.grant(terms), false);
        self.persist(answer).await
    }

    /// Ends the load with the origin's word that the key has no value, so its old one goes.
    pub(crate) async fn find_nothing(mut self) {
        self.count(self.engine().time.now());
        self.commit_to_store(None).await.ok();
        let (engine, seat) = (self.engine(), &self.seat);
        let mut flights = engine.flights[seat.address.shard].lock();
        let Overlap {
            invalidated,
            withheld_from,
            ..
        } = seat.overlap(&flights, &Tags::NONE);
        let flight = &mut flights[seat.ticket.flight];
        if flight.is_superseded(seat.ticket.load) {
            return;
        }
        let wakeup = flight.answer(seat.ticket.load);
        let is_key = |key: &K| *key == self.key;
        let old = (!invalidated).then(|| engine.take(seat.address, is_key, Eviction::Replaced));
        drop(flights);
        wakeup.with(Some(Ending::Absent { withheld_from }));
        engine.dispose(old.flatten());
    }

    #[inline]
    fn answer(&self, value: V, allowance: Allowance, renewed: bool) -> Answer<V> {
        let answer = self.decide(value, allowance, renewed);
        self.count(answer.now);
        answer
    }

    #[inline]
    pub(super) fn decide(&self, value: V, allowance: Allowance, renewed: bool) -> Answer<V> {
        let engine = self.engine();
        let now = engine.time.now();
        let lineage = self.lineage.as_deref().filter(|_| renewed);
        let fetched = lineage.map_or(now, |lineage| lineage.fetched);
        let life = allowance.life(now, fetched);
        let mut tags = engine.translate_tags(allowance.tags);
        if let Some(lineage) = lineage {
            tags = tags.union(&lineage.tags);
        }
        Answer {
            value,
            life,
            tags,
            memory_only: allowance.memory_only,
            now,
        }
    }

    /// Unless `may_keep`, the value only goes to the waiters.
    #[inline]
    pub(super) fn commit(self, answer: Answer<V>, may_keep: bool) -> bool {
        let Self { seat, key, .. } = self;
        let Answer {
            value,
            life,
            tags,
            now,
            ..
        } = answer;
        let (engine, address, ticket) = (&*seat.engine, seat.address, seat.ticket);
        let mut label = engine.label(&key, &value, life, seat.tags.clone().union(&tags));

        let mut flights = engine.flights[address.shard].lock();
        let overlap = seat.overlap(&flights, &tags);
        let flight = &mut flights[ticket.flight];
        let superseded = flight.is_superseded(ticket.load);
        if overlap.marked_stale {
            label.life.mark_stale(now);
        }
        let refusal = (overlap.invalidated.then_some(Refusal::Invalidated))
            .or(superseded.then_some(Refusal::Superseded))
            .or((!may_keep).then_some(Refusal::NotInStore));
        let shared = (!superseded && flight.has_waiters()).then(|| Ending::Loaded {
            value: value.clone(),
            age: now.since(life.born),
            withheld_from: overlap.withheld_from,
        });
        let placed = engine.place(address, (key, value), label, now, refusal);
        let wakeup = if superseded {
            flight.give_up(ticket.load, false)
        } else {
            flight.answer(ticket.load)
        };
        let _ended = seat.vacate(&mut flights);
        drop(flights);

        let stored = placed.is_stored();
        if stored {
            engine.watchers.tell(address.hash, News::STORED);
        }
        wakeup.with(shared);
        engine.tidy(placed);
        stored
    }
}
