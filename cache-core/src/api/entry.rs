use std::borrow::Borrow;
use std::convert::{Infallible, identity};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Span;
use crate::drive::{Engine, ErrorRules, Loaded, Previous, Revalidating, Sharing};
use crate::local::Tags;
use crate::query::{CacheKey, CacheValue};
use crate::stats::Lookup;

/// Returns from the read with what `$shape` makes of its answer, or else gives its load.
///
/// Each way to read is an `async fn` that starts with this. A shared function would deepen a
/// recursive loader's stack if awaited. If returned, its type would name the loader's future once
/// for each closure in it, and three nested reads would take a minute to compile.
macro_rules! load_or_return {
    ($entry:ident, $refresh:ident, $shape:expr) => {{
        let query = $crate::query::ByRef($entry.key);
        let miss = match $entry.engine.hit_within(&query, $entry.max_age) {
            Ok(hit) => return $shape(Ok(hit)),
            Err(miss) => miss,
        };
        let (refresh, sharing) = ($crate::protocol::Refresh::$refresh, $entry.rules.sharing);
        let read = ($entry.engine).read_or_lead(&query, miss, refresh, no_tags, sharing);
        match read.await {
            std::ops::ControlFlow::Break(answer) => return $shape(answer),
            std::ops::ControlFlow::Continue(load) => load,
        }
    }};
}
pub(super) use load_or_return;

/// Not a closure, which would have another type for each loader.
pub(super) fn no_tags() -> Tags {
    Tags::NONE
}

/// One read of one key, from [`Cache::entry`](crate::Cache::entry). `E` is the loader's error.
///
/// Whichever way it loads, concurrent misses make one call, errors are not stored, and a value
/// that was invalidated during its load goes only to readers that came before the invalidation.
#[must_use = "an entry does nothing until `or_load` or the like is awaited"]
pub struct Entry<'a, K, V, Q: ?Sized, E, P = fn(&E) -> bool> {
    pub(super) engine: &'a Arc<Engine<K, V>>,
    pub(super) key: &'a Q,
    pub(super) rules: ErrorRules<E, P>,
    pub(super) max_age: Span,
}

impl<'a, K, V, Q: ?Sized, E> Entry<'a, K, V, Q, E> {
    #[inline]
    pub(crate) fn new(engine: &'a Arc<Engine<K, V>>, key: &'a Q) -> Self {
        Self {
            engine,
            key,
            rules: ErrorRules::default(),
            max_age: Span::FOREVER,
        }
    }
}

