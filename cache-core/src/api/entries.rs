use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::{HashSet, HashSetExt};

use crate::drive::{Engine, read_many};
use crate::query::{CacheKey, CacheValue};

/// One read of many keys, from [`Cache::entries`](crate::Cache::entries). `E` is the loader's error.
#[must_use = "entries do nothing until `or_load` is awaited"]
pub struct Entries<'a, K, V, E, P = fn(&E) -> bool> {
    engine: &'a Arc<Engine<K, V>>,
    wanted: Vec<K>,
    stale_if: P,
    error: PhantomData<fn(E) -> E>,
}

impl<'a, K: CacheKey, V, E> Entries<'a, K, V, E> {
    pub(super) fn new(engine: &'a Arc<Engine<K, V>>, keys: impl IntoIterator<Item = K>) -> Self {
        let mut wanted = Vec::from_iter(keys);
        let mut seen = HashSet::with_capacity(wanted.len());
        let mut is_first = Vec::from_iter(wanted.iter().map(|key| seen.insert(key))).into_iter();
        wanted.retain(|_| is_first.next() == Some(true));
        Self {
            engine,
            wanted,
            stale_if: |_| true,
            error: PhantomData,
        }
    }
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

    /// See [`Cache::get_or_load_many`](crate::Cache::get_or_load_many).
    ///
    /// # Errors
    ///
    /// The loader's, unless stale values cover all the keys that it was given.
    pub async fn or_load<F, I>(self, load: impl FnMut(Vec<K>) -> F) -> Result<HashMap<K, V>, E>
    where
        F: Future<Output = Result<I, E>>,
        I: IntoIterator<Item = (K, V)>,
    {
        read_many(self.engine, self.wanted, load, self.stale_if).await
    }
}

debug_without_contents!([K, V, E, P] Entries<'_, K, V, E, P> |it| keys: it.wanted.len());
