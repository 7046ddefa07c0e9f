//! The engine's dealings with a store.
//!
//! Invariants:
//! - Memory keeps only what the store has too, since only that hears of other processes' changes.
//! - The tags of entries and loads are digests: of the key, of the cache, and of each tag and its
//!   prefixes. That is all that a store knows, and all that it can push.
//! - A store that fails is a miss. The error is counted and logged.

mod consult;
mod persist;

use std::borrow::Cow;

pub use self::consult::Consulted;
use super::Engine;
use crate::store::{Digest, Lease};
use crate::tags::{Selector, Tags};

/// How far a load has come with the store.
pub(super) enum InStore {
    Unasked {
        rejected: Option<u64>,
    },
    /// Without a lease, the value cannot be kept.
    Asked(Option<Lease>),
}

impl<K, V> Engine<K, V> {
    /// Whether loads must [`consult`](Load::consult) and [`save`](Load::save).
    #[inline]
    pub fn has_store(&self) -> bool {
        self.tier.is_some()
    }

    pub(super) fn translate<'a>(&self, selector: &'a Selector) -> Cow<'a, Selector> {
        match (&self.tier, selector) {
            (Some(tier), Selector::Path { exact, .. }) => Cow::Owned(Selector::Digest(
                Digest::of_tag(&*tier.backing.store, exact).as_tag(),
            )),
            _ => Cow::Borrowed(selector),
        }
    }

    #[inline]
    pub(super) fn translate_tags(&self, tags: Tags) -> Tags {
        match &self.tier {
            Some(tier) => tier.backing.digest_tags(&tags),
            None => tags,
        }
    }

    /// The tags that follow from the key alone.
    #[inline]
    pub(crate) fn own_tags(&self, key: &K) -> Tags {
        let tags = self.translate_tags(self.policy.tags_of_key(key));
        let Some(tier) = &self.tier else {
            return tags;
        };
        let key_tag = tier.key_digest(key).ok().map(Digest::as_key_tag);
        tags.union(
            &key_tag
                .into_iter()
                .chain([tier.backing.cache.as_tag()])
                .collect(),
        )
    }

    pub(super) fn without_key_digest(&self, tags: &Tags) -> Tags {
        match &self.tier {
            Some(_) => Digest::of_tags(tags).map(Digest::as_tag).collect(),
            None => tags.clone(),
        }
    }
}
