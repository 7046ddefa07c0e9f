//! Unary gRPC, with the layer under tonic's server and around its channel.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use axum::routing::post;
use cache_core::MockClock;
use cache_tower::{Builder, CacheLayer, CacheService, Outcome, Tags};
use tokio::sync::Semaphore;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::Layer;

use crate::rig::{Feed, eventually, headers, listen, ok, secs};

const GET: &str = "/stations.Stations/Get";
const UNLISTED: &str = "/stations.Stations/Set";
/// Sends a message, and then the status that the request names in the trailers.
const LATE: &str = "/stations.Stations/Late";

struct Handler {
    calls: AtomicU32,
    /// Each call takes a permit, or fails if this is closed.
    gate: Semaphore,
}

struct Setup {
    clock: MockClock,
    layer: CacheLayer,
    channel: CacheService<Channel>,
    handler: Arc<Handler>,
}

impl Handler {
    async fn get(self: Arc<Self>, request: Request<String>) -> tonic::Result<Response<String>> {
        let call = self.calls.fetch_add(1, SeqCst) + 1;
        self.gate
            .acquire()
            .await
            .map_err(|_| Status::unavailable(""))?
            .forget();
        let mut response = match request.get_ref().as_str() {
            "missing" => return Err(Status::not_found(format!("#{call}"))),
            "forbidden" => return Err(Status::permission_denied(format!("#{call}"))),
            name => Response::new(format!("{} #{call}", name.len())),
        };
        response.extensions_mut().insert(Tags::new(["station/1"]));
        Ok(response)
    }

    fn routes(self: &Arc<Self>) -> Router {
        let handler = Arc::clone(self);
        let get = tower::service_fn(move |request| Arc::clone(&handler).get(request));
        let unary = post(async move |request: axum::extract::Request| {
            tonic::server::Grpc::new(ProstCodec::default())
                .unary(get, request)
                .await
        });
        let handler = Arc::clone(self);
        let late = post(async move |request: bytes::Bytes| {
            let call = handler.calls.fetch_add(1, SeqCst) + 1;
            let (feed, body) = Feed::new();
            feed.data(request.clone());
            // After the frame's five bytes come the field's tag and length.
            let code = str::from_utf8(&request[7..]).unwrap();
            feed.trailers(&format!("grpc-status: {code}\nx-call: {call}"));
            ok("content-type: application/grpc", body)
        });
        Router::new()
            .route(GET, unary.clone())
            .route(UNLISTED, unary)
            .route(LATE, late)
    }
}

/// Runs `test` twice: with the cache in the server, and with it in the client.
async fn on_both_sides(configure: fn(Builder) -> Builder, test: impl AsyncFn(Setup)) {
    for in_server in [true, false] {
        let clock = MockClock::new();
        let methods = CacheLayer::builder()
            .grpc_method(GET, secs(60))
            .grpc_method(LATE, secs(60));
        let layer = configure(methods.clock(clock.clone())).build();
        let side = |here| {
            if here {
                layer.clone()
            } else {
                CacheLayer::new()
            }
        };
        let handler = Arc::new(Handler {
            calls: AtomicU32::new(0),
            gate: Semaphore::new(1000),
        });

        let (listener, address) = listen().await;
        let server = Server::builder()
            .layer(side(in_server))
            .add_routes(handler.routes().into());
        tokio::spawn(
            server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))),
        );
        let channel = Channel::from_shared(format!("http://{address}"))
            .unwrap()
            .connect()
            .await;
        let channel = side(!in_server).layer(channel.unwrap());
        eventually(
            "the test",
            test(Setup {
                clock,
                layer,
                channel,
                handler,
            }),
        )
        .await;
    }
}

impl Setup {
    async fn call(
        &self,
        path: &'static str,
        message: &str,
        metadata: &str,
    ) -> tonic::Result<Response<String>> {
        let mut request = Request::new(message.to_owned());
        *request.metadata_mut() = tonic::metadata::MetadataMap::from_headers(headers(metadata));
        let mut client = tonic::client::Grpc::new(self.channel.clone());
        client.ready().await.unwrap();
        client
            .unary(request, path.parse().unwrap(), ProstCodec::default())
            .await
    }

    async fn get(&self, message: &str, metadata: &str) -> String {
        let answer = self.call(GET, message, metadata).await;
        answer.map_or_else(
            |status| format!("{:?} {}", status.code(), status.message()),
            Response::into_inner,
        )
    }
}

