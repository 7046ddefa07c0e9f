//! The origin behind every HTTP cache, and a client that calls a service in process.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::{Bytes, HttpBody};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderValue, Request, Response, StatusCode};
use bytes::Buf;
use http_body_util::{BodyExt, Full};
use tower::{Service, ServiceExt};

pub const SMALL: usize = 1024;
pub const LARGE: usize = 100 * 1024;
pub const CACHEABLE: &str = "public, max-age=600";

static TEXT: [u8; LARGE] = [b'x'; LARGE];
static CALLS: AtomicUsize = AtomicUsize::new(0);

pub type Page = Response<Full<Bytes>>;

/// How many pages this process has made.
pub fn calls() -> usize {
    CALLS.load(Relaxed)
}

/// Static bytes, so that no handler could be faster.
pub fn page(size: usize, cache_control: &'static str) -> Page {
    CALLS.fetch_add(1, Relaxed);
    let mut page = Response::new(Full::from(&TEXT[..size]));
    let headers = page.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(cache_control));
    page
}

/// Answers any request with a small page that may be cached. Like an axum handler it runs only when
/// polled, which axum-response-cache relies on.
pub async fn handler<B>(_: Request<B>) -> Result<Page, Infallible> {
    Ok(page(SMALL, CACHEABLE))
}

/// Calls `service`, and checks that a whole small page comes back.
pub async fn fetch<S, B, R>(service: &mut S, request: Request<B>)
where
    S: Service<Request<B>, Response = Response<R>, Error: Debug>,
    R: HttpBody<Error: Debug>,
{
    let service = service.ready().await.expect("the service is ready");
    let response = service.call(request).await.expect("the service answers");
    assert_eq!(response.status(), StatusCode::OK);
    let mut body = pin!(response.into_body());
    let mut size = 0;
    while let Some(frame) = body.frame().await {
        let frame = frame.expect("the body can be read");
        size += frame.data_ref().map_or(0, Buf::remaining);
    }
    assert_eq!(size, SMALL);
}