impl<'a, K, V, Q, E, P> Entry<'a, K, V, Q, E, P>
where
    K: CacheKey + Borrow<Q>,
    V: CacheValue,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    P: FnOnce(&E) -> bool,
{
    /// Gives this read's error to the waiters that ask for it too, and takes theirs, so that a
    /// failure costs one call. Without it, waiters retry in waves of 1, 2, 4, … at most 32,
    /// and those that have waited through three waves load for themselves.
    pub fn share_errors(mut self) -> Self
    where
        E: Clone + Send + 'static,
    {
        self.rules.sharing = Some(Sharing::BY_CLONE);
        self
    }

    /// Chooses the errors that a stale value may cover. By default it covers all.
    ///
    /// For a second after a covered error, every reader of the key gets the stale value.
    pub fn stale_if<S: FnOnce(&E) -> bool>(self, stale_if: S) -> Entry<'a, K, V, Q, E, S> {
        let sharing = self.rules.sharing;
        Entry {
            engine: self.engine,
            key: self.key,
            rules: ErrorRules { sharing, stale_if },
            max_age: self.max_age,
        }
    }

    /// Accepts only a value that is younger than `max_age`, even if the origin fails.
    ///
    /// Zero forces a load that begins after this call, and shares none. Other readers get the old
    /// value until the new one has replaced it.
    pub fn max_age(mut self, max_age: Duration) -> Self {
        self.max_age = max_age.into();
        self
    }

    /// On a miss, runs `load` in this task. It may borrow.
    ///
    /// If this read is cancelled, so is the load, and a waiter takes over. In the
    /// `stale_while_revalidate` window one reader reloads in this way while the others get the
    /// stale value.
    ///
    /// # Errors
    ///
    /// The loader's, unless a stale value covers it.
    #[inline]
    pub async fn or_load<F>(self, load: impl FnOnce() -> F) -> Result<Lookup<V>, E>
    where
        F: Future<Output = Result<V, E>>,
    {
        let own = load_or_return!(self, Inline, identity);
        own.run(self.rules, load).await
    }

    /// On a miss, runs the future from `load` in a task of its own, which finishes and stores its
    /// value though every reader has gone. In the `stale_while_revalidate` window every reader
    /// gets the stale value at once.
    ///
    /// # Errors
    ///
    /// The loader's, unless a stale value covers it.
    ///
    /// # Panics
    ///
    /// If it has to load outside a tokio runtime, or the load that it waits for is its own and panics.
    #[inline]
    pub async fn or_spawn<F>(self, load: impl FnOnce() -> F) -> Result<Lookup<V>, E>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
        E: Send + 'static,
        P: Send + 'static,
    {
        let own = load_or_return!(self, Background, identity);
        own.spawn(self.rules, load).await
    }

    /// [`or_load`](Self::or_load) for an origin that can answer "not modified", or that states the
    /// value's [life](Loaded::ttl) or [tags](Loaded::tags).
    ///
    /// `load` gets the expired value while a stale window or
    /// [`keep_for_revalidation`](crate::CacheBuilder::keep_for_revalidation) keeps it.
    ///
    /// ```
    /// # use cache_core::{Cache, Loaded};
    /// # #[derive(Clone)] struct Page { etag: String }
    /// # async fn fetch(_: Option<&str>) -> std::io::Result<Option<Page>> { todo!() }
    /// # async fn read(pages: Cache<u64, Page>) -> std::io::Result<()> {
    /// let found = pages.entry(&7).or_revalidate(|previous| async move {
    ///     let etag = previous.as_ref().map(|page| page.value().etag.as_str());
    ///     match (fetch(etag).await?, previous) {
    ///         (Some(page), _) => Ok(Loaded::new(page)),
    ///         (None, Some(previous)) => Ok(previous.not_modified()),
    ///         (None, None) => Err(std::io::Error::other("304 to a plain request")),
    ///     }
    /// }).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The loader's, unless a stale value covers it.
    pub async fn or_revalidate<F>(
        self,
        load: impl FnOnce(Option<Previous<V>>) -> F,
    ) -> Result<Lookup<V>, E>
    where
        F: Future<Output = Result<Loaded<V>, E>>,
    {
        let own = load_or_return!(self, Inline, identity);
        own.run_with(self.rules, Revalidating(load), identity).await
    }
}

impl<K, V, Q> Entry<'_, K, V, Q, Infallible>
where
    K: CacheKey + Borrow<Q>,
    V: CacheValue,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
{
    /// [`or_load`](Self::or_load) for a loader that cannot fail.
    #[inline]
    pub async fn or_insert_with<F: Future<Output = V>>(
        self,
        load: impl FnOnce() -> F,
    ) -> Lookup<V> {
        let own = load_or_return!(self, Inline, infallible);
        infallible(own.run_with(self.rules, load, loaded).await)
    }
}

#[inline]
fn infallible<T>(Ok(answer): Result<T, Infallible>) -> T {
    answer
}

#[inline]
pub(super) fn loaded<V>(value: V) -> Result<Loaded<V>, Infallible> {
    Ok(Loaded::new(value))
}

debug_without_contents!([K, V, Q: ?Sized, E, P] Entry<'_, K, V, Q, E, P> |it| cache: it.engine.name());
