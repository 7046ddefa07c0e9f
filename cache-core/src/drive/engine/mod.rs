//! The inside of a cache: its memory, its policy, its store and its barriers, tied together.

mod member;
mod operate;
mod place;
mod read;
mod tracking;
mod write;

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, OnceLock, Weak};

pub(super) use self::place::{Candidate, Role};
pub(super) use self::read::AnswerOrLoad;
use super::OptionalSteps;
use crate::backend::{Acquire, Digest};
use crate::clock::{Clock, Span, Time, TimeSource, callback};
use crate::invalidation::bus::fingerprint;
use crate::invalidation::{Backlog, BarrierLog, Group, History, Membership, Registry};
use crate::local::dependencies::Unshared;
use crate::local::{
    Bounds, Epoch, KeyLocks, Listener, Local, Memory, Overlap, Removed, Selector, Tags,
};
use crate::protocol::Policy;
use crate::query::{CacheKey, CacheValue};
use crate::stats::{Counter, Counters, Outcome};
use crate::tier::{Tier, digests};

/// A cache's options, once its builder has checked them.
pub(crate) struct Config<K, V> {
    pub(crate) counters: Arc<Counters>,
    pub(crate) is_named: bool,
    pub(crate) policy: Policy<K, V>,
    pub(crate) bounds: Bounds,
    pub(crate) time: TimeSource,
    pub(crate) listener: Option<Listener<K, V>>,
    pub(crate) tier: Option<Tier<K, V>>,
    pub(crate) steps: OptionalSteps<K, V>,
}

/// The inside of a [`Cache`](crate::Cache), for crates that drive loads by hand.
pub struct Engine<K, V> {
    pub(crate) local: Local<K, V>,
    pub(super) policy: Policy<K, V>,
    pub(super) takeover_after: Span,
    pub(crate) tier: Option<Tier<K, V>>,
    pub(super) steps: OptionalSteps<K, V>,
    backlog: Option<Arc<Backlog>>,
    barriers: Arc<BarrierLog>,
    history: History,
    /// That of the process or sandbox, and that of the store.
    groups: Vec<Membership>,
    /// The reasons that have been warned of.
    unshared: parking_lot::Mutex<HashSet<Unshared>>,
    pub(super) registry: Arc<Registry>,
    bounds: parking_lot::Mutex<Bounds>,
    pub(super) updating: KeyLocks,
    is_named: bool,
    key_scheme: OnceLock<u64>,
    /// The paths of the first two `#[cached]` functions to use this cache.
    #[cfg(feature = "macros")]
    pub(crate) functions: [OnceLock<&'static &'static str>; 2],
}

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    pub(crate) fn new(config: Config<K, V>) -> Arc<Self> {
        let (policy, tier, registry) = (config.policy, config.tier, Registry::current());
        let backing = tier.as_ref().map(|tier| Arc::clone(&tier.backing));
        let store_group = backing.as_deref().map(Group::for_new_cache);
        let store = backing.as_ref().map(|it| it.store_id);
        let groups = [Arc::clone(&registry.caches)]
            .into_iter()
            .chain(store_group);
        let half_ttl = Span(policy.ttl.unwrap_or(Span::FOREVER).0 / 2);
        let refresh_ahead = half_ttl.min(policy.refresh_ahead.into());
        let checks_all = registry.mismatched.get().is_some();
        let checked = (policy.verify).map(|(share, _)| if checks_all { 1.0 } else { share });
        let engine = Arc::new_cyclic(|this: &Weak<Self>| {
            let common = Tags::from_iter(backing.iter().map(|it| Arc::clone(&it.cache_tag)));
            let memory = Memory::new(
                config.bounds.size(),
                policy.windows,
                policy.time_to_idle,
                &common,
            );
            let engine = this.clone();
            let sweep = callback(Box::new(move || {
                _ = engine.upgrade().inspect(|it| it.local.sweep())
            }));
            let (time, counters, listener) = (config.time, config.counters, config.listener);
            Self {
                local: Local::new(
                    memory,
                    refresh_ahead,
                    time,
                    counters,
                    listener,
                    store,
                    sweep,
                )
                .verifying(checked),
                takeover_after: policy.takeover_after.into(),
                policy,
                tier,
                steps: config.steps,
                backlog: backing.map(|backing| Arc::new(Backlog::new(backing))),
                barriers: Arc::default(),
                history: History::default(),
                unshared: Default::default(),
                groups: groups.map(|group| group.join(this.clone())).collect(),
                registry,
                bounds: config.bounds.into(),
                updating: KeyLocks::default(),
                is_named: config.is_named,
                key_scheme: OnceLock::new(),
                #[cfg(feature = "macros")]
                functions: Default::default(),
            }
        });
        engine.registry.buses.introduce(&*engine);
        engine.registry.catch_up(&*engine);
        engine
    }
}

