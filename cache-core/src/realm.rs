//! What is global to a process, and the sandbox that gives a test its own.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Weak};
use std::{fmt, mem};

use parking_lot::{Mutex, RwLock};
use tokio::runtime::{self, Handle};

use crate::clock::{Clock, TimeSource};
use crate::group::Group;
use crate::store::Store;
use crate::sync::global;

global! { static PROCESS: LazyLock<Arc<Realm>> = LazyLock::new(Arc::default); }
static SANDBOXES: RwLock<Vec<(runtime::Id, Arc<Realm>)>> = RwLock::new(Vec::new());
/// The length of `SANDBOXES`, and all that a program without them ever reads.
static SANDBOX_COUNT: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub(crate) struct Realm {
    pub(crate) caches: Arc<Group>,
    pub(crate) stores: Mutex<Vec<Weak<dyn Store>>>,
    /// For caches built without a clock.
    pub(crate) time: TimeSource,
    #[cfg(feature = "metrics")]
    pub(crate) ledger: crate::metrics::Ledger,
    /// A sandbox's copies of statics, by the address of the original.
    copies: Mutex<HashMap<usize, Arc<dyn Any + Send + Sync>>>,
}

impl Realm {
    pub(crate) fn current() -> Arc<Self> {
        Self::sandbox().unwrap_or_else(Self::process)
    }

    pub(crate) fn process() -> Arc<Self> {
        Arc::clone(&PROCESS)
    }

    #[cfg(feature = "macros")]
    pub(crate) fn is_process(&self) -> bool {
        std::ptr::eq(self, &*Self::process())
    }

    /// The sandbox of the current runtime, if it has one.
    #[inline]
    pub(crate) fn sandbox() -> Option<Arc<Self>> {
        (SANDBOX_COUNT.load(Relaxed) > 0).then(Self::find_sandbox)?
    }

    #[cold]
    fn find_sandbox() -> Option<Arc<Self>> {
        let runtime = Handle::try_current().ok()?.id();
        let sandboxes = SANDBOXES.read();
        let (_, realm) = sandboxes.iter().rfind(|(id, _)| *id == runtime)?;
        Some(Arc::clone(realm))
    }

    /// This realm's own, initially empty, copy of a static.
    #[cfg_attr(not(feature = "macros"), expect(dead_code))]
    pub(crate) fn copy_of<T: Any + Default + Send + Sync>(&self, original: &'static T) -> Arc<T> {
        let mut copies = self.copies.lock();
        let copy = copies.entry(std::ptr::from_ref(original).addr());
        let copy = Arc::clone(copy.or_insert_with(|| Arc::new(T::default())));
        copy.downcast().expect("an address belongs to one static")
    }
}

/// Gives a test its own copy of everything global, until dropped.
///
/// On the current tokio runtime, with all its threads and tasks:
///
/// - every `#[cached]` function has a private, empty cache, without a store;
/// - a cache built without a clock gets the sandbox's;
/// - [`tagged`](crate::tagged) and [`stats`](crate::stats) reach the caches and stores made in the
///   sandbox, and no others.
///
/// So enter it first. A cache stays in the sandbox that it was built in, and one in a `static` of
/// your own is not copied.
///
/// ```
/// # use std::time::Duration;
/// # use cache_core::{Cache, MockClock, Sandbox};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let clock = MockClock::new();
/// let _sandbox = Sandbox::enter(clock.clone());
///
/// let cache = Cache::builder().ttl(Duration::from_secs(60)).build();
/// cache.get_or_insert_with(&1, || async { "one" }).await;
/// clock.advance(Duration::from_secs(60));
/// assert!(cache.is_empty());
/// # }
/// ```
#[must_use = "the sandbox ends when this is dropped: bind it with `let _sandbox = …`"]
pub struct Sandbox(Arc<Realm>);

impl Sandbox {
    /// Enters a new sandbox. On a runtime that is in one already, the newer applies while it lasts.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[track_caller]
    pub fn enter(clock: impl Clock) -> Self {
        let runtime = Handle::current().id();
        let realm = Arc::new(Realm {
            time: TimeSource::Custom(Arc::new(clock)),
            ..Realm::default()
        });
        SANDBOXES.write().push((runtime, Arc::clone(&realm)));
        SANDBOX_COUNT.fetch_add(1, Relaxed);
        Self(realm)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        (SANDBOXES.write()).retain(|(_, realm)| !Arc::ptr_eq(realm, &self.0));
        SANDBOX_COUNT.fetch_sub(1, Relaxed);
        let _copies = mem::take(&mut *self.0.copies.lock());
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sandbox")
            .field(&self.0.time.clock())
            .finish()
    }
}
