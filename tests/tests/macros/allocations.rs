//! A hit allocates nothing.

use cache_core::cached;
use futures_util::FutureExt;

use crate::support::sandbox;

#[cached(ttl = 60, tags = [format!("number/{id}")])]
async fn number(id: u64) -> Result<Option<u64>, String> {
    Ok(Some(id))
}

#[cached(ttl = 60, tags = [name], handle = text_cache)]
async fn text(name: &str) -> usize {
    name.len()
}

#[cached(ttl = 60, stale_while_revalidate = 60)]
async fn several(tenant: &str, id: u64, path: &[u8], language: Option<&str>) -> usize {
    tenant.len() + path.len() + language.map_or(0, str::len)
}

async fn call_each() {
    assert_eq!(number(7).await, Ok(Some(7)));
    assert_eq!(text("abc").await, 3);
    assert_eq!(several("a", 7, b"bc", Some("de")).await, 5);
}

async fn assert_hits_do_not_allocate() {
    call_each().await;
    // A thread's first hit may set up its counters.
    call_each().await;
    let hits = allocation_counter::measure(|| call_each().now_or_never().unwrap());
    assert_eq!(hits.count_total, 0);

    let miss = allocation_counter::measure(|| assert_eq!(text("new").now_or_never(), Some(3)));
    assert_ne!(miss.count_total, 0, "the counter sees allocations");
}

#[tokio::test]
async fn a_hit_allocates_nothing() {
    assert_hits_do_not_allocate().await;
    let _sandbox = sandbox();
    assert_hits_do_not_allocate().await;
}

#[tokio::test]
async fn a_hit_that_needs_the_precise_clock_allocates_nothing() {
    let _sandbox = sandbox();
    let cache = cache_core::Cache::<String, u8>::builder().build();
    let max_age = std::time::Duration::from_secs(30);
    let read = || {
        cache
            .entry("abc")
            .max_age(max_age)
            .or_insert_with(|| async { 3 })
    };
    read().await;
    let hit = || {
        assert_eq!(
            read().now_or_never().unwrap().outcome,
            cache_core::Outcome::Hit
        );
    };
    assert_eq!(allocation_counter::measure(hit).count_total, 0);
}
