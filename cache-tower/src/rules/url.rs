//! When two URLs name the same thing (RFC 3986 sections 5 and 6).
//!
//! Nothing is percent-decoded: `%FF` and `%FE` are different bytes, and only the origin knows
//! whether `%2F` is a slash.

use std::borrow::Cow;

use http::{HeaderValue, Uri};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

/// Query parameters that only tell an analytics service where a visitor came from.
pub(crate) const TRACKING_PARAMS: [&str; 16] = [
    "utm_*",
    "gclid",
    "gclsrc",
    "dclid",
    "gbraid",
    "wbraid",
    "gad_source",
    "fbclid",
    "igshid",
    "msclkid",
    "twclid",
    "ttclid",
    "yclid",
    "mc_cid",
    "mc_eid",
    "_ga",
];

/// The host in lower case with its port, unless that is the scheme's default.
pub(crate) fn host<'a>(scheme: Option<&str>, authority: &'a str) -> Cow<'a, str> {
    user_and_host(scheme, authority).1
}

/// The user name before an `@`, and the [`host`].
#[inline]
pub(crate) fn user_and_host<'a>(
    scheme: Option<&str>,
    authority: &'a str,
) -> (Option<&'a str>, Cow<'a, str>) {
    let without_default_port = |host: &'a str| match scheme {
        Some("https") => host.strip_suffix(":443").unwrap_or(host),
        _ => host.strip_suffix(":80").unwrap_or(host),
    };
    if !(authority.bytes()).any(|byte| matches!(byte, b'@'..=b'Z')) {
        return (None, without_default_port(authority).into());
    }
    let split = authority.rsplit_once('@');
    let (user, host) = split.map_or((None, authority), |(user, host)| (Some(user), host));
    (user, without_default_port(host).to_ascii_lowercase().into())
}

/// How a query becomes part of a key.
#[derive(Clone, Debug, Default)]
pub(crate) struct QueryRules {
    pub keep_order: bool,
    /// Names to leave out. One that ends in `*` is a prefix.
    pub ignored: Vec<String>,
}

impl QueryRules {
    /// The query in a key. It is sorted only if its order is unlikely to mean anything.
    #[inline]
    pub fn canonical<'a>(&self, query: Option<&'a str>) -> Option<Cow<'a, str>> {
        self.rewrite(query?, order_is_insignificant)
    }

    /// The query in a tag. It is always sorted, so that a write drops every order of its URL.
    pub fn for_tag<'a>(&self, query: Option<&'a str>) -> Option<Cow<'a, str>> {
        self.rewrite(query?, |_| true)
    }

    fn rewrite<'a>(&self, query: &'a str, may_sort: fn(&[&str]) -> bool) -> Option<Cow<'a, str>> {
        if self.ignored.is_empty() && (self.keep_order || !query.contains('&')) {
            return Some(query.into());
        }
        // Some servers split at `;` too, and would find another parameter in an ignored one.
        let kept = |param: &&str| !self.ignores(name(param)) || param.contains(';');
        let params = || query.split('&');
        let in_order = self.keep_order || params().map(name).is_sorted();
        if in_order && params().all(|param| kept(&param)) {
            return Some(query.into());
        }
        let mut params: SmallVec<[&str; 16]> = params().filter(kept).collect();
        if !in_order && may_sort(&params) {
            params.sort_by_key(|param| name(param));
        }
        (!params.is_empty()).then(|| params.join("&").into())
    }

    fn ignores(&self, name: &str) -> bool {
        let matches = |ignored: &String| match ignored.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == ignored,
        };
        self.ignored.iter().any(matches)
    }
}

fn name(param: &str) -> &str {
    param.split_once('=').map_or(param, |(name, _)| name)
}

/// Whether servers read these parameters as a map from different names to values.
///
/// Order matters in a list (`?a.js&b.js`), in nested names (`sort[date]`), and between names that a
/// server takes for one: after decoding, in another letter case, or in PHP with `.` for `_`.
fn order_is_insignificant(params: &[&str]) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~$:".contains(&byte);
    let is_pair = |param: &&str| param.contains('=') && !param.contains(';');
    let mut names: SmallVec<[&str; 16]> = params.iter().map(|param| name(param)).collect();
    if !params.iter().all(is_pair) || !names.iter().all(|name| name.bytes().all(is_plain)) {
        return false;
    }
    names.sort_unstable_by(|a, b| folded(a).cmp(folded(b)));
    names.is_sorted_by(|a, b| a == b || folded(a).ne(folded(b)))
}

