//! Looking a key up without building it.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

/// Stands for a key in a lookup. It must hash exactly as that key does.
pub trait Query<K>: Hash {
    /// Whether this stands for `key`.
    fn matches(&self, key: &K) -> bool;

    /// Builds the key. A hit never calls this.
    fn to_key(&self) -> K;
}

/// A key, or its borrowed form such as `str` for `String`, as a [`Query`].
#[allow(missing_debug_implementations, reason = "it would show a key")]
pub struct ByRef<'a, Q: ?Sized>(pub &'a Q);

impl<Q: Hash + ?Sized> Hash for ByRef<'_, Q> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<K, Q> Query<K> for ByRef<'_, Q>
where
    K: Borrow<Q>,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
{
    #[inline]
    fn matches(&self, key: &K) -> bool {
        self.0 == key.borrow()
    }

    fn to_key(&self) -> K {
        self.0.to_owned()
    }
}

/// What a cache asks of its keys.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a cache key",
    note = "a key is `Hash + Eq + Clone + Send + Sync + 'static`"
)]
pub trait CacheKey: Hash + Eq + Clone + Send + Sync + 'static {}

impl<T: Hash + Eq + Clone + Send + Sync + 'static> CacheKey for T {}

/// What a cache asks of its values. Every read clones one, so put a large value in an `Arc`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached",
    note = "a value is `Clone + Send + Sync + 'static`; an `Arc` makes it `Clone`"
)]
pub trait CacheValue: Clone + Send + Sync + 'static {}

impl<T: Clone + Send + Sync + 'static> CacheValue for T {}
