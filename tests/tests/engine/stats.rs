//! Seeing a cache work.

use cache_core::{MockClock, Outcome, Sandbox};
use metrics_exporter_prometheus::PrometheusBuilder;
use tests::{Rig, secs};

/// A miss of two seconds, a coalesced read, two hits, a failed load and an empty `get`.
async fn used(name: &str) -> Rig {
    let rig = Rig::new(|b| b.name(name).weigher(1_000, |_, _| 100));
    let _reads = (rig.read("k").await, rig.read("k").await);
    rig.clock.advance(secs(2));
    rig.origin.answer(1, Ok(1)).await;
    rig.read("k").await;
    rig.cache.get("k").await;
    rig.cache
        .get_or_load("failing", || async { Err(()) })
        .await
        .unwrap_err();
    rig.cache.get("absent").await;
    rig
}

fn scrape() -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, cache_core::publish_metrics);
    recorder.handle().render()
}

#[tokio::test]
async fn every_read_and_load_is_counted_once() {
    let stats = used("users").await.cache.stats();
    assert_eq!(
        Vec::from_iter(Outcome::ALL.iter().map(|&o| stats.count(o))),
        [2, 2, 1, 0, 0, 0, 0, 0]
    );
    assert_eq!(
        (stats.loads(), stats.load_errors(), stats.load_time()),
        (2, 1, secs(2))
    );
    assert_eq!((stats.absent(), stats.hit_ratio()), (1, 0.5));
    assert_eq!(
        (stats.entries(), stats.bytes()),
        (1, 100 + "key/kvalue/1".len() as u64)
    );
    let table = Vec::from_iter(
        stats
            .to_string()
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
    );
    assert_eq!(table[..3], ["users", "hit 2", "miss 2"]);
    assert!(table.contains(&"hit ratio 50.0%".into()), "{table:?}");
}

#[tokio::test]
async fn one_call_lists_the_living_caches() {
    let _sandbox = Sandbox::enter(MockClock::new());
    let _kept = (used("b").await, used("a").await);
    drop(used("dropped").await);
    assert_eq!(
        Vec::from_iter(
            cache_core::stats()
                .iter()
                .map(|stats| stats.name().to_owned())
        ),
        ["a", "b"]
    );
}

#[tokio::test]
async fn metrics_add_up_caches_of_one_name_and_remember_dropped_ones() {
    let _sandbox = Sandbox::enter(MockClock::new());
    let _kept = (used("users").await, used("users").await);
    drop(used("users").await);
    let page = scrape();
    for line in [
        r#"cache_reads_total{cache="users",outcome="hit"} 6"#,
        r#"cache_load_microseconds_total{cache="users"} 6000000"#,
        r#"cache_entries{cache="users"} 2"#,
        r#"cache_bytes{cache="users"} 224"#,
    ] {
        assert!(
            page.lines().any(|found| found == line),
            "{line} is not in {page}"
        );
    }
}

#[tokio::test]
async fn metric_labels_are_bounded_in_number() {
    let _sandbox = Sandbox::enter(MockClock::new());
    let rigs = Vec::from_iter((0..300).map(|n| Rig::new(|b| b.name(format!("tenant {n}")))));
    for rig in &rigs {
        rig.put("k", 1).await;
    }
    let page = scrape();
    assert_eq!(
        page.lines()
            .filter(|line| line.starts_with("cache_entries{"))
            .count(),
        257
    );
    assert!(page.contains(r#"cache_entries{cache="other"} 44"#));
}

#[tokio::test]
async fn a_detached_load_runs_inside_its_callers_span() {
    use tracing::{Instrument, Span, info_span};
    let logs = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .finish();
    // With only one subscriber alive, tracing lets other tests' threads turn spans off for good.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _logging = tracing::subscriber::set_default(logs);
    let cache = cache_core::Cache::builder().build();
    let span_name = || async { Span::current().metadata().map(|span| span.name()).ok_or(()) };
    let found = cache
        .entry(&1)
        .or_spawn(span_name)
        .instrument(info_span!("request"))
        .await;
    assert_eq!(found.unwrap().value, "request");
}

#[tokio::test]
async fn hits_on_a_hot_key_are_counted_and_nothing_else_is() {
    let rig = Rig::new(|b| b);
    rig.put("k", 1).await;
    for _ in 0..100 {
        rig.cache.get("k").await;
    }
    let stats = rig.cache.stats();
    assert_eq!(stats.count(Outcome::Hit), 100);
    let evicted = stats.evictions(cache_core::Eviction::Capacity);
    assert_eq!([stats.absent(), stats.load_errors(), evicted], [0; 3]);
}
