//! What the layer tells about itself, and what it keeps to itself.

use std::io::{Read, pipe};
use std::sync::Arc;

use cache_tower::Tags;

use crate::rig::*;

#[tokio::test]
async fn cache_status_is_appended_to_those_of_other_caches() {
    let rig = Rig::new(|cache| cache.name("edge")).await;
    let members = |got: Got| Vec::from_iter(got.headers.get_all("cache-status").iter().cloned());
    let first = rig
        .miss(
            "GET /a",
            ok(&format!("{CACHEABLE}\ncache-status: inner; hit"), ""),
        )
        .await;
    assert_eq!(members(first), ["inner; hit", "edge; fwd=uri-miss; stored"]);
    assert_eq!(
        members(rig.hit("GET /a").await),
        ["inner; hit", "edge; hit; ttl=60"]
    );
    rig.advance(1);
    assert_eq!(
        members(rig.hit("GET /a").await),
        ["inner; hit", "edge; hit; ttl=59"]
    );
    let refused = rig.hit("GET /a\nrange: bytes=9-").await;
    assert_eq!(members(refused), ["edge; hit; ttl=59"]);
}

#[tokio::test]
async fn logs_name_each_reason_and_show_no_secret() {
    let (mut reader, writer) = pipe().unwrap();
    let reading = std::thread::spawn(move || {
        let mut log = String::new();
        reader.read_to_string(&mut log).unwrap();
        log
    });
    let writer = Arc::new(writer);
    let logging = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(writer);
    // With only one subscriber alive, tracing lets other tests' threads turn events off for good.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let guard = tracing::subscriber::set_default(logging.finish());

    let rig = Rig::new(|cache| cache.max_body(8)).await;
    rig.miss(
        "GET /secret?secret\ncookie: secret",
        ok(CACHEABLE, "secret"),
    )
    .await;
    rig.miss("GET /secret", ok(CACHEABLE, streamed("a long secret")))
        .await;
    rig.miss("GET /secret", ok(CACHEABLE, "secret")).await;
    tracing::info!(
        "{:?} {:?} {}",
        rig.layer,
        Tags::new(["secret"]),
        rig.layer.stats()
    );
    drop(guard);

    let log = reading.join().unwrap();
    assert!(
        log.contains("credentials") && log.contains("too-large"),
        "{log}"
    );
    assert!(!log.contains("secret"), "{log}");
}
