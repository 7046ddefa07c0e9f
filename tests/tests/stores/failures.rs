//! A store that fails means misses, never failed reads or stale ones.

use cache_core::Outcome::{Coalesced, Hit, Miss};
use cache_core::store::Record;
use cache_core::{MockClock, Sandbox};
use tests::{MemoryStore, Op};

use crate::fleet;

#[tokio::test]
async fn while_the_store_fails_loads_are_coalesced_and_nothing_is_kept() {
    for op in [Op::Acquire, Op::Commit] {
        let ([rig, _], [store, _]) = fleet(|b| b);
        store.fail(&[op]);
        let (leader, waiter) = (rig.read("k").await, rig.read("k").await);
        rig.origin.answer(1, Ok(1)).await;
        assert_eq!(
            (leader.found().await, waiter.found().await),
            ((1, Miss), (1, Coalesced))
        );
        assert_eq!((rig.cache.len(), rig.cache.stats().store_errors()), (0, 1));

        store.fail(&[]);
        rig.cache.get_or_insert_with("k", || async { 2 }).await;
        assert_eq!(rig.read("k").await.found().await, (2, Hit));
    }
}

#[tokio::test]
async fn a_change_that_the_store_refuses_is_an_error_and_still_clears_memory() {
    for way in ["key", "tag", "acquire", "commit"] {
        let ([rig, _], [store, _]) = fleet(|b| b);
        rig.put("k", 1).await;
        store.fail(&[
            Op::Change,
            Op::Read,
            if way == "commit" {
                Op::Commit
            } else {
                Op::Acquire
            },
        ]);
        let changed = match way {
            "key" => rig.cache.invalidate("k").await,
            "tag" => rig.cache.tagged("key").invalidate().await,
            _ => rig.cache.insert("k".into(), 2).await,
        };
        assert_eq!(
            changed.unwrap_err().to_string(),
            "the cache store failed: told to fail"
        );
        assert_eq!(
            (rig.cache.get("k").await, rig.cache.stats().store_errors()),
            (None, 2),
            "{way}"
        );
    }
}

#[tokio::test]
async fn one_failing_store_does_not_keep_an_erasure_from_the_others() {
    let _sandbox = Sandbox::enter(MockClock::new());
    let (broken, stores) = (fleet(|b| b), fleet(|b| b));
    let registered_only = MemoryStore::default();
    broken
        .1
        .iter()
        .chain([&registered_only])
        .for_each(|store| store.fail(&[Op::Change]));
    stores.0[0].put("k", 1).await;
    assert!(cache_core::tagged("key").erase().await.is_err());
    assert!(stores.1[0].records().is_empty());
}

#[tokio::test]
async fn a_damaged_record_is_a_counted_miss_that_the_load_replaces() {
    let ([writer, _], [store, _]) = fleet(|b| b);
    writer.put("k", 1_000_000).await;
    let (key, whole) = store.records().into_iter().next().unwrap();
    let bytes = whole.bytes();
    // Cut right after the header, it would stand for a value that stays in memory.
    let cuts = (0..bytes.len())
        .filter(|&end| end != 57)
        .map(|end| bytes[..end].to_vec());
    for damaged in cuts.chain([[&[2], &bytes[1..]].concat(), [bytes, &[0]].concat()]) {
        store.plant(key, Record::new(7, damaged, whole.tags().to_vec()));
        writer.cache.invalidate_local("k");
        let before = writer.cache.stats().decode_errors();
        assert_eq!(
            writer.cache.get_or_insert_with("k", || async { 2 }).await,
            2
        );
        assert_eq!(writer.cache.stats().decode_errors(), before + 1);
        assert_ne!(store.records()[&key].id(), 7);
    }
}

#[tokio::test]
async fn no_header_makes_a_read_panic_or_outlive_the_readers_ttl() {
    let ([rig, _], [store, _]) = fleet(|b| b);
    rig.put("k", 1).await;
    let (key, whole) = store.records().into_iter().next().unwrap();
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..2_000 {
        let mut bytes = whole.bytes().to_vec();
        for field in bytes[1..57].chunks_mut(8) {
            let number = [i64::MIN, -1, 0, i64::MAX - 1, i64::MAX, random.i64(..)]
                .get(random.usize(..12))
                .copied();
            number.inspect(|number| field.copy_from_slice(&number.to_be_bytes()));
        }
        store.plant(key, whole.clone().with_bytes(bytes.clone()));
        rig.cache.invalidate_local("k");
        rig.cache.get("k").await;
        rig.clock.advance(tests::secs(61));
        assert!(rig.cache.is_empty(), "{bytes:?}");
    }
}
