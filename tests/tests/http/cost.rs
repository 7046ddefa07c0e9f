//! What the layer allocates on the paths that most requests take, called in process.

use std::convert::Infallible;
use std::future::ready;

use axum::extract::Request;
use bytes::Bytes;
use cache_core::MockClock;
use cache_tower::{CacheLayer, Outcome};
use futures_util::FutureExt;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::rig::*;

fn in_process(text: &str) -> Request {
    request(([127, 0, 0, 1], 80).into(), text)
}

/// The allocations of one call, once `service` is warm.
fn allocations(mut service: impl Service<Request, Error = Infallible>, text: &str) -> u64 {
    let mut call = || {
        let request = in_process(text);
        let counted = allocation_counter::measure(|| {
            service.call(request).now_or_never().unwrap().unwrap();
        });
        counted.count_total
    };
    std::iter::repeat_with(&mut call).nth(20).unwrap()
}

#[test]
fn a_hit_allocates_only_its_headers_and_extensions() {
    let layer = CacheLayer::builder().clock(MockClock::new()).build();
    let handler = service_fn(async |_| Ok(ok(CACHEABLE, "text")));
    assert_eq!(allocations(layer.layer(handler), "GET /a?b=1"), 5);
}

#[test]
fn uncacheable_traffic_allocates_only_its_outcome() {
    let handler = service_fn(async |_| Ok(ok("cache-control: no-store", "text")));
    for text in ["GET /a", "POST /a", "OPTIONS /a"] {
        let layered = allocations(CacheLayer::new().layer(handler), text);
        assert_eq!(layered - allocations(handler, text), 3, "{text}");
    }
}

#[tokio::test]
async fn a_hit_takes_none_of_the_requests_extensions() {
    let handler = service_fn(async |_| Ok::<_, Infallible>(ok(CACHEABLE, "text")));
    let mut service = CacheLayer::new().layer(handler);
    for outcome in [Outcome::Miss, Outcome::Hit] {
        let mut request = in_process("GET /a");
        request.extensions_mut().insert("a secret");
        let response = service.call(request).await.unwrap();
        let extensions = response.extensions();
        assert_eq!((extensions.len(), extensions.get()), (1, Some(&outcome)));
    }
}

#[tokio::test]
async fn a_whole_body_is_copied_only_to_be_stored() {
    for (said, stored) in [("cache-control: no-cache", false), (CACHEABLE, true)] {
        let buffer = Bytes::from(vec![0; 1 << 20]);
        let body = buffer.slice(..9);
        let layer = CacheLayer::new();
        let handler = service_fn(move |_| ready(Ok::<_, Infallible>(ok(said, body.clone()))));
        let mut response = layer
            .layer(handler)
            .oneshot(in_process("GET /a"))
            .await
            .unwrap();
        let sent = next_data(response.body_mut()).await;
        assert_eq!(sent.as_ptr() != buffer.as_ptr(), stored, "{said}");
        drop((sent, response));
        assert!(buffer.is_unique(), "the entry pins the handler's buffer");
        assert_eq!(layer.stats().entries(), u64::from(stored));
    }
}
