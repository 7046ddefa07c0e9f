//! Invalidation wins.

use std::sync::{Arc, Mutex};

use cache_core::Outcome::{Coalesced, Hit, Miss, Stale};
use cache_core::{Cache, MockClock, Sandbox};
use futures_util::FutureExt;
use tests::{Pending, Rig, secs};

/// The ways to invalidate the key "k" before its value is known.
const WAYS: [&str; 7] = ["key", "local", "tag", "prefix", "all", "global", "erase"];

async fn invalidate(rig: &Rig, way: &str) {
    match way {
        "key" => rig.cache.invalidate("k").await.unwrap(),
        "local" => rig.cache.invalidate_local("k"),
        "tag" => rig.cache.tagged("key/k").invalidate().await.unwrap(),
        "prefix" => rig.cache.tagged("key").invalidate_local(),
        "all" => rig.cache.all().invalidate().await.unwrap(),
        "global" => cache_core::tagged("key/k").invalidate().await.unwrap(),
        _ => cache_core::tagged("key/").erase().await.unwrap(),
    }
}

fn sandbox() -> Sandbox {
    Sandbox::enter(MockClock::new())
}

#[tokio::test]
async fn a_load_that_was_invalidated_is_not_stored() {
    let _sandbox = sandbox();
    for way in WAYS {
        let rig = Rig::new(|b| b);
        let read = rig.read("k").await;
        invalidate(&rig, way).await;
        rig.origin.answer(1, Ok(1)).await;
        assert_eq!(read.found().await, (1, Miss), "{way}");
        assert_eq!(rig.cache.get("k").await, None, "{way}");
    }
}

#[tokio::test]
async fn a_later_read_does_not_join_an_invalidated_load_whichever_ends_first() {
    let _sandbox = sandbox();
    for (way, order) in WAYS
        .into_iter()
        .flat_map(|way| [(way, [1, 2]), (way, [2, 1])])
    {
        let rig = Rig::new(|b| b);
        let (_old, old_waiter) = (rig.read("k").await, rig.read("k").await);
        invalidate(&rig, way).await;
        let (new, new_waiter) = (rig.read("k").await, rig.read("k").await);
        assert_eq!(rig.origin.calls(), 2, "{way}");
        for call in order {
            rig.origin.answer(call, Ok(call as u32)).await;
        }
        assert_eq!(old_waiter.found().await, (1, Coalesced), "{way}");
        assert_eq!(
            (new.found().await, new_waiter.found().await),
            ((2, Miss), (2, Coalesced)),
            "{way}"
        );
        assert_eq!(rig.cache.get("k").await, Some(2), "{way}");
    }
}

#[tokio::test]
async fn a_background_refresh_that_was_invalidated_is_not_stored() {
    let _sandbox = sandbox();
    for way in WAYS {
        let rig = Rig::new(|b| b.ttl(secs(10)).stale_while_revalidate(secs(60)));
        rig.put("k", 0).await;
        rig.advance(10).await;
        assert_eq!(rig.read_detached("k").await.found().await, (0, Stale));
        invalidate(&rig, way).await;
        rig.origin.answer(1, Ok(1)).await;
        assert!(rig.cache.is_empty(), "{way}");
    }
}

#[tokio::test]
async fn an_invalidated_value_does_not_cover_the_error_of_a_load_in_flight() {
    let rig = Rig::new(|b| b.ttl(secs(10)).stale_if_error(secs(60)));
    rig.put("k", 0).await;
    rig.advance(10).await;
    let read = rig.read("k").await;
    rig.cache.invalidate("k").await.unwrap();
    rig.origin.answer(1, Err("down")).await;
    assert_eq!(read.result().await, Err("down"));
}

#[tokio::test]
async fn the_waiters_of_an_invalidated_load_that_fails_join_the_new_one() {
    let rig = Rig::new(|b| b);
    let (_old, waiter) = (rig.read("k").await, rig.read("k").await);
    rig.cache.invalidate("k").await.unwrap();
    let _new = rig.read("k").await;
    rig.origin.answer(1, Err("down")).await;
    rig.origin.answer(2, Ok(2)).await;
    assert_eq!(
        (waiter.found().await, rig.origin.calls()),
        ((2, Coalesced), 2)
    );
}

#[tokio::test]
async fn an_insert_beats_the_load_in_flight() {
    let rig = Rig::new(|b| b);
    let _old = rig.read("k").await;
    rig.put("k", 2).await;
    assert_eq!(rig.read("k").await.found().await, (2, Hit));
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(rig.cache.get("k").await, Some(2));
}

