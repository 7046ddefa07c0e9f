//! The two stores, and a search of their bytes that goes around them.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, to_bytes};
use cache_core::Outcome;
use cache_redis::{Endpoint, RedisStore};
use cache_sqlite::{SqliteStore, SqliteStoreBuilder};
use http::Request;
use tower::ServiceExt;

use crate::server::Server;

/// Only a failing test comes near it.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn redis(url: &str) -> RedisStore {
    let endpoint = Endpoint::new(url)
        .timeout(PATIENCE)
        .connect_timeout(PATIENCE)
        .heartbeat(PATIENCE, PATIENCE);
    RedisStore::builder(endpoint).lease_timeout(PATIENCE).lazy()
}

pub fn sqlite(folder: &Path) -> SqliteStoreBuilder {
    SqliteStore::builder(folder.join("cache.db")).busy_timeout(PATIENCE)
}

/// A server whose `DUMP` shows text as it is.
pub fn start_redis() -> Server {
    Server::with(|port| format!("--port {port} --rdbcompression no"))
}

/// The keys that have `text` in their name or their value.
pub fn redis_keys_with(server: &Server, text: &str) -> Vec<String> {
    let mut keys: Vec<String> = server.query("KEYS *");
    keys.retain(|key| {
        let value: Option<Vec<u8>> = server.query(&format!("DUMP {key}"));
        key.contains(text) || String::from_utf8_lossy(&value.unwrap_or_default()).contains(text)
    });
    keys
}

/// Whether `text` is in the file or its log.
pub fn on_disk(folder: &Path, text: &str) -> bool {
    // Closing the file in this process would drop SQLite's locks. Pages move from the log to the
    // file, so the log is read first.
    let files = ["cache.db-wal", "cache.db"].map(|name| folder.join(name));
    let bytes = Command::new("cat").args(files).output().unwrap().stdout;
    assert!(!bytes.is_empty(), "there is no file to search");
    String::from_utf8_lossy(&bytes).contains(text)
}

pub async fn get(app: &Router, path: &str) -> (String, Outcome) {
    let request = Request::get(path).header("host", "people.localhost");
    let response = app.clone().oneshot(request.body(Body::empty()).unwrap());
    let response = response.await.unwrap();
    let outcome = *response.extensions().get().unwrap();
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    (String::from_utf8(body.into()).unwrap(), outcome)
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
