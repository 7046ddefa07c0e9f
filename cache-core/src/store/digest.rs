//! The names that a store knows keys and tags by. They are part of the stored format.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::Store;
use crate::error::StoreError;
use crate::tags::Tags;

/// In memory, a digest is a tag: one of these letters, then its hex.
const TAG_MARK: char = 't';
const KEY_MARK: char = 'k';

/// What a store sees of a key or a tag. `Display` and `FromStr` use lower-case hex.
///
/// `Debug` hides it, because a plain digest of a guessable key gives the key away.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// A digest that was stored as bytes.
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The digest's bytes.
    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(super) fn sha256(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Each part comes after its length, so no two lists give the same bytes.
    pub(super) fn of_parts(store: &dyn Store, parts: &[&[u8]]) -> Self {
        let mut bytes = Vec::new();
        for part in parts {
            bytes.extend((part.len() as u64).to_be_bytes());
            bytes.extend(*part);
        }
        store.digest(&bytes)
    }

    /// The same in every cache, so that a process can invalidate what it has never loaded.
    pub(crate) fn of_tag(store: &dyn Store, path: &str) -> Self {
        Self::of_parts(store, &[b"tag/1", path.as_bytes()])
    }

    pub(crate) fn as_tag(self) -> Arc<str> {
        format!("{TAG_MARK}{self}").into()
    }

    pub(crate) fn as_key_tag(self) -> Arc<str> {
        format!("{KEY_MARK}{self}").into()
    }

    /// The reverse of [`as_tag`](Self::as_tag), in ascending order.
    pub(crate) fn of_tags(tags: &Tags) -> impl Iterator<Item = Self> {
        (tags.as_slice().iter()).filter_map(|tag| tag.strip_prefix(TAG_MARK)?.parse().ok())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Digest {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).map_err(StoreError::new)?;
        Ok(Self(bytes))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digest({})", crate::redact::Redacted(self))
    }
}
