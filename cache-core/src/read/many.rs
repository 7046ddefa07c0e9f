//! Many keys in one origin call.
//!
//! A round claims every key, loads those that it leads, and only then waits for the rest. So no
//! read waits while it holds a key, and two with overlapping keys cannot wait for each other.

use std::collections::{HashMap, HashSet};
use std::future::Future;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, mem};

use tracing::Instrument;

use super::duty::is_fresh;
use super::serve_as;
use crate::cache::Cache;
use crate::engine::{Claim, Engine, Load, Woken};
use crate::outcome::Outcome;
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::tags::Epoch;

impl<K: CacheKey, V: CacheValue> Cache<K, V> {
    /// The values of `keys`, with one call of `load` for all that are missing.
    ///
    /// Each key is coalesced with other readers as if read alone. `load` is called again only for
    /// keys whose loads by others came to nothing. A key that it leaves out is left out of the
    /// result and not remembered: to remember "not found", answer with a negative value.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
    /// let squares = cache_core::Cache::builder().build();
    /// let found = squares.get_or_load_many([2, 3], |missing: Vec<u64>| async move {
    ///     std::io::Result::Ok(missing.into_iter().map(|n| (n, n * n)))
    /// }).await?;
    /// assert_eq!(found[&3], 9);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The loader's, unless stale values cover all the keys that it was given.
    pub async fn get_or_load_many<E, F, I>(
        &self,
        keys: impl IntoIterator<Item = K>,
        load: impl FnMut(Vec<K>) -> F,
    ) -> Result<HashMap<K, V>, E>
    where
        F: Future<Output = Result<I, E>>,
        I: IntoIterator<Item = (K, V)>,
    {
        self.entries(keys).or_load(load).await
    }

    /// A read of many keys, with options.
    pub fn entries<E>(&self, keys: impl IntoIterator<Item = K>) -> Entries<'_, K, V, E> {
        let mut seen = HashSet::new();
        Entries {
            engine: &self.engine,
            wanted: keys
                .into_iter()
                .filter(|key| seen.insert(key.clone()))
                .collect(),
            stale_if: |_| true,
            error: PhantomData,
        }
    }
}

/// One read of many keys, from [`Cache::entries`]. `E` is the loader's error.
#[must_use = "entries do nothing until `or_load` is awaited"]
pub struct Entries<'a, K, V, E, P = fn(&E) -> bool> {
    engine: &'a Arc<Engine<K, V>>,
    wanted: Vec<K>,
    stale_if: P,
    error: PhantomData<fn(E) -> E>,
}

impl<'a, K: CacheKey, V: CacheValue, E, P: Fn(&E) -> bool> Entries<'a, K, V, E, P> {
    /// Chooses the errors that stale values may cover, as [`Entry::stale_if`](super::Entry::stale_if) does.
    pub fn stale_if<S: Fn(&E) -> bool>(self, stale_if: S) -> Entries<'a, K, V, E, S> {
        Entries {
            engine: self.engine,
            wanted: self.wanted,
            stale_if,
            error: PhantomData,
        }
    }

    /// See [`Cache::get_or_load_many`].
    ///
    /// # Errors
    ///
    /// The loader's, unless stale values cover all the keys that it was given.
    pub async fn or_load<F, I>(
        mut self,
        mut load: impl FnMut(Vec<K>) -> F,
    ) -> Result<HashMap<K, V>, E>
    where
        F: Future<Output = Result<I, E>>,
        I: IntoIterator<Item = (K, V)>,
    {
        let (engine, mut wanted) = (self.engine, mem::take(&mut self.wanted));
        let mut values = HashMap::with_capacity(wanted.len());
        let began = Epoch::now();
        while !wanted.is_empty() {
            let (mut led, mut joined) = (Vec::new(), Vec::new());
            for key in mem::take(&mut wanted) {
                if let Some(hit) = engine.hit(&ByRef(&key)) {
                    values.insert(key, hit.value);
                    continue;
                }
                match engine.claim(&ByRef(&key), |_, standing| serve_as(standing).is_some()) {
                    Claim::Found(held) => drop(values.insert(key, engine.serve_found(held).value)),
                    Claim::Lead(own) => led.push(own),
                    Claim::Wait(waiter) => joined.push((key, waiter.for_read_since(began))),
                }
            }
            self.load_batch(led, &mut load, &mut values).await?;
            for (key, waiter) in joined {
                match waiter.wait().await {
                    Woken::Loaded(value, _) => drop(values.insert(key, value)),
                    Woken::Absent => {}
                    _ => {
                        wanted.push(key);
                        continue;
                    }
                }
                engine.record(Outcome::Coalesced);
            }
        }
        Ok(values)
    }

    async fn load_batch<F, I>(
        &mut self,
        mut led: Vec<Load<K, V>>,
        load: impl FnOnce(Vec<K>) -> F,
        values: &mut HashMap<K, V>,
    ) -> Result<(), E>
    where
        F: Future<Output = Result<I, E>>,
        I: IntoIterator<Item = (K, V)>,
    {
        let engine = self.engine;
        led.sort_by_cached_key(Load::lease_order);
        let mut missing = Vec::new();
        for own in led {
            let key = own.key().clone();
            match own.ask_store(is_fresh).await {
                Ok(own) => missing.push(own),
                Err(found) => drop(values.insert(key, engine.counted(found).value)),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let keys = Vec::from_iter(missing.iter().map(|own| own.key().clone()));
        let span = tracing::debug_span!("cache_load", cache = &*engine.name, keys = keys.len());
        let mut answers: HashMap<K, V> = match load(keys).instrument(span).await {
            Ok(answers) => answers.into_iter().collect(),
            Err(error) => {
                return self
                    .cover(missing, (self.stale_if)(&error), values)
                    .ok_or(error);
            }
        };
        for own in missing {
            engine.record(Outcome::Miss);
            match answers.remove_entry(own.key()) {
                Some((key, value)) => {
                    let allowance = engine.policy.allow(&key, &value);
                    own.finish_through_store(value.clone(), allowance, false)
                        .await
                        .ok();
                    values.insert(key, value);
                }
                None => own.find_nothing().await,
            }
        }
        Ok(())
    }

    /// Fails every load. `Some` if stale values stand in for them all.
    fn cover(
        &self,
        failed: Vec<Load<K, V>>,
        may_cover: bool,
        values: &mut HashMap<K, V>,
    ) -> Option<()> {
        let mut covered = Some(());
        for own in failed {
            let key = own.key().clone();
            if let Some(held) = own.fail(may_cover) {
                values.insert(key, self.engine.serve(held, Outcome::StaleOnError).value);
            } else {
                self.engine.record(Outcome::Miss);
                covered = None;
            }
        }
        covered
    }
}

impl<K, V, E, P> fmt::Debug for Entries<'_, K, V, E, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries")
            .field("keys", &self.wanted.len())
            .finish_non_exhaustive()
    }
}
