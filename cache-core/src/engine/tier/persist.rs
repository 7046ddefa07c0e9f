//! Writing to the store.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::InStore;
use crate::engine::commit::Answer;
use crate::engine::{Engine, Load};
use crate::error::StoreError;
use crate::group::Member;
use crate::query::{CacheKey, CacheValue};
use crate::store::{Acquire, Acquired, Record};

/// A load that took over from an insertion could commit first.
const SHORTEST_INSERTION_HOLD: Duration = Duration::from_secs(30);

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// Stores `value` in the store and in memory, in place of any value or load in any process.
    pub(crate) async fn write_through(self: Arc<Self>, key: K, value: V) -> Result<(), StoreError> {
        let Some(tier) = &self.tier else {
            return Ok(());
        };
        let digest = tier.key_digest(&key)?;
        let hold_for = self.policy.takeover_after.max(SHORTEST_INSERTION_HOLD);
        let request =
            Acquire::stealing(digest, &self.own_tags(&key), hold_for).with_life(self.policy.life());
        let clearing = tier.backing.clear_key(digest);
        let acquired = tier.backing.store.acquire(&request).await;
        drop(clearing);
        let Acquired::Lead(lease) = acquired.inspect_err(|error| self.store_failed(error))? else {
            return Err(StoreError::new(
                "it did not grant a lease to a request that steals",
            ));
        };
        let mut load = self.begin(key);
        load.in_store = InStore::Asked(Some(lease));
        let allowance = self.policy.allow(&load.key, &value);
        let answer = load.decide(value, allowance, false);
        load.persist(answer).await.map(drop)
    }

    pub(crate) async fn remove_from_store(self: Arc<Self>, key: K) -> Result<(), StoreError> {
        let Some(tier) = &self.tier else {
            return Ok(());
        };
        let digest = tier.key_digest(&key)?;
        let _clearing = tier.backing.clear_key(digest);
        let removed = tier.backing.store.remove(digest).await;
        removed.inspect_err(|error| self.store_failed(error))
    }
}

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    /// Commits to the store, and then to memory.
    pub(in crate::engine) async fn persist(
        mut self,
        mut answer: Answer<V>,
    ) -> Result<bool, StoreError> {
        let engine = Arc::clone(self.engine());
        let overlap = {
            let flights = engine.flights[self.seat.address.shard].lock();
            self.seat.overlap(&flights, &answer.tags)
        };
        if overlap.marked_stale {
            answer.life.mark_stale(answer.now);
        }
        let mut written = Ok(false);
        let mut _guard = None;
        // A store need not report a selection of tags that it does not know this load by. Only its
        // accepting a record with them shows that there was none.
        let needs_verdict = engine.has_store() && self.can_keep() && !answer.tags.is_empty();
        let mut is_refused = overlap.invalidated;
        if let Some(tier) = engine.tier.as_ref().filter(|_| !overlap.invalidated) {
            let tags = self.seat.tags.clone().union(&answer.tags);
            let value = (!answer.memory_only).then_some(&answer.value);
            // With no record to put in its place, the old one still has to go.
            let (record, encoded) = match tier.seal(value, &answer.life, &tags, &engine.time) {
                Ok(record) => (record, Ok(())),
                Err(error) => (
                    None,
                    Err(error).inspect_err(|error| engine.store_failed(error)),
                ),
            };
            let record = record.or_else(|| needs_verdict.then(|| Record::lifeless(&tags)));
            _guard = record.as_ref().map(|record| Arc::clone(&record.guard));
            let committed = self.commit_to_store(record).await;
            is_refused = matches!(committed, Ok(false));
            written = encoded.and(committed);
        }
        if needs_verdict && is_refused {
            self.seat.withhold();
        }
        let stored = self.commit(answer, matches!(written, Ok(true)));
        written.map(|_| stored)
    }

    /// Spends the lease, if there is one.
    pub(in crate::engine) async fn commit_to_store(
        &mut self,
        record: Option<Record>,
    ) -> Result<bool, StoreError> {
        let engine = &self.seat.engine;
        let (Some(tier), InStore::Asked(Some(lease))) = (
            &engine.tier,
            mem::replace(&mut self.in_store, InStore::Asked(None)),
        ) else {
            return Ok(false);
        };
        let committed = tier.backing.store.commit(lease, record).await;
        committed.inspect_err(|error| engine.store_failed(error))
    }
}
