//! A request that found no fresh answer: it waits for another's load, or makes its own.
//!
//! Invariants:
//! - A waiter is never handed the leader's response. It looks again, as the request that it is.
//! - A load begins before the origin is called and before the old entry is read for its
//!   validators, so an invalidation at any later moment keeps the result out of the cache.

mod candidate;
mod forward;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use cache_core::__engine::{Claim, Phase, Woken};
use cache_core::Outcome;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Body;

pub(crate) use self::candidate::Candidate;
pub(crate) use self::settle::Redirected;
use crate::body::ResponseBody;
use crate::entry::Entry;
use crate::future::Answer;
use crate::key::{Key, Primary};
use crate::layer::Shared;
use crate::passes::Fingerprint;
use crate::reason::Reason;
use crate::reply;
use crate::rules::Audience;
use crate::rules::request::Wants;
use crate::service::{Origin, Payload};
use crate::shelf::{Found, Hit, Load};
use crate::status::{Forward, Status};

/// After this many loads that ended without an answer for it, a request stops waiting. A URL that
/// is invalidated all the time would otherwise serve its requests one by one.
const FRUITLESS_WAITS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Get,
    Head,
    /// A POST whose response may answer later GETs.
    Post,
    /// A call to a method with this TTL.
    #[cfg(feature = "tonic")]
    Grpc(Duration),
}

impl Kind {
    /// Whether this is a GET or a HEAD, which alone have conditions and ranges.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::Head)
    }
}

/// What the rules need to know about a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask {
    pub kind: Kind,
    pub audience: Audience,
    pub wants: Wants,
}

pub(crate) struct Exchange {
    shared: Arc<Shared>,
    ask: Ask,
    /// With the variant that the last lookup selected.
    key: Key,
    /// As the client sent them.
    headers: HeaderMap,
    /// Nobody is waiting for this response: it refreshes a stale one.
    background: bool,
}

impl Exchange {
    pub fn new(shared: Arc<Shared>, ask: Ask, key: &Primary, headers: &HeaderMap) -> Self {
        let key = Key {
            primary: key.as_bytes().into(),
            variant: None,
        };
        Self {
            shared,
            ask,
            key,
            headers: headers.clone(),
            background: false,
        }
    }

    pub async fn run<S, B, R>(mut self, inner: S, request: Request<B>) -> Answer<R, S::Error>
    where
        S: Origin<B, R>,
        B: Payload,
        R: Payload,
    {
        let directives = self.ask.wants.directives;
        let mut waiting = None;
        let mut patience = if self.may_share_a_load() {
            FRUITLESS_WAITS
        } else {
            0
        };
        let (load, why) = loop {
            let found = self.find();
            self.key.variant = found.variant;
            let why = self.why_forward(&found);
            match found.hit(self.ask.audience) {
                Some(hit) if hit.is_fresh() && hit.satisfies(&directives) => {
                    let status = match &waiting {
                        Some((_, why)) => Status::new(Outcome::Coalesced, Some(*why)),
                        None => Status::new(Outcome::Hit, None),
                    };
                    return Ok(self.serve(hit, status));
                }
                Some(hit) if hit.satisfies(&directives) => {
                    if let Some(load) = self.claim_refresh(&found, hit) {
                        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
                            break (load, why);
                        };
                        self.refresh(&runtime, inner, request, load);
                    }
                    return Ok(self.serve(hit, Status::new(Outcome::Stale, None)));
                }
                Some(hit)
                    if hit.standing.error_covered
                        && hit.covers_error(&directives, Duration::ZERO) =>
                {
                    return Ok(self.serve(hit, Status::new(Outcome::StaleOnError, None)));
                }
                _ if directives.only_if_cached => return Ok(self.not_cached(why)),
                _ => {}
            }

            let now = self.shared.shelf.clock().now();
            if patience == 0 || self.shared.passes.contains(self.fingerprint(), now) {
                break (self.begin(), why);
            }
            match self.claim(&found) {
                Claim::Found(_) => {}
                Claim::Lead(load) => break (load, why),
                Claim::Wait(waiter) => {
                    drop(found);
                    match waiting.insert((waiter, why)).0.wait().await {
                        Woken::Released => patience = 0,
                        Woken::Loaded(..) => patience -= 1,
                        Woken::Failed(_) | Woken::Retry => {}
                    }
                }
            }
        };
        drop(waiting);
        let (response, status) = self.forward(inner, request, load, why).await?;
        Ok(status.stamp(&self.shared, response))
    }

    /// Begins a load that others do not wait for.
    pub fn begin(&self) -> Load {
        self.shared.shelf.engine().begin(self.key.clone())
    }

    fn find(&self) -> Found {
        self.shared
            .shelf
            .find(&self.shared.config.policy, &self.key.primary, &self.headers)
    }

    /// Leads or joins the load of the selected key, unless its entry has changed since `found`.
    fn claim(&self, found: &Found) -> Claim<Key, Entry> {
        let seen = found.held.as_ref().map(|held| &held.value);
        let changed = |entry: &Entry, _: &_| seen.is_none_or(|seen| !seen.is_same(entry));
        self.shared
            .shelf
            .engine()
            .claim(&self.key.borrowed(), changed)
    }

    fn claim_refresh(&self, found: &Found, hit: Hit<'_>) -> Option<Load> {
        // A HEAD may have a handler of its own, so it cannot be turned into the GET that is needed.
        let due = hit.standing.phase == Phase::StaleWhileRevalidate
            && !hit.standing.backing_off
            && self.ask.kind != Kind::Head
            && !self.ask.wants.directives.only_if_cached;
        match due.then(|| self.claim(found))? {
            Claim::Lead(load) => Some(load),
            Claim::Found(_) | Claim::Wait(_) => None,
        }
    }

    /// False if its own response could not answer others, or another's could not answer it.
    fn may_share_a_load(&self) -> bool {
        let Wants {
            directives, range, ..
        } = self.ask.wants;
        let insists = directives.no_cache || directives.max_age == Some(Duration::ZERO);
        self.ask.kind != Kind::Head && !range && !insists
    }

    /// What is uncacheable for requests with credentials may still be cacheable for the rest.
    fn fingerprint(&self) -> Fingerprint {
        self.shared
            .passes
            .fingerprint((&self.key, self.ask.audience))
    }

    fn why_forward(&self, found: &Found) -> Forward {
        match found.hit(self.ask.audience) {
            Some(hit) if hit.is_fresh() => Forward::Request,
            Some(_) => Forward::Stale,
            None if found.held.is_some() => Forward::Miss,
            None if found.variant.is_some() => Forward::VaryMiss,
            None => Forward::UriMiss,
        }
    }

    fn serve<R: Body>(&self, hit: Hit<'_>, status: Status) -> Response<ResponseBody<R>> {
        let response = reply::from_store(hit.stored, hit.standing.age, &self.ask, &self.headers);
        Status {
            freshness: Some(hit.freshness()),
            ..status
        }
        .stamp(&self.shared, response)
    }

    fn not_cached<R: Body>(&self, why: Forward) -> Response<ResponseBody<R>> {
        let mut response = Response::default();
        *response.status_mut() = StatusCode::GATEWAY_TIMEOUT;
        let stored = Some(Err(Reason::OnlyIfCached));
        Status {
            stored,
            ..Status::new(Outcome::Miss, Some(why))
        }
        .stamp(&self.shared, response)
    }
}
