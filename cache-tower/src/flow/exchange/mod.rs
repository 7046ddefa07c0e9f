//! A request that found no fresh answer: it waits for another's load, or makes its own.
//!
//! Invariants:
//! - A waiter is never handed the leader's response. It looks again, as the request that it is.
//! - A load begins before the origin is called and before the old entry is read for its
//!   validators, so an invalidation at any later moment keeps the result out of the cache.

mod consult;
mod deadline;
mod deliver;
mod forward;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use cache_core::__engine::{Claim, Consulted, Phase, Woken};
use cache_core::Outcome;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Body;

pub(crate) use self::deliver::Settled;
use crate::body::ResponseBody;
use crate::bounds::{Origin, Payload};
use crate::reason::Reason;
use crate::request::key::{Key, Primary};
use crate::request::{Intent, Kind};
use crate::response::{self, Answer};
use crate::save;
use crate::shared::{Fingerprint, Shared};
use crate::status::{Forward, Status};
use crate::storage::entry::Entry;
use crate::storage::{Found, Hit, Load};

/// A request that has been woken this often without an answer stops waiting. A URL that is
/// invalidated all the time would otherwise serve its requests one by one.
const PATIENCE: u32 = 6;

/// How often a request reads a list of variants from the store. Memory may refuse to keep it.
const LISTS: u32 = 3;

pub(crate) struct Exchange {
    shared: Arc<Shared>,
    intent: Intent,
    /// With the variant that the last lookup selected.
    key: Key,
    /// As the client sent them.
    headers: HeaderMap,
    /// Nobody is waiting for this response: it refreshes a stale one.
    background: bool,
}

impl Exchange {
    pub fn new(shared: Arc<Shared>, intent: Intent, key: &Primary, headers: &HeaderMap) -> Self {
        let key = Key {
            primary: key.as_bytes().into(),
            variant: None,
        };
        shared.seen_paths.add(key.path());
        Self {
            shared,
            intent,
            key,
            headers: headers.clone(),
            background: false,
        }
    }

    pub async fn run<S, B, R>(mut self, inner: S, mut request: Request<B>) -> Answer<R, S::Error>
    where
        S: Origin<B, R>,
        B: Payload,
        R: Payload,
    {
        // A gRPC call has a deadline to keep.
        if self.shared.storage.has_store()
            && self.intent.kind.is_read()
            && self.shared.backlog.any()
        {
            Box::pin(save::try_to_repay(&self.shared)).await;
        }
        let directives = self.intent.wants.directives;
        let mut waiting = None;
        let mut patience = PATIENCE * u32::from(self.intent.may_share_a_load());
        let mut lists = LISTS;
        // A load that has brought an old entry from the store, which may yet be good enough.
        let mut restored: Option<Load> = None;
        let (load, why) = loop {
            let found = self.find();
            self.key.variant = found.variant;
            let why = found.why_forward(self.intent.audience);
            let begun = restored.take().filter(|load| *load.key() == self.key);
            match found.hit(self.intent.audience) {
                Some(hit) if hit.is_fresh() && hit.satisfies(&directives) => {
                    let status = match &waiting {
                        Some((_, why)) => Status::new(Outcome::Coalesced, Some(*why)),
                        None => Status::new(Outcome::Hit, None),
                    };
                    return Ok(self.serve(hit, status));
                }
                Some(hit) if hit.satisfies(&directives) => {
                    if let Some(load) = self.claim_refresh(&found, hit, begun) {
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
                _ => {}
            }

            let claim = match begun {
                Some(load) => Claim::Lead(load),
                None if patience == 0 || self.was_uncacheable() => Claim::Lead(self.begin()),
                None => self.claim(&found),
            };
            drop(found);
            match claim {
                Claim::Found(_) => {}
                Claim::Lead(load) if !self.must_consult(&load) => break (load, why),
                Claim::Lead(load) => {
                    match Box::pin(self.consult(load, lists > 0, request.headers_mut())).await {
                        Consulted::Found(held) => match Hit::of(&held, self.intent.audience) {
                            Some(hit) => {
                                return Ok(self.serve(hit, Status::new(Outcome::StoreHit, None)));
                            }
                            None => lists -= 1,
                        },
                        Consulted::Restored(load) => restored = Some(load),
                        Consulted::Lead(load) => break (load, why),
                    }
                }
                Claim::Wait(waiter) => {
                    let (waiter, _) = waiting.insert((waiter, why));
                    patience = match self.wait(waiter, request.headers_mut()).await {
                        Woken::Released => 0,
                        _ => patience - 1,
                    };
                }
            }
        };
        drop(waiting);
        if directives.only_if_cached {
            return Ok(self.not_cached(why));
        }
        let settled = self.forward(inner, request, load, why).await?;
        Ok(settled.deliver(&self.shared).await)
    }

    /// Begins a load that others do not wait for.
    pub fn begin(&self) -> Load {
        self.shared.storage.engine().begin(self.key.clone())
    }

    /// Whether this key's responses have lately been of no use to those who waited.
    fn was_uncacheable(&self) -> bool {
        let now = self.shared.storage.clock().now();
        self.shared.uncacheable.contains(self.fingerprint(), now)
    }

    fn find(&self) -> Found {
        self.shared
            .storage
            .find(&self.shared.config.policy, &self.key.primary, &self.headers)
    }

    /// Leads or joins the load of the selected key, unless its entry has changed since `found`.
    fn claim(&self, found: &Found) -> Claim<Key, Entry> {
        let seen = found.held.as_ref().map(|held| &held.value);
        let changed = |entry: &Entry, _: &_| seen.is_none_or(|seen| !seen.is_same(entry));
        self.shared
            .storage
            .engine()
            .claim(&self.key.borrowed(), changed)
    }

    fn claim_refresh(&self, found: &Found, hit: Hit<'_>, begun: Option<Load>) -> Option<Load> {
        // A HEAD may have a handler of its own, so it cannot be turned into the GET that is needed.
        let due = hit.standing.phase == Phase::StaleWhileRevalidate
            && !hit.standing.backing_off
            && self.intent.kind != Kind::Head
            && !self.intent.wants.directives.only_if_cached;
        match due.then(|| begun.map_or_else(|| self.claim(found), Claim::Lead))? {
            Claim::Lead(load) => Some(load),
            Claim::Found(_) | Claim::Wait(_) => None,
        }
    }

    fn fingerprint(&self) -> Fingerprint {
        (self.shared.uncacheable).fingerprint(self.key.borrowed(), self.intent.audience)
    }

    fn serve<R: Body>(&self, hit: Hit<'_>, status: Status) -> Response<ResponseBody<R>> {
        let response =
            response::from_store(hit.stored, hit.standing.age, &self.intent, &self.headers);
        (self.shared).stamp(status.freshness(hit.freshness()), response)
    }

    fn not_cached<R: Body>(&self, why: Forward) -> Response<ResponseBody<R>> {
        let mut response = Response::default();
        *response.status_mut() = StatusCode::GATEWAY_TIMEOUT;
        let status = Status::new(Outcome::Miss, Some(why)).stored(Err(Reason::OnlyIfCached));
        self.shared.stamp(status, response)
    }
}
