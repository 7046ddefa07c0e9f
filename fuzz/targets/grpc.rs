//! Request messages in any frames, `grpc-status` and `grpc-timeout`.
//!
//! The input is three bytes (two sizes of frame, and the milliseconds that a call waits), then
//! lines: a timeout, a status, a message, and another.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use cache_core::{MockClock, Outcome};
use cache_tower::CacheLayer;
use futures_util::{poll, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use tests::secs;
use tower::{Layer, ServiceExt};

use super::Target;
use crate::site::{block_on, clock, exchange, lines};

pub const TARGET: Target = Target { check, seeds };

const METHOD: &str = "/a.B/C";
const MAX_REQUEST: usize = 32;

fn check(input: &[u8]) {
    let Some((&[size, other_size, wait], rest)) = input.split_first_chunk() else {
        return;
    };
    let [timeout, status, message, other] = lines(rest);
    if let Ok(status) = HeaderValue::from_bytes(status) {
        let calls = [(message, size), (message, other_size), (other, size)];
        block_on(replay(calls, status));
    }
    if let Ok(timeout) = HeaderValue::from_bytes(timeout) {
        block_on(wait_for_another(
            timeout,
            Duration::from_millis(wait.into()),
        ));
    }
}

fn layer(clock: MockClock) -> CacheLayer {
    let cache = CacheLayer::builder().clock(clock);
    let cache = cache.grpc_method(METHOD, secs(60));
    cache.max_grpc_request(MAX_REQUEST).build()
}

/// With a `size` of zero, an empty frame and then the whole.
fn body(data: &[u8], size: u8, trailers: Option<HeaderMap>) -> Body {
    let chunks = match size {
        0 => vec![&[], data],
        _ => data.chunks(size.into()).collect(),
    };
    let frames = chunks.into_iter().map(Bytes::copy_from_slice);
    let frames = frames.map(Frame::data).chain(trailers.map(Frame::trailers));
    let frames = Vec::from_iter(frames.map(Ok::<_, Infallible>));
    Body::new(StreamBody::new(stream::iter(frames)))
}

fn call(message: &[u8], size: u8) -> Request<Body> {
    let head = Request::post(METHOD).header("content-type", "application/grpc");
    head.body(body(message, size, None)).unwrap()
}

/// The origin echoes. A call is a hit exactly if the same bytes have had a good answer.
async fn replay(calls: [(&[u8], u8); 3], status: HeaderValue) {
    let layer = layer(clock());
    let good = status.as_bytes().trim_ascii() == b"0";
    let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), status)]);
    for (number, (message, size)) in calls.into_iter().enumerate() {
        let head = Response::builder().header("content-type", "application/grpc");
        let echo = head.body(body(message, size, Some(trailers.clone())));
        let seen = exchange(&layer, call(message, size), echo.unwrap()).await;
        let known = number > 0 && message == calls[0].0;
        let hit = known && good && message.len() <= MAX_REQUEST;
        assert_eq!(seen.outcome == Outcome::Hit, hit);
        assert_eq!(seen.body, message);
        assert_eq!(seen.trailers.as_ref(), Some(&trailers));
        assert!(hit || seen.forwarded.unwrap().body() == message);
    }
}

/// A call that takes over from another goes on with the time that it has left.
async fn wait_for_another(timeout: HeaderValue, wait: Duration) {
    let clock = clock();
    let layer = layer(clock.clone());
    let silent = tower::service_fn(|_| std::future::pending::<Result<Response<Body>, ()>>());
    let mut leader = Box::pin(layer.layer(silent).oneshot(call(b"", 1)));
    assert!(poll!(&mut leader).is_pending());

    let mut request = call(b"", 1);
    request
        .headers_mut()
        .insert("grpc-timeout", timeout.clone());
    let mut waiter = pin!(exchange(&layer, request, Response::default()));
    let seen = match poll!(&mut waiter) {
        std::task::Poll::Ready(seen) => seen,
        std::task::Poll::Pending => {
            clock.advance(wait);
            drop(leader);
            waiter.await
        }
    };
    if let Some(timeout) = by_the_grammar(&timeout) {
        let sent = &seen.forwarded.unwrap().into_parts().0.headers["grpc-timeout"];
        let (left, sent) = (timeout.saturating_sub(wait), by_the_grammar(sent).unwrap());
        assert!(sent <= left && sent >= left - left / 100_000, "{sent:?}");
    }
}

fn by_the_grammar(timeout: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = timeout.as_bytes().split_last()?;
    let valid = digits.len() <= 8 && digits.iter().all(u8::is_ascii_digit);
    let count = str::from_utf8(digits)
        .ok()
        .filter(|_| valid)?
        .parse()
        .ok()?;
    Some(match unit {
        b'H' => secs(count * 3600),
        b'M' => secs(count * 60),
        b'S' => secs(count),
        b'm' => Duration::from_millis(count),
        b'u' => Duration::from_micros(count),
        b'n' => Duration::from_nanos(count),
        _ => return None,
    })
}

fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "\x01\x07\x641S\n0\n\0\0\0\0\x02\x08\x01\n\0\0\0\0\x02\x08\x02",
        "\0\x02\x7f99999999H\n5\n\x01\0\0\0\0\n",
        "\x05\x20\x01250000u\n 0\n\0\0\0\0\x1cexactly over the size limit.\n\0",
        "\x03\0\x0950m\n14\n\0\0\0\0\x01a\n\0\0\0\0\x01a",
    ];
    seeds.map(Vec::from).into()
}
