//! How often a cache calls the user's `Eq` and `Clone`.

use std::cell::Cell;
use std::hash::{Hash, Hasher};

use cache_core::Cache;

thread_local! {
    static CALLS: Cell<u32> = const { Cell::new(0) };
}

#[derive(Clone, Eq)]
struct Compared(u32);

impl PartialEq for Compared {
    fn eq(&self, other: &Self) -> bool {
        CALLS.set(CALLS.get() + 1);
        self.0 == other.0
    }
}

impl Hash for Compared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

struct Cloned;

impl Clone for Cloned {
    fn clone(&self) -> Self {
        CALLS.set(CALLS.get() + 1);
        Self
    }
}

#[tokio::test]
async fn an_absent_key_is_seldom_compared_with_another() {
    let (cache, mut random) = (Cache::builder().build(), fastrand::Rng::with_seed(1));
    for _ in 0..1000 {
        cache.insert(Compared(random.u32(..)), ()).await.unwrap();
    }
    CALLS.set(0);
    for _ in 0..1000 {
        assert!(cache.get(&Compared(random.u32(..))).await.is_none());
    }
    assert!(CALLS.get() < 1000, "{}", CALLS.get());
}

#[tokio::test]
async fn a_miss_and_a_hit_each_clone_the_value_once() {
    let cache = Cache::builder().build();
    for _ in 0..2 {
        CALLS.set(0);
        cache.get_or_insert_with(&(), || async { Cloned }).await;
        assert_eq!(CALLS.get(), 1);
    }
}
