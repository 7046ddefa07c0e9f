//! The cache key: every input that tells two responses apart, in one unambiguous byte string.

use std::sync::Arc;

use cache_core::__engine::{Label, Query};
use http::header::{CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_TYPE, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::config::Config;
use crate::reason::Reason;
use crate::rules::request::credentials_digest;
use crate::rules::url::{self, QueryRules, Spelling, Target};
use crate::rules::vary::Selector;
use crate::tags;

/// A store gets a tag for each prefix of a path.
const MAX_SEGMENTS_IN_STORE: usize = 64;

const ON_STACK: usize = 256;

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
        Key::new(self.primary, self.variant)
    }
}

impl Key {
    pub fn new(primary: impl Into<Arc<[u8]>>, variant: Option<Selector>) -> Self {
        let primary = primary.into();
        Self { primary, variant }
    }

    pub fn borrowed(&self) -> KeyRef<'_> {
        let (primary, variant) = (&*self.primary, self.variant);
        KeyRef { primary, variant }
    }

    pub fn with_variant(&self, variant: Option<Selector>) -> Self {
        Self::new(Arc::clone(&self.primary), variant)
    }

    pub fn host(&self) -> &str {
        self.url()[0].unwrap_or_default()
    }

    pub fn path(&self) -> &str {
        self.url()[1].unwrap_or_default()
    }

    /// The tags that are known before the response: its path, and its exact URL.
    pub fn tags(&self, rules: &QueryRules) -> [String; 2] {
        let [host, path, query] = self.url();
        let (host, path) = (host.unwrap_or_default(), path.unwrap_or_default());
        let query = rules.for_tag(query);
        [path.to_owned(), tags::url(host, path, query.as_deref())]
    }

    /// A key with the same path and a URL that no request has.
    pub fn path_only(&self) -> Self {
        let [host, path, _] = self.url();
        let mut primary = Primary::empty();
        for field in [host, path, Some("#")] {
            primary.text(field);
        }
        Self::new(primary.as_bytes(), None)
    }

    /// Reads back the first three fields.
    pub fn url(&self) -> [Option<&str>; 3] {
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
pub(crate) struct Primary {
    /// Zeros from `len` on, so that an absent field writes nothing.
    bytes: SmallVec<[u8; ON_STACK]>,
    len: usize,
}

impl Primary {
    #[inline]
    pub fn empty() -> Self {
        Self {
            bytes: SmallVec::from_buf([0; ON_STACK]),
            len: 0,
        }
    }

    /// Fills an empty key in place, since it is too large to move about.
    pub fn fill(
        &mut self,
        config: &Config,
        request: &Parts,
        scope: Option<&str>,
        partition: Option<&str>,
    ) -> Result<Spelling, Reason> {
        let mut hosts = request.headers.get_all(HOST).into_iter();
        let first_host = hosts.next();
        let whole = whole_uri(request);
        let target = target(whole, first_host);
        let (user, host) = url::user_and_host(target.scheme, target.authority);
        let query = config.query.canonical(target.query);
        self.text(Some(&host));
        self.text(Some(target.path));
        self.text(query.as_deref());
        self.text(target.scheme);
        self.text(user);
        self.text(partition);

        // What the handler sees may have been rewritten on the way here.
        let seen = &request.uri;
        let is_other = !std::ptr::eq(seen, whole);
        self.text((is_other && seen.path() != target.path).then(|| seen.path()));
        let rewritten = || config.query.canonical(seen.query()).unwrap_or_default();
        self.text(
            (is_other && seen.query() != target.query)
                .then(rewritten)
                .as_deref(),
        );
        // The handler may also read a `Host` that disagrees with the URL, or comes twice.
        let is_authority = |host: &HeaderValue| {
            std::ptr::eq(host.as_bytes(), target.authority.as_bytes()) || host == target.authority
        };
        for other in first_host
            .into_iter()
            .chain(hosts)
            .filter(|it| !is_authority(it))
        {
            self.field(Some(other.as_bytes()));
        }
        self.field(None);
        self.headers(&config.key_headers, &request.headers);
        if scope.is_some() {
            // No header contains a NUL, so no other field can pass for this mark or those below.
            self.text(Some("\0scope"));
            self.text(scope);
        }

        if self.len > config.max_key_len {
            return Err(Reason::KeyTooLong);
        }
        // A private cache may outlive a login. A partition has named the user already.
        if config.policy.private
            && partition.is_none()
            && let Some(digest) = credentials_digest(&config.policy, &request.headers)
        {
            self.text(Some("\0credentials"));
            self.field(Some(&digest));
        }
        if let Some(sharing) = &config.sharing {
            if target.path.matches('/').count() > MAX_SEGMENTS_IN_STORE {
                return Err(Reason::KeyTooLong);
            }
            self.field(Some(sharing));
        }
        Ok(target.spelling(&host, query.as_deref()))
    }

    /// Adds the method of a POST or a QUERY, and the fields that say how to read its body.
    pub fn content(&mut self, request: &Parts) {
        self.text(Some("\0content"));
        self.text(Some(request.method.as_str()));
        for line in request.headers.get_all(CONTENT_TYPE) {
            // A parameter's value, such as a boundary, may differ in letter case alone.
            let line = line.as_bytes();
            let end = line.iter().position(|&byte| byte == b';');
            let (media_type, rest) = line.split_at(end.unwrap_or(line.len()));
            self.field(Some(&media_type.trim_ascii().to_ascii_lowercase()));
            self.field(rest.get(1..).map(<[u8]>::trim_ascii));
        }
        self.field(None);
        self.headers(&[CONTENT_ENCODING, CONTENT_LANGUAGE], &request.headers);
    }

    pub fn headers(&mut self, names: &[HeaderName], headers: &HeaderMap) {
        for name in names {
            for line in headers.get_all(name) {
                self.field(Some(line.as_bytes()));
            }
            self.field(None);
        }
    }

    #[inline(always)]
    pub fn field(&mut self, field: Option<&[u8]>) {
        let start = self.len;
        self.len += size_of::<u32>() + field.map_or(0, <[u8]>::len);
        if self.len > self.bytes.len() {
            self.grow();
        }
        if let Some(field) = field {
            let length = u32::try_from(field.len() + 1).unwrap_or(u32::MAX);
            let (prefix, rest) = self.bytes[start..self.len].split_at_mut(size_of::<u32>());
            prefix.copy_from_slice(&length.to_le_bytes());
            rest.copy_from_slice(field);
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.bytes.resize(self.len + ON_STACK, 0);
    }

    #[inline(always)]
    fn text(&mut self, field: Option<&str>) {
        self.field(field.map(str::as_bytes));
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// A digest of the options that decide who shares an entry. Layers that differ in them, as two
/// deployments may, must not read each other's entries from a store.
pub(crate) fn sharing(config: &Config) -> [u8; 32] {
    let policy = &config.policy;
    let mut options = Primary::empty();
    let modes = [policy.private, policy.rfc9111, config.partition.is_some()];
    options.field(Some(&modes.map(u8::from)));
    for names in [&config.key_headers, &policy.credential_headers] {
        for name in names {
            options.text(Some(name.as_str()));
        }
        options.field(None);
    }
    for name in &config.query.ignored {
        options.text(Some(name));
    }
    if let Some(cdn) = &config.cdn {
        // An entry has its CDN's tags among its headers.
        options.field(None);
        options.text(Some(cdn.header.as_str()));
        options.text(Some(&cdn.tag(&Label::AnyChange)));
    }
    Sha256::digest(options.as_bytes()).into()
}

/// The URI as the client sent it, before `Router::nest` took its prefix off.
#[inline]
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

#[inline]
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
