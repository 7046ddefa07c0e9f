//! Which gRPC responses may be stored. Errors arrive as HTTP 200, so the status that counts is
//! `grpc-status`: in the trailers, or in the headers of a response that has nothing else.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::directives::Directives;
use super::storable::{self, Reuse, Verdict};
use super::{Audience, Policy, fields, vary};
use crate::reason::Reason;

const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const TIMEOUT_UNITS: [(u8, Duration); 6] = [
    (b'n', Duration::from_nanos(1)),
    (b'u', Duration::from_micros(1)),
    (b'm', Duration::from_millis(1)),
    (b'S', Duration::from_secs(1)),
    (b'M', Duration::from_secs(60)),
    (b'H', Duration::from_secs(60 * 60)),
];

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
        lifetime: said.max_age.map_or(ttl, |stated| stated.min(ttl)),
        reuse: Reuse {
            stale_while_revalidate: policy.stale_while_revalidate,
            stale_if_error: policy.stale_if_error,
            private: audience == Audience::Owner,
            ..Reuse::default()
        },
        vary: vary::names(headers)?,
        ..Verdict::default()
    };
    if said.must_revalidate {
        forbid_stale(&mut verdict);
    }
    if said.no_cache || verdict.lifetime.is_zero() {
        return Err(Reason::Expired);
    }
    if code(headers).is_some() {
        conclude(policy, &mut verdict, headers)?;
    }
    Ok(verdict)
}

/// Settles the verdict by the fields that ended the response.
pub(crate) fn conclude(
    policy: &Policy,
    verdict: &mut Verdict,
    last: &HeaderMap,
) -> Result<(), Reason> {
    match (code(last), policy.negative_ttl) {
        (Some(b"0"), _) => {}
        (Some(b"5"), Some(ttl)) => {
            verdict.lifetime = ttl;
            forbid_stale(verdict);
        }
        _ => return Err(Reason::GrpcStatus),
    }
    Ok(())
}

/// Whether `stale_if_error` covers a call that ended with these headers: `UNKNOWN`,
/// `DEADLINE_EXCEEDED`, `INTERNAL` and `UNAVAILABLE`, which correspond to the HTTP errors.
pub(crate) fn is_error(headers: &HeaderMap) -> bool {
    matches!(code(headers), Some(b"2" | b"4" | b"13" | b"14"))
}

pub(crate) fn timeout(request: &HeaderMap) -> Option<Duration> {
    let (unit, digits) = request.get(GRPC_TIMEOUT)?.as_bytes().split_last()?;
    let (_, length) = TIMEOUT_UNITS.iter().find(|(letter, _)| letter == unit)?;
    length.checked_mul(str::from_utf8(digits).ok()?.parse().ok()?)
}

/// Uses the finest unit in which `timeout` fits the eight digits allowed.
pub(crate) fn set_timeout(request: &mut HeaderMap, timeout: Duration) {
    let value = TIMEOUT_UNITS.iter().find_map(|&(letter, length)| {
        let count =
            Some(timeout.as_nanos() / length.as_nanos()).filter(|&count| count < 100_000_000)?;
        HeaderValue::try_from(format!("{count}{}", char::from(letter))).ok()
    });
    if let Some(value) = value {
        request.insert(GRPC_TIMEOUT, value);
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
    fn a_timeout_is_read_and_written_in_at_most_eight_digits() {
        let mut request = headers("grpc-timeout: 2M");
        let left = timeout(&request).unwrap() - Duration::from_secs(1);
        set_timeout(&mut request, left);
        assert_eq!(request, headers("grpc-timeout: 119000m"));
        for bad in ["", "S", "5", "5s", "-5S"] {
            assert_eq!(timeout(&headers(&format!("grpc-timeout: {bad}"))), None);
        }
    }
}
