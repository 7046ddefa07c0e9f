//! Whether a response may be stored, for whom and for how long (sections 3 and 4.2, RFC 5861).

use std::time::Duration;

use http::header::{CACHE_CONTROL, EXPIRES, SET_COOKIE};
use http::{HeaderMap, HeaderName, StatusCode};

use super::directives::Directives;
use super::freshness::{self, Arrival};
use super::{Audience, Policy, conditional, fields, structured, vary};
use crate::reason::Reason;

/// The conditions on which a response is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub lifetime: Duration,
    /// How much of the lifetime had gone when the response arrived.
    pub age: Duration,
    /// How long it is held after its lifetime, to be revalidated.
    pub keep: Duration,
    pub reuse: Reuse,
    /// It said `private`, and so stays out of a store.
    pub marked_private: bool,
    pub vary: Vec<HeaderName>,
    pub groups: Vec<String>,
}

/// What later requests need to know, so that a hit parses no stored header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reuse {
    pub stale_while_revalidate: Duration,
    pub stale_if_error: Duration,
    /// Never served stale, whoever asks.
    pub must_revalidate: bool,
    /// May answer requests with credentials.
    pub public: bool,
    /// Belongs to one user.
    pub private: bool,
}

impl Verdict {
    /// How long it is of any use, from when its age was zero.
    pub fn life(&self) -> Duration {
        let windows = self
            .reuse
            .stale_while_revalidate
            .max(self.reuse.stale_if_error);
        self.lifetime.saturating_add(windows.max(self.keep))
    }

    /// Whether the next request could be answered without asking the origin.
    pub fn is_reusable(&self) -> bool {
        self.age
            < self
                .lifetime
                .saturating_add(self.reuse.stale_while_revalidate)
    }
}

/// Judges the response to a GET. Most refusals do not ask for its `arrival`.
pub(crate) fn judge(
    policy: &Policy,
    audience: Audience,
    status: StatusCode,
    headers: &HeaderMap,
    arrival: impl Fn() -> Arrival,
) -> Result<Verdict, Reason> {
    let targeted = (policy.rfc9111 && !policy.private).then(|| structured::targeted(headers));
    let targeted = targeted.flatten();
    let said = targeted.unwrap_or_else(|| Directives::parse(headers));
    check_status(status, &said)?;
    check_headers(policy, audience, headers, &said)?;

    let shared = !policy.private && !said.private;
    let s_maxage = said.s_maxage.filter(|_| shared);
    let dated = || targeted.is_none() && headers.contains_key(EXPIRES);
    let expires = || dated().then(|| freshness::expires(headers, arrival()))?;
    let stated = s_maxage.or(said.max_age).or_else(expires);
    let public = said.public || s_maxage.is_some() || (policy.rfc9111 && said.must_revalidate);
    if audience == Audience::Credentialed && !public {
        return Err(Reason::Credentials);
    }

    let configured = match status.as_u16() {
        _ if stated.is_some() || said.no_cache || audience == Audience::Credentialed => None,
        200..=299 => policy.default_ttl,
        404 | 410 => policy.negative_ttl,
        _ => None,
    };
    if stated.or(configured).is_none() {
        let allowed = said.public || said.private || freshness::is_cacheable_by_default(status);
        // A handler that says nothing may not have thought about who else is asking.
        let silent = !headers.contains_key(CACHE_CONTROL) && !headers.contains_key(EXPIRES);
        if !allowed {
            return Err(Reason::Status);
        } else if silent && !policy.rfc9111 && audience != Audience::Owner {
            return Err(Reason::NoFreshness);
        }
    }
    let heuristic = || {
        policy
            .rfc9111
            .then(|| freshness::heuristic(headers, arrival()))?
    };
    let lifetime = stated.or(configured).or_else(heuristic);

    let reported_age = freshness::reported_age(headers);
    let unknown_age = reported_age.is_none() && !policy.rfc9111;
    let always_validate = said.no_cache || unknown_age;
    let must_revalidate = always_validate
        || said.must_revalidate
        || (shared && said.proxy_revalidate)
        || s_maxage.is_some()
        || (configured.is_some() && !status.is_success());
    // The configured windows extend a life, and only that of a good answer.
    let extended = lifetime.is_some_and(|life| !life.is_zero()) && status.as_u16() < 400;
    let window = |stated: Option<Duration>, configured| match stated {
        _ if must_revalidate => Duration::ZERO,
        Some(window) => window,
        None if extended => configured,
        None => Duration::ZERO,
    };
    let reuse = Reuse {
        stale_while_revalidate: window(said.stale_while_revalidate, policy.stale_while_revalidate),
        stale_if_error: window(said.stale_if_error, policy.stale_if_error),
        must_revalidate,
        public: public && configured.is_none(),
        private: said.private || audience == Audience::Owner,
    };

    let lifetime = lifetime.filter(|_| !always_validate).unwrap_or_default();
    let age = match configured {
        // Our own TTL starts now, however slow the handler was.
        Some(_) => reported_age.unwrap_or_default(),
        None => freshness::initial_age(headers, arrival()),
    };
    let has_validator =
        conditional::has_validator(headers) && !policy.keep_for_revalidation.is_zero();
    let windows = reuse.stale_while_revalidate.max(reuse.stale_if_error);
    if !has_validator && age >= lifetime.saturating_add(windows) {
        return Err(if stated.is_some() || said.no_cache {
            Reason::Expired
        } else {
            Reason::NoFreshness
        });
    }
    let kept = has_validator || (policy.rfc9111 && !must_revalidate);
    Ok(Verdict {
        lifetime,
        age,
        keep: if kept {
            policy.keep_for_revalidation
        } else {
            Duration::ZERO
        },
        reuse,
        marked_private: said.private,
        vary: vary::names(headers)?,
        groups: structured::groups(headers, structured::CACHE_GROUPS).ok_or(Reason::Malformed)?,
    })
}

