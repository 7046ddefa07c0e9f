//! One load per key.

use std::future::Future;
use std::pin::Pin;

use cache_core::Cache;
use cache_core::Outcome::{Coalesced, Hit, Miss};
use futures_util::future::join_all;
use tests::{Pending, Rig};

#[tokio::test]
async fn concurrent_misses_make_one_call() {
    let rig = Rig::new(|b| b);
    let reads = Pending::start(join_all((0..100).map(|_| rig.reading("k")))).await;
    assert_eq!(rig.origin.answer_all(Ok(7)).await, 1);
    assert!(
        reads
            .result()
            .await
            .iter()
            .all(|found| found.as_ref().unwrap().value == 7)
    );
    let stats = rig.cache.stats();
    assert_eq!((stats.count(Miss), stats.count(Coalesced)), (1, 99));
}

#[tokio::test]
async fn a_thousand_cold_keys_load_side_by_side() {
    let rig = Rig::new(|b| b);
    let reads = Pending::start(join_all((0..1_000).map(|n| rig.reading(&n.to_string())))).await;
    assert_eq!(rig.origin.answer_all(Ok(7)).await, 1_000);
    reads.result().await;
    assert_eq!(rig.cache.len(), 1_000);
}

#[tokio::test]
async fn a_hit_does_not_wait_for_a_load() {
    // So small that both keys are in one shard.
    let rig = Rig::new(|b| b.capacity(10));
    rig.put("warm", 1).await;
    let _cold = rig.read("cold").await;
    assert_eq!(rig.read("warm").await.found().await, (1, Hit));
    assert_eq!(rig.cache.get("cold").await, None);
}

#[tokio::test]
async fn a_loader_may_read_other_keys_of_its_cache() {
    fn fibonacci(cache: &Cache<u64, u64>, n: u64) -> Pin<Box<dyn Future<Output = u64> + '_>> {
        let load = move || async move {
            if n < 2 {
                n
            } else {
                fibonacci(cache, n - 1)
                    .await
                    .wrapping_add(fibonacci(cache, n - 2).await)
            }
        };
        Box::pin(async move { cache.get_or_insert_with(&n, load).await })
    }
    let cache = Cache::builder().build();
    fibonacci(&cache, 500).await;
    assert_eq!(fibonacci(&cache, 90).await, 2_880_067_194_370_816_120);
    assert_eq!(cache.stats().loads(), 501);
}

/// This stalls the compiler if a read's type names its loader's future in several closures.
#[tokio::test]
async fn a_loader_may_be_another_read_six_deep() {
    let cache = Cache::<u8, u8>::builder().build();
    let read = || cache.get_or_insert_with(&0, || async { 7 });
    let read = || cache.get_or_insert_with(&1, read);
    let read = || async { Ok::<_, ()>(cache.entry(&2).or_insert_with(read).await.value) };
    let read = || cache.get_or_load(&3, read);
    let read = || cache.get_or_load(&4, read);
    assert_eq!(cache.entry(&5).or_load(read).await.unwrap().value, 7);
    assert_eq!(cache.len(), 6);
}

#[tokio::test]
async fn detached_loads_nest_to_any_depth() {
    fn depth(
        cache: Cache<u64, u64>,
        n: u64,
    ) -> Pin<Box<dyn Future<Output = Result<u64, ()>> + Send>> {
        let below = cache.clone();
        let load = move || async move {
            Ok(if n == 0 {
                0
            } else {
                depth(below, n - 1).await? + 1
            })
        };
        Box::pin(async move { Ok(cache.entry(&n).or_spawn(load).await?.value) })
    }
    assert_eq!(depth(Cache::builder().build(), 20_000).await, Ok(20_000));
}

#[tokio::test]
async fn a_value_that_is_not_stored_still_answers_the_waiters() {
    for rig in [
        Rig::new(|b| b.capacity(0)),
        Rig::new(|b| b.store_if(|_| false)),
    ] {
        let (_leader, waiter) = (rig.read("k").await, rig.read("k").await);
        rig.origin.answer(1, Ok(1)).await;
        assert_eq!((waiter.found().await, rig.cache.len()), ((1, Coalesced), 0));
    }
}

#[tokio::test]
async fn eviction_pressure_does_not_touch_pending_loads() {
    let rig = Rig::new(|b| b.capacity(2));
    let keys = || (0..50).map(|n| rig.reading(&format!("pending {n}")));
    let leaders = Pending::start(join_all(keys())).await;
    for n in 0..1_000 {
        rig.put(&n.to_string(), n).await;
    }
    let waiters = Pending::start(join_all(keys())).await;
    assert_eq!(rig.origin.answer_all(Ok(7)).await, 50);
    leaders.result().await;
    assert!(
        waiters
            .result()
            .await
            .iter()
            .all(|found| found.as_ref().unwrap().outcome == Coalesced)
    );
    assert_eq!(rig.cache.len(), 2);
}
