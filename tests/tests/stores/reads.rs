//! What a read takes from a store, and what it counts.

use cache_core::Outcome::{Miss, Stale, StoreHit};
use cache_core::{Eviction, MockClock, Sandbox};
use tests::{MemoryStore, secs};

use crate::fleet;

#[tokio::test]
async fn a_stale_record_is_served_at_once_whatever_the_soft_timeout() {
    let ([one, other], _) = fleet(|b| {
        b.stale_while_revalidate(secs(60))
            .stale_if_error(secs(120))
            .soft_timeout(secs(5))
    });
    one.put("k", 0).await;
    one.advance(60).await;
    assert_eq!(other.read_detached("k").await.found().await, (0, Stale));
}

#[tokio::test]
async fn a_reload_is_a_miss_and_replaces_the_stale_value_once() {
    let ([rig, _], _) = fleet(|b| b.stale_if_error(secs(60)));
    rig.put("k", 0).await;
    rig.advance(60).await;
    let read = rig.read("k").await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(read.found().await, (1, Miss));
    let stats = rig.cache.stats();
    assert_eq!(
        (stats.count(StoreHit), stats.evictions(Eviction::Replaced)),
        (0, 1)
    );
}

#[tokio::test]
async fn tagged_reaches_a_store_that_was_opened_before_another() {
    let _sandbox = Sandbox::enter(MockClock::new());
    let (first, _second) = (MemoryStore::default(), MemoryStore::default());
    first.fail(&[tests::Op::Change]);
    assert!(cache_core::tagged("any").invalidate().await.is_err());
}
