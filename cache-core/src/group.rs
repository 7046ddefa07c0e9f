//! Caches that are invalidated together: those of a process, of a sandbox or of a store.

use std::any::TypeId;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use slab::Slab;

use crate::error::StoreError;
use crate::stats::Stats;
use crate::store::Backing;
use crate::sync::Mutex;
use crate::tags::{Barrier, BarrierLog, Effect, Selector};

/// What a watch can no longer trust. Each takes in those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    #[default]
    Nothing,
    /// The load that it is waiting for, if any.
    Load,
    /// What it has shown, which the store has dropped or replaced.
    Shown,
    /// Any value that is not fresh, since it may have been marked stale.
    AnyStale,
}

/// A cache, whatever its key and value types.
pub(crate) trait Member: Send + Sync {
    fn barriers(&self) -> &Arc<BarrierLog>;

    /// Applies a selection to the entries in memory and to the loads in flight.
    fn clear(&self, selector: &Selector, effect: Effect);

    /// Drops the selected entries from memory, and leaves the loads in flight alone.
    fn drop_entries(&self, selector: &Selector);

    /// Tells the watchers of the selected keys. They reload at once, so the barrier must be down.
    fn announce(&self, selector: &Selector, doubt: Doubt);

    fn backing(&self) -> Option<&Backing>;

    fn store_failed(&self, error: &StoreError);

    fn wall(&self) -> SystemTime;

    fn types(&self) -> TypeId;

    fn stats(&self) -> Stats;
}

#[derive(Default)]
pub(crate) struct Group {
    /// Shared, so that one barrier covers every member, even one that joins while it stands.
    pub(crate) barriers: Arc<BarrierLog>,
    members: Mutex<Slab<Weak<dyn Member>>>,
}

impl Group {
    pub(crate) fn join(self: &Arc<Self>, member: Weak<dyn Member>) -> Membership {
        Membership {
            id: self.members.lock().insert(member),
            group: Arc::clone(self),
        }
    }

    pub(crate) fn members(&self) -> Vec<Arc<dyn Member>> {
        let members = self.members.lock();
        members
            .iter()
            .filter_map(|(_, member)| member.upgrade())
            .collect()
    }
}

pub(crate) struct Membership {
    pub(crate) group: Arc<Group>,
    id: usize,
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.group.members.lock().remove(self.id);
    }
}

/// The caches that a selection is about.
#[derive(Clone)]
pub(crate) enum Reach {
    Cache(Arc<dyn Member>),
    Group(Arc<Group>),
}

impl Reach {
    pub(crate) fn caches(&self) -> Vec<Arc<dyn Member>> {
        match self {
            Self::Cache(cache) => vec![Arc::clone(cache)],
            Self::Group(group) => group.members(),
        }
    }

    pub(crate) fn clear(self, selector: Selector, effect: Effect) -> Clearing {
        let log = match &self {
            Self::Cache(cache) => cache.barriers(),
            Self::Group(group) => &group.barriers,
        };
        let barrier = Some(log.raise(selector.clone(), effect));
        for cache in self.caches() {
            cache.clear(&selector, effect);
        }
        Clearing {
            barrier,
            reach: self,
            selector,
        }
    }
}

/// A selection that has been applied to memory. Until it is dropped, nothing selected comes back.
pub(crate) struct Clearing {
    barrier: Option<Barrier>,
    reach: Reach,
    selector: Selector,
}

impl Drop for Clearing {
    fn drop(&mut self) {
        drop(self.barrier.take());
        for cache in self.reach.caches() {
            cache.announce(&self.selector, Doubt::AnyStale);
        }
    }
}
