//! The ways to read a cache.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::convert::{Infallible, identity};
use std::hash::Hash;
use std::ops::ControlFlow::{Break, Continue};

use super::Cache;
use crate::api::entry::{load_or_return, loaded, no_tags};
use crate::api::{Entries, Entry, WatchBuilder};
use crate::drive::ErrorRules;
use crate::protocol::Tolerance;
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::stats::{Counter, Lookup};

impl<K: CacheKey, V: CacheValue> Cache<K, V> {
    /// The value of `key`, from `load` on a miss. Short for [`Entry::or_load`].
    ///
    /// # Errors
    ///
    /// The loader's, unless a stale value covers it.
    #[inline]
    pub async fn get_or_load<Q, E, F>(&self, key: &Q, load: impl FnOnce() -> F) -> Result<V, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V, E>>,
    {
        let entry = self.entry(key);
        let own = load_or_return!(entry, Inline, value);
        value(own.run(entry.rules, load).await)
    }

    /// [`get_or_load`](Self::get_or_load) for a loader that cannot fail.
    #[inline]
    pub async fn get_or_insert_with<Q, F>(&self, key: &Q, load: impl FnOnce() -> F) -> V
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = V>,
    {
        let entry = self.entry(key);
        let own = load_or_return!(entry, Inline, sure_value);
        sure_value(own.run_with(entry.rules, load, loaded).await)
    }

    /// [`get_or_load`](Self::get_or_load) for code that is not async. It needs no runtime, and
    /// shares loads with other threads and with async readers.
    ///
    /// It blocks while another caller loads the key, so on a runtime call it from `spawn_blocking`.
    ///
    /// ```
    /// let lengths = cache_core::Cache::<String, usize>::builder().build();
    /// let length = lengths.get_or_load_blocking("north", || std::io::Result::Ok(5))?;
    /// # assert_eq!(length, 5); std::io::Result::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// The loader's, unless a stale value covers it.
    ///
    /// # Panics
    ///
    /// On a miss, if the cache has a store, or if the loader reads its own key.
    #[inline]
    #[track_caller]
    pub fn get_or_load_blocking<Q, E>(
        &self,
        key: &Q,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let (engine, query) = (&self.engine, ByRef(key));
        let miss = match engine.hit(&query) {
            Ok(hit) => return Ok(hit.value),
            Err(miss) => miss,
        };
        value(
            match engine.read_or_lead_blocking(&query, miss, no_tags, None) {
                Break(answer) => answer,
                Continue(own) => own.run_blocking(ErrorRules::default(), load, identity),
            },
        )
    }

    /// Clones of the fresh entries in memory, in no particular order.
    ///
    /// It holds no lock between items, so an entry that is stored or dropped meanwhile may be left
    /// out, or come twice. It counts as no read: not in the stats, not for eviction or
    /// `time_to_idle`, and not as a dependency.
    pub fn iter(&self) -> impl Iterator<Item = (K, V)> + Send + use<K, V> {
        self.engine.iter()
    }

    /// A read with options, and an answer that says how it was come by.
    #[inline]
    pub fn entry<'a, Q, E>(&'a self, key: &'a Q) -> Entry<'a, K, V, Q, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        Entry::new(&self.engine, key)
    }

    /// The value of `key` if it is fresh, in memory or in the store. It does not wait for a load.
    pub async fn get<Q>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let query = ByRef(key);
        let miss = match self.engine.hit(&query) {
            Ok(hit) => return Some(hit.value),
            Err(miss) => miss,
        };
        let fresh = Tolerance::ONLY_FRESH;
        let found = self.engine.get(&query, miss, Some(fresh), fresh).await;
        let counter = found
            .as_ref()
            .map_or(Counter::Absent, |found| Counter::Read(found.outcome));
        self.engine.local.counters.add(counter, 1);
        Some(found?.value)
    }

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
        Entries::new(&self.engine, keys)
    }

    /// Keeps `key` current, and streams its values. The watch and the key's readers share loads.
    /// [`Watch`](crate::Watch) has an example.
    pub fn watch<L, F, E>(&self, key: K, load: L) -> WatchBuilder<K, V, L, E>
    where
        L: FnMut() -> F + Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        WatchBuilder::new(self.clone(), key, load)
    }
}

#[inline]
fn value<V, E>(answer: Result<Lookup<V>, E>) -> Result<V, E> {
    Ok(answer?.value)
}

#[inline]
fn sure_value<V>(Ok(found): Result<Lookup<V>, Infallible>) -> V {
    found.value
}
