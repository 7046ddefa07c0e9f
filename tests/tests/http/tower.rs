//! A good tower citizen.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use axum::error_handling::HandleErrorLayer;
use axum::routing::get;
use bytes::Bytes;
use cache_tower::{CacheLayer, Outcome, Tags};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt};
use tower_http::compression::CompressionLayer;
use tower_http::decompression::DecompressionLayer;
use tower_http::timeout::TimeoutLayer;
use tower_http::trace::TraceLayer;

use crate::rig::*;

async fn assert_hits_pass_a_full_service(rig: Rig) {
    rig.miss("GET /hot", ok(CACHEABLE, "hot")).await;
    rig.advance(1);
    let (busy, call) = (rig.send("GET /busy").await, rig.call().await);
    let queued = rig.send_many("GET /queued", 3).await;
    // The running call has the only permit, and these fill any buffer behind it.
    let _more = [rig.send("GET /a").await, rig.send("GET /b").await];
    assert_eq!(rig.hit("GET /hot").await.body, "hot");
    call.reply(ok("", "busy"));
    assert_eq!(busy.got().await.body, "busy");
    rig.call().await.reply(ok(CACHEABLE, "queued"));
    for sent in queued {
        assert_eq!(sent.got().await.body, "queued");
    }
}

/// The rig's handler is behind `Router`, and these layers are between it and the cache.
macro_rules! rig_over {
    ($($layer:ident($($argument:expr)?)).+) => {
        Rig::mounted(|cache| cache, |app, cache| {
            let errors = HandleErrorLayer::new(async |_: BoxError| StatusCode::BAD_GATEWAY);
            let stack = ServiceBuilder::new().layer(errors).layer(cache)$(.$layer($($argument)?))+;
            Router::new().fallback_service(stack.service(app))
        })
    };
}

#[tokio::test]
async fn a_hit_does_not_wait_for_a_concurrency_limit() {
    let rig = rig_over!(map_err(BoxError::from).concurrency_limit(1));
    assert_hits_pass_a_full_service(rig.await).await;
}

#[tokio::test]
async fn a_hit_does_not_wait_for_a_buffer() {
    assert_hits_pass_a_full_service(rig_over!(buffer(1).concurrency_limit(1)).await).await;
}

#[tokio::test]
async fn compression_trace_and_timeout_work_on_either_side() {
    let text = "stations ".repeat(100);
    for cache_outside in [true, false] {
        let rig = Rig::mounted(
            |cache| cache,
            |app, cache| {
                let timeout =
                    TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, secs(600));
                let others = (TraceLayer::new_for_http(), CompressionLayer::new(), timeout);
                match cache_outside {
                    true => app.layer((cache, others)),
                    false => app.layer((others, cache)),
                }
            },
        )
        .await;
        let gzip = "GET /a\naccept-encoding: gzip";
        assert_eq!(
            rig.miss(gzip, ok(TAGGED, text.clone()))
                .await
                .header("content-encoding"),
            "gzip"
        );
        if cache_outside {
            rig.miss("GET /a", ok(TAGGED, text.clone())).await;
        }
        // Both encodings carry the same strong ETag, and must survive a 304 apart.
        for revalidate in [false, true] {
            if revalidate {
                rig.advance(60);
                rig.miss(gzip, response(304, TAGGED, "")).await;
                if cache_outside {
                    rig.miss("GET /a", response(304, TAGGED, "")).await;
                }
            }
            assert_eq!(rig.hit("GET /a").await.body, text);
            assert_eq!(rig.hit(gzip).await.header("content-encoding"), "gzip");
            let decoded = DecompressionLayer::new()
                .layer(client())
                .oneshot(request(rig.address, gzip));
            assert_eq!(Got::read(decoded.await.unwrap()).await.body, text);
        }
    }
}

#[tokio::test]
async fn a_304_that_skipped_compression_gives_nobody_an_encoding_they_did_not_ask_for() {
    let rig = Rig::mounted(
        |cache| cache,
        |app, cache| app.layer((cache, CompressionLayer::new())),
    )
    .await;
    let (gzip, text) = ("GET /a\naccept-encoding: gzip", "stations ".repeat(100));
    let said = format!("{TAGGED}\nvary: x-theme");
    rig.miss(gzip, ok(&said, text)).await;
    rig.advance(60);
    // Compression adds to `Vary` only where there is a body.
    rig.miss(gzip, response(304, &said, "")).await;
    rig.assert_miss("GET /a").await;
    assert_eq!(rig.hit(gzip).await.header("content-encoding"), "gzip");
}

#[tokio::test]
async fn route_layer_caches_the_routes_and_not_the_fallback() {
    let calls = Arc::new(AtomicU32::new(0));
    let count = move || std::future::ready(calls.fetch_add(1, SeqCst).to_string());
    let cache = CacheLayer::builder().default_ttl(secs(60)).build();
    let routes = Router::new()
        .route("/a", get(count.clone()))
        .route("/b", get(count.clone()));
    let address = serve(routes.route_layer(cache.clone()).fallback(count)).await;

    let mut bodies = Vec::new();
    for asked in [
        "HEAD /a",
        "GET /a",
        "GET /b",
        "GET /a",
        "GET /else",
        "GET /else",
    ] {
        bodies.push(fetch(address, asked).await.body);
    }
    assert_eq!(bodies, ["", "1", "2", "1", "3", "4"]);
    assert_eq!(cache.stats().count(Outcome::Hit), 1);
}

#[tokio::test]
async fn plain_hyper_serves_a_body_that_is_neither_sync_nor_clone() {
    let calls = Arc::new(AtomicU32::new(0));
    let handler = tower::service_fn(move |_| {
        let body = Full::new(Bytes::from(calls.fetch_add(1, SeqCst).to_string()));
        std::future::ready(Ok::<_, Infallible>(Response::new(body.boxed_unsync())))
    });
    let cached = CacheLayer::builder()
        .default_ttl(secs(60))
        .build()
        .layer(handler);
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(cached.clone());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    assert_eq!(fetch(address, "GET /a").await.body, "0");
    assert_eq!(fetch(address, "GET /a").await.body, "0");
    assert_eq!(fetch(address, "GET /b").await.body, "1");
}

#[tokio::test]
async fn tags_in_an_axum_response_add_up() {
    let layer = CacheLayer::new();
    let page = async || {
        let rendered = (Tags::new(["user/7"]), ok(CACHEABLE, "page"));
        (Tags::new(["team/1"]), rendered)
    };
    let address = serve(Router::new().route("/", get(page)).layer(layer.clone())).await;
    for (tag, left) in [("user/7", 0), ("team/1", 0), ("team/2", 1)] {
        fetch(address, "GET /").await;
        assert_eq!(layer.stats().entries(), 1);
        layer.tagged(tag).invalidate().await.unwrap();
        assert_eq!(layer.stats().entries(), left, "{tag}");
    }
}
