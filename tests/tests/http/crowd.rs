//! Many threads at once, in process, where the scheduler and not the test chooses the order.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use axum::extract::Request;
use axum::response::Response;
use cache_core::MockClock;
use cache_tower::{CacheLayer, Outcome, Tags};
use http::Method;
use tokio::task::{JoinSet, yield_now};
use tower::{Layer, ServiceExt};

use crate::rig::*;

/// Answers with the version that it read, the user and the theme, in every way that it can.
async fn handle(version: Arc<AtomicU64>, request: Request) -> Result<Response, Infallible> {
    if request.method() == Method::PUT {
        return Ok(response(204, "", ""));
    }
    let version = version.load(SeqCst);
    yield_now().await;
    let header = |name| {
        request
            .headers()
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    let etag = format!("\"{version}\"");
    let said =
        format!("cache-control: max-age=2, stale-while-revalidate=2\netag: {etag}\nvary: x-theme");
    let text = format!("{version} {} {}", header("cookie"), header("x-theme"));
    let mut response = match version % 2 {
        _ if header("if-none-match") == etag => response(304, &said, ""),
        0 => ok(&said, text),
        _ => ok(&said, streamed(text)),
    };
    response.extensions_mut().insert(Tags::new(["page"]));
    Ok(response)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nobody_reads_past_a_write_or_gets_anothers_page() {
    let clock = MockClock::new();
    let layer = CacheLayer::builder().clock(clock.clone()).build();
    let (version, finished) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let read = Arc::clone(&version);
    let service = layer.layer(tower::service_fn(move |request| {
        handle(Arc::clone(&read), request)
    }));
    let address = ([127, 0, 0, 1], 0).into();

    let mut clients = JoinSet::new();
    for seed in 0..16 {
        let (service, layer, clock) = (service.clone(), layer.clone(), clock.clone());
        let (version, finished) = (Arc::clone(&version), Arc::clone(&finished));
        clients.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            let send = |text: String| {
                eventually(
                    "a response",
                    service.clone().oneshot(request(address, &text)),
                )
            };
            for _ in 0..250 {
                match random.u8(..40) {
                    0 => clock.advance(secs(1)),
                    how @ (1 | 2) => {
                        let written = version.fetch_add(1, SeqCst) + 1;
                        if how == 1 {
                            send("PUT /page".into()).await.unwrap();
                        } else {
                            layer.tagged("page").invalidate().await.unwrap();
                        }
                        finished.fetch_max(written, SeqCst);
                    }
                    how => {
                        let theme = random.u8(..3);
                        let (cookie, user) = match how {
                            ..10 => (format!("cookie: {seed}"), seed.to_string()),
                            _ => Default::default(),
                        };
                        let at_least = finished.load(SeqCst);
                        let response = send(format!("GET /page\nx-theme: {theme}\n{cookie}")).await;
                        let got = Got::read(response.unwrap()).await;
                        let (version, rest) = got.body.split_once(' ').unwrap();
                        assert!(version.parse::<u64>().unwrap() >= at_least, "{got:?}");
                        assert_eq!(rest, format!("{user} {theme}"));
                    }
                }
            }
        });
    }
    clients.join_all().await;
    assert!(layer.stats().count(Outcome::Hit) > 0);
}
