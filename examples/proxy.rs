//! A caching reverse proxy on plain hyper.
//!
//! ```text
//! cargo run --release --example proxy -- --listen 127.0.0.1:8080 --upstream http://127.0.0.1:3000
//! ```

use std::convert::Infallible;
use std::process::ExitCode;
use std::time::Duration;

use cache_tower::{CacheLayer, CacheService, ResponseBody};
use examples::Result;
use http::header::{CONNECTION, HOST, VIA};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tower::{Layer, ServiceExt};

#[derive(Clone)]
struct Proxy {
    upstream: Uri,
    client: CacheService<Client<HttpConnector, Incoming>>,
}

#[tokio::main]
async fn main() -> ExitCode {
    examples::run(
        "proxy --listen ADDR --upstream URL",
        async |mut arguments| {
            let address: String = arguments.value_from_str("--listen")?;
            let upstream: Uri = arguments.value_from_str("--upstream")?;
            examples::finish(arguments)?;
            serve(&address, Proxy::new(upstream)?).await
        },
    )
    .await
}

async fn serve(address: &str, proxy: Proxy) -> Result {
    let listener = examples::listen(address).await?;
    println!(
        "proxying http://{} to {}",
        listener.local_addr()?,
        proxy.upstream
    );
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Usually the limit on open files, which passes as connections close.
                eprintln!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        stream.set_nodelay(true).ok();
        let proxy = proxy.clone();
        let service = service_fn(move |request| proxy.clone().relay(request));
        let mut server = http1::Builder::new();
        tokio::spawn(
            server
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

impl Proxy {
    fn new(upstream: Uri) -> Result<Self> {
        if upstream.scheme_str() != Some("http")
            || upstream.path() != "/"
            || upstream.query().is_some()
        {
            return Err("--upstream must be http://HOST or http://HOST:PORT".into());
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(Duration::from_secs(10)));
        let client = Client::builder(TokioExecutor::new()).build(connector);
        let client = CacheLayer::builder().rfc9111().build().layer(client);
        Ok(Self { upstream, client })
    }

    async fn relay(
        self,
        mut request: Request<Incoming>,
    ) -> std::result::Result<Response<ResponseBody<Incoming>>, Infallible> {
        let mut target = self.upstream.into_parts();
        target.path_and_query = request.uri().path_and_query().cloned();
        let Ok(target) = Uri::from_parts(target) else {
            return Ok(empty(StatusCode::BAD_REQUEST));
        };
        *request.uri_mut() = target;
        *request.version_mut() = Version::HTTP_11;
        remove_connection_headers(request.headers_mut());
        request.headers_mut().remove(HOST);
        request
            .headers_mut()
            .append(VIA, HeaderValue::from_static("1.1 cache-tower"));

        // Errors become a 502 outside the cache, which needs to see that the origin is unreachable.
        Ok(match self.client.oneshot(request).await {
            Ok(mut response) => {
                *response.version_mut() = Version::HTTP_11;
                remove_connection_headers(response.headers_mut());
                response
            }
            Err(_) => empty(StatusCode::BAD_GATEWAY),
        })
    }
}

fn empty(status: StatusCode) -> Response<ResponseBody<Incoming>> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn remove_connection_headers(headers: &mut HeaderMap) {
    let lines: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
    let listed = lines
        .iter()
        .flat_map(|line| line.to_str().unwrap_or_default().split(','));
    let always = [
        "connection",
        "keep-alive",
        "proxy-connection",
        "transfer-encoding",
        "upgrade",
    ];
    for name in listed.chain(always) {
        headers.remove(name.trim());
    }
}
