//! Many keys in one origin call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cache_core::Outcome::Coalesced;
use tests::{Pending, Rig, secs};

type Batches = Arc<Mutex<Vec<Vec<String>>>>;

/// Every key but "absent" gets the origin's one answer.
async fn read_many(
    rig: &Rig,
    keys: &[&str],
) -> (Pending<Result<HashMap<String, u32>, &'static str>>, Batches) {
    let (rig, batches) = (rig.clone(), Batches::default());
    let (keys, log) = (
        Vec::from_iter(keys.iter().map(|key| key.to_string())),
        batches.clone(),
    );
    let read = Pending::start(async move {
        let load = |keys: Vec<String>| {
            log.lock().unwrap().push(keys.clone());
            let call = rig.origin.call();
            async move {
                let value = call.await?;
                Ok(keys
                    .into_iter()
                    .filter(|key| key != "absent")
                    .map(move |key| (key, value)))
            }
        };
        rig.cache.get_or_load_many(keys, load).await
    });
    (read.await, batches)
}

#[tokio::test]
async fn a_hundred_keys_of_which_sixty_are_cached_make_one_call_for_forty() {
    let rig = Rig::new(|b| b);
    let keys = Vec::from_iter((0..100).map(|n| n.to_string()));
    for key in &keys[..60] {
        rig.put(key, 0).await;
    }
    let (read, batches) = read_many(
        &rig,
        &Vec::from_iter(keys.iter().chain(&keys).map(String::as_str)),
    )
    .await;
    rig.origin.answer(1, Ok(1)).await;
    let values = read.result().await.unwrap();
    assert_eq!(
        (values.len(), values.values().sum::<u32>(), rig.cache.len()),
        (100, 40, 100)
    );
    assert_eq!(*batches.lock().unwrap(), [&keys[60..]]);
}

#[tokio::test]
async fn keys_are_coalesced_one_by_one_in_both_directions() {
    let rig = Rig::new(|b| b);
    let _single = rig.read("a").await;
    let (many, batches) = read_many(&rig, &["a", "b"]).await;
    let joiner = rig.read("b").await;
    rig.origin.answer(2, Ok(2)).await;
    assert_eq!(joiner.found().await, (2, Coalesced));
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(
        many.result().await.unwrap(),
        HashMap::from([("a".into(), 1), ("b".into(), 2)])
    );
    assert_eq!(*batches.lock().unwrap(), [["b"]]);
}

#[tokio::test]
async fn a_key_whose_leader_is_cancelled_is_loaded_in_a_second_call() {
    let rig = Rig::new(|b| b);
    let single = rig.read("a").await;
    let (many, batches) = read_many(&rig, &["a", "b"]).await;
    single.cancel().await;
    rig.origin.answer(2, Ok(2)).await;
    rig.origin.answer(3, Ok(3)).await;
    assert_eq!(many.result().await.unwrap()["a"], 3);
    assert_eq!(*batches.lock().unwrap(), [["b"], ["a"]]);
}

#[tokio::test]
async fn a_key_invalidated_during_the_call_is_not_stored() {
    let rig = Rig::new(|b| b);
    let _many = read_many(&rig, &["a", "b"]).await;
    rig.cache.tagged("key/a").invalidate().await.unwrap();
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(
        (rig.cache.get("a").await, rig.cache.get("b").await),
        (None, Some(1))
    );
}

#[tokio::test]
async fn a_key_that_the_origin_leaves_out_loses_its_stale_value() {
    let rig = Rig::new(|b| b.ttl(secs(1)).stale_if_error(secs(60)));
    rig.put("absent", 0).await;
    rig.advance(1).await;
    let (many, _) = read_many(&rig, &["absent"]).await;
    rig.origin.answer(1, Ok(1)).await;
    assert!(many.result().await.unwrap().is_empty() && rig.cache.is_empty());
}

#[tokio::test]
async fn an_error_is_covered_only_if_every_key_has_a_stale_value() {
    for (keys, expected) in [(&["a"][..], Ok(1)), (&["a", "b"], Err("down"))] {
        let rig = Rig::new(|b| b.ttl(secs(1)).stale_if_error(secs(60)));
        rig.put("a", 0).await;
        rig.advance(1).await;
        let (many, _) = read_many(&rig, keys).await;
        rig.origin.answer(1, Err("down")).await;
        assert_eq!(many.result().await.map(|values| values.len()), expected);
    }
}

#[tokio::test]
async fn readers_of_a_key_that_the_origin_leaves_out_share_one_call() {
    let rig = Rig::new(|b| b);
    let reads = [
        read_many(&rig, &["absent"]).await.0,
        read_many(&rig, &["absent"]).await.0,
    ];
    rig.origin.answer(1, Ok(1)).await;
    for read in reads {
        assert!(read.result().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn stale_if_chooses_the_errors_to_cover() {
    let rig = Rig::new(|b| b.ttl(secs(1)).stale_if_error(secs(60)));
    rig.put("a", 0).await;
    rig.advance(1).await;
    for (error, covered) in [("forbidden", false), ("timeout", true)] {
        let entries = rig
            .cache
            .entries(["a".into()])
            .stale_if(|e| *e == "timeout");
        let read = entries.or_load(|_| async { Err::<Vec<_>, _>(error) });
        assert_eq!(read.await.is_ok(), covered);
    }
}

#[tokio::test]
async fn a_value_that_is_not_stored_is_still_shared() {
    let rig = Rig::new(|b| b.store_if(|_| false));
    let _leader = rig.read("k").await;
    let (bulk, _) = read_many(&rig, &["k"]).await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(bulk.result().await.unwrap()["k"], 1);
}