impl<K, V> Engine<K, V> {
    /// The cache's clock.
    pub fn clock(&self) -> &dyn Clock {
        self.local.time.clock()
    }

    /// Whether the cache has a store.
    #[inline]
    pub fn has_store(&self) -> bool {
        self.tier.is_some()
    }

    /// Counts a read.
    #[inline]
    pub fn record(&self, outcome: Outcome) {
        self.local.counters.add(Counter::Read(outcome), 1);
    }

    #[inline]
    pub(super) fn now(&self) -> Time {
        self.local.time.now()
    }

    pub(crate) fn name(&self) -> &str {
        &self.local.counters.name
    }

    /// Changes the bounds, and evicts what no longer fits.
    pub(crate) fn resize(&self, change: impl FnOnce(&mut Bounds)) {
        let (mut bounds, mut removed) = (self.bounds.lock(), Removed::new());
        change(&mut bounds);
        self.local.memory.set_bound(bounds.size());
        drop(bounds);
        self.local.memory.trim(usize::MAX, &mut removed);
        self.local.dispose(removed);
    }

    /// Whether invalidations of this cache's own entries reach other processes.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.has_store() || self.is_on_bus()
    }

    #[inline]
    fn is_on_bus(&self) -> bool {
        self.is_named && self.registry.buses.any()
    }

    /// `None` while the store may still hold what this cache has invalidated, or what a bus has.
    pub(super) async fn readable_tier(&self) -> Option<&Tier<K, V>> {
        let is_clear = self.backlog.iter().all(|backlog| backlog.is_clear());
        let tier = self.tier.as_ref().filter(|_| is_clear)?;
        let buses = &self.registry.buses;
        (!buses.any() || Box::pin(buses.wait_for_store(&tier.backing)).await).then_some(tier)
    }

    pub(super) fn request(&self, key: Digest, tags: &Tags) -> Acquire {
        let mut request = Acquire::new(key, digests::in_tags(tags), self.policy.takeover_after);
        (request.life, request.tracks) = (self.policy.life(), self.policy.tracks);
        request
    }

    /// `tags` as memory knows them: with a store, as digests.
    #[inline]
    pub(super) fn as_indexed(&self, tags: Tags) -> Tags {
        match &self.tier {
            Some(tier) => digests::of_paths(&*tier.backing.store, &tags),
            None => tags,
        }
    }

    /// The indexed tags that follow from the key alone.
    #[inline(always)]
    pub(super) fn key_tags(&self, key: &K) -> Tags
    where
        K: Hash,
    {
        match self.policy.key_tags.is_empty() && !self.has_store() && !self.names_keys() {
            true => Tags::NONE,
            false => self.make_key_tags(key),
        }
    }

    /// Whether a bus or an observer has to tell its keys apart.
    #[inline]
    fn names_keys(&self) -> bool {
        self.is_on_bus() || self.registry.observers.wants_reads()
    }

    #[inline(never)]
    fn make_key_tags(&self, key: &K) -> Tags
    where
        K: Hash,
    {
        let tags = self.policy.tags_of_key(key);
        let tags = match &self.tier {
            Some(tier) => tier.key_tags(key, &tags, self.policy.tracks),
            None => tags,
        };
        match self.names_keys() {
            true => fingerprint::add_to(tags, key),
            false => tags,
        }
    }

    /// `selector` for the tags as memory knows them.
    fn translate<'a>(&self, selector: &'a Selector) -> Cow<'a, Selector> {
        match (&self.tier, selector) {
            (Some(tier), Selector::Path { exact, .. }) => Cow::Owned(digests::select_tag(
                digests::of_path(&*tier.backing.store, exact),
            )),
            (Some(_), Selector::Any(parts)) => {
                let parts = parts.iter().map(|it| self.translate(it).into_owned());
                Cow::Owned(Selector::any(parts))
            }
            _ => Cow::Borrowed(selector),
        }
    }

    fn barrier_logs(&self) -> impl Iterator<Item = &BarrierLog> {
        let shared = self.groups.iter().map(|joined| &*joined.group.barriers);
        shared.chain([&*self.barriers])
    }

    #[inline]
    pub(super) fn is_under_barrier(&self) -> bool {
        self.barrier_logs().any(BarrierLog::any_raised)
    }

    /// The effect of the selections that `matter`, and that have been under way since `began`.
    pub(super) fn selections_since(
        &self,
        began: Epoch,
        matters: impl Fn(&Selector) -> bool,
    ) -> Overlap {
        let mut overlap = Overlap::NONE;
        for log in self.barrier_logs() {
            overlap.merge(log.overlap(began, &|selector| matters(&self.translate(selector))));
        }
        overlap
    }
}

#[cfg(feature = "metrics")]
impl<K, V> Drop for Engine<K, V> {
    fn drop(&mut self) {
        (self.registry.dropped_caches).add(&self.local.stats(Default::default()));
    }
}
