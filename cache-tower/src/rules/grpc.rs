//! Which gRPC responses may be stored. Errors arrive as HTTP 200, so the status that counts is
//! `grpc-status`: in the trailers, or in the headers of a response that has nothing else.

use std::time::Duration;

use http::{HeaderMap, StatusCode};

use super::directives::Directives;
use super::storable::{self, Reuse, Verdict};
use super::{Audience, Policy, fields, freshness, vary};
use crate::reason::Reason;

fn code(fields: &HeaderMap) -> Option<&[u8]> {
    Some(fields.get("grpc-status")?.as_bytes().trim_ascii())
}

/// Judges the headers of a response to a method with this TTL. [`conclude`] has the last word.
pub(crate) fn judge(
    policy: &Policy,
    audience: Audience,
    ttl: Duration,
    status: StatusCode,
    headers: &HeaderMap,
) -> Result<Verdict, Reason> {
    if status != StatusCode::OK || !fields::has_media_type(headers, "application/grpc") {
        return Err(Reason::Status);
    }
    let said = Directives::parse(headers);
    storable::check_headers(policy, audience, headers, &said)?;
    let mut verdict = Verdict {
        lifetime: ttl.min(allowed(policy, headers)),
        marked_private: said.private,
        reuse: Reuse {
            stale_while_revalidate: policy.stale_while_revalidate,
            stale_if_error: policy.stale_if_error,
            private: audience == Audience::Owner,
            ..Reuse::default()
        },
        vary: vary::names(headers)?,
        ..Verdict::default()
    };
    limit_stale(policy, &mut verdict, &said);
    if verdict.lifetime.is_zero() {
        return Err(Reason::Expired);
    }
    if code(headers).is_some() {
        conclude(policy, &mut verdict, headers, None)?;
    }
    Ok(verdict)
}

/// Settles the verdict by the fields that ended the response.
pub(crate) fn conclude(
    policy: &Policy,
    verdict: &mut Verdict,
    headers: &HeaderMap,
    trailers: Option<&HeaderMap>,
) -> Result<(), Reason> {
    let last = trailers.unwrap_or(headers);
    match (code(last), policy.negative_ttl) {
        (Some(b"0"), _) => {}
        (Some(b"5"), Some(ttl)) => {
            verdict.lifetime = ttl.min(allowed(policy, headers));
            forbid_stale(verdict);
        }
        _ => return Err(Reason::GrpcStatus),
    }
    verdict.lifetime = verdict.lifetime.min(allowed(policy, last));
    limit_stale(policy, verdict, &Directives::parse(last));
    if verdict.lifetime.is_zero() {
        return Err(Reason::Expired);
    }
    Ok(())
}

/// The longest life that this metadata leaves a response.
fn allowed(policy: &Policy, metadata: &HeaderMap) -> Duration {
    let said = Directives::parse(metadata);
    let stated = said.s_maxage.filter(|_| !policy.private).or(said.max_age);
    match stated {
        _ if said.no_cache => Duration::ZERO,
        Some(stated) => {
            stated.saturating_sub(freshness::reported_age(metadata).unwrap_or(Duration::MAX))
        }
        None => Duration::MAX,
    }
}

/// Whether `stale_if_error` covers a call that ended with these headers: `UNKNOWN`,
/// `DEADLINE_EXCEEDED`, `INTERNAL` and `UNAVAILABLE`, which correspond to the HTTP errors.
pub(crate) fn is_error(headers: &HeaderMap) -> bool {
    matches!(code(headers), Some(b"2" | b"4" | b"13" | b"14"))
}

/// Metadata can shorten the configured windows, and never lengthen them.
fn limit_stale(policy: &Policy, verdict: &mut Verdict, said: &Directives) {
    let if_shared = said.proxy_revalidate || said.s_maxage.is_some();
    if said.must_revalidate || (if_shared && !policy.private) {
        forbid_stale(verdict);
    }
    let reuse = &mut verdict.reuse;
    for (window, stated) in [
        (
            &mut reuse.stale_while_revalidate,
            said.stale_while_revalidate,
        ),
        (&mut reuse.stale_if_error, said.stale_if_error),
    ] {
        *window = stated.unwrap_or(Duration::MAX).min(*window);
    }
}