fn check_status(status: StatusCode, said: &Directives) -> Result<(), Reason> {
    match status.as_u16() {
        206 => Err(Reason::Partial),
        // These answer the request's own conditions, or may not be stored (RFC 6585).
        100..=199 | 304 | 412 | 416 | 417 | 428 | 429 | 431 | 511 => Err(Reason::Status),
        _ if said.must_understand && status.canonical_reason().is_none() => Err(Reason::Status),
        _ => Ok(()),
    }
}

/// The refusals that hold whatever the status and the lifetime.
pub(super) fn check_headers(
    policy: &Policy,
    audience: Audience,
    headers: &HeaderMap,
    said: &Directives,
) -> Result<(), Reason> {
    let endless = ["text/event-stream", "multipart/x-mixed-replace"];
    // Beside `must-understand`, `no-store` is meant for caches that do not know the status.
    if said.no_store && !(policy.rfc9111 && said.must_understand) {
        Err(Reason::NoStore)
    } else if said.malformed {
        Err(Reason::Malformed)
    } else if said.private && audience != Audience::Owner {
        Err(Reason::Private)
    } else if !policy.rfc9111 && headers.contains_key(SET_COOKIE) {
        Err(Reason::SetCookie)
    } else if endless
        .iter()
        .any(|kind| fields::has_media_type(headers, kind))
    {
        Err(Reason::EventStream)
    } else {
        Ok(())
    }
}

/// Trailers cannot allow anything, but they can still forbid storing.
pub(crate) fn check_trailers(
    policy: &Policy,
    verdict: &mut Verdict,
    trailers: &HeaderMap,
) -> Result<(), Reason> {
    let audience = if verdict.reuse.private {
        Audience::Owner
    } else {
        Audience::Anonymous
    };
    let said = Directives::parse(trailers);
    verdict.marked_private |= said.private;
    check_headers(policy, audience, trailers, &said)
}

/// Whether the response states a lifetime itself, as one to a POST must (RFC 9110 section 9.3.3).
pub(crate) fn states_lifetime(headers: &HeaderMap) -> bool {
    let said = Directives::parse(headers);
    said.max_age.or(said.s_maxage).is_some() || headers.contains_key(EXPIRES)
}

/// Whether `stale-if-error` covers this status (RFC 5861 section 4).
pub(crate) fn is_error(status: StatusCode) -> bool {
    matches!(status.as_u16(), 500 | 502 | 503 | 504)
}

#[cfg(test)]
mod tests;
