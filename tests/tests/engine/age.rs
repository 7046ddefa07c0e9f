//! Age is bounded.

use std::time::Duration;

use cache_core::Outcome::{Hit, Miss, Revalidated, Stale, StaleOnError};
use cache_core::{Loaded, Lookup};
use tests::{Rig, secs};

const TICK: Duration = Duration::from_nanos(1);

#[tokio::test]
async fn a_value_is_fresh_for_exactly_its_ttl_from_when_it_was_stored() {
    let rig = Rig::new(|b| b.ttl(secs(10)));
    let _slow = rig.read("k").await;
    rig.advance(25).await;
    rig.origin.answer(1, Ok(1)).await;
    rig.clock.advance(secs(10) - TICK);
    assert_eq!(rig.reading("k").await.unwrap().age, secs(10) - TICK);
    rig.clock.advance(TICK);
    assert_eq!(rig.cache.get("k").await, None);
}

#[tokio::test]
async fn an_expired_value_is_not_served_before_the_sweep_finds_it() {
    let rig = Rig::new(|b| b.ttl_with(|_, &nanos| TICK * nanos));
    rig.put("first", 1).await;
    rig.put("second", 2).await;
    rig.clock.advance(TICK);
    rig.clock.advance(TICK);
    assert_eq!(rig.cache.len(), 1);
    assert!(rig.read("second").await.is_waiting());
}

#[tokio::test]
async fn a_stale_value_is_served_at_once_with_one_refresh_until_the_window_ends() {
    let rig = Rig::new(|b| b.ttl(secs(10)).stale_while_revalidate(secs(5)));
    rig.put("k", 0).await;
    rig.clock.advance(secs(15) - TICK);
    for _ in 0..3 {
        assert_eq!(rig.read_detached("k").await.found().await, (0, Stale));
    }
    assert_eq!(rig.cache.get("k").await, None);
    rig.clock.advance(TICK);
    assert!(rig.read_detached("k").await.is_waiting());
    assert_eq!(rig.origin.answer_all(Ok(1)).await, 1);
}

#[tokio::test]
async fn with_a_borrowed_loader_one_reader_reloads_while_the_others_get_the_stale_value() {
    let rig = Rig::new(|b| b.ttl(secs(10)).stale_while_revalidate(secs(5)));
    rig.put("k", 0).await;
    rig.advance(10).await;
    let reloading = rig.read("k").await;
    assert_eq!(rig.read("k").await.found().await, (0, Stale));
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(reloading.found().await, (1, Miss));
}

#[tokio::test]
async fn a_failing_origin_is_covered_and_retried_once_a_second_until_the_window_ends() {
    let rig = Rig::new(|b| b.ttl(secs(10)).stale_if_error(secs(3)));
    rig.put("k", 0).await;
    rig.advance(10).await;
    for call in 1..=3 {
        let (leader, waiter) = (rig.read("k").await, rig.read("k").await);
        rig.origin.answer(call, Err("down")).await;
        rig.clock.advance(secs(1) - TICK);
        for read in [leader, waiter, rig.read("k").await] {
            assert_eq!(read.found().await, (0, StaleOnError));
        }
        rig.clock.advance(TICK);
    }
    let read = rig.read("k").await;
    rig.origin.answer(4, Err("down")).await;
    assert_eq!(read.result().await, Err("down"));
}

#[tokio::test]
async fn a_failed_refresh_is_not_repeated_within_a_second() {
    let rig = Rig::new(|b| b.ttl(secs(10)).stale_while_revalidate(secs(60)));
    rig.put("k", 0).await;
    for (seconds, calls) in [(10, 1), (0, 0), (1, 1)] {
        rig.advance(seconds).await;
        assert_eq!(rig.read_detached("k").await.found().await, (0, Stale));
        assert_eq!(rig.origin.answer_all(Err("down")).await, calls);
    }
}

#[tokio::test]
async fn both_windows_start_where_the_ttl_ends_and_count_to_the_end_of_the_load() {
    let rig = Rig::new(|b| {
        b.ttl(secs(10))
            .stale_while_revalidate(secs(5))
            .stale_if_error(secs(8))
    });
    rig.put("k", 0).await;
    rig.advance(17).await;
    let read = rig.read_detached("k").await;
    rig.advance(1).await;
    rig.origin.answer(1, Err("down")).await;
    assert_eq!(read.result().await, Err("down"));
}

#[tokio::test]
async fn stale_if_chooses_the_errors_to_cover() {
    let rig = Rig::new(|b| b.ttl(secs(10)).stale_if_error(secs(60)));
    rig.put("k", 0).await;
    rig.advance(10).await;
    let read = |error| {
        rig.cache
            .entry("k")
            .stale_if(|e| *e == "timeout")
            .or_load(move || async move { Err(error) })
    };
    assert_eq!(read("forbidden").await, Err("forbidden"));
    assert_eq!(read("forbidden").await, Err("forbidden"));
    assert_eq!(read("timeout").await.unwrap().outcome, StaleOnError);
}

#[tokio::test]
async fn jitter_spreads_lives_and_only_shortens_them() {
    let rig = Rig::new(|b| b.ttl(secs(100)).jitter(0.5));
    for n in 0..1_000 {
        rig.put(&n.to_string(), n).await;
    }
    let mut alive = Vec::new();
    for seconds in [49, 26, 25] {
        rig.advance(seconds).await;
        alive.push(rig.cache.len());
    }
    assert!(matches!(alive[..], [1_000, 300..700, 0]), "{alive:?}");
}

