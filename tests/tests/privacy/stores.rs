//! `CacheLayer` and the real stores, at work and failing.

use std::fmt::Debug;
use std::fs;

use axum::body::{Body, to_bytes};
use axum::{Extension, Router};
use cache_core::store::{Encrypted, Secret};
use cache_core::{Cache, MockClock, Sandbox, Store};
use cache_redis::{Endpoint, RedisStore, TrackingClient};
use cache_sqlite::SqliteStore;
use cache_tower::{CacheLayer, Tags};
use http::Request;
use redis::AsyncCommands;
use tests::secs;
use tower::{Layer, ServiceExt};

use crate::ear::{SECRET, assert_discreet, hear, listen};
use crate::server::Server;

/// Uses `store` through a cache and a layer, and says whether the changes succeeded. The caches
/// are returned so that their stats can be heard.
async fn exercise(store: impl Store + Clone + Debug) -> (bool, impl Sized) {
    hear(&store);
    let cache = Cache::builder().name("numbers").ttl(secs(60));
    let cache = cache.tags(|_| [SECRET]).store(store.clone()).build();
    let value = || async { SECRET.to_owned() };
    cache.get_or_insert_with(SECRET, value).await;

    let builder = CacheLayer::builder().name("pages").default_ttl(secs(60));
    let builder = builder.key_headers(["x-number"]).store(store);
    hear(&builder);
    let layer = builder.build();
    let page = async || {
        let headers = [("etag", SECRET), ("vary", "x-theme")];
        (Extension(Tags::new([SECRET])), headers, SECRET)
    };
    let service = layer.layer(Router::new().fallback(page));
    for (method, header) in [
        ("GET", "x-number"),
        ("GET", "x-number"),
        ("GET", "x-theme"),
        ("GET", "cookie"),
        ("GET", "authorization"),
        ("PUT", "x-number"),
    ] {
        let uri = format!("http://{SECRET}.localhost/{SECRET}?{SECRET}={SECRET}");
        let request = Request::builder().method(method).uri(uri);
        let request = request.header(header, SECRET).body(Body::empty());
        let response = service.clone().oneshot(request.unwrap()).await.unwrap();
        hear(&(&response.headers()["cache-status"], response.body()));
        let body = to_bytes(Body::new(response.into_body()), usize::MAX);
        assert_eq!(body.await.unwrap(), SECRET);
    }
    hear(&(&layer, &service, layer.tagged(SECRET)));

    let changes = [
        cache.insert(SECRET.to_owned(), SECRET.to_owned()).await,
        cache.tagged(SECRET).mark_stale().await,
        cache.invalidate(SECRET).await,
        layer.tagged(SECRET).erase().await,
    ];
    for error in changes.iter().filter_map(|change| change.as_ref().err()) {
        hear(&(error, error.to_string()));
    }
    (changes.iter().all(Result::is_ok), (cache, layer))
}

#[tokio::test]
async fn a_layer_and_a_sqlite_file_show_no_key_and_no_value() {
    listen();
    let _sandbox = Sandbox::enter(MockClock::new());
    let folder = tempfile::tempdir().unwrap();
    let [ours, foreign] = ["cache.db", "notes.txt"].map(|name| folder.path().join(name));
    fs::write(&foreign, SECRET).unwrap();
    let key = "5eed".repeat(16);
    let encrypted = Encrypted::new(SqliteStore::lazy(&ours), key.parse().unwrap());
    hear(&(key.parse::<Secret>(), SECRET.parse::<Secret>()));

    let plain = exercise(SqliteStore::lazy(&ours)).await;
    let encrypted = exercise(encrypted).await;
    let refused = exercise(SqliteStore::lazy(&foreign)).await;
    assert!(plain.0 && encrypted.0 && !refused.0);
    let expected = ["response not stored", "not a cache file", "pages; hit"];
    assert_discreet(&expected, &[&key[..16]]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_shows_no_key_no_value_and_no_password() {
    listen();
    let _sandbox = Sandbox::enter(MockClock::new());
    let mut server = Server::with(|port| format!("--port {port} --requirepass {SECRET}"));
    let port = server.port;
    let endpoint = |password: &str| {
        let endpoint = Endpoint::new(format!("redis://:{password}@127.0.0.1:{port}"));
        endpoint.timeout(secs(30)).connect_timeout(secs(30))
    };
    let builder = RedisStore::builder(endpoint(SECRET)).digest_secret(SECRET);
    hear(&builder);
    let store = builder.connect().await.unwrap();
    let refusal = RedisStore::connect(endpoint(&format!("not-{SECRET}"))).await;
    hear(
        &refusal
            .map_err(|error| (error.to_string(), error))
            .unwrap_err(),
    );

    let mut client = TrackingClient::connect(endpoint(SECRET)).await.unwrap();
    let () = client.set(SECRET, SECRET).await.unwrap();
    assert_eq!(client.get(SECRET).await, Ok(SECRET.to_owned()));
    hear(&(&client, client.stats()));

    let working = exercise(store.clone()).await;
    server.kill();
    let failing = exercise(store).await;
    assert!(working.0 && !failing.0);
    assert_discreet(&["tracking is on", "Redis is failing"], &[]);
}
