//! What a request's headers mean to a cache.

use http::header::{
    ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE, AUTHORIZATION, CACHE_CONTROL, CONNECTION, COOKIE,
    HOST, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_UNMODIFIED_SINCE, PRAGMA, RANGE, REFERER,
    UPGRADE, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::directives::Directives;
use super::{Audience, Policy, fields};
use crate::reason::Reason;

/// What a GET or HEAD asks of the cache.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RequestFields {
    pub directives: Directives,
    pub conditional: bool,
    pub range: bool,
}

/// Reads the headers in one pass, since most requests have none of those that matter. The audience
/// is that of a request outside any partition.
#[inline]
pub(crate) fn parse(
    policy: &Policy,
    headers: &HeaderMap,
) -> Result<(RequestFields, Audience), Reason> {
    let (mut fields, mut has_credentials) = (RequestFields::default(), false);
    let obeyed = !policy.ignore_request_directives;
    for (name, value) in headers {
        has_credentials |= says_who_asks(policy, name, value);
        match *name {
            UPGRADE => return Err(Reason::Upgrade),
            // These are for the origin to evaluate (section 4.3.2).
            IF_MATCH | IF_UNMODIFIED_SINCE => return Err(Reason::Precondition),
            ACCEPT if fields::starts_with(value.as_bytes(), "text/event-stream") => {
                return Err(Reason::EventStream);
            }
            IF_NONE_MATCH | IF_MODIFIED_SINCE => fields.conditional = true,
            RANGE => fields.range = true,
            CACHE_CONTROL if obeyed => fields.directives = Directives::parse(headers),
            PRAGMA if obeyed && !headers.contains_key(CACHE_CONTROL) => {
                fields.directives.no_cache |= fields::split(value.as_bytes())
                    .any(|member| member.eq_ignore_ascii_case(b"no-cache"));
            }
            _ => {}
        }
    }
    match fields.directives {
        directives if directives.no_store => Err(Reason::RequestNoStore),
        directives if directives.malformed => Err(Reason::Malformed),
        _ => Ok((fields, Audience::of(policy, has_credentials))),
    }
}

pub(crate) fn audience(policy: &Policy, headers: &HeaderMap) -> Audience {
    Audience::of(policy, credentials(policy, headers).next().is_some())
}

impl Audience {
    #[inline]
    fn of(policy: &Policy, has_credentials: bool) -> Self {
        match has_credentials {
            _ if policy.private => Self::Owner,
            true => Self::Credentialed,
            false => Self::Anonymous,
        }
    }
}

fn credentials<'a>(
    policy: &Policy,
    headers: &'a HeaderMap,
) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
    (headers.iter()).filter(|(name, value)| says_who_asks(policy, name, value))
}

#[inline(always)]
fn says_who_asks(policy: &Policy, name: &HeaderName, value: &HeaderValue) -> bool {
    match policy.rfc9111 {
        true => name == AUTHORIZATION || policy.credential_headers.contains(name),
        false => value.is_sensitive() || is_credential(policy, name),
    }
}

/// A digest of the request's credentials, if it has any. The order of different fields is ignored.
pub(crate) fn credentials_digest(policy: &Policy, headers: &HeaderMap) -> Option<[u8; 32]> {
    let mut fields: SmallVec<[_; 4]> = credentials(policy, headers).collect();
    fields.first()?;
    fields.sort_by_key(|(name, _)| name.as_str());
    let mut hash = Sha256::new();
    for (name, value) in fields {
        // No name contains a colon, and no value a line break.
        for part in [name.as_ref(), &b":"[..], value.as_bytes(), b"\n"] {
            hash.update(part);
        }
    }
    Some(hash.finalize().into())
}

/// Whether any header might say who is asking.
#[cfg(feature = "tonic")]
pub(crate) fn has_credentials(policy: &Policy, headers: &HeaderMap) -> bool {
    let mut fields = headers.iter();
    fields.any(|(name, value)| value.is_sensitive() || is_credential(policy, name))
}

#[inline(always)]
pub(crate) fn is_credential(policy: &Policy, name: &HeaderName) -> bool {
    let by_its_name = match *name {
        COOKIE => true,
        // Most requests have these, so their names are not searched.
        HOST | USER_AGENT | ACCEPT | ACCEPT_ENCODING | ACCEPT_LANGUAGE | CONNECTION | REFERER => {
            false
        }
        _ => names_a_credential(name),
    };
    by_its_name || policy.credential_headers.contains(name)
}

#[inline(never)]
fn names_a_credential(name: &HeaderName) -> bool {
    const WORDS: [&[u8]; 6] = [
        b"auth", b"token", b"api-key", b"api_key", b"apikey", b"session",
    ];
    let text = name.as_str().as_bytes();
    let word_at = |at: usize| {
        matches!(text[at], b'a' | b't' | b's') && WORDS.iter().any(|w| text[at..].starts_with(w))
    };
    (0..text.len()).any(word_at)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::headers;

    #[test]
    fn the_standard_knows_only_authorization_as_a_credential() {
        let standard = Policy {
            rfc9111: true,
            ..Policy::default()
        };
        for line in ["cookie: a", "X-Auth-User: a", "x-apikey: a", "x-session: a"] {
            let of = |policy| audience(policy, &headers(line));
            assert_eq!(of(&standard), Audience::Anonymous);
            assert_eq!(
                audience(&Policy::default(), &headers(line)),
                Audience::Credentialed
            );
        }
        let bearer = headers("authorization: Bearer a");
        assert_eq!(audience(&standard, &bearer), Audience::Credentialed);
    }

    #[test]
    fn pragma_counts_only_without_cache_control() {
        let no_cache = |lines| {
            let fields = parse(&Policy::default(), &headers(lines));
            fields.unwrap().0.directives.no_cache
        };
        assert!(no_cache("pragma: No-Cache"));
        assert!(!no_cache("pragma: no-cache\ncache-control: max-age=9"));
        assert!(!no_cache("cache-control: max-age=9\npragma: no-cache"));
    }

    #[test]
    fn event_streams_and_garbled_directives_pass_the_cache_by() {
        let refusal = |lines| parse(&Policy::default(), &headers(lines)).err();
        assert_eq!(refusal("accept: text/html"), None);
        assert_eq!(
            refusal("accept: Text/Event-Stream"),
            Some(Reason::EventStream)
        );
        assert_eq!(refusal("cache-control: no store"), Some(Reason::Malformed));
    }
}
