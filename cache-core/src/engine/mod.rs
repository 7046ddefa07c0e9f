//! The one engine: memory, flights and barriers, tied together.
//!
//! A read goes through `lookup`, then `load` or `waiter`, and ends in `commit` or `fail`.
//!
//! Invariants:
//! - Locks are taken in this order: a shard's flights, then a barrier log or that shard's table.
//!   A hit takes only the table's read lock.
//! - Whatever stores or invalidates a key holds its shard's flights lock while it changes the
//!   table. So a load is revoked before it commits, or its entry is there to be removed.
//! - Of the user's code, only a key's `Eq` runs under a table's write lock. Weighers, tag
//!   functions, listeners and every `Drop` run under no lock at all.

mod clear;
mod commit;
mod fail;
mod load;
mod lookup;
mod place;
mod sweep;
#[cfg(test)]
mod tests;
mod tier;
mod waiter;
mod watchers;

use std::hash::{BuildHasher, Hash};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

pub use self::load::Load;
pub use self::lookup::{Claim, Held};
use self::sweep::Sweeper;
pub use self::tier::Consulted;
pub use self::waiter::{Waiter, Woken};
pub(crate) use self::watchers::{Inbox, News, Watchers};
use crate::clock::{Clock, Span, TimeSource};
use crate::flight::Flights;
use crate::group::Membership;
use crate::memory::{Address, Entry, Memory, Size};
use crate::outcome::{Eviction, Outcome};
use crate::policy::Policy;
use crate::query::{CacheKey, CacheValue};
use crate::realm::Realm;
use crate::stats::{Counter, Counters, Stats};
use crate::store::Tier;
use crate::sync::{Mutex, RandomState};
use crate::tags::BarrierLog;

type FlightsLock<K, V> = CachePadded<Mutex<Flights<K, V>>>;

/// The inside of a [`Cache`](crate::Cache), for crates that drive loads by hand.
#[allow(missing_debug_implementations, reason = "`Cache` has it")]
pub struct Engine<K, V> {
    hasher: RandomState,
    pub(crate) time: TimeSource,
    /// A hit with less than this to live takes the slow path, which reads the precise clock.
    margin: Span,
    takeover_after: Span,
    pub(crate) memory: Memory<K, V>,
    pub(crate) counters: Counters,
    flights: Box<[FlightsLock<K, V>]>,
    pub(crate) policy: Policy<K, V>,
    pub(crate) name: Arc<str>,
    pub(crate) tier: Option<Tier<K, V>>,
    pub(crate) watchers: Watchers,
    barriers: Arc<BarrierLog>,
    groups: Vec<Membership>,
    sweeper: Sweeper,
    #[cfg(feature = "metrics")]
    realm: Arc<Realm>,
}

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    pub(crate) fn new(
        name: Arc<str>,
        policy: Policy<K, V>,
        bound: Size,
        time: Option<TimeSource>,
        tier: Option<Tier<K, V>>,
    ) -> Arc<Self> {
        #[cfg(feature = "metrics")]
        crate::metrics::keep_publishing();
        let realm = Realm::current();
        let time = time.unwrap_or_else(|| realm.time.clone());
        let memory = Memory::new(bound, policy.windows);
        let flights = |_: usize| CachePadded::new(Mutex::new(Flights::new()));
        let half_ttl = Span(policy.ttl.unwrap_or(Span::FOREVER).0 / 2);
        let refresh_ahead = half_ttl.min(policy.refresh_ahead.into());
        let stores_group = tier.as_ref().map(|tier| tier.backing.group());
        let groups = Vec::from_iter([&realm.caches].into_iter().chain(stores_group).cloned());
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            hasher: RandomState::default(),
            margin: Span(refresh_ahead.0 + Span::from(time.coarse_lag()).0),
            takeover_after: policy.takeover_after.into(),
            time,
            flights: (0..memory.shards()).map(flights).collect(),
            memory,
            counters: Counters::default(),
            policy,
            name,
            tier,
            watchers: Watchers::new(),
            barriers: Arc::default(),
            groups: groups
                .iter()
                .map(|group| group.join(this.clone()))
                .collect(),
            sweeper: Sweeper::new(this.clone()),
            #[cfg(feature = "metrics")]
            realm,
        })
    }
}

impl<K, V> Engine<K, V> {
    /// The cache's clock.
    pub fn clock(&self) -> &dyn Clock {
        self.time.clock()
    }

    /// Counts a read. Of the rest of this module, only [`hit`](Self::hit) does.
    #[inline]
    pub fn record(&self, outcome: Outcome) {
        self.counters.add(Counter::Read(outcome), 1);
    }

    fn snapshot(&self, size: Size) -> Stats {
        let mut stats = self.counters.snapshot(&self.name, size);
        stats.add_hits(self.memory.hits());
        stats
    }

    #[inline]
    pub(crate) fn address(&self, key: &impl Hash) -> Address {
        self.memory.address(self.hasher.hash_one(key))
    }

    fn barrier_logs(&self) -> impl Iterator<Item = &BarrierLog> {
        let shared = self.groups.iter().map(|joined| &*joined.group.barriers);
        shared.chain([&*self.barriers])
    }

    #[inline]
    pub(crate) fn is_under_barrier(&self) -> bool {
        self.barrier_logs().any(BarrierLog::any_raised)
    }

    /// Counts, reports and drops entries that have left memory. No lock may be held.
    #[inline]
    fn dispose(&self, removed: impl IntoIterator<Item = (Entry<K, V>, Eviction)>) {
        for (entry, cause) in removed {
            self.counters.add(Counter::Evicted(cause), 1);
            let farewell = AssertUnwindSafe(|| match &self.policy.listener {
                Some(listener) => listener(entry.key, entry.value, cause),
                None => drop((entry.key, entry.value)),
            });
            // The panic is not this caller's, and there may be no caller.
            if catch_unwind(farewell).is_err() {
                tracing::error!(
                    cache = &*self.name,
                    "an eviction listener or a `Drop` panicked"
                );
            }
        }
    }
}

#[cfg(feature = "metrics")]
impl<K, V> Drop for Engine<K, V> {
    fn drop(&mut self) {
        let stats = self.snapshot(Size::default());
        self.realm.ledger.retire(&stats);
    }
}
