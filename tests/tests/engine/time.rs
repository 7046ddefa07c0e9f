//! Time is an input.

use std::sync::mpsc;
use std::time::Duration;

use cache_core::{Cache, Clock, MockClock, Sandbox, TokioClock};
use futures_util::FutureExt;
use tests::{Origin, Pending, secs, settle};
use tokio::runtime::Builder;

#[test]
fn clones_of_a_mock_clock_share_timers_and_wall_time() {
    let clock = MockClock::new();
    let (wall, mut timer) = (clock.wall(), clock.sleep(secs(2)));
    clock.clone().advance(secs(1));
    assert_eq!(timer.as_mut().now_or_never(), None);
    clock.clone().advance(secs(1));
    assert_eq!(
        (timer.now_or_never(), clock.wall()),
        (Some(()), wall + secs(2))
    );
}

#[tokio::test(start_paused = true)]
async fn the_tokio_clock_follows_paused_time_for_ages_sweeps_and_takeover() {
    let cache = Cache::builder()
        .ttl(secs(60))
        .clock(TokioClock::new())
        .build();
    cache.insert("warm", 1).await.unwrap();
    let origin = Origin::default();
    let read = || {
        let (cache, origin) = (cache.clone(), origin.clone());
        Pending::start(async move { cache.get_or_load(&"cold", || origin.call()).await })
    };
    let _reads = (read().await, read().await);
    tokio::time::advance(secs(59)).await;
    settle().await;
    assert_eq!((cache.get(&"warm").await, origin.calls()), (Some(1), 2));
    tokio::time::advance(secs(2)).await;
    settle().await;
    assert!(cache.is_empty());
}

#[test]
fn the_tokio_clock_outlives_its_runtime() {
    let (evicted, evictions) = mpsc::channel();
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let _cache = runtime.block_on(async {
        let builder = Cache::builder()
            .ttl(Duration::from_millis(200))
            .clock(TokioClock::new());
        let cache = builder
            .on_eviction(move |key, (), _| evicted.send(key).unwrap())
            .build();
        cache.insert(1, ()).await.unwrap();
        cache
    });
    drop(runtime);
    assert_eq!(evictions.recv_timeout(secs(60)), Ok(1));
}

#[test]
fn a_sandbox_gives_its_runtime_a_clock_and_a_reach_of_its_own() {
    let build = || async {
        let cache = Cache::builder()
            .name("sandboxed")
            .ttl(secs(3_600))
            .tags(|_| ["sandboxed"])
            .build();
        cache.insert(1, ()).await.unwrap();
        cache
    };
    let runtimes = [(); 3].map(|()| {
        Builder::new_multi_thread()
            .worker_threads(1)
            .build()
            .unwrap()
    });
    let clocks = [MockClock::new(), MockClock::new()];
    let _sandboxes =
        [0, 1].map(|n| runtimes[n].block_on(async { Sandbox::enter(clocks[n].clone()) }));
    let caches = runtimes
        .each_ref()
        .map(|runtime| runtime.block_on(runtime.spawn(build())).unwrap());
    let lengths = || caches.each_ref().map(Cache::len);

    clocks[0].advance(secs(3_600));
    assert_eq!(lengths(), [0, 1, 1]);
    runtimes[1].block_on(async {
        assert_eq!(cache_core::stats().len(), 1);
        cache_core::tagged("sandboxed").invalidate().await.unwrap();
    });
    assert_eq!(lengths(), [0, 0, 1]);
    cache_core::tagged("sandboxed").invalidate_local();
    assert_eq!(lengths(), [0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn the_tokio_clocks_wall_time_moves_with_it() {
    let clock = TokioClock::new();
    let wall = clock.wall();
    tokio::time::advance(secs(5)).await;
    assert_eq!(clock.wall(), wall + secs(5));
}

#[tokio::test]
async fn leaving_a_sandbox_returns_to_the_one_before() {
    let clock = MockClock::new();
    let _outer = Sandbox::enter(clock.clone());
    drop(Sandbox::enter(MockClock::new()));
    let cache = Cache::builder().ttl(secs(60)).build();
    cache.insert(1, ()).await.unwrap();
    clock.advance(secs(60));
    assert!(cache.is_empty());
}

#[tokio::test]
async fn a_short_life_is_swept_before_a_long_one_that_began_earlier() {
    let rig = tests::Rig::new(|b| b.ttl_with(|_, &seconds| secs(seconds.into())));
    rig.put("long", 60).await;
    rig.put("short", 5).await;
    rig.advance(5).await;
    assert_eq!(rig.cache.len(), 1);
}
