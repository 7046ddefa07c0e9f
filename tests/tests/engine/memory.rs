//! Memory is bounded and comes back.

use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use allocation_counter::measure;
use cache_core::{Cache, Eviction, MockClock};
use futures_util::FutureExt;
use tests::{Rig, secs};

fn load<V: cache_core::CacheValue>(cache: &Cache<u64, V>, key: u64, value: V) {
    cache
        .get_or_insert_with(&key, || async { value })
        .now_or_never()
        .unwrap();
}

#[test]
fn the_default_capacity_holds_exactly_ten_thousand_entries() {
    let cache = Cache::builder().build();
    for key in 0..30_000 {
        load(&cache, key, ());
        assert_eq!(cache.len() as u64, 10_000.min(key + 1));
    }
}

#[tokio::test]
async fn any_value_within_the_bound_is_stored_and_a_heavier_one_only_returned() {
    let cache = Cache::builder()
        .weigher(1_000_000, |_, &weight| weight)
        .capacity(100_000)
        .build();
    (0..2_000).for_each(|key| load(&cache, key, 1_000));
    assert_eq!(cache.stats().bytes(), 1_000_000);
    assert_eq!(
        cache
            .get_or_insert_with(&5_000, || async { 1_000_001 })
            .await,
        1_000_001
    );
    load(&cache, 5_001, usize::MAX);
    assert_eq!(cache.len(), 1_000);
    load(&cache, 5_002, 1_000_000);
    assert_eq!((cache.len(), cache.get(&5_002).await), (1, Some(1_000_000)));
    (0..500).for_each(|key| load(&cache, key, 1_000));
    assert_eq!(cache.len(), 500);
}

#[test]
fn weightless_values_and_heavy_tags_cannot_escape_a_weigher() {
    let weightless = Cache::builder().weigher(100, |_, ()| 0).build();
    let tagged = Cache::builder()
        .weigher(100, |_, ()| 0)
        .tags(|key| [format!("{key:050}")])
        .build();
    for key in 0..1_000 {
        load(&weightless, key, ());
        load(&tagged, key, ());
    }
    assert_eq!((weightless.len(), tagged.len()), (100, 2));
}

#[test]
fn a_scan_does_not_flush_the_entries_in_use() {
    let cache = Cache::builder().capacity(1_000).build();
    (0..3).for_each(|_| (0..800).for_each(|key| load(&cache, key, ())));
    (10_000..50_000).for_each(|key| load(&cache, key, ()));
    let loads = cache.stats().loads();
    (0..800).for_each(|key| load(&cache, key, ()));
    assert_eq!(cache.stats().loads(), loads);
}

#[test]
fn a_new_working_set_displaces_the_old() {
    // Each cache has its own hash seed, and none may leave keys out for good.
    for _ in 0..40 {
        let cache = Cache::builder().capacity(1_000).build();
        let misses = |keys: std::ops::Range<u64>| {
            let before = cache.stats().loads();
            keys.for_each(|key| load(&cache, key, ()));
            cache.stats().loads() - before
        };
        assert_eq!([(); 3].map(|()| misses(0..900)), [900, 0, 0]);
        let rounds = Vec::from_iter((0..8).map(|_| misses(5_000..5_700)));
        assert_eq!(rounds[7], 0, "{rounds:?}");
    }
}

#[test]
fn floods_of_keys_tags_invalidations_and_cancelled_loads_leave_memory_flat() {
    let cache = Cache::builder()
        .capacity(100)
        .ttl(secs(60))
        .tags(|key: &u64| [format!("key/{key}")])
        .value_tags(|key, ()| [format!("value/{key}")])
        .clock(MockClock::new())
        .build();
    let flood = |keys: std::ops::Range<u64>| {
        for key in keys {
            load(&cache, key, ());
            cache.tagged(format!("other/{key:0500}")).invalidate_local();
            cache.invalidate_local(&!key);
            let hung =
                || Box::pin(async { cache.get_or_insert_with(&!key, std::future::pending).await });
            let (mut leader, mut waiter) = (hung(), hung());
            assert!(
                leader
                    .as_mut()
                    .now_or_never()
                    .or(waiter.as_mut().now_or_never())
                    .is_none()
            );
        }
    };
    flood(0..2_000);
    let grown = measure(|| flood(2_000..20_000)).bytes_current;
    assert!(grown < 16 * 1024, "grew by {grown} bytes");
}

#[test]
fn an_idle_cache_drops_its_entries_and_gives_their_memory_back() {
    let (clock, value) = (MockClock::new(), Arc::new(()));
    let cache = Cache::builder()
        .ttl(secs(10))
        .stale_if_error(secs(5))
        .clock(clock.clone())
        .build();
    let kept = measure(|| {
        (0..10_000).for_each(|key| load(&cache, key, value.clone()));
        clock.advance(secs(14));
        assert_eq!(Arc::strong_count(&value), 10_001);
        clock.advance(secs(1));
    });
    assert_eq!((Arc::strong_count(&value), cache.len()), (1, 0));
    assert!(kept.bytes_current < 16 * 1024, "{kept:?}");
}

