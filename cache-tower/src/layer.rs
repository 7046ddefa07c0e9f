//! The layer, and the state that all its services share.

use std::fmt;
use std::sync::Arc;

use cache_core::{Cache, Selection, Stats};
use parking_lot::Mutex;
use tower::Layer;

use crate::arrears::Arrears;
use crate::body::Budget;
use crate::builder::Builder;
use crate::config::Config;
use crate::entry::Entry;
use crate::filing::Overdue;
use crate::key::Key;
use crate::passes::Passes;
use crate::service::CacheService;
use crate::shelf::Shelf;
use crate::status::Refusals;
use crate::visited::Visited;

/// Caches the responses of an HTTP or gRPC service. Clones share one cache.
///
/// See the [crate documentation](crate) for where authentication goes.
#[derive(Clone)]
pub struct CacheLayer {
    shared: Arc<Shared>,
}

/// Aligned, so that the `Arc`'s count, which every request changes, is on a cache line of its own.
#[repr(align(128))]
pub(crate) struct Shared {
    pub config: Config,
    pub shelf: Shelf,
    pub passes: Passes,
    pub visited: Visited,
    pub refusals: Refusals,
    pub budget: Budget,
    pub overdue: Overdue,
    pub arrears: Arrears,
    /// Puts writes in an order, where the response to one may be stored.
    pub writing: Mutex<()>,
}

impl CacheLayer {
    /// A shared cache that stores only what a response's own headers allow.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts from the defaults of [`new`](Self::new).
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) fn from_parts(
        config: Config,
        cache: Cache<Key, Entry>,
        max_buffered: usize,
    ) -> Self {
        let (shelf, passes, budget) = (Shelf::new(cache), Passes::new(), Budget::new(max_buffered));
        Self {
            shared: Arc::new(Shared {
                config,
                shelf,
                passes,
                visited: Visited::new(),
                refusals: Refusals::new(),
                budget,
                overdue: Overdue::default(),
                arrears: Arrears::default(),
                writing: Mutex::new(()),
            }),
        }
    }

    /// Selects the responses at or below a URL path such as `/stations`, or with one of the
    /// [`Tags`](crate::Tags) that handlers attach.
    pub fn tagged(&self, tag: impl AsRef<str>) -> Selection {
        self.shared.shelf.cache().tagged(tag.as_ref())
    }

    /// Selects every response.
    pub fn all(&self) -> Selection {
        self.shared.shelf.cache().all()
    }

    /// Counts of requests by outcome, and of what is stored.
    pub fn stats(&self) -> Stats {
        self.shared.shelf.cache().stats()
    }
}

impl Default for CacheLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for CacheLayer {
    type Service = CacheService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        CacheService::new(inner, Arc::clone(&self.shared))
    }
}

impl fmt::Debug for CacheLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheLayer")
            .field("name", &self.shared.config.name)
            .finish_non_exhaustive()
    }
}