#[tokio::test]
async fn a_values_own_ttl_is_capped_by_the_caches() {
    let rig = Rig::new(|b| b.ttl(secs(10)).ttl_with(|_, &seconds| secs(seconds.into())));
    rig.put("short", 5).await;
    rig.put("long", 50).await;
    rig.advance(5).await;
    assert_eq!(
        (rig.cache.get("short").await, rig.cache.get("long").await),
        (None, Some(50))
    );
    rig.advance(5).await;
    assert!(rig.cache.is_empty());
}

async fn revalidate(rig: &Rig) -> Lookup<u32> {
    let entry = rig.cache.entry("k").or_revalidate(|previous| async move {
        Ok::<_, ()>(previous.map_or(Loaded::new(1), |previous| previous.not_modified()))
    });
    entry.await.unwrap()
}

#[tokio::test]
async fn retention_holds_through_any_number_of_revalidations() {
    let rig = Rig::new(|b| {
        b.ttl(secs(10))
            .keep_for_revalidation(secs(60))
            .max_retention(secs(35))
    });
    rig.put("k", 0).await;
    for _ in 0..3 {
        rig.advance(10).await;
        let found = revalidate(&rig).await;
        assert_eq!(
            (found.value, found.outcome, found.age),
            (0, Revalidated, secs(0))
        );
    }
    rig.advance(4).await;
    assert_eq!(revalidate(&rig).await.outcome, Hit);
    rig.advance(1).await;
    assert!(rig.cache.is_empty());
    assert_eq!(revalidate(&rig).await.value, 1);
}

#[tokio::test]
async fn a_value_invalidated_during_its_revalidation_is_not_renewed() {
    let rig = Rig::new(|b| b.ttl(secs(10)).keep_for_revalidation(secs(60)));
    rig.put("k", 0).await;
    rig.advance(10).await;
    let read = rig.cache.entry("k").or_revalidate(|previous| async {
        rig.cache.tagged("value/0").invalidate_local();
        Ok::<_, ()>(previous.unwrap().not_modified())
    });
    assert_eq!(
        (read.await.unwrap().outcome, rig.cache.len()),
        (Revalidated, 0)
    );
}

#[tokio::test]
async fn a_value_kept_for_revalidation_is_never_served() {
    let rig = Rig::new(|b| b.ttl(secs(10)).keep_for_revalidation(secs(60)));
    rig.put("k", 0).await;
    rig.advance(10).await;
    assert_eq!(
        rig.cache.get_or_load("k", || async { Err("down") }).await,
        Err("down")
    );
}

#[tokio::test]
async fn a_refresh_ahead_runs_once_while_hits_go_on_and_loses_to_an_invalidation() {
    let rig = Rig::new(|b| b.ttl(secs(10)).refresh_ahead(secs(3)));
    rig.put("k", 0).await;
    for (seconds, calls) in [(6, 0), (1, 1), (1, 1)] {
        rig.advance(seconds).await;
        assert_eq!(
            (
                rig.read_detached("k").await.found().await,
                rig.origin.calls()
            ),
            ((0, Hit), calls)
        );
    }
    rig.origin.answer(1, Ok(1)).await;
    rig.advance(7).await;
    assert_eq!(rig.read_detached("k").await.found().await, (1, Hit));
    rig.cache.invalidate("k").await.unwrap();
    rig.origin.answer(2, Ok(2)).await;
    assert!(rig.cache.is_empty());
}

#[tokio::test]
async fn after_the_soft_timeout_readers_get_the_stale_value_and_the_load_goes_on() {
    for invalidated in [false, true] {
        let rig = Rig::new(|b| {
            b.ttl(secs(10))
                .stale_if_error(secs(60))
                .soft_timeout(secs(2))
        });
        rig.put("k", 0).await;
        rig.advance(10).await;
        let reads = [rig.read_detached("k").await, rig.read("k").await];
        rig.advance(1).await;
        if invalidated {
            rig.cache.invalidate("k").await.unwrap();
        }
        assert!(reads.iter().all(|read| read.is_waiting()));
        rig.advance(1).await;
        assert!(reads.iter().all(|read| read.is_waiting() == invalidated));
        rig.origin.answer(1, Ok(1)).await;
        assert_eq!(rig.cache.get("k").await, (!invalidated).then_some(1));
        rig.origin.answer_all(Ok(2)).await;
        for read in reads {
            assert_eq!(read.found().await == (0, Stale), !invalidated);
        }
    }
}

#[tokio::test]
async fn zero_and_the_longest_duration_are_valid_everywhere() {
    for choice in 0..1 << 8 {
        let span = |bit: u32| {
            if choice >> bit & 1 == 1 {
                Duration::MAX
            } else {
                Duration::ZERO
            }
        };
        let rig = Rig::new(|b| {
            let b = b
                .ttl(span(0))
                .max_retention(span(1))
                .stale_while_revalidate(span(2))
                .stale_if_error(span(3));
            let b = b
                .keep_for_revalidation(span(4))
                .refresh_ahead(span(5))
                .takeover_after(span(6));
            b.negative_ttl(span(7), |&value| value == 0).jitter(1.0)
        });
        rig.put("negative", 0).await;
        rig.cache.get_or_insert_with("k", || async { 1 }).await;
        rig.clock.advance(Duration::MAX);
        rig.clock.advance(Duration::MAX);
        let lasts = |bit| !span(bit).is_zero() && !span(1).is_zero();
        assert_eq!(rig.cache.get("k").await.is_some(), lasts(0), "{choice:b}");
        assert_eq!(
            rig.cache.get("negative").await.is_some(),
            lasts(7),
            "{choice:b}"
        );
        let covered = rig
            .cache
            .get_or_load("k", || async { Err(()) })
            .await
            .is_ok();
        assert_eq!(covered, lasts(0) || lasts(2) || lasts(3), "{choice:b}");
    }
}
