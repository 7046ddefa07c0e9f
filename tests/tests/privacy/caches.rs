//! Caches, keys, watches and `#[cached]`, over a store that fails on demand.

use cache_core::store::Record;
use cache_core::{Cache, Key, Loaded, MockClock, Sandbox, Triggers, cached};
use serde::{Deserialize, Serialize};
use tests::{MemoryStore, Op, secs};

use crate::ear::{SECRET, assert_discreet, hear, listen};

#[cached(ttl = 60, store_if = |_| false, tags = [phone])]
async fn owner(phone: &str) -> String {
    phone.to_owned()
}

/// Serde's messages are the easiest way for a value to get into a log.
#[derive(Clone, Deserialize)]
struct Unwritable;

impl Serialize for Unwritable {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom(SECRET))
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum NotTheStoredText {
    Other,
}

#[tokio::test]
async fn no_log_metric_error_or_debug_output_shows_a_key_a_tag_or_a_value() {
    listen();
    let clock = MockClock::new();
    let sandbox = Sandbox::enter(clock.clone());
    let store = MemoryStore::default();
    let key = Key::builder(SECRET)
        .param(SECRET, SECRET)
        .header(SECRET, SECRET)
        .user(SECRET);
    hear(&(&sandbox, &key));
    let key = key.build();
    let value = || async { Ok::<_, ()>(SECRET.to_owned()) };

    let builder = Cache::builder()
        .name("people")
        .ttl(secs(60))
        .keep_for_revalidation(secs(60));
    let builder = builder
        .tags(|_| [SECRET])
        .on_eviction(|_, _, _| panic!("in a listener"));
    hear(&builder);
    let cache = builder.store(store.clone()).build();
    hear(&cache.entry(&key).or_load(|| async { Err(()) }).await);
    hear(&cache.entry(&key).or_spawn(value).await);
    hear(&(
        &cache,
        &key,
        cache.entry::<_, ()>(&key),
        cache.tagged(SECRET),
        cache_core::tagged(SECRET),
    ));
    clock.advance(secs(60));
    let revalidated = cache.entry(&key).or_revalidate(|previous| async move {
        hear(&(&previous, Loaded::new(SECRET)));
        previous.map(|previous| previous.not_modified()).ok_or(())
    });
    hear(&revalidated.await.unwrap());
    let watch = cache.watch(key.clone(), value).triggers(&Triggers::new());
    hear(&watch);
    hear(&watch.start());
    owner(SECRET).await;

    let (digest, record): (_, Record) = store.records().into_iter().next().unwrap();
    hear(&(digest, record));
    let other_shape = Cache::builder()
        .name("people")
        .ttl(secs(60))
        .store(store.another_process());
    other_shape
        .build()
        .get_or_insert_with(&key, || async { NotTheStoredText::Other })
        .await;
    let unwritable = Cache::builder()
        .name("unwritable")
        .ttl(secs(60))
        .store(store.clone())
        .build();
    hear(
        &unwritable
            .insert(key.clone(), Unwritable)
            .await
            .unwrap_err(),
    );
    store.fail(&[Op::Acquire, Op::Change]);
    hear(&cache.insert(key.clone(), SECRET.into()).await.unwrap_err());
    hear(&cache_core::tagged(SECRET).erase().await.unwrap_err());
    let batch =
        |keys: Vec<Key>| async { Ok::<_, ()>(keys.into_iter().map(|key| (key, SECRET.into()))) };
    cache.get_or_load_many([key.clone()], batch).await.unwrap();

    let plain_sha256: String = key.digest()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let expected = [
        "cache_load",
        "load failed",
        "NoLife",
        "does not decode",
        "told to fail",
        "panicked",
    ];
    assert_discreet(&expected, &[&plain_sha256, &digest.to_string()[..16]]);
}