fn folded(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| match byte {
        b'.' => b'_',
        _ => byte.to_ascii_lowercase(),
    })
}

/// A digest of a URL as it was sent. `None` if its key has it unchanged.
pub(crate) type Spelling = Option<[u8; 32]>;

pub(crate) type PathAndQuery = (String, Option<String>);

/// The URL of a request.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    /// An HTTP/1 server is not told the scheme.
    pub scheme: Option<&'a str>,
    pub authority: &'a str,
    pub path: &'a str,
    pub query: Option<&'a str>,
}

impl Target<'_> {
    /// How this URL differs from the `host` and `query` in its key.
    #[inline]
    pub fn spelling(&self, host: &str, query: Option<&str>) -> Spelling {
        (host != self.authority || query != self.query).then(|| {
            let hash = Sha256::new().chain_update(self.authority);
            let hash = hash.chain_update(self.query.map_or("\n", |_| "\n?"));
            hash.chain_update(self.query.unwrap_or_default())
                .finalize()
                .into()
        })
    }

    /// Whether a `Location` names this URL. Without a scheme here, it may have any.
    pub fn is_named_by(&self, reference: &HeaderValue) -> bool {
        let resolved = reference.to_str().ok().and_then(|it| self.resolve(it));
        resolved.is_some_and(|(path, query)| path == self.path && query.as_deref() == self.query)
    }

    /// The path and query that a `Location` names, unless it is on another origin.
    pub fn resolve(&self, reference: &str) -> Option<PathAndQuery> {
        let reference = reference.trim().split('#').next()?;
        let mut halves = reference.splitn(2, '?');
        let (path, query) = (halves.next()?, halves.next());
        let has_scheme = path.split('/').next()?.contains(':');
        let path = if path.starts_with("//") {
            self.path_if_same_origin(&format!("{}:{path}", self.scheme.unwrap_or("http")))?
        } else if has_scheme {
            self.path_if_same_origin(path)?
        } else if path.is_empty() {
            let query = query.or(self.query).map(str::to_owned);
            return Some((self.path.to_owned(), query));
        } else if path.starts_with('/') {
            path.to_owned()
        } else {
            format!("{}/{path}", self.path.rsplit_once('/')?.0)
        };
        Some((remove_dot_segments(&path), query.map(str::to_owned)))
    }

    fn path_if_same_origin(&self, url: &str) -> Option<String> {
        let url: Uri = url.parse().ok()?;
        let scheme = url.scheme_str();
        let same = self.scheme.is_none_or(|ours| Some(ours) == scheme)
            && host(scheme, url.authority()?.as_str()) == host(scheme, self.authority);
        same.then(|| url.path().to_owned())
    }
}

fn remove_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    format!("/{}", kept.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_sorted_by_name_and_repeats_keep_their_order() {
        let rules = QueryRules {
            keep_order: false,
            ignored: vec!["utm_*".into(), "ref".into()],
        };
        let canonical = |query| rules.canonical(Some(query));
        assert_eq!(
            canonical("b=2&utm_x=1&a=9&refs=%FF&a=1&ref").unwrap(),
            "a=9&a=1&b=2&refs=%FF"
        );
        assert_eq!(canonical("utm_source=mail"), None);
        assert!(matches!(canonical("a=1&b=2"), Some(Cow::Borrowed(_))));
    }

    #[test]
    fn references_resolve_within_the_origin() {
        let base = Target {
            scheme: Some("https"),
            authority: "shop.test",
            path: "/a/b/c",
            query: Some("q"),
        };
        let resolve = |reference| {
            let (path, query) = base.resolve(reference)?;
            Some(query.map_or(path.clone(), |query| format!("{path}?{query}")))
        };
        for (reference, expected) in [
            ("d", "/a/b/d"),
            ("./d/.", "/a/b/d/"),
            ("..", "/a/"),
            ("../d?x=a:b#top", "/a/d?x=a:b"),
            ("../../../..", "/"),
            ("", "/a/b/c?q"),
            ("?r", "/a/b/c?r"),
            ("//shop.test/d", "/d"),
            ("HTTPS://Shop.Test:443", "/"),
        ] {
            assert_eq!(resolve(reference).as_deref(), Some(expected), "{reference}");
        }
        for foreign in [
            "http://shop.test/d",
            "//other.test/d",
            "https://shop.test:8/d",
            "urn:x",
        ] {
            assert_eq!(resolve(foreign), None, "{foreign}");
        }
    }
}
