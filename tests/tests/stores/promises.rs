//! The engine's promises hold through a store.

use cache_core::Outcome::{Coalesced, Hit, Miss, Revalidated, Stale, StoreHit};
use cache_core::{Loaded, MockClock, Sandbox, Watch};
use tests::{Op, Pending, Rig, secs, settle};

use crate::{Builder, fleet};

async fn watch(rig: &Rig) -> Watch<u32, &'static str> {
    let origin = rig.origin.clone();
    let watch = rig.cache.watch("k".into(), move || origin.call()).start();
    settle().await;
    watch
}

#[tokio::test]
async fn a_fleet_makes_one_load() {
    let ([one, other], _) = fleet(|b| b);
    let (leader, remote, behind) = (
        one.read("k").await,
        other.read("k").await,
        other.read("k").await,
    );
    one.origin.answer(1, Ok(1)).await;
    assert_eq!(
        [
            leader.found().await,
            remote.found().await,
            behind.found().await
        ],
        [(1, Miss), (1, StoreHit), (1, Coalesced)]
    );
    assert_eq!(
        (other.read("k").await.found().await, other.origin.calls()),
        ((1, Hit), 0)
    );
}

#[tokio::test]
async fn another_process_takes_over_from_a_leader_that_fails() {
    let ([one, other], _) = fleet(|b| b);
    let (_leader, remote) = (one.read("k").await, other.read("k").await);
    one.origin.answer(1, Err("down")).await;
    other.origin.answer(1, Ok(2)).await;
    assert_eq!(remote.found().await, (2, Miss));
}

#[tokio::test]
async fn a_reply_that_an_invalidation_overtook_is_not_kept() {
    for (op, remote) in [
        (Op::Acquire, false),
        (Op::Acquire, true),
        (Op::Read, false),
        (Op::Read, true),
    ] {
        for way in ["key", "key/k", "value/1"] {
            let ([one, other], [_, store]) = fleet(|b| b);
            one.put("k", 1).await;
            let (gate, rig) = (store.hold_reply(op), other.clone());
            let early = Pending::start(async move {
                if op == Op::Read {
                    rig.cache.get("k").await
                } else {
                    rig.reading("k").await.ok().map(|f| f.value)
                }
            });
            let (early, cache) = (early.await, if remote { &one.cache } else { &other.cache });
            match way {
                "key" => cache.invalidate("k").await.unwrap(),
                tag => cache.tagged(tag).invalidate().await.unwrap(),
            }
            let late = other.read("k").await;
            drop(gate);
            assert_eq!(early.result().await, Some(1));
            assert!(
                late.is_waiting() && other.cache.is_empty(),
                "{op:?}, {way}, remote: {remote}"
            );
        }
    }
}

#[tokio::test]
async fn a_value_that_the_store_refuses_goes_only_to_reads_older_than_its_load() {
    let ([one, other], [store, _]) = fleet(|b| b);
    store.stop_hearing();
    let invalidate = || other.cache.tagged("value").invalidate();
    let leader = one.read("k").await;
    invalidate().await.unwrap();

    let mut joined = Vec::new();
    for way in ["one", "many"].repeat(2) {
        let (Rig { cache, origin, .. }, key) = (one.clone(), "k".to_owned());
        joined.push(
            Pending::start(async move {
                let batch = async |keys: Vec<String>| {
                    let value = origin.call().await?;
                    Ok::<_, &str>(keys.into_iter().map(move |key| (key, value)))
                };
                match way {
                    "one" => cache.get_or_load(&key, || origin.call()).await.unwrap(),
                    _ => cache.get_or_load_many([key], batch).await.unwrap()["k"],
                }
            })
            .await,
        );
    }
    one.origin.answer(1, Ok(1)).await;
    assert_eq!(leader.found().await, (1, Miss));

    // However often that happens, nobody waits for more than two loads.
    invalidate().await.unwrap();
    let last = one.read("k").await;
    assert_eq!(one.origin.answer_all(Ok(2)).await, 1);
    for read in joined {
        assert_eq!(read.result().await, 2);
    }
    one.origin.answer(3, Ok(3)).await;
    assert_eq!(last.found().await, (3, Miss));
}

#[tokio::test]
async fn a_value_that_is_revoked_before_the_store_can_judge_it_is_withheld_too() {
    let ([one, other], [store, _]) = fleet(|b| b);
    store.stop_hearing();
    let leader = one.read("k").await;
    other.cache.tagged("value").invalidate().await.unwrap();
    let joined = one.read("k").await;
    one.cache.invalidate("k").await.unwrap();
    one.origin.answer(1, Ok(1)).await;
    one.origin.answer_all(Ok(2)).await;
    assert_eq!(
        [leader.found().await, joined.found().await],
        [(1, Miss), (2, Miss)]
    );
}

#[tokio::test]
async fn a_refused_load_does_not_reload_a_watch_that_has_its_answer() {
    let ([rig, _], _) = fleet(|b| b.store_if(|_| false).takeover_after(secs(0)));
    let mut watch = watch(&rig).await;
    let _later = rig.read("k").await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(watch.next().await.unwrap().unwrap().value, 1);
    rig.origin.answer(2, Ok(2)).await;
    assert_eq!(rig.origin.calls(), 2);
}

