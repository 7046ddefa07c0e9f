//! The cache key: every input that tells two responses apart, in one unambiguous byte string.

use std::sync::Arc;

use cache_core::__engine::Query;
use http::header::HOST;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::config::Config;
use crate::reason::Reason;
use crate::rules::url::{self, Target};
use crate::rules::vary::Selector;
use crate::tags;

/// A store gets a tag for each prefix of a path.
const MAX_SEGMENTS_IN_STORE: usize = 64;

/// The key of one entry.
#[derive(Clone, Hash, PartialEq, Eq)]
pub(crate) struct Key {
    /// The bytes of a [`Primary`].
    pub primary: Arc<[u8]>,
    pub variant: Option<Selector>,
}

/// A [`Key`] that borrows, and hashes the same.
#[derive(Clone, Copy, Hash)]
pub(crate) struct KeyRef<'a> {
    pub primary: &'a [u8],
    pub variant: Option<Selector>,
}

impl Query<Key> for KeyRef<'_> {
    fn matches(&self, key: &Key) -> bool {
        *self.primary == *key.primary && self.variant == key.variant
    }

    fn to_key(&self) -> Key {
        Key {
            primary: self.primary.into(),
            variant: self.variant,
        }
    }
}

impl Key {
    pub fn borrowed(&self) -> KeyRef<'_> {
        KeyRef {
            primary: &self.primary,
            variant: self.variant,
        }
    }

    pub fn with_variant(&self, variant: Option<Selector>) -> Self {
        Self {
            primary: Arc::clone(&self.primary),
            variant,
        }
    }

    pub fn host(&self) -> &str {
        self.url()[0].unwrap_or_default()
    }

    /// The tags that are known before the response: its path, and its exact URL.
    pub fn tags(&self) -> [String; 2] {
        let [host, path, query] = self.url();
        let path = path.unwrap_or_default();
        [
            path.to_owned(),
            tags::url(host.unwrap_or_default(), path, query),
        ]
    }

    /// A key with the same path and a URL that no request has.
    pub fn sibling(&self) -> Self {
        let [host, path, _] = self.url();
        let mut primary = Primary(SmallVec::new());
        for field in [host, path, Some("#")] {
            primary.text(field);
        }
        Self {
            primary: primary.as_bytes().into(),
            variant: None,
        }
    }

    /// Reads back the first three fields.
    fn url(&self) -> [Option<&str>; 3] {
        let mut rest = &*self.primary;
        std::array::from_fn(|_| {
            let (length, after) = rest.split_first_chunk()?;
            let length = u32::from_le_bytes(*length).checked_sub(1);
            let (field, after) = after.split_at_checked(length.unwrap_or(0) as usize)?;
            rest = after;
            length.and(str::from_utf8(field).ok())
        })
    }
}

/// The part of a key that the request alone decides, built on the stack. Each field is its
/// length plus one and then its bytes, or a zero if it is absent.
pub(crate) struct Primary(SmallVec<[u8; 256]>);

impl Primary {
    pub fn new(config: &Config, request: &Parts, partition: Option<&str>) -> Result<Self, Reason> {
        let whole = whole_uri(request);
        let target = target(whole, request.headers.get(HOST));
        let mut key = Self(SmallVec::new());
        key.text(Some(&url::host(target.scheme, target.authority)));
        key.text(Some(target.path));
        key.text(config.query.canonical(target.query).as_deref());
        key.text(target.scheme);
        key.text(target.authority.rsplit_once('@').map(|(user, _)| user));
        key.text(partition);

        // What the handler sees may have been rewritten on the way here.
        let seen = &request.uri;
        key.text(Some(seen.path()).filter(|&path| path != target.path));
        if seen.query() == target.query {
            key.field(None);
        } else {
            key.text(Some(
                &config.query.canonical(seen.query()).unwrap_or_default(),
            ));
        }
        // So may a `Host` that disagrees with the URL, or comes twice.
        let hosts = request.headers.get_all(HOST).into_iter();
        for other in hosts.filter(|&host| host != target.authority) {
            key.field(Some(other.as_bytes()));
        }
        key.field(None);
        key.headers(&config.key_headers, &request.headers);

        if key.0.len() > config.max_key_len {
            return Err(Reason::KeyTooLong);
        }
        if let Some(scope) = &config.scope {
            if target.path.matches('/').count() > MAX_SEGMENTS_IN_STORE {
                return Err(Reason::KeyTooLong);
            }
            key.field(Some(scope));
        }
        Ok(key)
    }

    pub fn headers(&mut self, names: &[HeaderName], headers: &HeaderMap) {
        for name in names {
            for line in headers.get_all(name) {
                self.field(Some(line.as_bytes()));
            }
            self.field(None);
        }
    }

    pub fn field(&mut self, field: Option<&[u8]>) {
        let length = field.map_or(0, |field| {
            u32::try_from(field.len() + 1).unwrap_or(u32::MAX)
        });
        self.0.extend_from_slice(&length.to_le_bytes());
        self.0.extend_from_slice(field.unwrap_or_default());
    }

    fn text(&mut self, field: Option<&str>) {
        self.field(field.map(str::as_bytes));
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// A digest of the options that decide who shares an entry. Layers that differ in them, as two
/// deployments may, must not read each other's entries from a store.
pub(crate) fn scope(config: &Config) -> [u8; 32] {
    let policy = &config.policy;
    let mut options = Primary(SmallVec::new());
    let modes = [policy.private, policy.rfc9111, config.partition.is_some()];
    options.field(Some(&modes.map(u8::from)));
    for names in [&config.key_headers, &policy.credential_headers] {
        names
            .iter()
            .for_each(|name| options.text(Some(name.as_str())));
        options.field(None);
    }
    for name in &config.query.ignored {
        options.text(Some(name));
    }
    Sha256::digest(options.as_bytes()).into()
}

/// The URI as the client sent it, before `Router::nest` took its prefix off.
pub(crate) fn whole_uri(request: &Parts) -> &Uri {
    // A handler that sends its request on to another host leaves the extension behind in it.
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(original)) = request.extensions.get()
        && original.authority() == request.uri.authority()
    {
        return original;
    }
    &request.uri
}

pub(crate) fn target<'a>(uri: &'a Uri, host: Option<&'a HeaderValue>) -> Target<'a> {
    let host = || host?.to_str().ok();
    let authority = uri.authority().map(|authority| authority.as_str());
    Target {
        scheme: uri.scheme_str(),
        authority: authority.or_else(host).unwrap_or_default(),
        path: uri.path(),
        query: uri.query(),
    }
}
