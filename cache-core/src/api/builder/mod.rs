mod build;

use std::sync::Arc;
use std::time::Duration;

use crate::backend::Store;
use crate::clock::{Clock, TimeSource};
use crate::drive::OptionalSteps;
use crate::local::{Bounds, Listener, Tags};
use crate::protocol::Policy;
use crate::query::{CacheKey, CacheValue};
use crate::stats::Eviction;
use crate::tier::Codec;

/// Configures a [`Cache`](crate::Cache). Zero and `Duration::MAX` are valid for every duration.
#[must_use]
pub struct CacheBuilder<K, V> {
    name: Option<Arc<str>>,
    /// Stands in for the name, except in a store: it need not be unique or stable.
    label: Option<&'static str>,
    version: u32,
    bounds: Bounds,
    time: Option<TimeSource>,
    store: Option<(Arc<dyn Store>, Codec<K, V>)>,
    has_soft_timeout: bool,
    store_timeout: Duration,
    listener: Option<Listener<K, V>>,
    policy: Policy<K, V>,
    steps: OptionalSteps<K, V>,
}

impl<K: CacheKey, V: CacheValue> CacheBuilder<K, V> {
    pub(crate) fn new() -> Self {
        Self {
            name: None,
            label: None,
            version: 0,
            bounds: Bounds::default(),
            time: None,
            store: None,
            steps: OptionalSteps::NONE,
            has_soft_timeout: false,
            store_timeout: Duration::MAX,
            listener: None,
            policy: Policy::default(),
        }
    }

    /// Names the cache in stats, logs and metrics, and in its store.
    pub fn name(mut self, name: impl AsRef<str>) -> Self {
        self.name = Some(name.as_ref().into());
        self
    }

    #[doc(hidden)]
    pub fn __label(self, label: &'static str) -> Self {
        let label = Some(label);
        Self { label, ..self }
    }

    #[doc(hidden)]
    pub fn __store_timeout(self, store_timeout: Duration) -> Self {
        Self {
            store_timeout,
            ..self
        }
    }

    /// Caches of different versions share no entries in a store. Raise it when the value's shape
    /// or meaning changes. The default is 0.
    pub fn version(mut self, version: u32) -> Self {
        self.version = version;
        self
    }

