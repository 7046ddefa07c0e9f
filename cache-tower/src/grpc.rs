//! Unary gRPC calls. Their key includes the request message, so the body is read first.

use std::any::Any;
use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderName, Request};
use sha2::{Digest, Sha256};
use tower::ServiceExt;

use crate::ask::{Ask, Kind};
use crate::body::{ReadAhead, ResponseBody};
use crate::builder::Builder;
use crate::exchange::Exchange;
use crate::future::Answer;
use crate::key::Primary;
use crate::layer::Shared;
use crate::reason::Reason;
use crate::rules::{Audience, request};
use crate::service::{Origin, Payload};
use crate::status::Status;

static KEY_HEADERS: [HeaderName; 3] = [
    CONTENT_TYPE,
    HeaderName::from_static("grpc-encoding"),
    HeaderName::from_static("grpc-accept-encoding"),
];

#[derive(Clone)]
pub(crate) struct Methods {
    ttls: HashMap<String, Duration>,
    max_request: usize,
}

impl Default for Methods {
    fn default() -> Self {
        Self {
            ttls: HashMap::new(),
            max_request: 64 << 10,
        }
    }
}

impl Methods {
    pub fn ttl(&self, head: &Parts) -> Option<Duration> {
        // gRPC-Web has its status inside the body. Put this layer inside the one that translates.
        let is_web = crate::rules::fields::has_media_type(&head.headers, "application/grpc-web");
        self.ttls.get(head.uri.path()).copied().filter(|_| !is_web)
    }
}

impl Builder {
    /// Caches the unary method at `path`, such as `/stations.Stations/Get`, for `ttl`.
    ///
    /// List only methods that change nothing, and never one that streams its requests: the cache
    /// would wait for the end of the stream.
    pub fn grpc_method(mut self, path: impl Into<String>, ttl: Duration) -> Self {
        let path = path.into();
        let is_name = |name: &str| crate::rules::fields::is_token(name.as_bytes());
        let names = path.strip_prefix('/').and_then(|rest| rest.split_once('/'));
        let valid = names.is_some_and(|(service, method)| is_name(service) && is_name(method));
        let first = self.config.grpc.ttls.insert(path.clone(), ttl).is_none();
        self.require(
            valid,
            "grpc_method",
            format!("has {path:?}, which is not `/package.Service/Method`"),
        )
        .require(first, "grpc_method", format!("has {path:?} twice"))
    }

    /// Calls with a larger request pass uncached. The default is 64 KiB.
    pub fn max_grpc_request(mut self, bytes: usize) -> Self {
        self.config.grpc.max_request = bytes;
        self
    }
}

/// A call to a listed method, whose message is yet to be read.
pub(crate) struct Call<B: Payload> {
    shared: Arc<Shared>,
    ask: Ask,
    key: Primary,
    rebuild: fn(ReadAhead<B>) -> B,
}

pub(crate) fn admit<B: Payload>(
    shared: &Arc<Shared>,
    head: &Parts,
    ttl: Duration,
) -> Result<Call<B>, Reason> {
    let rebuild = rebuilder().ok_or(Reason::RequestBody)?;
    let mut key = Primary::empty();
    let ask = Ask::admit(&shared.config, head, Kind::Grpc(ttl), &mut key)?;
    if ask.audience != Audience::Owner
        && request::has_credentials(&shared.config.policy, &head.headers)
    {
        return Err(Reason::Credentials);
    }
    key.headers(&KEY_HEADERS, &head.headers);
    Ok(Call {
        shared: Arc::clone(shared),
        ask,
        key,
        rebuild,
    })
}

impl<B: Payload> Call<B> {
    pub async fn run<S: Origin<B, R>, R: Payload>(
        self,
        inner: S,
        head: Parts,
        body: B,
    ) -> Answer<R, S::Error> {
        let Self {
            shared,
            ask,
            mut key,
            rebuild,
        } = self;
        let mut body = ReadAhead::new(body);
        poll_fn(|cx| body.poll_fill(cx, shared.config.grpc.max_request)).await;
        let Some((message, None)) = body.whole() else {
            let response = inner
                .oneshot(Request::from_parts(head, rebuild(body)))
                .await?;
            let status = Status::bypass(Reason::RequestBody);
            return Ok(status.stamp(&shared, response.map(ResponseBody::passing)));
        };
        key.field(Some(&Sha256::digest(message)));
        let exchange = Exchange::new(shared, ask, &key, &head.headers);
        exchange
            .run(inner, Request::from_parts(head, rebuild(body)))
            .await
    }
}

/// How to make a `B` again from what was read of one. No trait offers that, and a bound would
/// shut out plain HTTP over bodies such as hyper's, so the types that carry gRPC are listed here.
fn rebuilder<B: Payload>() -> Option<fn(ReadAhead<B>) -> B> {
    fn when<T: Payload, B: Payload>(
        rebuild: fn(ReadAhead<T>) -> T,
    ) -> Option<fn(ReadAhead<B>) -> B> {
        (&rebuild as &dyn Any).downcast_ref().copied()
    }
    let rebuild = when(tonic::body::Body::new);
    #[cfg(feature = "axum")]
    let rebuild = rebuild.or_else(|| when(axum::body::Body::new));
    rebuild
}
