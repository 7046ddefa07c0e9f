//! The service: sorts each request into a hit, a read, a write, or none of the cache's business.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use cache_core::Outcome;
use http::request::Parts;
use http::{Method, Request, Response};
use http_body::Body;
use tower::Service;

use crate::ask::{Ask, Kind};
use crate::body::ResponseBody;
use crate::exchange::Exchange;
use crate::future::ResponseFuture;

use crate::layer::Shared;
use crate::reason::Reason;
use crate::rules::{conditional, fields};
use crate::status::Status;
use crate::{reply, write};

/// A service behind a [`CacheLayer`](crate::CacheLayer).
///
/// It is always ready, so a hit never waits for the inner service. A request that has to go on
/// readies a clone of that service, and waits there.
#[derive(Clone)]
pub struct CacheService<S> {
    inner: S,
    shared: Arc<Shared>,
}

/// The bounds on an inner service, in one place. A refresh runs it in a task of its own.
pub(crate) trait Origin<B, R>:
    Service<Request<B>, Response = Response<R>, Future: Send> + Clone + Send + 'static
{
}

impl<S, B, R> Origin<B, R> for S where
    S: Service<Request<B>, Response = Response<R>, Future: Send> + Clone + Send + 'static
{
}

/// The same for a body.
pub(crate) trait Payload: Body<Error: Send> + Send + 'static {}

impl<B: Body<Error: Send> + Send + 'static> Payload for B {}

impl<S> CacheService<S> {
    pub(crate) fn new(inner: S, shared: Arc<Shared>) -> Self {
        Self { inner, shared }
    }

    /// The inner service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    fn read<B: Payload, R: Payload>(&self, head: Parts, body: B) -> ResponseFuture<S, B, R>
    where
        S: Origin<B, R>,
    {
        let shared = &*self.shared;
        let kind = if head.method == Method::HEAD {
            Kind::Head
        } else {
            Kind::Get
        };
        // A body is not part of the key, and might change the answer.
        let asked = if body.is_end_stream() || body.size_hint().exact() == Some(0) {
            Ask::admit(&shared.config, &head, kind)
        } else {
            Err(Reason::RequestBody)
        };
        let (ask, key) = match asked {
            Ok(asked) => asked,
            Err(reason) => return self.bypass(head, body, reason),
        };

        let found = shared
            .shelf
            .find(&shared.config.policy, key.as_bytes(), &head.headers);
        if let Some(hit) = found.hit(ask.audience)
            && hit.is_fresh()
            && hit.satisfies(&ask.wants.directives)
        {
            let response = reply::from_store(hit.stored, hit.standing.age, &ask, &head.headers);
            let status = Status::new(Outcome::Hit, None).freshness(hit.freshness());
            return ResponseFuture::ready(status.stamp(shared, response));
        }
        let exchange = Exchange::new(Arc::clone(&self.shared), ask, &key, &head.headers);
        ResponseFuture::boxed(exchange.run(self.inner.clone(), Request::from_parts(head, body)))
    }

    fn bypass<B, R: Body>(
        &self,
        mut head: Parts,
        body: B,
        reason: Reason,
    ) -> ResponseFuture<S, B, R>
    where
        S: Origin<B, R>,
    {
        if !self.shared.config.policy.rfc9111 {
            conditional::remove_our_tags(&mut head.headers);
        }
        let request = Request::from_parts(head, body);
        ResponseFuture::bypass(
            self.inner.clone(),
            request,
            Arc::clone(&self.shared),
            reason,
        )
    }
}

impl<S, B, R> Service<Request<B>> for CacheService<S>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send + 'static,
    S::Future: Send,
    B: Body + Send + 'static,
    B::Error: Send,
    R: Body + Send + 'static,
    R::Error: Send,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, B, R>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        match head.method {
            Method::GET | Method::HEAD => self.read(head, body),
            // Every gRPC call is a POST, so the method does not say that it writes.
            Method::POST if fields::has_media_type(&head.headers, "application/grpc") => {
                #[cfg(feature = "tonic")]
                if let Some(ttl) = self.shared.config.grpc.ttl(&head) {
                    return match crate::grpc::admit::<B>(&self.shared, &head, ttl) {
                        Ok(call) => ResponseFuture::boxed(call.run(self.inner.clone(), head, body)),
                        Err(reason) => self.bypass(head, body, reason),
                    };
                }
                self.bypass(head, body, Reason::Method)
            }
            _ if head.method.is_safe() || head.method == Method::CONNECT => {
                self.bypass(head, body, Reason::Method)
            }
            _ => {
                let shared = Arc::clone(&self.shared);
                ResponseFuture::boxed(write::run(shared, self.inner.clone(), head, body))
            }
        }
    }
}

impl<S> fmt::Debug for CacheService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.shared.config.name;
        f.debug_struct("CacheService")
            .field("name", name)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for CacheService<S> {
    const NAME: &'static str = S::NAME;
}