#[tokio::test]
async fn a_watch_does_not_show_a_value_that_the_store_refuses() {
    for joins in [false, true] {
        let ([one, other], [store, _]) = fleet(|b| b);
        store.stop_hearing();
        let _leader = match joins {
            true => Some(one.read("k").await),
            false => None,
        };
        let mut watch = watch(&one).await;
        other.cache.tagged("value").invalidate().await.unwrap();
        one.origin.answer(1, Ok(1)).await;
        assert_eq!(one.origin.answer_all(Ok(2)).await, 1);
        assert_eq!(watch.next().await.unwrap().unwrap().value, 2);
    }
}

#[tokio::test]
async fn a_value_that_is_not_to_be_stored_is_shared_unless_it_was_invalidated_elsewhere() {
    for is_invalidated in [false, true] {
        let ([one, other], [store, _]) = fleet(|b| b.store_if(|_| false));
        store.stop_hearing();
        let leader = one.read("k").await;
        if is_invalidated {
            other.cache.tagged("value").invalidate().await.unwrap();
        }
        let joined = one.read("k").await;
        one.origin.answer(1, Ok(1)).await;
        one.origin.answer_all(Ok(2)).await;
        assert_eq!(leader.found().await, (1, Miss));
        let expected = [(1, Coalesced), (2, Miss)][usize::from(is_invalidated)];
        assert_eq!(joined.found().await, expected);
        assert!(store.records().is_empty());
    }
}

#[tokio::test]
async fn memory_cannot_refill_from_a_store_that_is_not_yet_cleared() {
    for way in ["key", "tag", "insert"] {
        let ([rig, _], [store, _]) = fleet(|b| b);
        rig.put("k", 1).await;
        let gate = store.hold_request(if way == "insert" {
            Op::Acquire
        } else {
            Op::Change
        });
        let cache = rig.cache.clone();
        let change = Pending::start(async move {
            match way {
                "key" => cache.invalidate("k").await,
                "tag" => cache.tagged("key").invalidate().await,
                _ => cache.insert("k".into(), 2).await,
            }
        });
        let change = change.await;
        assert_eq!(rig.read("k").await.found().await, (1, StoreHit));
        assert!(rig.cache.is_empty(), "{way}");
        drop(gate);
        change.result().await.unwrap();
        assert_ne!(rig.cache.get("k").await, Some(1), "{way}");
    }
}

#[tokio::test]
async fn a_change_completes_though_its_caller_is_cancelled() {
    let _sandbox = Sandbox::enter(MockClock::new());
    let ([rig, _], stores) = fleet(|b| b);
    rig.put("k", 1).await;
    let gates = stores
        .each_ref()
        .map(|store| store.hold_request(Op::Change));
    Pending::start(cache_core::tagged("key").erase())
        .await
        .cancel()
        .await;
    assert_eq!(stores[0].records().len(), 1);
    drop(gates);
    settle().await;
    assert!(stores[0].records().is_empty());
}

#[tokio::test]
async fn a_tag_reaches_the_entries_of_a_cache_that_this_process_has_not_built() {
    let ([rig, _], [store, _]) = fleet(|b| b.version(3));
    rig.put("k", 1).await;
    let _sandbox = Sandbox::enter(MockClock::new());
    let _opened = store.another_process();
    cache_core::tagged("key").erase().await.unwrap();
    assert!(store.records().is_empty() && rig.cache.is_empty());
}

#[tokio::test]
async fn a_stale_record_is_served_at_once_while_one_process_refreshes_it() {
    let ([one, other], _) = fleet(|b| b.stale_while_revalidate(secs(60)));
    one.put("k", 1).await;
    one.advance(10).await;
    one.cache.all().mark_stale().await.unwrap();
    for rig in [&other, &one] {
        let found = rig.read_detached("k").await.result().await.unwrap();
        assert_eq!(
            (found.value, found.outcome, found.age),
            (1, Stale, secs(10))
        );
    }
    other.origin.answer(1, Ok(2)).await;
    assert_eq!((one.cache.get("k").await, one.origin.calls()), (Some(2), 0));
}

#[tokio::test]
async fn retention_holds_across_processes_and_revalidations() {
    let (rigs, [store, _]) = fleet(|b| b.keep_for_revalidation(secs(600)).max_retention(secs(200)));
    rigs[1].put("k", 0).await;
    for (turn, expected) in [Revalidated, Revalidated, Revalidated, Miss]
        .into_iter()
        .enumerate()
    {
        let rig = &rigs[turn % 2];
        rig.advance(60).await;
        let read = rig.cache.entry("k").or_revalidate(|previous| async move {
            Ok::<_, ()>(previous.map_or(Loaded::new(1), |previous| previous.not_modified()))
        });
        assert_eq!(read.await.unwrap().outcome, expected);
        let expiry = store.records().into_values().next().unwrap().expires_in();
        assert_eq!(expiry, secs([140, 80, 20, 200][turn]));
    }
}

