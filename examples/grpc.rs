//! A tonic server and client, each behind a cache of its own, on loopback.
//!
//! The messages and the glue are written out, so that no protoc is needed. With generated code
//! the two uses of the layer are the same.

use std::process::ExitCode;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::post;
use cache_tower::{CacheLayer, CacheService};
use examples::Result;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::Layer;

const GET: &str = "/stations.Stations/Get";

static HANDLER_CALLS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, PartialEq, prost::Message)]
struct GetStation {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Station {
    #[prost(float, tag = "1")]
    celsius: f32,
}

async fn get_station(request: Request<GetStation>) -> tonic::Result<Response<Station>> {
    HANDLER_CALLS.fetch_add(1, Relaxed);
    tokio::time::sleep(Duration::from_millis(100)).await;
    match request.get_ref().name.as_str() {
        "north" => Ok(Response::new(Station { celsius: -3.5 })),
        "offshore" => Err(Status::unavailable("the buoy does not answer")),
        _ => Err(Status::not_found("no such station")),
    }
}

fn cache(name: &str) -> CacheLayer {
    CacheLayer::builder()
        .name(name)
        .grpc_method(GET, Duration::from_secs(60))
        .negative_ttl(Duration::from_secs(5))
        .build()
}

#[tokio::main]
async fn main() -> ExitCode {
    examples::run("grpc", async |arguments| {
        examples::finish(arguments)?;
        let channel = start_server().await?;
        let first = cache("client").layer(channel.clone());
        let second = cache("client").layer(channel);

        for name in [
            "north", "north", "atlantis", "atlantis", "offshore", "offshore",
        ] {
            call("first", &first, name).await?;
        }
        call("second", &second, "north").await
    })
    .await
}

async fn start_server() -> Result<Channel> {
    let handler = async |request: axum::extract::Request| {
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default());
        grpc.unary(tower::service_fn(get_station), request).await
    };
    let routes = Router::new().route(GET, post(handler)).into();

    let listener = examples::listen("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let server = Server::builder().layer(cache("server")).add_routes(routes);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))));
    Ok(Channel::from_shared(url)?.connect().await?)
}

async fn call(who: &str, channel: &CacheService<Channel>, name: &str) -> Result {
    let started = Instant::now();
    let mut client = tonic::client::Grpc::new(channel.clone());
    client.ready().await?;
    let request = Request::new(GetStation {
        name: name.to_owned(),
    });
    let answer: tonic::Result<Response<Station>> = client
        .unary(request, GET.parse()?, ProstCodec::default())
        .await;
    let answer = match answer {
        Ok(station) => format!("{} °C", station.get_ref().celsius),
        Err(status) => format!("{:?}", status.code()),
    };
    let (took, calls) = (started.elapsed(), HANDLER_CALLS.load(Relaxed));
    println!("{who:<6} client  {name:<9} {answer:<12} {took:>8.1?}  handler calls so far: {calls}");
    Ok(())
}