fn forbid_stale(verdict: &mut Verdict) {
    verdict.reuse.stale_while_revalidate = Duration::ZERO;
    verdict.reuse.stale_if_error = Duration::ZERO;
    verdict.reuse.must_revalidate = true;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::headers;

    #[test]
    fn metadata_shortens_every_life() {
        let policy = Policy {
            negative_ttl: Some(Duration::from_secs(30)),
            ..Policy::default()
        };
        let life = |metadata: &str, trailers| {
            let head = headers(&format!("content-type: application/grpc\n{metadata}"));
            let (audience, ttl) = (Audience::Anonymous, Duration::from_secs(60));
            let mut verdict = judge(&policy, audience, ttl, StatusCode::OK, &head)?;
            conclude(&policy, &mut verdict, &head, Some(&headers(trailers)))?;
            Ok(verdict.lifetime.as_secs())
        };
        let (ok, not_found) = ("grpc-status: 0", "grpc-status: 5");
        assert_eq!((life("", ok), life("", not_found)), (Ok(60), Ok(30)));
        assert_eq!(life("cache-control: max-age=5", not_found), Ok(5));
        assert_eq!(life("cache-control: s-maxage=9\nage: 2", ok), Ok(7));
        let late = "grpc-status: 0\ncache-control: no-cache";
        assert_eq!(life("", late), Err(Reason::Expired));
    }

    #[test]
    fn metadata_shortens_the_stale_windows() {
        let policy = Policy {
            stale_if_error: Duration::from_secs(600),
            ..Policy::default()
        };
        let window = |metadata: &str, trailers: &str| {
            let head = headers(&format!("content-type: application/grpc\n{metadata}"));
            let trailers = headers(&format!("grpc-status: 0\n{trailers}"));
            let (audience, ttl) = (Audience::Anonymous, Duration::from_secs(60));
            let mut verdict = judge(&policy, audience, ttl, StatusCode::OK, &head).unwrap();
            conclude(&policy, &mut verdict, &head, Some(&trailers)).unwrap();
            verdict.reuse.stale_if_error.as_secs()
        };
        for (said, left) in [
            ("public", 600),
            ("stale-if-error=5", 5),
            ("must-revalidate", 0),
            ("proxy-revalidate", 0),
            ("s-maxage=9", 0),
        ] {
            let line = format!("cache-control: {said}");
            assert_eq!(
                (window(&line, ""), window("", &line)),
                (left, left),
                "{said}"
            );
        }
    }

    #[test]
    fn a_verdict_says_whose_it_is_and_needs_a_grpc_response() {
        let policy = Policy {
            stale_while_revalidate: Duration::MAX,
            ..Policy::default()
        };
        let judged = |audience, status, lines: &str| {
            judge(&policy, audience, Duration::MAX, status, &headers(lines))
        };
        let (ok, grpc) = (StatusCode::OK, "content-type: application/grpc");
        let shared = judged(Audience::Anonymous, ok, grpc).unwrap();
        assert!(!shared.reuse.private && !shared.marked_private);
        assert_eq!(shared.reuse.stale_while_revalidate, Duration::MAX);
        let private = format!("{grpc}\ncache-control: private\nvary: x-region");
        let own = judged(Audience::Owner, ok, &private).unwrap();
        assert!(own.reuse.private && own.marked_private && own.vary == ["x-region"]);
        for (status, lines) in [
            (ok, "content-type: text/html"),
            (StatusCode::BAD_GATEWAY, grpc),
        ] {
            assert_eq!(judged(Audience::Owner, status, lines), Err(Reason::Status));
        }
    }

    #[test]
    fn only_the_servers_own_failures_are_errors() {
        let codes = (0..=16).filter(|code| is_error(&headers(&format!("grpc-status: {code}"))));
        assert_eq!(Vec::from_iter(codes), [2, 4, 13, 14]);
    }
}
