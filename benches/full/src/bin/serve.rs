//! `serve bare|empty|layer WORKERS PORT` is an axum server on loopback, without a layer, with one
//! that does nothing, or with `CacheLayer`.

use std::net::Ipv4Addr;
use std::{env, io};

use axum::Router;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use benches_full::site::{CACHEABLE, LARGE, SMALL, calls, page};
use cache_tower::CacheLayer;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tower::layer::util::Identity;

fn main() -> io::Result<()> {
    let [_, kind, workers, port] = &Vec::from_iter(env::args())[..] else {
        panic!("usage: serve bare|empty|layer WORKERS PORT");
    };
    let workers = workers.parse().expect("WORKERS is a number");
    let port = port.parse().expect("PORT is a port");

    let mut app = Router::new()
        .route("/small", get(async || page(SMALL, CACHEABLE)))
        .route("/large", get(async || page(LARGE, CACHEABLE)))
        .route("/no-store", get(async || page(SMALL, "no-store")))
        .route("/write", post(async || page(SMALL, "no-store")));
    if kind == "layer" {
        app = app.layer(CacheLayer::new());
    } else if kind == "empty" {
        app = app.layer(Identity::new());
    }
    let app = app.route("/calls", get(async || calls().to_string()));

    let mut runtime = Builder::new_multi_thread();
    let runtime = runtime.worker_threads(workers).enable_all().build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        // As nginx and Varnish do.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, app).await
    })
}
