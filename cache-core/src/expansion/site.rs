//! The static behind a `#[cached]` function.

use std::any::{Any, TypeId, type_name};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::backend::Store;
use crate::invalidation::Registry;
use crate::local::Miss;
use crate::query::{CacheKey, CacheValue, Query};
use crate::{Cache, CacheBuilder};

const GENERIC_STORE: &str = "`store` needs a non-generic function, or its instantiations would \
    share entries; give each a `Cache` with a name of its own, and use `cache = …`";

static OWNER: &str = "the function that owns the cache";

/// The caches of one function, as a list with a link for each instantiation.
///
/// A static in a generic function is shared by all its instantiations and cannot name their types,
/// so each finds its own cache by a marker, and downcasts it. Most functions have one.
#[derive(Default)]
pub struct Site(OnceLock<Link>);

struct Link {
    /// The type of a closure in the function, which differs with every generic parameter in scope
    /// there, `Self` included, whether or not `K` and `V` do. As a type parameter, it would have
    /// the search compiled again for each function.
    marker: TypeId,
    cache: Box<dyn Any + Send + Sync>,
    rest: Box<Site>,
}

/// The key and value types of a cache.
pub struct Types<K, V>(PhantomData<fn() -> (K, V)>);

impl<K, V> Types<K, V> {
    pub const NEW: Self = Self(PhantomData);

    /// Accepts anything that dereferences to the right kind of cache.
    #[inline]
    pub fn given(self, cache: &Cache<K, V>) -> SiteCache<'_, K, V> {
        SiteCache::Process(cache)
    }

    /// Holds the function's own cache to these types.
    #[inline]
    pub fn check(self, cache: SiteCache<'static, K, V>) -> SiteCache<'static, K, V> {
        cache
    }
}

impl<K: CacheKey, V: CacheValue> Types<K, V> {
    /// The cache of the instantiation that `_marker` is from, built at first use.
    #[inline]
    pub fn cache<M: 'static>(
        self,
        site: &'static Site,
        _marker: M,
        configure: Configure<K, V>,
    ) -> SiteCache<'static, K, V> {
        site.cache(const { &TypeId::of::<M>() }, configure)
    }
}

/// A pointer and not a closure, so that no call's arguments can get into the policy.
type Configure<K, V> = fn(CacheBuilder<K, V>, Build) -> CacheBuilder<K, V>;

/// The circumstances in which a cache is being built.
#[derive(Clone)]
pub enum Build {
    InProcess,
    /// With the sandbox's store.
    Sandboxed(Option<Arc<dyn Store>>),
}

impl Build {
    /// The store to use. A sandbox does not evaluate the `store` option.
    pub fn store<S: Store>(self, option: impl FnOnce() -> S) -> Option<Arc<dyn Store>> {
        match self {
            Self::InProcess => Some(Arc::new(option())),
            Self::Sandboxed(store) => store,
        }
    }
}

/// Panics in a generic `impl` or a provided trait method, which the macro cannot see. Waiting for a
/// second instantiation would miss one in another process, and a test's sandbox would show nothing.
///
/// A closure's name has the type arguments in it, and a nested item's has not. The compiler does
/// not promise these names, so any other spelling passes, and is left to `Site::search`.
pub fn refuse_generic<Closure, Item>(_: Closure, _: Item) {
    let (closure, item) = (type_name::<Closure>(), type_name::<Item>());
    let is_blank = |blank: &&str| item.contains(blank) && !closure.contains(blank);
    let blanks = ["<_>", "<_,", "<_ ", " _>", " _,"];
    let provided = closure.starts_with('<') && !item.starts_with('<');
    assert!(
        !provided && !blanks.iter().any(is_blank),
        "{GENERIC_STORE}: {closure}"
    );
}

/// A function's cache for the length of one call.
pub enum SiteCache<'a, K, V> {
    Process(&'a Cache<K, V>),
    Sandboxed(Cache<K, V>),
}

impl<K: CacheKey, V: CacheValue> SiteCache<'_, K, V> {
    /// The two cases are kept apart, so that the usual one goes straight from the site to its hit.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn hit(&self, query: &impl Query<K>) -> Result<V, Miss> {
        match self {
            Self::Process(cache) => cache.engine.hit(query).map(|hit| hit.value),
            Self::Sandboxed(cache) => hit_in_sandbox(cache.clone(), query),
        }
    }
}

#[cold]
#[inline(never)]
fn hit_in_sandbox<K: CacheKey, V: CacheValue>(
    cache: Cache<K, V>,
    query: &impl Query<K>,
) -> Result<V, Miss> {
    cache.engine.hit(query).map(|hit| hit.value)
}

impl<K, V> Deref for SiteCache<'_, K, V> {
    type Target = Cache<K, V>;

    #[inline]
    fn deref(&self) -> &Cache<K, V> {
        match self {
            Self::Process(cache) => cache,
            Self::Sandboxed(cache) => cache,
        }
    }
}

impl Site {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    fn cache<K: CacheKey, V: CacheValue>(
        &'static self,
        marker: &TypeId,
        configure: Configure<K, V>,
    ) -> SiteCache<'static, K, V> {
        if let Some(sandbox) = Registry::sandbox() {
            return SiteCache::Sandboxed(self.copy(marker, sandbox, configure));
        }
        let first = self.0.get().and_then(|link| link.cache(marker));
        SiteCache::Process(
            first.unwrap_or_else(|| self.search(marker, configure, Build::InProcess)),
        )
    }

    #[cold]
    fn copy<K: CacheKey, V: CacheValue>(
        &'static self,
        marker: &TypeId,
        sandbox: Arc<Registry>,
        configure: Configure<K, V>,
    ) -> Cache<K, V> {
        let copy = sandbox.copy_of(self);
        let build = Build::Sandboxed(sandbox.substitute_store.get().cloned());
        copy.search(marker, configure, build).clone()
    }

    #[inline(never)]
    fn search<K: CacheKey, V: CacheValue>(
        &self,
        marker: &TypeId,
        configure: Configure<K, V>,
        build: Build,
    ) -> &Cache<K, V> {
        let mut site = self;
        loop {
            let link = site.0.get_or_init(|| {
                let builder = configure(Cache::builder(), build.clone());
                let cache = match &build {
                    // The `configure` option can add a store too.
                    Build::Sandboxed(store) => builder.substitute_store(store.clone()).build(),
                    Build::InProcess => builder.build(),
                };
                // `refuse_generic` sees neither const parameters nor what `configure` does.
                let is_first = std::ptr::eq(site, self);
                assert!(is_first || !cache.engine.has_store(), "{GENERIC_STORE}");
                super::used_by(&cache, &OWNER);
                Link {
                    marker: *marker,
                    cache: Box::new(cache),
                    rest: Box::default(),
                }
            });
            match link.cache(marker) {
                Some(cache) => return cache,
                None => site = &link.rest,
            }
        }
    }
}

impl Link {
    #[inline]
    fn cache<K: 'static, V: 'static>(&self, marker: &TypeId) -> Option<&Cache<K, V>> {
        (self.marker == *marker).then(|| self.cache.downcast_ref())?
    }
}
