//! Fetches a URL a few times through a cached reqwest client, and says where each answer came
//! from: fresh in the cache, revalidated with the origin, or downloaded.
//!
//! ```text
//! cargo run --example client                      # against an origin of its own
//! cargo run --example client --features https -- https://www.rust-lang.org/
//! ```

use std::process::ExitCode;
use std::time::{Duration, Instant};

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use cache_tower::{CacheLayer, Outcome, ReqwestClient};
use examples::Result;
use http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use reqwest::Url;

#[tokio::main]
async fn main() -> ExitCode {
    examples::run(
        "client [--times N] [--every SECONDS] [URL]",
        async |mut arguments| {
            let times: u32 = arguments.opt_value_from_str("--times")?.unwrap_or(3);
            let every: u32 = arguments.opt_value_from_str("--every")?.unwrap_or(1);
            let url: Option<Url> = arguments.opt_free_from_str()?;
            examples::finish(arguments)?;
            let url = match url {
                Some(url) => url,
                None => start_origin().await?,
            };
            if url.scheme() == "https" && !cfg!(feature = "https") {
                return Err("for an https URL, run this example with `--features https`".into());
            }
            #[cfg(feature = "https")]
            #[allow(deprecated, reason = "ring builds with only a C compiler")]
            let _ = rustls::crypto::ring::default_provider().install_default();

            let client = reqwest::Client::builder()
                .read_timeout(Duration::from_secs(30))
                .build()?;
            let client = CacheLayer::builder().private().build().reqwest(client);
            for round in 0..times {
                if round > 0 {
                    tokio::time::sleep(Duration::from_secs(every.into())).await;
                }
                fetch(&client, url.clone()).await?;
            }
            Ok(())
        },
    )
    .await
}

async fn fetch(client: &ReqwestClient, url: Url) -> Result {
    let started = Instant::now();
    let mut response = client.get(url).await?;
    let mut bytes = 0;
    while let Some(chunk) = response.chunk().await? {
        bytes += chunk.len();
    }
    let source = match response.extensions().get() {
        Some(Outcome::Hit | Outcome::Coalesced | Outcome::StoreHit) => "fresh",
        Some(Outcome::Revalidated) => "revalidated",
        Some(Outcome::Stale | Outcome::StaleOnError) => "stale",
        _ => "downloaded",
    };
    // Caches nearer the origin come first.
    let ours = response
        .headers()
        .get_all("cache-status")
        .into_iter()
        .next_back();
    let ours = ours.map_or(Ok(""), |member| member.to_str())?;
    let (status, took) = (response.status(), started.elapsed());
    println!("{source:<12} {status}, {bytes} bytes in {took:.1?}  ({ours})");
    Ok(())
}

/// An origin whose one document is fresh for two seconds, and never changes.
async fn start_origin() -> Result<Url> {
    const VERSION: &str = "\"v1\"";
    let document = async |request: HeaderMap| {
        let headers = [(CACHE_CONTROL, "max-age=2"), (ETAG, VERSION)];
        if request.get(IF_NONE_MATCH).is_some_and(|tag| tag == VERSION) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else {
            (headers, "north\nsouth\n").into_response()
        }
    };
    let address =
        examples::serve_in_background(Router::new().route("/stations", get(document))).await?;
    Ok(format!("http://{address}/stations").parse()?)
}