#[tokio::test]
async fn an_insert_that_is_not_kept_still_removes_the_old_value_and_its_load() {
    let rig = Rig::new(|b| b.store_if(|&value| value != 0));
    rig.put("a", 1).await;
    rig.put("a", 0).await;
    let _old = rig.read("b").await;
    rig.put("b", 0).await;
    rig.origin.answer(1, Ok(1)).await;
    assert!(rig.cache.is_empty());
}

#[tokio::test]
async fn a_tag_known_only_from_the_value_is_checked_for_the_store_and_for_each_waiter() {
    let _sandbox = sandbox();
    for global in [false, true] {
        let rig = Rig::new(|b| b);
        let (_leader, early) = (rig.read("k").await, rig.read("k").await);
        let selection = if global {
            cache_core::tagged("value/1")
        } else {
            rig.cache.tagged("value/1")
        };
        selection.invalidate().await.unwrap();
        let late = rig.read("k").await;
        rig.origin.answer(1, Ok(1)).await;
        assert_eq!(early.found().await, (1, Coalesced));
        assert_eq!(rig.cache.get("k").await, None);
        rig.origin.answer(2, Ok(2)).await;
        assert_eq!(late.found().await, (2, Miss));
    }
}

#[tokio::test]
async fn an_unrelated_invalidation_disturbs_nothing() {
    let rig = Rig::new(|b| b);
    let _leader = rig.read("k").await;
    for tag in ["value/10", "key/kk", "ke"] {
        rig.cache.tagged(tag).invalidate().await.unwrap();
    }
    rig.cache.invalidate("other").await.unwrap();
    let late = rig.read("k").await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(late.found().await, (1, Coalesced));
    assert_eq!(rig.cache.get("k").await, Some(1));
}

#[tokio::test]
async fn a_log_that_overflowed_counts_as_a_match() {
    let rig = Rig::new(|b| b);
    let _leader = rig.read("k").await;
    rig.cache.tagged("value/1").invalidate().await.unwrap();
    (0..5_000).for_each(|n| rig.cache.tagged(format!("noise/{n}")).invalidate_local());
    let late = rig.read("k").await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(rig.cache.get("k").await, None);
    rig.origin.answer(2, Ok(2)).await;
    assert_eq!(late.found().await, (2, Miss));
}

#[tokio::test]
async fn a_flood_of_other_invalidations_does_not_keep_out_a_load_tagged_by_its_key() {
    let cache = Cache::builder()
        .tags(|key: &u32| [format!("user/{key}")])
        .build();
    let flood =
        async { (2..5_000).for_each(|n| cache.tagged(format!("user/{n}")).invalidate_local()) };
    cache.get_or_insert_with(&1, || flood).await;
    assert_eq!(cache.len(), 1);
}

#[tokio::test]
async fn an_outer_cache_cannot_refill_from_an_inner_one_not_yet_cleared() {
    let _sandbox = sandbox();
    // The listener runs in the middle of the selection, between the two caches.
    let caches = Arc::new(Mutex::new(Vec::<Cache<u32, &str>>::new()));
    let refilled = Arc::new(Mutex::new(Vec::new()));
    for own in 0..2 {
        let (all, refilled) = (caches.clone(), refilled.clone());
        let cache = Cache::builder()
            .tags(|_| ["user/1"])
            .on_eviction(move |_, _, _| {
                let all = all.lock().unwrap().clone();
                let inner = || all[1 - own].get_or_insert_with(&1, || async { "new" });
                refilled
                    .lock()
                    .unwrap()
                    .extend(all[own].get_or_insert_with(&1, inner).now_or_never());
            });
        let cache = cache.build();
        cache.insert(1, "old").await.unwrap();
        caches.lock().unwrap().push(cache);
    }
    cache_core::tagged("user/1").invalidate().await.unwrap();
    assert_eq!(refilled.lock().unwrap()[0], "old");
    for cache in std::mem::take(&mut *caches.lock().unwrap()) {
        assert_eq!(cache.len(), 0);
    }
}

#[tokio::test]
async fn a_load_that_began_during_a_selection_is_withheld_from_reads_after_it() {
    let _sandbox = sandbox();
    let outer = Rig::new(|b| b);
    let begun = Arc::new(Mutex::new(None));
    let (slot, rig) = (begun.clone(), outer.clone());
    let inner = Rig::new(|b| {
        b.on_eviction(move |_, _, _| {
            let mut read = Box::pin(rig.reading("k"));
            assert!(read.as_mut().now_or_never().is_none());
            *slot.lock().unwrap() = Some(read);
        })
    });
    inner.put("k", 1).await;
    cache_core::tagged("key/k").invalidate().await.unwrap();
    let during = begun.lock().unwrap().take().unwrap();
    let (_during, after) = (Pending::start(during).await, outer.read("k").await);
    outer.origin.answer(1, Ok(1)).await;
    outer.origin.answer(2, Ok(2)).await;
    assert_eq!(after.found().await, (2, Miss));
}
