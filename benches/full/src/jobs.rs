//! Work of a chosen size, whose cost is read off a meter.
//!
//! The meter is a clock in the benchmark and the allocator's count in `weigh`, so that time and
//! memory are those of the same work, and counting slows nothing that is timed.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use axum::http::header::{HOST, VARY};
use axum::http::{HeaderValue, Request};
use benches::driver::runtime;
use cache_tower::CacheLayer;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::Notify;
use tower::{Layer, ServiceExt, service_fn};

use crate::caches::{Moka, Ours, Quick, Subject, TTL};
use crate::site::{self, Page};

/// Nanoseconds or bytes, from any starting point.
pub type Meter = fn() -> f64;

/// Does work of a size, and returns its cost for each unit of that size.
pub type Job = fn(usize, Meter) -> f64;

/// The jobs that hold memory, by the names that `weigh` takes.
pub const WEIGHED: &[(&str, Job)] = &[
    ("fill cache-core", fill::<Ours, 1>),
    ("fill quick_cache", fill::<Quick, 1>),
    ("fill moka", fill::<Moka, 1>),
    ("churn cache-core", fill::<Ours, 3>),
    ("churn quick_cache", fill::<Quick, 3>),
    ("churn moka", fill::<Moka, 3>),
    ("tags", distinct_tags),
    ("tags per entry", tags_per_entry),
    ("waiters", waiters),
    ("variants", store_variants),
];

/// Loads `TIMES` as many keys as the cache has room for.
pub fn fill<S: Subject, const TIMES: usize>(capacity: usize, meter: Meter) -> f64 {
    let start = meter();
    let cache = S::holding(capacity);
    cache.read_all(0..capacity * TIMES);
    let entries = cache.entries();
    (meter() - start) / entries as f64
}

/// Hits keys chosen evenly, so that a large cache gets no help from the processor's.
pub fn hit_among<S: Subject>(entries: usize, meter: Meter) -> f64 {
    let cache = S::holding(entries * 2);
    cache.read_all(0..entries);
    let mut random = SmallRng::seed_from_u64(3);
    let keys = Vec::from_iter((0..200_000).map(|_| random.random_range(0..entries)));
    let start = meter();
    let (_, loads) = cache.read_all(keys.iter().copied());
    assert_eq!(loads, 0, "{} missed", S::NAME);
    (meter() - start) / keys.len() as f64
}

/// A cache that holds the keys below `entries`, each with its `tags`.
pub fn tagged<I>(entries: usize, tags: impl Fn(&u64) -> I + Send + Sync + 'static) -> Ours
where
    I: IntoIterator<Item = String>,
{
    let builder = Ours::builder().ttl(TTL).capacity(entries * 2);
    let cache = builder.tags(tags).build();
    cache.read_all(0..entries);
    assert_eq!(cache.len(), entries);
    cache
}

pub fn distinct_tags(tags: usize, meter: Meter) -> f64 {
    let start = meter();
    let _cache = tagged(tags, |key| [format!("user/{key}")]);
    (meter() - start) / tags as f64
}

pub fn tags_per_entry(tags: usize, meter: Meter) -> f64 {
    const ENTRIES: usize = 500;
    let start = meter();
    let _cache = tagged(ENTRIES, move |&key| {
        (0..tags).map(move |tag| format!("user/{key}/{tag}"))
    });
    (meter() - start) / (ENTRIES * tags) as f64
}

pub fn invalidate_tag(entries: usize, meter: Meter) -> f64 {
    let cache = tagged(entries, |_| ["users".to_owned()]);
    let runtime = runtime();
    let start = meter();
    let done = runtime.block_on(cache.tagged("users").invalidate());
    assert!(done.is_ok() && cache.is_empty());
    (meter() - start) / entries as f64
}

/// Tasks that all wait for one load. The cost is the most that the meter shows: for memory that
/// is while they wait, and for time when all have their answer.
pub fn waiters(tasks: usize, meter: Meter) -> f64 {
    static BEGUN: AtomicUsize = AtomicUsize::new(0);
    static LOADS: AtomicUsize = AtomicUsize::new(0);
    BEGUN.store(0, Relaxed);
    let (cache, answer) = (Ours::holding(10), Arc::new(Notify::new()));
    let read = |cache: Ours, answer: Arc<Notify>| async move {
        BEGUN.fetch_add(1, Relaxed);
        let load = || async {
            answer.notified().await;
            LOADS.fetch_add(1, Relaxed) as u64
        };
        cache.get_or_insert_with(&1, load).await
    };
    runtime().block_on(async {
        let start = meter();
        let spawn = |_| tokio::spawn(read(cache.clone(), answer.clone()));
        let readers = Vec::from_iter((0..tasks).map(spawn));
        while BEGUN.load(Relaxed) < tasks {
            tokio::task::yield_now().await;
        }
        let waiting = meter();
        answer.notify_waiters();
        for reader in readers {
            reader.await.expect("a reader ends");
        }
        assert_eq!(LOADS.swap(0, Relaxed), 1, "one load answers all");
        (waiting.max(meter()) - start) / tasks as f64
    })
}

pub fn store_variants(variants: usize, meter: Meter) -> f64 {
    variants_of_one_url(variants, meter)[0]
}

pub fn hit_variants(variants: usize, meter: Meter) -> f64 {
    variants_of_one_url(variants, meter)[1]
}

/// The cost of storing a variant, and of a hit among them.
fn variants_of_one_url(variants: usize, meter: Meter) -> [f64; 2] {
    const HITS: usize = 10_000;
    let origin = service_fn(site::handler).map_response(|mut page: Page| {
        let vary = HeaderValue::from_static("x-variant");
        page.headers_mut().insert(VARY, vary);
        page
    });
    let layer = CacheLayer::builder().max_variants(variants).build();
    let mut service = layer.layer(origin);
    let runtime = runtime();
    let calls = site::calls();
    let costs = [variants, HITS].map(|requests| {
        let start = meter();
        runtime.block_on(async {
            for index in 0..requests {
                let request = Request::get("/page").header(HOST, "localhost");
                let request = request.header("x-variant", index % variants);
                let request = request.body(Body::empty()).expect("the request is valid");
                site::fetch(&mut service, request).await;
            }
        });
        (meter() - start) / requests as f64
    });
    assert_eq!(site::calls() - calls, variants, "each variant loads once");
    costs
}
