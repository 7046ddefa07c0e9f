//! What a response says about how it was made: `Cache-Status` (RFC 9211) and [`Outcome`].

use std::sync::OnceLock;

use cache_core::Outcome;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use smallvec::SmallVec;

use crate::reason::Reason;
use crate::rules::freshness::Freshness;
use crate::shared::Shared;

pub(crate) const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// Why a request went on to the inner service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Forward {
    Bypass,
    Method,
    UriMiss,
    VaryMiss,
    /// There is an entry, but not one that a request with credentials may have.
    Miss,
    Request,
    Stale,
}

impl Forward {
    fn token(self) -> &'static str {
        match self {
            Self::Bypass => "bypass",
            Self::Method => "method",
            Self::UriMiss => "uri-miss",
            Self::VaryMiss => "vary-miss",
            Self::Miss => "miss",
            Self::Request => "request",
            Self::Stale => "stale",
        }
    }
}

/// The members that only say why a request went on and why its response was not stored, each made
/// once. Uncacheable traffic needs no others.
pub(crate) struct Refusals(Box<[[OnceLock<HeaderValue>; Forward::Stale as usize + 1]]>);

impl Refusals {
    pub fn new() -> Self {
        let reasons = 0..=Reason::StoreUnavailable as usize;
        Self(reasons.map(|_| Default::default()).collect())
    }

    fn of(&self, forward: Forward, reason: Reason) -> Option<&OnceLock<HeaderValue>> {
        self.0.get(reason as usize)?.get(forward as usize)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    pub outcome: Outcome,
    pub forward: Option<Forward>,
    /// The origin's status, where it may differ from the one that is sent.
    pub forward_status: Option<StatusCode>,
    pub freshness: Option<Freshness>,
    /// `None` while a body is still streaming, and when there is nothing new to store.
    pub stored: Option<Result<(), Reason>>,
}

impl Status {
    #[inline]
    pub fn new(outcome: Outcome, forward: Option<Forward>) -> Self {
        Self {
            outcome,
            forward,
            forward_status: None,
            freshness: None,
            stored: None,
        }
    }

    #[inline]
    pub fn bypass(reason: Reason) -> Self {
        let forward = if reason == Reason::Method {
            Forward::Method
        } else {
            Forward::Bypass
        };
        Self::new(Outcome::Bypass, Some(forward)).stored(Err(reason))
    }

    #[inline]
    pub fn stored(mut self, result: Result<(), Reason>) -> Self {
        self.stored = Some(result);
        self
    }

    #[inline]
    pub fn freshness(mut self, freshness: Freshness) -> Self {
        self.freshness = Some(freshness);
        self
    }

    /// Counts the outcome and writes it on the response. Every response but a
    /// [prepared](crate::storage::hit_headers) one comes through here once.
    #[inline]
    pub fn stamp<B>(self, shared: &Shared, mut response: Response<B>) -> Response<B> {
        let member = self.report(shared, response.status());
        // This fails only if the map is full, and the response matters more than the note.
        let _ = response.headers_mut().try_append(CACHE_STATUS, member);
        response.extensions_mut().insert(self.outcome);
        response
    }

    fn report(&self, shared: &Shared, sent: StatusCode) -> HeaderValue {
        shared.storage.record(self.outcome);
        let member = || self.member(&shared.config.name, sent);
        let Some(Err(reason)) = self.stored else {
            return member();
        };
        reason.log(&shared.config.name);
        let says_no_more = self.forward_status.is_none_or(|status| status == sent)
            && self.freshness.is_none()
            && self.outcome != Outcome::Coalesced;
        let forward = self.forward.filter(|_| says_no_more);
        match forward.and_then(|forward| shared.refusals.of(forward, reason)) {
            Some(made) => made.get_or_init(member).clone(),
            None => member(),
        }
    }

    pub fn member(&self, name: &str, sent: StatusCode) -> HeaderValue {
        let mut text = SmallVec::<[u8; 128]>::from_slice(name.as_bytes());
        let mut add = |parameter: &str, value: &str| {
            text.extend_from_slice(parameter.as_bytes());
            text.extend_from_slice(value.as_bytes());
        };
        match self.forward {
            Some(forward) => add("; fwd=", forward.token()),
            None => add("; hit", ""),
        }
        if let Some(status) = self.forward_status.filter(|&status| status != sent) {
            add("; fwd-status=", status.as_str());
        }
        if self.outcome == Outcome::Coalesced {
            add("; collapsed", "");
        }
        if let Some(freshness) = self.freshness {
            add(
                "; ttl=",
                itoa::Buffer::new().format(seconds_left(freshness)),
            );
        }
        match self.stored {
            Some(Ok(())) => add("; stored", ""),
            Some(Err(reason)) => add("; detail=", reason.name()),
            None => {}
        }
        HeaderValue::from_bytes(&text).expect("the builder has checked the name")
    }
}

/// Negative once stale.
fn seconds_left(freshness: Freshness) -> i64 {
    let whole = |seconds: u64| i64::from(u32::try_from(seconds).unwrap_or(u32::MAX));
    match freshness {
        Freshness::Fresh(left) => whole(left.as_secs()),
        Freshness::Stale(by) => -whole(by.as_secs()).max(1),
    }
}
