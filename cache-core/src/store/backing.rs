//! One cache's place in a store.

use std::any::TypeId;
use std::sync::Arc;

use super::{Digest, Store};
use crate::error::{ConfigError, StoreError};
use crate::group::{Clearing, Group, Reach};
use crate::tags::{Effect, Selector, Tags};

pub(crate) struct Backing {
    pub(crate) store: Arc<dyn Store>,
    /// A tag on every entry of the cache, in every version, for `all()`.
    pub(crate) cache: Digest,
    name: Arc<str>,
    version: u32,
}

/// Plain functions, so that only `CacheBuilder::store` needs serde's bounds.
pub(crate) struct Codec<K, V> {
    pub(super) encode_key: fn(&K) -> Result<Vec<u8>, StoreError>,
    pub(super) encode: fn(&V, &mut Vec<u8>) -> Result<(), StoreError>,
    pub(super) decode: fn(&[u8]) -> Option<V>,
}

pub(crate) struct Tier<K, V> {
    pub(crate) backing: Backing,
    pub(crate) codec: Codec<K, V>,
}

impl Backing {
    /// `types` is that of the cache to be built.
    pub(crate) fn new(
        store: Arc<dyn Store>,
        name: Arc<str>,
        version: u32,
        types: TypeId,
    ) -> Result<Self, ConfigError> {
        let cache = Digest::of_parts(&*store, &[b"cache/1", name.as_bytes()]);
        let backing = Self {
            store,
            cache,
            name,
            version,
        };
        let same_entries = |other: &Self| other.cache == cache && other.version == version;
        let others = backing.group().members();
        if (others.iter())
            .any(|other| other.backing().is_some_and(same_entries) && other.types() != types)
        {
            let problem = format!(
                "{:?} belongs to a cache of other types on this store",
                backing.name
            );
            return Err(ConfigError::new("name", problem));
        }
        Ok(backing)
    }

    pub(crate) fn group(&self) -> &Arc<Group> {
        &self.store.subscribers().0
    }

    /// A store cannot match prefixes of digests, so each prefix gets its own.
    pub(crate) fn digest_tags(&self, tags: &Tags) -> Tags {
        let paths = tags.as_slice().iter().flat_map(|tag| {
            let prefixes = tag.match_indices('/').map(|(end, _)| &tag[..end]);
            prefixes.chain([&**tag])
        });
        paths
            .map(|path| Digest::of_tag(&*self.store, path).as_tag())
            .collect()
    }

    pub(crate) fn clear_key(&self, key: Digest) -> Clearing {
        let selector = Selector::Digest(key.as_key_tag());
        Reach::Group(Arc::clone(self.group())).clear(selector, Effect::Invalidate)
    }
}

impl<K, V> Tier<K, V> {
    pub(crate) fn key_digest(&self, key: &K) -> Result<Digest, StoreError> {
        let Backing {
            store,
            name,
            version,
            ..
        } = &self.backing;
        let key = (self.codec.encode_key)(key)?;
        Ok(Digest::of_parts(
            &**store,
            &[b"key/1", name.as_bytes(), &version.to_be_bytes(), &key],
        ))
    }
}
