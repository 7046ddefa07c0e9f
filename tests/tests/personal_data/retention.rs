//! `max_retention` counts from the fetch in every tier, however often the origin says "not modified".

use axum::response::IntoResponse;
use axum::{Router, routing};
use cache_core::Outcome::{self, Miss, Revalidated};
use cache_core::store::{Encrypted, Secret};
use cache_core::{Cache, Loaded, MockClock, Sandbox, Store};
use cache_tower::CacheLayer;
use http::{HeaderMap, StatusCode};
use tests::secs;

use crate::support::{PATIENCE, get, on_disk, redis, redis_keys_with, sqlite, start_redis, until};

const TTL: u64 = 600;
const RETENTION: u64 = 3 * TTL + 300;
const KEPT: [&str; 2] = ["value of Lovelace", "page of Lovelace"];

/// A process with a cache and a layer. Their origins answer "not modified" whenever they may.
struct Process {
    values: Cache<u64, String>,
    layer: CacheLayer,
}

impl Process {
    fn new(store: impl Store + Clone) -> Self {
        let values = Cache::builder().name("values").ttl(secs(TTL));
        let values = values.keep_for_revalidation(secs(100 * TTL));
        let values = values.max_retention(secs(RETENTION));
        let layer = CacheLayer::builder().name("pages").default_ttl(secs(TTL));
        let layer = layer.keep_for_revalidation(secs(100 * TTL));
        let layer = layer.max_retention(secs(RETENTION));
        Self {
            values: values.store(store.clone()).build(),
            layer: layer.store(store).store_timeout(PATIENCE).build(),
        }
    }

    async fn read(&self) -> [Outcome; 2] {
        let value = self.values.entry(&42).or_revalidate(|previous| async move {
            let new = Loaded::new(KEPT[0].to_owned());
            Ok::<_, ()>(previous.map_or(new, |previous| previous.not_modified()))
        });
        let value = value.await.unwrap();
        let page = async |request: HeaderMap| {
            let etag = [("etag", "\"v1\"")];
            if request.contains_key("if-none-match") {
                (StatusCode::NOT_MODIFIED, etag).into_response()
            } else {
                (etag, KEPT[1]).into_response()
            }
        };
        let app = Router::new().route("/", routing::get(page));
        let (text, outcome) = get(&app.layer(self.layer.clone()), "/").await;
        assert_eq!([value.value, text], KEPT);
        [value.outcome, outcome]
    }
}

/// Each read is a new process's, so all that it knows came through the store. `left` is told how
/// many seconds the bytes have left. It returns when they have none.
async fn outlive<S: Store + Clone>(clock: &MockClock, open: impl Fn() -> S, left: impl Fn(u64)) {
    let mut processes = Vec::new();
    for turn in 0..4 {
        let process = Process::new(open());
        let expected = if turn == 0 { Miss } else { Revalidated };
        assert_eq!(process.read().await, [expected; 2], "turn {turn}");
        assert_eq!(process.values.len(), 1);
        processes.push(process);
        left(RETENTION - turn * TTL);
        clock.advance(secs(TTL.min(RETENTION - turn * TTL)));
    }
    for Process { values, layer } in processes {
        assert_eq!((values.len(), layer.stats().entries()), (0, 0));
    }
}

#[tokio::test]
async fn revalidated_bytes_leave_memory_and_the_file_in_time() {
    let (clock, folder) = (MockClock::new(), tempfile::tempdir().unwrap());
    let _sandbox = Sandbox::enter(clock.clone());
    let open = || sqlite(folder.path()).clock(clock.clone()).lazy();
    let kept = || KEPT.map(|text| on_disk(folder.path(), text));
    let _idle = sqlite(folder.path()).clock(clock.clone()).open().await;

    outlive(&clock, open, |_| assert_eq!(kept(), [true; 2])).await;
    until("the bytes have gone", async || kept() == [false; 2]).await;
    assert_eq!(Process::new(open()).read().await, [Miss; 2]);
}

#[tokio::test]
async fn an_encrypted_record_that_outlasts_its_retention_is_not_used() {
    let (clock, folder) = (MockClock::new(), tempfile::tempdir().unwrap());
    let _sandbox = Sandbox::enter(clock.clone());
    // The file goes by the real time, and so keeps its rows.
    let open = || Encrypted::new(sqlite(folder.path()).lazy(), Secret::from_bytes([1; 32]));

    let hidden = |_| assert!(!on_disk(folder.path(), "Lovelace"));
    outlive(&clock, open, hidden).await;
    assert_eq!(Process::new(open()).read().await, [Miss; 2]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn revalidation_does_not_put_off_the_expiry_in_redis() {
    let (clock, server) = (MockClock::new(), start_redis());
    let _sandbox = Sandbox::enter(clock.clone());
    let open = || redis(&server.url());

    let expires_within = |seconds: u64| {
        for text in KEPT {
            let keys = redis_keys_with(&server, text);
            assert_eq!(keys.len(), 1, "{text}");
            let millis: u64 = server.query(&format!("PTTL {}", keys[0]));
            assert!(millis <= seconds * 1000, "{text} has {millis} ms left");
        }
    };
    outlive(&clock, open, expires_within).await;
    assert_eq!(Process::new(open()).read().await, [Miss; 2]);
}
