//! Calling the inner service, and standing in for it when it fails.

use std::pin::pin;
use std::time::{Duration, SystemTime};

use cache_core::Outcome;
use http::header::{IF_RANGE, RANGE};
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tower::ServiceExt;
use tracing::Instrument;

use super::Exchange;
use crate::ask::Ask;
use crate::body::ResponseBody;
use crate::reply;
use crate::rules::freshness::Arrival;
use crate::rules::request::Wants;
use crate::rules::{conditional, storable};
use crate::service::{Origin, Payload};
use crate::shelf::{Hit, Load};
use crate::status::{Forward, Status};

/// A response, and what its `Cache-Status` will say.
pub(super) type Settled<R> = (Response<ResponseBody<R>>, Status);

impl Exchange {
    pub(super) async fn forward<S: Origin<B, R>, B, R: Body>(
        &self,
        inner: S,
        mut request: Request<B>,
        mut load: Load,
        why: Forward,
    ) -> Result<Settled<R>, S::Error> {
        let policy = &self.shared.config.policy;
        let previous = load.previous();
        let previous = previous
            .as_ref()
            .and_then(|held| Hit::of(held, self.ask.audience));
        let validated = previous.filter(|hit| hit.stored.validators() != (None, None));
        if let Some(hit) = validated.filter(|_| self.ask.kind.is_read()) {
            let (etag, last_modified) = hit.stored.validators();
            conditional::ask_if_modified(request.headers_mut(), etag, last_modified);
        } else if self.ask.wants.conditional && !policy.rfc9111 {
            conditional::remove_our_tags(request.headers_mut());
        }

        let sent = self.shared.shelf.clock().now();
        let mut status = Status::new(Outcome::Miss, Some(why));
        let response = match inner.oneshot(request).await {
            Ok(response) => response,
            Err(error) => {
                load.fail(true);
                // A cache that is cut off from its origin may serve what it has (section 4.2.4).
                let window = if policy.rfc9111 {
                    Duration::MAX
                } else {
                    Duration::ZERO
                };
                return self.stand_in(window, status).ok_or(error);
            }
        };
        status.forward_status = Some(response.status());
        let arrival = self.arrival(sent);

        if self.is_error(&response) && previous.is_some() {
            let stand_in = self.stand_in(Duration::ZERO, status);
            if stand_in.is_some() || self.background {
                load.fail(true);
                return Ok(
                    stand_in.unwrap_or_else(|| (response.map(ResponseBody::passing), status))
                );
            }
        }
        Ok(match validated {
            Some(hit) if response.status() == StatusCode::NOT_MODIFIED => {
                self.renew(hit.stored, response.into_parts().0, load, arrival, status)
            }
            _ => self.accept(
                previous.map(|hit| hit.stored),
                response,
                load,
                arrival,
                status,
            ),
        })
    }

    /// Sends the request on in a task of its own, as a plain request for the whole response.
    pub(super) fn refresh<S, B, R>(
        &self,
        runtime: &Handle,
        inner: S,
        mut request: Request<B>,
        load: Load,
    ) where
        S: Origin<B, R>,
        B: Payload,
        R: Payload,
    {
        let headers = request.headers_mut();
        conditional::remove_conditions(headers);
        headers.remove(RANGE);
        headers.remove(IF_RANGE);
        let exchange = Self {
            shared: self.shared.clone(),
            ask: Ask {
                wants: Wants::default(),
                ..self.ask
            },
            key: self.key.clone(),
            headers: headers.clone(),
            background: true,
        };
        let refresh = async move {
            let Some((response, status)) = exchange
                .forward(inner, request, load, Forward::Stale)
                .await
                .ok()
            else {
                return;
            };
            if let Some(Err(reason)) = status.stored {
                reason.log(&exchange.shared.config.name);
            }
            let mut body = pin!(response.into_body());
            while body.is_recording() && body.frame().await.is_some() {}
        };
        runtime.spawn(refresh.in_current_span());
    }

    pub fn arrival(&self, sent: Duration) -> Arrival {
        let clock = self.shared.shelf.clock();
        let at = clock.wall();
        Arrival {
            at,
            delay: clock.now().saturating_sub(sent),
            lead: at.duration_since(SystemTime::now()).unwrap_or_default(),
        }
    }

    fn is_error<R>(&self, response: &Response<R>) -> bool {
        #[cfg(feature = "tonic")]
        if !self.ask.kind.is_read() && crate::rules::grpc::is_error(response.headers()) {
            return true;
        }
        storable::is_error(response.status())
    }

    /// Looks again, because the entry may have been invalidated while the origin was failing.
    fn stand_in<R: Body>(&self, window: Duration, mut status: Status) -> Option<Settled<R>> {
        let found = self.find();
        let hit = found.hit(self.ask.audience)?;
        hit.covers_error(&self.ask.wants.directives, window)
            .then(|| {
                let response =
                    reply::from_store(hit.stored, hit.standing.age, &self.ask, &self.headers);
                status.outcome = Outcome::StaleOnError;
                (response, status.freshness(hit.freshness()))
            })
    }
}
