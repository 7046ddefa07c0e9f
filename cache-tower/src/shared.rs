//! The state that a layer's services share.

use cache_core::Cache;
use parking_lot::Mutex;

use crate::body::Budget;
use crate::config::Config;
use crate::request::key::Key;
use crate::status::Refusals;
use crate::storage::Storage;
use crate::storage::backlog::Backlog;
use crate::storage::change::Overdue;
use crate::storage::entry::Entry;
use crate::storage::seen_paths::SeenPaths;
use crate::storage::uncacheable_keys::UncacheableKeys;

/// Aligned, so that the `Arc`'s count, which every request changes, is on a cache line of its own.
#[repr(align(128))]
pub(crate) struct Shared {
    pub config: Config,
    pub storage: Storage,
    pub uncacheable: UncacheableKeys,
    pub seen_paths: SeenPaths,
    pub refusals: Refusals,
    pub budget: Budget,
    pub overdue: Overdue,
    pub backlog: Backlog,
    /// Puts writes in an order, where the response to one may be stored.
    pub writing: Mutex<()>,
}

impl Shared {
    pub fn new(config: Config, cache: Cache<Key, Entry>, max_buffered: usize) -> Self {
        Self {
            config,
            storage: Storage::new(cache),
            uncacheable: UncacheableKeys::new(),
            seen_paths: SeenPaths::new(),
            refusals: Refusals::new(),
            budget: Budget::new(max_buffered),
            overdue: Overdue::default(),
            backlog: Backlog::default(),
            writing: Mutex::new(()),
        }
    }
}