#[tokio::test]
async fn neither_a_more_generous_writer_nor_its_fast_clock_lengthens_a_life() {
    let ([writer, _], [store, _]) = fleet(|b| b.stale_if_error(secs(600)));
    let strict = Rig::on(&writer.clock, |b| {
        b.name("fleet").ttl(secs(10)).store(store.another_process())
    });
    let behind = Rig::new(|b| {
        b.name("fleet")
            .ttl(secs(600))
            .store(store.another_process())
    });
    writer.advance(1_000).await;
    writer.put("k", 1).await;
    writer.advance(10).await;
    assert_eq!(
        strict.cache.get_or_load("k", || async { Err(()) }).await,
        Err(())
    );
    assert_eq!(behind.cache.get("k").await, Some(1));
    behind.advance(60).await;
    assert!(behind.cache.is_empty());
}

#[tokio::test]
async fn an_answer_that_is_not_stored_removes_the_old_record() {
    let ([rig, other], [store, _]) =
        fleet(|b| b.stale_if_error(secs(60)).store_if(|&value| value != 0));
    rig.put("k", 1).await;
    rig.advance(60).await;
    other.cache.get_or_insert_with("k", || async { 0 }).await;
    assert!(store.records().is_empty() && rig.cache.is_empty());
}

#[tokio::test]
async fn bulk_loads_of_two_processes_cannot_wait_for_each_other() {
    let (rigs, [store, _]) = fleet(|b| b);
    let gate = store.hold_reply(Op::Acquire);
    let mut reads = Vec::new();
    for (rig, keys) in rigs.iter().cloned().zip([["a", "b"], ["b", "a"]]) {
        let load = |keys: Vec<String>| async { Ok::<_, ()>(keys.into_iter().map(|key| (key, 1))) };
        reads.push(
            Pending::start(async move {
                rig.cache
                    .get_or_load_many(keys.map(String::from), load)
                    .await
            })
            .await,
        );
    }
    drop(gate);
    for read in reads {
        assert_eq!(read.result().await.unwrap().len(), 2);
    }
    assert_eq!(rigs[1].cache.stats().count(StoreHit), 2);
}

#[tokio::test]
async fn a_watch_hears_of_another_processs_insert() {
    let ([one, other], _) = fleet(|b| b);
    one.put("k", 1).await;
    let mut watch = watch(&other).await;
    assert_eq!(watch.next().await.unwrap().unwrap().value, 1);
    one.put("k", 2).await;
    assert_eq!(
        (
            watch.next().await.unwrap().unwrap().value,
            other.origin.calls()
        ),
        (2, 0)
    );
}

#[tokio::test]
async fn watches_of_a_value_that_is_never_fresh_do_not_reload_each_other() {
    for window in [Builder::stale_while_revalidate, Builder::stale_if_error] {
        let ([one, other], _) = fleet(|b| window(b.ttl(secs(0)), secs(60)));
        let mut first = watch(&one).await;
        one.origin.answer(1, Ok(1)).await;
        assert_eq!(first.next().await.unwrap().unwrap().value, 1);
        let _second = watch(&other).await;
        other.origin.answer(1, Ok(2)).await;
        assert_eq!((one.origin.calls(), other.origin.calls()), (1, 1));
        let found = first.next().await.unwrap().unwrap();
        assert_eq!((found.value, found.outcome), (2, Stale));
    }
}

#[tokio::test]
async fn a_watch_does_not_settle_for_a_record_that_was_marked_stale() {
    for while_it_reads in [false, true] {
        let ([one, other], [_, store]) = fleet(|b| b.stale_while_revalidate(secs(60)));
        one.put("k", 1).await;
        let _watch = watch(&other).await;
        let gate = while_it_reads.then(|| store.hold_reply(Op::Read));
        one.put("k", 2).await;
        settle().await;
        one.cache.all().mark_stale().await.unwrap();
        drop(gate);
        settle().await;
        assert_eq!(other.origin.calls(), 1);
    }
}

#[tokio::test]
async fn no_load_takes_over_from_an_insertion() {
    let ([one, other], [store, _]) = fleet(|b| b.takeover_after(secs(0)));
    let gate = store.hold_request(Op::Commit);
    let inserting = Pending::start(async move { one.cache.insert("k".into(), 1).await }).await;
    let reader = other.read("k").await;
    assert_eq!(other.origin.calls(), 0);
    drop(gate);
    inserting.result().await.unwrap();
    assert_eq!(reader.found().await, (1, StoreHit));
}

#[tokio::test]
async fn the_soft_timeout_covers_the_wait_for_another_process() {
    let ([one, other], _) = fleet(|b| b.stale_if_error(secs(600)).soft_timeout(secs(1)));
    one.put("k", 1).await;
    one.advance(60).await;
    let (_leader, waiter) = (one.read("k").await, other.read_detached("k").await);
    one.advance(1).await;
    assert_eq!(waiter.found().await, (1, Stale));
}