#[test]
fn entries_are_dropped_even_when_the_first_runtime_is_gone() {
    let (evicted, evictions) = mpsc::channel();
    let listener = move |key, (), cause| evicted.send((key, cause)).unwrap();
    let cache = Cache::builder()
        .ttl(Duration::from_millis(200))
        .on_eviction(listener)
        .build();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime.block_on(cache.insert(1, ())).unwrap();
    drop(runtime);
    assert_eq!(evictions.recv_timeout(secs(60)), Ok((1, Eviction::Expired)));
}

#[tokio::test]
async fn dropping_the_cache_drops_its_values() {
    let value = Arc::new(());
    let cache = Cache::builder()
        .ttl(secs(60))
        .clock(MockClock::new())
        .build();
    load(&cache, 1, value.clone());
    drop(cache);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn a_hit_allocates_nothing() {
    let cache: Cache<String, u64> = Cache::builder()
        .ttl(secs(3_600))
        .tags(|key: &String| [key.clone()])
        .build();
    let read = || {
        cache
            .get_or_insert_with("key", || async { 7 })
            .now_or_never()
    };
    read();
    assert_eq!(measure(|| assert_eq!(read(), Some(7))).count_total, 0);
}

#[tokio::test]
async fn the_listener_hears_of_every_removal_with_its_cause() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let rig = Rig::new(|b| {
        b.capacity(1)
            .ttl(secs(1))
            .on_eviction(move |_, v, cause| log.lock().unwrap().push((v, cause)))
    });
    for (key, value) in [("a", 1), ("a", 2), ("b", 3)] {
        rig.put(key, value).await;
    }
    rig.cache.invalidate("b").await.unwrap();
    rig.put("c", 4).await;
    rig.advance(1).await;
    let expected = [
        (1, Eviction::Replaced),
        (2, Eviction::Capacity),
        (3, Eviction::Invalidated),
        (4, Eviction::Expired),
    ];
    assert_eq!(*heard.lock().unwrap(), expected);
    assert!(
        Eviction::ALL
            .iter()
            .all(|&cause| rig.cache.stats().evictions(cause) == 1)
    );
}

#[test]
fn a_drop_may_use_the_cache_and_may_panic() {
    static CACHE: OnceLock<Cache<u64, Option<Arc<Hostile>>>> = OnceLock::new();
    struct Hostile;
    impl Drop for Hostile {
        fn drop(&mut self) {
            CACHE.get().unwrap().invalidate_local(&99);
            panic!("in a value's drop");
        }
    }
    let clock = MockClock::new();
    let cache = CACHE.get_or_init(|| {
        Cache::builder()
            .capacity(1)
            .ttl(secs(1))
            .clock(clock.clone())
            .build()
    });
    let removals: [&dyn Fn(); 5] = [
        &|| load(cache, 2, None),
        &|| cache.insert(1, None).now_or_never().unwrap().unwrap(),
        &|| cache.invalidate_local(&1),
        &|| cache.all().invalidate_local(),
        &|| clock.advance(secs(1)),
    ];
    for remove in removals {
        cache.all().invalidate_local();
        load(cache, 1, Some(Arc::new(Hostile)));
        remove();
        assert!(cache.get(&1).now_or_never().unwrap().flatten().is_none());
    }
}

#[test]
fn a_failed_load_drops_no_value_under_a_lock() {
    static CACHE: OnceLock<Cache<u64, Reentrant>> = OnceLock::new();
    #[derive(Clone)]
    struct Reentrant;
    impl Drop for Reentrant {
        fn drop(&mut self) {
            CACHE.get().unwrap().invalidate_local(&99);
        }
    }
    let kept = || {
        Cache::builder()
            .capacity(1)
            .ttl(secs(0))
            .keep_for_revalidation(secs(60))
            .clock(MockClock::new())
    };
    let cache = CACHE.get_or_init(|| kept().build());
    load(cache, 1, Reentrant);
    let (done, finished) = mpsc::channel();
    std::thread::spawn(move || {
        done.send(
            cache
                .get_or_load(&1, || async { Err(()) })
                .now_or_never()
                .is_some(),
        )
    });
    assert_eq!(finished.recv_timeout(secs(60)), Ok(true));
}

#[test]
fn a_loop_somewhat_larger_than_the_cache_still_mostly_hits() {
    let cache = Cache::builder().capacity(1_000).build();
    (0..60_000).for_each(|step| load(&cache, step % 1_200, ()));
    assert!(cache.stats().hit_ratio() > 0.5, "{}", cache.stats());
}

#[test]
fn an_entry_of_two_numbers_costs_at_most_eighty_bytes() {
    let cache = Cache::builder()
        .capacity(100_000)
        .ttl(secs(60))
        .clock(MockClock::new())
        .build();
    let used = measure(|| (0..110_000).for_each(|key| load(&cache, key, key))).bytes_current;
    assert!(used <= 80 * 100_000, "{used} bytes");
}
