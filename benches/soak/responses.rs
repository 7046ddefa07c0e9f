//! A `CacheLayer` with its default limits, users, variants, and bodies that break.

use bytes::Bytes;
use cache_core::Stats;
use cache_tower::{CacheLayer, Tags};
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tower::{Layer, ServiceExt};

use crate::gauge::Workload;
use crate::mischief::{key, origin};

const HALF_A_BODY: usize = 2 << 10;
/// Their bodies alone are ten times the default `max_bytes`.
const URLS: usize = 10 * (128 << 20) / (2 * HALF_A_BODY);

pub struct Responses(CacheLayer);

impl Responses {
    pub fn new() -> Self {
        let cache = CacheLayer::builder()
            .partition(|head| Some(head.headers.get("x-user")?.to_str().ok()?.to_owned()));
        Self(cache.build())
    }
}

async fn respond(
    key: u64,
    conditional: bool,
) -> Result<Response<impl http_body::Body<Data = Bytes, Error = ()>>, ()> {
    origin().await?;
    let (name, value) = [
        ("cache-control", "max-age=600"),
        ("cache-control", "max-age=0, stale-while-revalidate=1"),
        ("cache-control", "no-cache"),
        ("cache-control", "no-store"),
        ("cache-control", "private, max-age=1, stale-if-error=1"),
        ("vary", "x-theme"),
    ][(key % 6) as usize];
    let head = Response::builder()
        .status(if conditional && fastrand::bool() {
            304
        } else {
            200
        })
        .header(name, value)
        .header("cache-control", "max-age=600")
        .header("etag", "\"1\"")
        .header("cache-groups", format!("\"{}\"", key / 16))
        .extension(Tags::new([format!("page/{key}")]));
    let halves = stream::iter(0..2).then(async |_| {
        origin().await?;
        Ok(Frame::data(Bytes::from_static(&[b'x'; HALF_A_BODY])))
    });
    head.body(StreamBody::new(halves)).map_err(drop)
}

impl Workload for Responses {
    async fn operate(&self) {
        let key = key(URLS);
        let method = match fastrand::u8(..100) {
            0..88 => "GET",
            88..92 => "HEAD",
            92..98 => "PUT",
            98 => return drop(self.0.tagged(format!("page/{key}")).invalidate().await),
            _ => return drop(self.0.tagged(format!("/pages/{key}")).mark_stale().await),
        };
        let mut head = Request::builder()
            .method(method)
            .uri(format!("/pages/{key}"))
            .header("x-theme", fastrand::u16(..64));
        if fastrand::u8(..4) == 0 {
            head = head.header("x-user", fastrand::u32(..));
        }
        let handler = tower::service_fn(move |request: Request<String>| {
            respond(key, request.headers().contains_key("if-none-match"))
        });
        let request = head.body(String::new()).expect("the request is valid");
        if let Ok(response) = self.0.layer(handler).oneshot(request).await {
            _ = response.into_body().collect().await;
        }
    }

    fn stats(&self) -> Stats {
        self.0.stats()
    }
}
