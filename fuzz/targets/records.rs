//! What comes back from a store. The first byte says what the rest is: the record of a value, that
//! of a response, or changes to an encrypted record.

use cache_core::store::{Encrypted, Secret};
use cache_core::{Cache, MockClock, Outcome, Store};
use cache_tower::CacheLayer;
use http::{Request, Response};
use serde_json::{Value, json};
use tests::{MemoryStore, secs};

use super::Target;
use crate::site::{Seen, block_on, clock, exchange, fresh};

pub const TARGET: Target = Target { check, seeds };

/// The version and the times, before the value.
const HEADER: usize = 57;

fn check(input: &[u8]) {
    match input.split_first() {
        Some((0, bytes)) => block_on(value(bytes)),
        Some((1, bytes)) => block_on(response(bytes)),
        Some((2, changes)) => block_on(encrypted(changes)),
        _ => {}
    }
}

fn values(store: impl Store, clock: MockClock) -> Cache<u8, Value> {
    let cache = Cache::builder().name("values").ttl(secs(60));
    cache.clock(clock).store(store).build()
}

fn responses(store: &MemoryStore, clock: MockClock) -> CacheLayer {
    let cache = CacheLayer::builder().name("responses").clock(clock);
    cache.store(store.another_process()).build()
}

async fn get(
    layer: &CacheLayer,
    fields: &[(&str, &str)],
    said: Response<axum::body::Body>,
) -> Seen {
    let head = (fields.iter()).fold(Request::builder(), |head, it| head.header(it.0, it.1));
    exchange(layer, head.body(Default::default()).unwrap(), said).await
}

/// Replaces the bytes of the only record.
fn edit(store: &MemoryStore, change: impl FnOnce(&[u8]) -> Vec<u8>) {
    let (key, record) = store.records().into_iter().next().unwrap();
    let bytes = change(record.bytes());
    store.plant(key, record.with_bytes(bytes));
}

/// Whatever its times say, a value is held no longer than the reader's TTL. It can be written
/// again, and a record that gives none is replaced.
async fn value(bytes: &[u8]) {
    let (store, clock) = (MemoryStore::default(), clock());
    let process = || values(store.another_process(), clock.clone());
    process().insert(0, json!(0)).await.unwrap();
    edit(&store, |_| bytes.to_vec());

    let cache = process();
    let found = cache.entry(&0).or_insert_with(|| async { json!(1) }).await;
    if found.outcome == Outcome::StoreHit {
        assert!(bytes[0] == 1 && bytes.len() > HEADER && found.age < secs(60));
        process().insert(1, found.value.clone()).await.unwrap();
        assert_eq!(process().get(&1).await, Some(found.value));
    } else {
        assert_eq!((found.outcome, found.value), (Outcome::Miss, json!(1)));
        assert_eq!(process().get(&0).await, Some(json!(1)));
    }
    clock.advance(secs(60));
    assert_eq!(cache.stats().entries(), 0);
}

/// A response is served alike from the store and from memory, or else the origin's is.
async fn response(bytes: &[u8]) {
    let (store, clock) = (MemoryStore::default(), clock());
    get(&responses(&store, clock.clone()), &[], fresh("")).await;
    edit(&store, |_| bytes.to_vec());

    let layer = responses(&store, clock.clone());
    let first = get(&layer, &[], fresh("origin")).await;
    if first.outcome == Outcome::StoreHit {
        let again = get(&layer, &[], fresh("origin")).await;
        let summary = |seen: Seen| (seen.status, seen.body, seen.trailers);
        assert_eq!(again.outcome, Outcome::Hit);
        assert_eq!(summary(first), summary(again));
    } else if first.outcome != Outcome::Stale {
        assert_eq!(first.body, "origin");
    }
    let fields = [("range", "bytes=1-"), ("if-none-match", "\"a\"")];
    get(&layer, &fields, fresh("")).await;
    clock.advance(secs(61));
    let not_modified = Response::builder().status(304).body(Default::default());
    get(&layer, &[], not_modified.unwrap()).await;
}

/// The first byte sets the length, and the rest flip bits. Only an unchanged record opens.
async fn encrypted(changes: &[u8]) {
    let store = MemoryStore::default();
    let process = || {
        let key = Secret::from_bytes([7; 32]);
        values(
            Encrypted::builder(store.another_process(), key).build(),
            clock(),
        )
    };
    process().insert(0, json!("secret")).await.unwrap();
    let mut changed = false;
    edit(&store, |sealed| {
        let mut bytes = sealed.to_vec();
        if let Some((&length, flips)) = changes.split_first() {
            bytes.resize(length.into(), 0);
            bytes
                .iter_mut()
                .zip(flips)
                .for_each(|(it, flip)| *it ^= flip);
        }
        changed = bytes != sealed;
        bytes
    });
    let cache = process();
    assert_eq!(cache.get(&0).await, (!changed).then(|| json!("secret")));
    assert_eq!(cache.stats().decode_errors(), u64::from(changed));
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![vec![2], vec![2, 20], [&[2, 105][..], &[0; 105]].concat()];
    let mut take = |kind: u8, store: MemoryStore| {
        let records = store.records().into_values();
        seeds.extend(records.map(|record| [&[kind], record.bytes()].concat()));
    };
    block_on(async {
        let store = MemoryStore::default();
        let value = json!({"a": [1, -2.5, null, true, {"b": "text"}], "c": u64::MAX});
        let cache = values(store.clone(), clock());
        cache.insert(0, value).await.unwrap();
        take(0, store);
        for field in ["etag", "vary"] {
            let (store, mut said) = (MemoryStore::default(), fresh("body"));
            said.headers_mut().insert(field, "a".try_into().unwrap());
            get(&responses(&store, clock()), &[], said).await;
            take(1, store);
        }
    });
    seeds.sort();
    seeds
}