#[tokio::test]
async fn a_listed_method_is_cached_by_its_message_for_its_ttl() {
    on_both_sides(
        |cache| cache,
        async |grpc| {
            assert_eq!(grpc.get("a", "").await, "1 #1");
            assert_eq!(grpc.get("b", "").await, "1 #2");
            assert_eq!(grpc.get("", "").await, "0 #3");
            assert_eq!(
                grpc.get("a", "grpc-accept-encoding: identity").await,
                "1 #4"
            );
            grpc.clock.advance(secs(59));
            assert_eq!(
                grpc.get("a", "grpc-timeout: 9M\ntraceparent: 00-1-2-01")
                    .await,
                "1 #1"
            );
            grpc.clock.advance(secs(1));
            assert_eq!(grpc.get("a", "").await, "1 #5");
            grpc.layer
                .tagged("/stations.Stations")
                .invalidate()
                .await
                .unwrap();
            assert_eq!(grpc.get("a", "").await, "1 #6");
        },
    )
    .await;
}

#[tokio::test]
async fn other_methods_pass_and_invalidate_nothing() {
    on_both_sides(
        |cache| cache.default_ttl(secs(60)),
        async |grpc| {
            grpc.get("a", "").await;
            for expected in ["1 #2", "1 #3"] {
                assert_eq!(
                    grpc.call(UNLISTED, "a", "").await.unwrap().into_inner(),
                    expected
                );
            }
            assert_eq!(grpc.get("a", "").await, "1 #1");
        },
    )
    .await;
}

#[tokio::test]
async fn an_error_in_the_trailers_is_not_stored_and_good_trailers_are_replayed() {
    on_both_sides(
        |cache| cache,
        async |grpc| {
            for (code, expected) in [
                ("13", Code::Internal),
                ("13", Code::Internal),
                ("5", Code::NotFound),
            ] {
                assert_eq!(
                    grpc.call(LATE, code, "").await.unwrap_err().code(),
                    expected
                );
            }
            assert_eq!(grpc.layer.stats().entries(), 0);
            for _ in 0..2 {
                assert_eq!(
                    grpc.call(LATE, "0", "")
                        .await
                        .unwrap()
                        .metadata()
                        .get("x-call")
                        .unwrap(),
                    "4"
                );
            }
        },
    )
    .await;
}

#[tokio::test]
async fn not_found_alone_is_stored_under_the_negative_ttl() {
    on_both_sides(
        |cache| cache.negative_ttl(secs(5)),
        async |grpc| {
            for (message, expected) in [
                ("missing", "NotFound #1"),
                ("missing", "NotFound #1"),
                ("forbidden", "PermissionDenied #2"),
                ("forbidden", "PermissionDenied #3"),
            ] {
                assert_eq!(grpc.get(message, "").await, expected);
            }
            grpc.call(LATE, "5", "").await.unwrap_err();
            assert_eq!(grpc.layer.stats().entries(), 2);
            grpc.clock.advance(secs(5));
            assert_eq!(grpc.layer.stats().entries(), 0);
        },
    )
    .await;
}

#[tokio::test]
async fn calls_with_credentials_need_a_partition() {
    let by_user = |cache: Builder| {
        cache.partition(|call| Some(call.headers.get("x-user")?.to_str().ok()?.into()))
    };
    on_both_sides(by_user, async |grpc| {
        for (metadata, expected) in [
            ("", "1 #1"),
            ("authorization: ann", "1 #2"),
            ("authorization: ann", "1 #3"),
            ("authorization: ann\nx-user: ann", "1 #4"),
            ("authorization: bob\nx-user: bob", "1 #5"),
            ("authorization: ann\nx-user: ann", "1 #4"),
        ] {
            assert_eq!(grpc.get("a", metadata).await, expected);
        }
    })
    .await;
}

#[tokio::test]
async fn a_large_request_arrives_whole_and_uncached() {
    on_both_sides(
        |cache| cache,
        async |grpc| {
            let large = "x".repeat(200_000);
            assert_eq!(grpc.get(&large, "").await, "200000 #1");
            assert_eq!(grpc.get(&large, "").await, "200000 #2");
        },
    )
    .await;
}

#[tokio::test]
async fn identical_calls_share_one_load() {
    on_both_sides(
        |cache| cache,
        async |grpc| {
            grpc.handler.gate.forget_permits(1000);
            let calls = futures_util::future::join_all((0..10).map(|_| grpc.get("a", "")));
            // A later call on the same connection returns only after those have arrived.
            let open = async {
                grpc.call(LATE, "0", "").await.unwrap();
                grpc.handler.gate.add_permits(1000);
            };
            tokio::join!(biased; calls, open);
            assert_eq!(grpc.handler.calls.load(SeqCst), 2);
            assert_eq!(grpc.layer.stats().count(Outcome::Coalesced), 9);
        },
    )
    .await;
}

#[tokio::test]
async fn a_stale_answer_covers_an_unavailable_server() {
    on_both_sides(
        |cache| cache.stale_if_error(secs(30)),
        async |grpc| {
            grpc.get("a", "").await;
            grpc.handler.gate.close();
            grpc.clock.advance(secs(89));
            assert_eq!(grpc.get("a", "").await, "1 #1");
            grpc.clock.advance(secs(1));
            assert_eq!(grpc.get("a", "").await, "Unavailable ");
        },
    )
    .await;
}
