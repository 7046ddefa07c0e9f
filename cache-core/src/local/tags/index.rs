use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;

use super::{Selector, Tags};

type Pair<Id> = (Name, Id);

/// From tags to whatever carries them. The tags under a path are adjacent, so a selection costs
/// two searches and then one step for each match.
#[derive(Default)]
pub(crate) struct TagIndex<Id> {
    pairs: BTreeSet<Pair<Id>>,
    /// Those that everything has, so that listing them would tell nothing.
    common: Tags,
}

/// `Id::default()` must be the least id.
impl<Id: Copy + Default + Ord> TagIndex<Id> {
    pub(crate) fn new(common: Tags) -> Self {
        let pairs = BTreeSet::new();
        Self { pairs, common }
    }

    pub(crate) fn common(&self) -> Tags {
        self.common.clone()
    }

    #[inline]
    pub(crate) fn insert(&mut self, tags: &Tags, id: Id) {
        if !tags.is_empty() {
            self.change(tags, id, |pairs, pair| _ = pairs.insert(pair));
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, tags: &Tags, id: Id) {
        if !tags.is_empty() {
            self.change(tags, id, |pairs, pair| _ = pairs.remove(&pair));
        }
    }

    #[inline(never)]
    fn change(&mut self, tags: &Tags, id: Id, change: fn(&mut BTreeSet<Pair<Id>>, Pair<Id>)) {
        for tag in tags.as_slice() {
            if !self.common.as_slice().contains(tag) {
                change(&mut self.pairs, (Name::of(tag), id));
            }
        }
    }

    /// An id comes once for each of its tags that matches. `None` stands for all ids, with tags or
    /// without.
    pub(crate) fn select(&self, selector: &Selector) -> Option<Vec<Id>> {
        if !self.common.is_empty() && selector.covers(&self.common) {
            return None;
        }
        let from = |start: &Arc<str>| self.pairs.range((Name::of(start), Id::default())..);
        let (exact, below) = match selector {
            Selector::All => return None,
            Selector::Any(parts) => {
                let each = parts.iter().map(|part| self.select(part));
                return each.collect::<Option<Vec<_>>>().map(|ids| ids.concat());
            }
            Selector::Filter(accepts) => {
                let accepted = self.pairs.iter().filter(|(tag, _)| accepts(&tag.0));
                return Some(accepted.map(|&(_, id)| id).collect());
            }
            Selector::Digest(exact) => (slice::from_ref(exact), None),
            Selector::Key(both) => (&both[..], None),
            Selector::Path { exact, below } => (slice::from_ref(exact), Some(below)),
        };
        let at =
            (exact.iter()).flat_map(|exact| from(exact).take_while(move |it| it.0.0 == *exact));
        let under = below
            .into_iter()
            .flat_map(|below| from(below).take_while(|(tag, _)| tag.0.starts_with(&**below)));
        Some(at.chain(under).map(|&(_, id)| id).collect())
    }
}

/// A tag that is not compared with itself byte by byte. Many entries share one allocation.
#[derive(PartialEq, Eq)]
struct Name(Arc<str>);

impl Name {
    fn of(tag: &Arc<str>) -> Self {
        Self(Arc::clone(tag))
    }
}

impl Ord for Name {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (own, other) = (self.0.as_bytes(), other.0.as_bytes());
        if std::ptr::eq(own, other) {
            return Ordering::Equal;
        }
        // Digests differ early, which saves a call.
        match own.first_chunk().zip(other.first_chunk()) {
            Some((a, b)) if a != b => u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b)),
            _ => own.cmp(other),
        }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_tag_takes_no_room_and_selects_everything() {
        let mut index = TagIndex::new(Tags::new(["all"]));
        index.insert(&Tags::new(["all", "one"]), 7);
        assert_eq!(index.pairs.len(), 1);
        assert_eq!(index.select(&Selector::path("one")), Some(vec![7]));
        assert_eq!(index.select(&Selector::Digest("all".into())), None);
    }
}
