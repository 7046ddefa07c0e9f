//! Tags are paths: selecting `station` covers `station` and `station/7`, but not `stations`.

mod index;

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use self::index::TagIndex;

/// The tags of an entry or a load: sorted, distinct, and without trailing slashes.
#[derive(Clone, Default)]
pub struct Tags(Option<Arc<[Arc<str>]>>);

impl Tags {
    /// No tags.
    pub const NONE: Self = Self(None);

    /// Normalises and collects `tags`.
    pub fn new(tags: impl IntoIterator<Item: AsRef<str>>) -> Self {
        tags.into_iter().map(|tag| path(tag.as_ref())).collect()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> &[Arc<str>] {
        self.0.as_deref().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn union(self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (_, None) => self,
            (None, _) => other.clone(),
            (Some(own), Some(others)) => Self::merged(own, others),
        }
    }

    #[inline(never)]
    fn merged(own: &[Arc<str>], others: &[Arc<str>]) -> Self {
        own.iter().chain(others).cloned().collect()
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        let own = self.as_slice().iter();
        own.filter(|tag| !other.contains(tag)).cloned().collect()
    }

    pub(crate) fn text_len(&self) -> usize {
        self.as_slice().iter().map(|tag| tag.len()).sum()
    }

    fn contains(&self, tag: &str) -> bool {
        let found = self.as_slice().binary_search_by(|own| (**own).cmp(tag));
        found.is_ok()
    }
}

impl FromIterator<Arc<str>> for Tags {
    fn from_iter<I: IntoIterator<Item = Arc<str>>>(paths: I) -> Self {
        let mut paths = SmallVec::<[_; 4]>::from_iter(paths);
        paths.sort_unstable();
        paths.dedup();
        Self((!paths.is_empty()).then(|| Arc::from(&paths[..])))
    }
}

impl fmt::Debug for Tags {
    /// Tags are made from keys, so their text is as private as a key's.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tags({})", self.as_slice().len())
    }
}

fn path(tag: &str) -> Arc<str> {
    tag.trim_end_matches('/').into()
}

/// Which entries an invalidation is about.
#[derive(Clone)]
pub(crate) enum Selector {
    All,
    Path {
        exact: Arc<str>,
        /// `exact` and a slash. Everything below sorts from here on, without gaps.
        below: Arc<str>,
    },
    /// A tag as a store knows it. Only caches with a store have such tags.
    Digest(Arc<str>),
    /// A key as a store knows it, and as the tag of the records that were built from its value.
    Key([Arc<str>; 2]),
    /// Whatever one of these covers. Each has an [`exact`](Self::exact) tag.
    Any(Arc<[Selector]>),
    /// Whatever has a tag that this accepts. No index helps with that.
    Filter(Arc<dyn Fn(&str) -> bool + Send + Sync>),
}

impl Selector {
    pub(crate) fn path(tag: &str) -> Self {
        let exact = path(tag);
        let below = format!("{exact}/").into();
        Self::Path { exact, below }
    }

    pub(crate) fn any(selectors: impl IntoIterator<Item = Self>) -> Self {
        match <[Self; 1]>::try_from(Vec::from_iter(selectors)) {
            Ok([only]) => only,
            Err(selectors) => Self::Any(selectors.into()),
        }
    }

    /// The reverse of [`any`](Self::any).
    pub(crate) fn parts(&self) -> &[Self] {
        match self {
            Self::Any(parts) => parts,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn covers(&self, tags: &Tags) -> bool {
        let (exact, below) = match self {
            Self::All => return true,
            Self::Digest(exact) => return tags.contains(exact),
            Self::Key(both) => return both.iter().any(|it| tags.contains(it)),
            Self::Any(parts) => return parts.iter().any(|it| it.covers(tags)),
            Self::Filter(accepts) => return tags.as_slice().iter().any(|it| accepts(it)),
            Self::Path { exact, below } => (exact, below),
        };
        let sorted = tags.as_slice();
        let first_below = sorted.get(sorted.partition_point(|tag| tag < below));
        tags.contains(exact) || first_below.is_some_and(|tag| tag.starts_with(&**below))
    }

    /// The one tag that it names.
    pub(crate) fn exact(&self) -> Option<&str> {
        match self {
            Self::All | Self::Any(_) | Self::Filter(_) => None,
            Self::Path { exact, .. } | Self::Digest(exact) | Self::Key([exact, _]) => Some(exact),
        }
    }

    pub(crate) fn text_len(&self) -> usize {
        match self {
            Self::All | Self::Filter(_) => 0,
            Self::Any(parts) => parts.iter().map(Self::text_len).sum(),
            Self::Digest(exact) => exact.len(),
            Self::Key([key, tag]) => key.len() + tag.len(),
            Self::Path { exact, below } => exact.len() + below.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_selectors_weigh_their_text() {
        assert!(Tags::new([""; 0]).is_empty());
        assert_eq!(Tags::new(["ab/", "cde", "ab"]).text_len(), 5);
        assert_eq!(Selector::path("abc").text_len(), "abc".len() + "abc/".len());
    }
}
