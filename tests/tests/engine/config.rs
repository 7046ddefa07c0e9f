//! A wrong configuration is an error that names the option.

use std::time::Duration;

use cache_core::{Cache, CacheBuilder};
use tests::{MemoryStore, secs};

fn builder() -> CacheBuilder<u32, u32> {
    Cache::builder()
}

#[test]
fn each_contradiction_names_its_option() {
    let store = MemoryStore::default;
    for (option, wrong) in [
        (
            "stale_while_revalidate",
            builder().stale_while_revalidate(secs(1)),
        ),
        ("stale_if_error", builder().stale_if_error(secs(1))),
        (
            "keep_for_revalidation",
            builder().keep_for_revalidation(secs(1)),
        ),
        ("refresh_ahead", builder().refresh_ahead(secs(1))),
        ("jitter", builder().jitter(0.1)),
        ("jitter", builder().ttl(secs(1)).jitter(1.1)),
        ("jitter", builder().ttl(secs(1)).jitter(-0.1)),
        ("jitter", builder().ttl(secs(1)).jitter(f64::NAN)),
        ("soft_timeout", builder().ttl(secs(1)).soft_timeout(secs(1))),
        ("name", builder().name("")),
        ("store", builder().ttl(secs(1)).store(store())),
        ("store", builder().name("n").store(store())),
        (
            "store",
            builder()
                .name("n")
                .ttl(secs(1))
                .stale_if_error(Duration::MAX)
                .store(store()),
        ),
    ] {
        let error = wrong.try_build().unwrap_err();
        assert_eq!(error.option(), option);
        assert!(error.to_string().contains(option), "{error}");
    }
}

#[test]
#[should_panic(expected = "`stale_if_error` needs a `ttl`")]
fn build_panics_with_the_same_error() {
    builder().stale_if_error(secs(1)).build();
}

#[test]
fn one_name_on_a_store_cannot_have_two_types() {
    let store = MemoryStore::default();
    let numbers = || {
        builder()
            .name("n")
            .max_retention(secs(1))
            .store(store.clone())
            .build()
    };
    let texts = || {
        Cache::<u32, String>::builder()
            .name("n")
            .ttl(secs(1))
            .store(store.clone())
    };
    let both = (numbers(), numbers());
    assert_eq!(texts().try_build().unwrap_err().option(), "name");
    assert!(texts().version(1).try_build().is_ok());
    drop(both);
    assert!(texts().try_build().is_ok());
}

#[test]
fn the_largest_bounds_reserve_nothing() {
    let build = || {
        drop(
            builder()
                .capacity(usize::MAX)
                .weigher(u64::MAX, |_, _| 1)
                .build(),
        )
    };
    assert!(allocation_counter::measure(build).bytes_max < 4 << 20);
}

#[tokio::test]
async fn a_weigher_without_a_capacity_allows_an_entry_for_each_128_bytes() {
    let cache = builder().weigher(128 * 10_001, |_, _| 1).build();
    for key in 0..10_002 {
        cache.insert(key, 0).await.unwrap();
    }
    assert_eq!(cache.len(), 10_001);
}
