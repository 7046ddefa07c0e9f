//! The ways to start a read.

use std::any::TypeId;
use std::iter;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::clock::{Span, Time};
use crate::drive::driver::Driver;
use crate::drive::reader::KeyReader;
use crate::drive::{Boxed, Cached, Load, Reader, Sharing, Turn};
use crate::local::dependencies::is_in_load;
use crate::local::{Entry, Miss, SharedError, Table, Tags};
use crate::protocol::{Fit, Freshness, Refresh, Seen, Step, Tolerance};
use crate::query::{ByRef, CacheKey, CacheValue, Query};
use crate::stats::{Lookup, Outcome};

/// The answer to a read with a loader, or else its load.
pub(crate) type AnswerOrLoad<K, V, E = SharedError> =
    ControlFlow<Result<Lookup<V>, E>, Box<Load<K, V>>>;

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// The fast path: a value that is surely fresh, counted as a hit. A [`Miss`] proves nothing.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn hit(&self, query: &impl Query<K>) -> Result<Lookup<V>, Miss> {
        // Inlined, so that a caller who wants only the value does not work out its age.
        let (value, [validated, now]) = self.local.surely_fresh(query)?;
        Ok(Lookup::new(value, Outcome::Hit, now.since(validated)))
    }

    /// [`hit`](Self::hit) for a read that accepts no value as old as `max_age`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn hit_within(
        &self,
        query: &impl Query<K>,
        max_age: Span,
    ) -> Result<Lookup<V>, Miss> {
        if max_age == Span::FOREVER {
            return self.hit(query);
        }
        let miss = self.local.miss(query, true);
        Err(Miss { max_age, ..miss })
    }

    /// The value in memory, however old. It waits for nothing and counts nothing.
    #[inline]
    pub fn peek(&self, query: &impl Query<K>) -> Option<Cached<V>> {
        self.with_entry(query, Cached::of)
    }

    /// Whether [`peek`](Self::peek) would find a value. For eviction, this is no read.
    pub fn contains(&self, query: &impl Query<K>) -> bool {
        self.with_entry(query, |_, _, _| ()).is_some()
    }

    /// Reads by the rules of `reader`, until it is answered or has to call the origin. From
    /// `deadline` on, a reading of the cache's clock, it waits for nobody.
    pub async fn read<R: Reader<K, V>>(
        self: &Arc<Self>,
        reader: &mut R,
        refresh: Refresh,
        deadline: Option<Duration>,
    ) -> Turn<K, V> {
        if let (Some(backlog), None) = (&self.backlog, deadline) {
            backlog.catch_up().await;
        }
        let mut driver = Driver::new(self, refresh);
        driver.read.options.takes_answers = R::TAKES_ANSWERS;
        driver.read.options.probes_store = true;
        driver.read.options.deadline = deadline.map_or(Time::NEVER, Time::from_clock);
        if reader.checks() {
            driver.check();
        }
        driver.run(reader).await
    }

    /// Begins a load that waits for no other, and that no other waits for.
    pub fn begin(self: &Arc<Self>, key: &K) -> Box<Load<K, V>> {
        let (mut driver, query) = (Driver::new(self, Refresh::Inline), ByRef(key));
        (driver.read.options.shares, driver.outer) = (false, None);
        let miss = self.local.miss(&query, false);
        driver.look(&query, miss, |_, _| Seen::Value(Fit::NONE));
        driver
            .load
            .expect("a read that accepts nothing has to load")
    }

    /// Takes what `in_memory` accepts from memory, or else what `in_store` accepts from the store.
    /// It waits for no load, and is not counted.
    pub(crate) async fn get(
        self: &Arc<Self>,
        query: &impl Query<K>,
        miss: Miss,
        in_memory: Option<Tolerance>,
        in_store: Tolerance,
    ) -> Option<Lookup<V>> {
        if !miss.has_entry && !self.has_store() && !is_in_load() {
            return None;
        }
        let mut driver = Driver::new(self, Refresh::Never);
        driver.read.options.loads = false;
        driver.look(query, miss, |_, age| {
            Seen::Value(in_memory.map_or(Fit::NONE, |it| age.fit(&it)))
        });
        if driver.load.is_some() {
            let mut reader = KeyReader::new(query.to_key(), Some(in_store));
            Box::pin(driver.run_until(&mut reader, |_| false)).await;
        }
        let found = driver.turn().into_lookup();
        if let (None, Some(outer)) = (&found, &driver.outer) {
            let deadlines = self.deadlines_without_value(self.now());
            self.record_tags(outer, None, &Tags::NONE, deadlines);
        }
        found
    }

    /// The slow path of a read with a loader. It is answered and counted, or else has a load to
    /// [`run`](Load::run) or [`spawn`](Load::spawn). `tags` is called only then.
    ///
    /// No `E` is held across an `await`, so it need not be `Send`.
    #[inline]
    pub async fn read_or_lead<E>(
        self: &Arc<Self>,
        query: &impl Query<K>,
        miss: Miss,
        refresh: Refresh,
        tags: impl FnOnce() -> Tags,
        sharing: Option<Sharing<E>>,
    ) -> AnswerOrLoad<K, V, E> {
        let error_type = Sharing::error_type(sharing);
        let answer = 'answer: {
            let waiting = match self.first_look(query, miss, refresh, error_type) {
                Ok(answer) => break 'answer answer,
                Err(waiting) => waiting,
            };
            waiting.await
        };
        let mut load = answer.map_break(|answer| Sharing::take(sharing, answer))?;
        load.tag(tags());
        Continue(load)
    }

    /// A read that has to wait gets a future, boxed so that those of the others stay small.
    fn first_look<'a, Q: Query<K>>(
        self: &'a Arc<Self>,
        query: &Q,
        miss: Miss,
        refresh: Refresh,
        error_type: Option<TypeId>,
    ) -> Result<AnswerOrLoad<K, V>, Boxed<'a, AnswerOrLoad<K, V>>> {
        let mut driver = Driver::new(self, refresh);
        driver.read.options.soft_timeout = self.policy.soft_timeout;
        if miss.checks {
            driver.check();
        }
        if miss.max_age != Span::FOREVER {
            // A leader may answer with an older value, from the store.
            let options = &mut driver.read.options;
            (options.max_age, options.takes_answers) = (miss.max_age, false);
            options.shares = miss.max_age > Span::ZERO;
        }
        driver.look(query, miss, |_, age| {
            Seen::Value(age.fit(&Tolerance::younger_than(miss.max_age)))
        });
        if let Some(load) = driver.load.take() {
            return Ok(Continue(load));
        } else if let Step::Serve(_) = driver.step {
            return Ok(self.answer(driver.turn(), true));
        }
        let mut reader = KeyReader::plain(query.to_key(), &driver.read, error_type);
        Err(Box::pin(async move {
            let has_begun = |step| matches!(step, Step::Begin { .. });
            driver.run_until(&mut reader, has_begun).await;
            self.answer(driver.turn(), true)
        }))
    }

    #[inline]
    pub(crate) fn answer(&self, turn: Turn<K, V>, counts_read: bool) -> AnswerOrLoad<K, V> {
        let answer = match turn {
            Turn::Load(load) => return Continue(load),
            Turn::Failed(error) => Err(error),
            turn => Ok(turn.into_lookup().expect("the read takes no absence")),
        };
        if counts_read {
            self.record(answer.as_ref().map_or(Outcome::Coalesced, |it| it.outcome));
        }
        Break(answer)
    }

    pub(crate) fn iter(self: &Arc<Self>) -> impl Iterator<Item = (K, V)> + Send + use<K, V> {
        let (engine, mut shard, mut slot) = (Arc::clone(self), 0, 0);
        iter::from_fn(move || {
            while shard < engine.local.memory.shards() {
                let table = &engine.local.memory.read(shard).table;
                let Some((found, entry)) = table.first_from(slot) else {
                    (shard, slot) = (shard + 1, 0);
                    continue;
                };
                slot = found + 1;
                if (engine.freshness(table, entry, engine.now())).is_some_and(|it| it.is_fresh()) {
                    return Some((entry.key.clone(), entry.value.clone()));
                }
            }
            None
        })
    }

    /// Calls `read` under the shard's read lock, if the key has an entry that has not expired.
    #[inline]
    pub(crate) fn with_entry<R>(
        &self,
        query: &impl Query<K>,
        read: impl FnOnce(&Table<K, V>, &Entry<K, V>, Freshness) -> R,
    ) -> Option<R> {
        let address = self.local.address(query);
        let shard = self.local.memory.read_for_hit(address.shard);
        let entry = shard.table.get(address.hash, |key| query.matches(key))?;
        let freshness = self.freshness(&shard.table, entry, self.now())?;
        Some(read(&shard.table, entry, freshness))
    }

    /// `None` if the entry has expired.
    #[inline]
    pub(crate) fn freshness(
        &self,
        table: &Table<K, V>,
        entry: &Entry<K, V>,
        now: Time,
    ) -> Option<Freshness> {
        if table.idle_at(entry) <= now {
            return None;
        }
        let now = entry.effective_time(now);
        let lifetime = self.local.lifetime(entry, now);
        let mut freshness = self.policy.freshness(&lifetime, now);
        freshness.backoff = entry.backoff(now);
        freshness.if_alive()
    }
}
