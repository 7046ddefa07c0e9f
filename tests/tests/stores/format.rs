//! What reaches a store.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use cache_core::{Cache, CacheKey, CacheValue, MockClock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tests::{MemoryStore, secs};

fn cache<K: CacheKey + Serialize, V: CacheValue + Serialize + DeserializeOwned>(
    store: &MemoryStore,
) -> Cache<K, V> {
    let clock = MockClock::starting_at(SystemTime::UNIX_EPOCH + secs(1));
    Cache::builder()
        .name("n")
        .ttl(secs(2))
        .tags(|_| ["a/b"])
        .clock(clock)
        .store(store.clone())
        .build()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The digests were computed apart from this code, from the layout in docs/stores.md.
#[tokio::test]
async fn version_1_of_the_format_never_changes() {
    let store = MemoryStore::default();
    cache(&store)
        .insert((7_u8, Some("k".to_owned())), "v".to_owned())
        .await
        .unwrap();
    let (key, record) = store.records().into_iter().next().unwrap();
    assert_eq!(
        key.to_string(),
        "50005a2572216423ebd0525281fe334be01f6357bc37fe313475a4ae065b9135"
    );
    let tags = [
        "5da573c30300732428b38099e2049dc2e6b6829949aa388b0f9eaca72cbb320c",
        "6da0ad5336e678ed85f388d4d97db6d4780bfba9984887f6635a85d1c96e7f25",
        "edcca99e183a0d33bd83c2be7af395f525d07a846b2fbcfecf62e14cd2be0e2c",
    ];
    assert_eq!(
        Vec::from_iter(record.tags().iter().map(ToString::to_string)),
        tags
    );
    let times = ["000000003b9aca00", "000000003b9aca00", "00000000b2d05e00"].concat();
    let windows = "0".repeat(48) + "7fffffffffffffff";
    assert_eq!(hex(record.bytes()), format!("01{times}{windows}6176"));
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
enum Shape {
    Unit,
    Maybe(Option<Option<()>>),
    Text(String),
    Pair(String, String),
    Lists { left: Vec<Shape>, right: Vec<Shape> },
    Map(BTreeMap<u8, Shape>),
}

fn shape(random: &mut fastrand::Rng, depth: u8) -> Shape {
    let text = |random: &mut fastrand::Rng| {
        ["", "T", ".", "\0", "T\0\0\0\0\0\0\0\0", "Unit"][random.usize(..6)].into()
    };
    let list = |random: &mut fastrand::Rng| {
        Vec::from_iter((0..random.u8(..3)).map(|_| shape(random, depth + 1)))
    };
    match random.u8(..if depth < 2 { 8 } else { 4 }) {
        0 => Shape::Unit,
        1 => Shape::Maybe([None, Some(None), Some(Some(()))][random.usize(..3)]),
        2 => Shape::Text(text(random)),
        3 => Shape::Pair(text(random), text(random)),
        4 => Shape::Map((b'-'..).zip(list(random)).collect()),
        _ => Shape::Lists {
            left: list(random),
            right: list(random),
        },
    }
}

#[tokio::test]
async fn different_keys_have_different_records() {
    let (store, mut random) = (MemoryStore::default(), fastrand::Rng::with_seed(1));
    let keys: HashSet<Shape> = (0..3_000).map(|_| shape(&mut random, 0)).collect();
    let cache = cache(&store);
    for key in &keys {
        assert!(
            cache
                .entry(key)
                .or_insert_with(|| async { 0_u8 })
                .await
                .outcome
                == cache_core::Outcome::Miss
        );
    }
    assert!(keys.len() > 1_000 && store.records().len() == keys.len());
}

async fn through_a_store<V: CacheValue + Serialize + DeserializeOwned>(value: V) -> Option<V> {
    let store = MemoryStore::default();
    cache(&store)
        .get_or_insert_with(&1_u8, || async { value })
        .await;
    cache(&store.another_process()).get(&1_u8).await
}

#[tokio::test]
async fn values_that_need_a_self_describing_format_come_back_whole() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Id {
        Number(u64),
        Text(String),
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct User {
        ids: Vec<Id>,
        #[serde(skip_serializing_if = "Option::is_none", default)]
        nick: Option<String>,
        #[serde(flatten)]
        rest: BTreeMap<String, serde_json::Value>,
    }
    let rest = BTreeMap::from([("more".into(), json!({"a": [1, -2.5, null, "x"]}))]);
    let user = User {
        ids: vec![Id::Number(u64::MAX), Id::Text("7".into())],
        nick: None,
        rest,
    };
    assert_eq!(through_a_store(user.clone()).await, Some(user));
    assert_eq!(
        through_a_store((u128::MAX, None::<u8>)).await,
        Some((u128::MAX, None))
    );
}

#[tokio::test]
async fn a_value_that_would_come_back_as_another_is_not_stored() {
    assert_eq!(through_a_store(Some(None::<u8>)).await, None);
    assert_eq!(through_a_store(vec![Some(json!(null))]).await, None);
    assert_eq!(through_a_store(Some(Some(1))).await, Some(Some(Some(1))));
}
