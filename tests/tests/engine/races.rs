//! Invalidation wins on real threads: a read never sees less than the last invalidation before it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cache_core::{Cache, CacheBuilder, MockClock, Sandbox};
use tests::{MemoryStore, secs};
use tokio::task::{JoinSet, yield_now};

#[derive(Default)]
struct Row {
    written: AtomicU64,
    invalidated: AtomicU64,
}

async fn race(
    configure: impl Fn(CacheBuilder<usize, u64>) -> CacheBuilder<usize, u64>,
    rounds: u64,
) {
    let _sandbox = Sandbox::enter(MockClock::new());
    let by_key = || {
        Cache::builder()
            .name("by key")
            .tags(|row: &usize| [format!("row/{row}")])
    };
    let by_value = || {
        Cache::builder()
            .name("by value")
            .value_tags(|row: &usize, _| [format!("row/{row}")])
    };
    // Built, and so cleared, from the outside in: the order that invites a refill.
    let caches =
        [by_key().name("outer"), by_value(), by_key()].map(|builder| configure(builder).build());
    let rows = Arc::new([Row::default(), Row::default()]);
    let mut tasks = JoinSet::new();
    for reader in 0..6 {
        let ([outer, middle, inner], rows) = (caches.clone(), rows.clone());
        tasks.spawn(async move {
            let key = reader % 2;
            let row = &rows[key];
            let origin = || async {
                let value = row.written.load(SeqCst);
                yield_now().await;
                value
            };
            loop {
                let least = row.invalidated.load(SeqCst);
                let nested =
                    || middle.get_or_insert_with(&key, || inner.get_or_insert_with(&key, origin));
                let found = outer.get_or_insert_with(&key, nested).await;
                assert!(
                    found >= least,
                    "read {found} after the invalidation of {least}"
                );
                if least == rounds {
                    break;
                }
                yield_now().await;
            }
        });
    }
    for key in 0..2 {
        let (caches, rows) = (caches.clone(), rows.clone());
        tasks.spawn(async move {
            for round in 1..=rounds {
                rows[key].written.store(round, SeqCst);
                if round % 4 == 0 {
                    for cache in caches.iter().rev() {
                        cache.invalidate(&key).await.unwrap();
                    }
                } else {
                    cache_core::tagged(format!("row/{key}"))
                        .invalidate()
                        .await
                        .unwrap();
                }
                rows[key].invalidated.store(round, SeqCst);
                for _ in 0..round % 5 {
                    yield_now().await;
                }
            }
        });
    }
    tokio::time::timeout(secs(120), tasks.join_all())
        .await
        .expect("a task hung");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nested_caches_never_serve_what_an_invalidation_replaced() {
    race(|builder| builder, 10_000).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nested_caches_on_a_store_never_serve_what_an_invalidation_replaced() {
    let store = MemoryStore::default();
    race(|builder| builder.ttl(secs(60)).store(store.clone()), 1_000).await;
}

#[test]
fn threads_that_store_at_once_leave_the_cache_within_its_bound() {
    use futures_util::FutureExt;
    let cache = Cache::builder()
        .capacity(20_000)
        .weigher(100_000, |_, &weight| weight)
        .build();
    std::thread::scope(|threads| {
        for seed in 0..4 {
            let (cache, mut random) = (&cache, fastrand::Rng::with_seed(seed));
            threads.spawn(move || {
                for _ in 0..20_000 {
                    let weight = if random.u8(..) == 0 {
                        30_000
                    } else {
                        random.usize(..20)
                    };
                    cache
                        .insert(random.u32(..50_000), weight)
                        .now_or_never()
                        .unwrap()
                        .unwrap();
                }
            });
        }
    });
    assert!((1..=100_000).contains(&cache.stats().bytes()));
    cache.all().invalidate_local();
    assert_eq!((cache.len(), cache.stats().bytes()), (0, 0));
}