    /// A value is fresh while its age, counted from when it was stored, is less than `ttl`. Unset,
    /// values do not expire.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.policy.ttl = Some(ttl.into());
        self
    }

    /// Also drops an entry that has not been read for this long. It never extends the TTL.
    ///
    /// It frees memory, as eviction does: a store keeps its record, and entries that were built
    /// from this one stay.
    pub fn time_to_idle(mut self, idle: Duration) -> Self {
        self.policy.time_to_idle = idle.into();
        self
    }

    /// Gives each value its own TTL. [`ttl`](Self::ttl), if set, is the longest.
    pub fn ttl_with(mut self, ttl: impl Fn(&K, &V) -> Duration + Send + Sync + 'static) -> Self {
        self.policy.ttl_with = Some(Box::new(ttl));
        self
    }

    /// Gives the values that are negative answers, such as `None`, this TTL and no stale windows.
    pub fn negative_ttl(
        mut self,
        ttl: Duration,
        is_negative: impl Fn(&V) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.policy.negative = Some((ttl, Box::new(is_negative)));
        self
    }

    /// For this long after its TTL, a value is served at once while one load refreshes it.
    pub fn stale_while_revalidate(mut self, window: Duration) -> Self {
        self.policy.windows.while_revalidating = window.into();
        self
    }

    /// For this long after its TTL, a value is served if its load fails. The origin is then tried
    /// at most once a second for that key.
    pub fn stale_if_error(mut self, window: Duration) -> Self {
        self.policy.windows.on_error = window.into();
        self
    }

    /// Inside the [`stale_if_error`](Self::stale_if_error) window, a read that has waited this long
    /// gets the stale value while the load goes on. A read that runs a borrowed loader itself has
    /// to wait for it.
    pub fn soft_timeout(mut self, timeout: Duration) -> Self {
        (self.policy.soft_timeout, self.has_soft_timeout) = (timeout.into(), true);
        self
    }

    /// A read that finds less than this left of the TTL starts a refresh, though never in the
    /// first half of the TTL. It is as with `stale_while_revalidate`, but the value is still fresh.
    pub fn refresh_ahead(mut self, ahead: Duration) -> Self {
        self.policy.refresh_ahead = ahead;
        self
    }

    /// Keeps a value for this long after its TTL, not to be served but for
    /// [`or_revalidate`](crate::Entry::or_revalidate) to see.
    pub fn keep_for_revalidation(mut self, window: Duration) -> Self {
        self.policy.windows.kept = window.into();
        self
    }

    /// Drops a value this long after its bytes were fetched, in every tier, whatever its TTL, its
    /// windows and its revalidations.
    pub fn max_retention(mut self, retention: Duration) -> Self {
        self.policy.windows.retention = retention.into();
        self
    }

    /// Shortens each TTL by a random share of up to `fraction`, from 0 to 1, so that values stored
    /// together do not expire together.
    pub fn jitter(mut self, fraction: f64) -> Self {
        self.policy.jitter = fraction;
        self
    }

    /// After this long a load stops holding its key, and a waiter starts another. The slow one is
    /// still stored if nothing newer was; with a store, the later one then is not. The default is
    /// 30 seconds.
    pub fn takeover_after(mut self, patience: Duration) -> Self {
        self.policy.takeover_after = patience;
        self
    }

    /// The most entries in memory. The default is 10,000. With zero, loads are still coalesced.
    pub fn capacity(mut self, entries: usize) -> Self {
        self.bounds.capacity = Some(entries as u64);
        self
    }

    /// Bounds the entries in memory to `max_bytes` in all. An entry weighs what `weigh` says plus
    /// the text of its tags. One that is heavier than `max_bytes` is returned but not stored.
    ///
    /// The default [`capacity`](Self::capacity) grows to one entry for every 128 bytes.
    pub fn weigher(
        mut self,
        max_bytes: u64,
        weigh: impl Fn(&K, &V) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.bounds.max_bytes = Some(max_bytes);
        self.policy.weigher = Some(Box::new(weigh));
        self
    }

    /// Stores only the values that `keep` accepts. The others are returned, to waiters too, and
    /// remove the key's older value.
    pub fn store_if(mut self, keep: impl Fn(&V) -> bool + Send + Sync + 'static) -> Self {
        self.policy.store_if = Some(Box::new(keep));
        self
    }

    /// Adds tags that are known before the load. They are paths: see [`tagged`](crate::tagged).
    pub fn tags<I>(mut self, tags: impl Fn(&K) -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item: AsRef<str>>,
    {
        self.policy
            .key_tags
            .push(Box::new(move |key| Tags::new(tags(key))));
        self
    }

    /// Adds tags that are known only from the value.
    ///
    /// These are checked against the last 1,024 selections, so a load that overlaps more than that
    /// is not stored. Prefer [`tags`](Self::tags) where the key will do.
    pub fn value_tags<I>(mut self, tags: impl Fn(&K, &V) -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item: AsRef<str>>,
    {
        (self.policy.value_tags).push(Box::new(move |key, value| Tags::new(tags(key, value))));
        self
    }

    /// Makes each entry depend on what its loader reads from other caches, or from this one.
    ///
    /// Whatever invalidates, replaces, marks stale or erases one of those entries then does the same
    /// to it, and it is fresh no longer than they are. A read in a task that the loader spawns counts
    /// only inside [`in_current_load`](crate::in_current_load).
    ///
    /// ```
    /// # use cache_core::Cache;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let prices = Cache::builder().build();
    /// let baskets = Cache::builder().track_dependencies().build();
    /// let price = || prices.get_or_insert_with(&7, || async { 250 });
    /// baskets.get_or_insert_with(&1, price).await;
    ///
    /// prices.invalidate(&7).await.unwrap();
    /// assert_eq!(baskets.get(&1).await, None);
    /// # }
    /// ```
    ///
    #[cfg_attr(not(doctest), doc = include_str!("../../../doc/dependencies.md"))]
    pub fn track_dependencies(mut self) -> Self {
        self.policy.tracks = true;
        self
    }

    /// Finds forgotten invalidations: calls the loader on this `share` of hits too, from 0 to 1, and
    /// compares its value with the cached one.
    ///
    /// | The check finds | Then |
    /// |---|---|
    /// | The same value | Nothing changes, not even the entry's age |
    /// | An error | The read gets the cached value, and the entry stays |
    /// | Another value, and an invalidation overlapped the check | It is an ordinary load |
    /// | Another value | [`Stats::mismatches`](crate::Stats::mismatches) goes up, and a warning gives the cache's name and the entry's age. The key is invalidated: in the store, on the bus and in what was built from it. A layer with `on_purge` purges the URL too |
    ///
    /// A read waits for the check if it runs the loader itself, and then gets the origin's value. With `detach` or
    /// `or_spawn`, and in the layer, the read is answered from the cache while the check runs in the background. A key
    /// has one check at a time. `get` has no loader, and checks nothing.
    ///
    /// See also [`Sandbox::verify`](crate::Sandbox::verify).
    pub fn verify(self, share: f64) -> Self
    where
        V: PartialEq,
    {
        self.__verify_by(share, V::eq)
    }

    #[doc(hidden)]
    pub fn __verify_by(mut self, share: f64, is_same: fn(&V, &V) -> bool) -> Self {
        self.policy.verify = Some((share, is_same));
        self.steps.add_verify();
        self
    }

    /// Hands over each entry that leaves memory while the cache lives.
    ///
    /// `listener` runs under no lock and may use the cache, on whichever thread caused the removal,
    /// so it should be quick. For an entry that expires unread that is a thread of this cache's, where
    /// it delays only this cache's expiry. A panic in it is logged and goes no further.
    pub fn on_eviction(
        mut self,
        listener: impl Fn(K, V, Eviction) + Send + Sync + 'static,
    ) -> Self {
        self.listener = Some(Box::new(listener));
        self
    }

    /// The default is the [`Sandbox`](crate::Sandbox)'s clock inside one, else the system's.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.time = Some(TimeSource::Custom(Arc::new(clock)));
        self
    }

    /// Puts a second tier under the cache. It needs a [`name`](Self::name), a finite life and a
    /// tokio runtime.
    ///
    /// Keys that differ must serialise differently, so beware of `#[serde(skip)]`. Values are
    /// stored as CBOR. The [`store`](crate::store) module has the rules.
    #[cfg(feature = "serde")]
    pub fn store(mut self, store: impl Store) -> Self
    where
        K: serde::Serialize,
        V: serde::Serialize + serde::de::DeserializeOwned,
    {
        self.store = Some((Arc::new(store), Codec::new()));
        self.steps.add_store();
        self
    }

    /// For a sandbox's copy of a `#[cached]` function's cache.
    #[cfg_attr(not(feature = "macros"), expect(dead_code))]
    pub(crate) fn substitute_store(self, store: Option<Arc<dyn Store>>) -> Self {
        Self {
            store: store.zip(self.store.map(|(_, codec)| codec)),
            ..self
        }
    }
}

debug_without_contents!([K, V] CacheBuilder<K, V> |it| name: it.name);
