//! Errors are not stored and do not queue.

use std::error::Error;
use std::rc::Rc;

use cache_core::Cache;
use cache_core::Outcome::{Coalesced, Miss};
use futures_util::future::join_all;
use tests::{Answer, Pending, Rig, secs};

async fn read_sharing(rig: Rig) -> Answer {
    let entry = rig.cache.entry("k").share_errors();
    Ok(entry.or_load(|| rig.origin.call()).await?.value)
}

#[tokio::test]
async fn an_error_is_not_stored() {
    let rig = Rig::new(|b| b);
    assert_eq!(
        rig.cache.get_or_load("k", || async { Err("down") }).await,
        Err("down")
    );
    assert_eq!(
        rig.cache.get_or_load("k", || async { Answer::Ok(1) }).await,
        Ok(1)
    );
}

#[tokio::test]
async fn a_thousand_waiters_on_a_dead_origin_retry_in_doubling_waves() {
    let rig = Rig::new(|b| b);
    let _leader = rig.read("k").await;
    let waiters = Pending::start(join_all((0..1_000).map(|_| rig.reading("k")))).await;
    rig.origin.answer(1, Err("down")).await;
    let mut waves = Vec::new();
    while waiters.is_waiting() && waves.len() < 100 {
        waves.push(rig.origin.answer_all(Err("down")).await);
    }
    assert_eq!(waves[..7], [1, 2, 4, 8, 16, 32, 32]);
    assert_eq!((waves.len(), waves.iter().max()), (36, Some(&32)));
    assert!(waiters.result().await.iter().all(Result::is_err));
}

#[tokio::test]
async fn the_first_success_answers_the_rest() {
    let rig = Rig::new(|b| b);
    let reads = Pending::start(join_all((0..100).map(|_| rig.reading("k")))).await;
    rig.origin.answer_all(Err("down")).await;
    rig.origin.answer_all(Err("down")).await;
    rig.origin.answer(4, Ok(7)).await;
    assert_eq!(rig.cache.stats().count(Coalesced), 96);
    // By now there is a fresh value, which answers even the read whose own load fails.
    rig.origin.answer(3, Err("down")).await;
    assert_eq!(
        reads
            .result()
            .await
            .iter()
            .filter(|read| read.is_ok())
            .count(),
        98
    );
}

#[tokio::test]
async fn a_shared_error_costs_one_call() {
    let rig = Rig::new(|b| b);
    let reads = Pending::start(join_all((0..1_000).map(|_| read_sharing(rig.clone())))).await;
    rig.origin.answer(1, Err("down")).await;
    assert_eq!(reads.result().await, [Err("down"); 1_000]);
    assert_eq!(rig.origin.calls(), 1);
}

#[tokio::test]
async fn a_waiter_that_did_not_ask_for_shared_errors_loads_for_itself() {
    let rig = Rig::new(|b| b);
    let _leader = Pending::start(read_sharing(rig.clone())).await;
    let waiter = rig.read("k").await;
    rig.origin.answer(1, Err("down")).await;
    rig.origin.answer(2, Ok(2)).await;
    assert_eq!(waiter.found().await, (2, Miss));
}

#[tokio::test]
async fn an_error_needs_no_bounds_and_leaves_the_future_send() {
    let cache: Cache<u32, u32> = Cache::builder().build();
    let task = tokio::spawn(async move {
        let load = || async { Err::<u32, Box<dyn Error>>("down".into()) };
        let single = cache.get_or_load(&1, load).await.is_err();
        let load = |_| async { Err::<Vec<(u32, u32)>, _>(Rc::new(())) };
        single && cache.get_or_load_many([1], load).await.is_err()
    });
    assert!(task.await.unwrap());
}

#[tokio::test]
async fn failures_slower_than_the_takeover_widen_the_waves_too() {
    let rig = Rig::new(|b| b);
    let reads = Pending::start(join_all((0..100).map(|_| rig.reading("k")))).await;
    let mut rounds = 0;
    while reads.is_waiting() {
        let slow = rig.origin.calls();
        rig.advance(30).await;
        rig.origin.answer_through(slow, Err("timeout")).await;
        rounds += 1;
    }
    assert!(rounds <= 10, "{rounds} rounds");
}

#[tokio::test]
async fn shared_errors_cost_one_call_however_many_came_before() {
    let rig = Rig::new(|b| b);
    // A waiter that is never polled again keeps the key's flight alive, as a busy key would.
    let mut reads = Pending::start(join_all((0..10).map(|_| read_sharing(rig.clone())))).await;
    let mut lingering = Box::pin(read_sharing(rig.clone()));
    assert!(futures_util::poll!(&mut lingering).is_pending());
    for _ in 0..5 {
        assert_eq!(rig.origin.answer_all(Err("down")).await, 1);
        reads.result().await;
        reads = Pending::start(join_all((0..10).map(|_| read_sharing(rig.clone())))).await;
    }
}

#[tokio::test]
async fn a_shared_error_that_a_stale_value_covers_reaches_nobody() {
    let rig = Rig::new(|b| b.ttl(secs(60)).stale_if_error(secs(60)));
    rig.put("k", 0).await;
    rig.advance(60).await;
    let read = || Pending::start(read_sharing(rig.clone()));
    let (leader, waiter) = (read().await, read().await);
    rig.origin.answer(1, Err("down")).await;
    assert_eq!([leader.result().await, waiter.result().await], [Ok(0); 2]);
}
