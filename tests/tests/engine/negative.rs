//! Negative answers have their own TTL.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;

use cache_core::{Cache, MockClock};
use tests::{Rig, secs};

fn rig() -> Rig {
    Rig::new(|b| {
        let b = b.ttl(secs(60)).negative_ttl(secs(5), |&value| value == 0);
        b.stale_while_revalidate(secs(600))
            .stale_if_error(secs(600))
    })
}

#[test]
fn twenty_threads_ask_once_for_an_absent_customer_who_is_found_six_seconds_later() {
    let clock = MockClock::new();
    let customers: Cache<u64, Option<&str>> = Cache::builder()
        .ttl(secs(60))
        .negative_ttl(secs(5), Option::is_none)
        .clock(clock.clone())
        .build();
    let (calls, asking) = (AtomicUsize::new(0), Arc::new(tokio::sync::Barrier::new(20)));
    let start = Barrier::new(20);
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
    };
    thread::scope(|threads| {
        for _ in 0..20 {
            threads.spawn(|| {
                let (all_asking, everyone_asks) = tokio::sync::oneshot::channel();
                let read = customers.get_or_insert_with(&7, || async {
                    calls.fetch_add(1, SeqCst);
                    everyone_asks.await.unwrap();
                    None
                });
                let announce = async { all_asking.send(asking.wait().await) };
                start.wait();
                assert_eq!(
                    runtime().block_on(async { tokio::join!(biased; read, announce).0 }),
                    None
                );
            });
        }
    });
    assert_eq!(calls.load(SeqCst), 1);

    let ask = || runtime().block_on(customers.get_or_insert_with(&7, || async { Some("Ada") }));
    clock.advance(secs(4));
    assert_eq!(ask(), None);
    clock.advance(secs(2));
    assert_eq!((ask(), customers.stats().loads()), (Some("Ada"), 2));
}

#[tokio::test]
async fn the_ttl_is_chosen_anew_at_every_write() {
    let rig = rig();
    for (key, values) in [("found", [0, 1]), ("lost", [1, 0])] {
        for value in values {
            rig.put(key, value).await;
        }
    }
    rig.advance(5).await;
    assert_eq!(
        (rig.cache.get("found").await, rig.cache.get("lost").await),
        (Some(1), None)
    );
}

#[tokio::test]
async fn a_negative_answer_has_no_stale_windows() {
    let rig = rig();
    rig.put("k", 0).await;
    rig.advance(5).await;
    let read = rig.read_detached("k").await;
    rig.origin.answer(1, Err("down")).await;
    assert_eq!(read.result().await, Err("down"));
}

#[tokio::test]
async fn an_answer_that_is_not_stored_still_displaces_the_stale_value() {
    let rig = Rig::new(|b| {
        b.ttl(secs(1))
            .stale_while_revalidate(secs(60))
            .negative_ttl(secs(0), |&v| v == 0)
    });
    rig.put("k", 1).await;
    rig.advance(1).await;
    rig.read_detached("k").await;
    rig.origin.answer(1, Ok(0)).await;
    assert!(rig.cache.is_empty());
}
