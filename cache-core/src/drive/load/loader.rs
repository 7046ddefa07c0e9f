//! What makes the future of a load.

use super::Load;
use crate::drive::Previous;
use crate::query::{CacheKey, CacheValue};

pub(crate) trait Loader<K, V> {
    type Future;

    /// Runs the user's closure in the scope of `load`.
    fn call(self, load: &mut Load<K, V>) -> Self::Future;
}

impl<K: CacheKey, V: CacheValue, F, L: FnOnce() -> F> Loader<K, V> for L {
    type Future = F;

    #[inline]
    fn call(self, load: &mut Load<K, V>) -> F {
        let _entered = load.scope().enter();
        self()
    }
}

/// A loader that is shown the value in memory.
pub(crate) struct Revalidating<L>(pub(crate) L);

impl<K: CacheKey, V: CacheValue, F, L> Loader<K, V> for Revalidating<L>
where
    L: FnOnce(Option<Previous<V>>) -> F,
{
    type Future = F;

    fn call(self, load: &mut Load<K, V>) -> F {
        let previous = load.previous().map(|old| Previous(old.value));
        load.scope().run(|| self.0(previous))
    }
}
