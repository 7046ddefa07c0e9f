//! A layer and a scripted origin, without sockets.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::body::Body;
use bytes::Bytes;
use cache_core::{MockClock, Outcome};
use cache_tower::CacheLayer;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use tests::secs;
use tower::{Layer, ServiceExt};

/// Stands at 01:46:40 on Sunday 9 September 2001.
pub fn clock() -> MockClock {
    MockClock::starting_at(SystemTime::UNIX_EPOCH + secs(1_000_000_000))
}

/// A hang is a failure: the runtime's time jumps ahead once nothing else can happen.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let limited = async { tokio::time::timeout(secs(3600), work).await };
    runtime.block_on(limited).expect("it hangs")
}

/// The first `N - 1` lines of `input`, and the rest.
pub fn lines<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut lines = input.splitn(N, |&byte| byte == b'\n');
    [(); N].map(|()| lines.next().unwrap_or_default())
}

pub fn fresh(body: impl Into<Body>) -> Response<Body> {
    let head = Response::builder().header("cache-control", "max-age=60");
    head.body(body.into()).unwrap()
}

#[derive(Debug)]
pub struct Seen {
    pub outcome: Outcome,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
    /// The request, if it reached the origin.
    pub forwarded: Option<Request<Bytes>>,
}

/// Sends `request`. The origin, if asked, gives `response`.
pub async fn exchange(
    layer: &CacheLayer,
    request: Request<Body>,
    response: Response<Body>,
) -> Seen {
    let script = Arc::new(Mutex::new((Some(response), None)));
    let shared = Arc::clone(&script);
    let origin = tower::service_fn(move |request: Request<Body>| {
        let script = Arc::clone(&shared);
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            let mut script = script.lock().unwrap();
            script.1 = Some(Request::from_parts(head, body));
            // A 304 about some other response makes the cache ask again.
            Ok::<_, Infallible>(script.0.take().unwrap_or_else(|| fresh("again")))
        }
    });
    let response = layer.layer(origin).oneshot(request).await.unwrap();
    let (head, body) = response.into_parts();
    let body = body.collect().await.unwrap();
    // For a refresh in the background.
    tokio::task::yield_now().await;
    let forwarded = script.lock().unwrap().1.take();
    Seen {
        outcome: *head.extensions.get().unwrap(),
        status: head.status.as_u16(),
        headers: head.headers,
        trailers: body.trailers().cloned(),
        body: body.to_bytes(),
        forwarded,
    }
}
