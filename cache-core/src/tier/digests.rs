//! The names that a store knows keys and tags by. How they are made is part of the stored format.
//!
//! A store can report only digests. So in a cache with a store, the tags of entries and loads are
//! digests too: of the key, of the cache, and of each tag and its prefixes.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::backend::{Digest, DigestFilter, Store};
use crate::local::{Selector, Tags};

/// In memory, a digest is a tag: one of these letters, then its hex.
const TAG_MARK: char = 't';
const KEY_MARK: char = 'k';

/// Each part comes after its length, so no two lists give the same bytes.
pub(super) fn of_parts(store: &dyn Store, parts: &[&[u8]]) -> Digest {
    let mut bytes = SmallVec::<[u8; 128]>::new();
    for part in parts {
        bytes.extend_from_slice(&(part.len() as u64).to_be_bytes());
        bytes.extend_from_slice(part);
    }
    store.digest(&bytes)
}

/// Whether anybody can work out the store's digests.
pub(crate) fn are_plain(store: &dyn Store) -> bool {
    store.digest(&[]) == Digest::sha256(&[])
}

/// Equal for stores that make the same digests.
pub(crate) fn scheme(store: &dyn Store) -> u64 {
    let digest = of_parts(store, &[b"scheme/1"]);
    u64::from_be_bytes(digest.as_bytes().as_chunks().0[0])
}

/// The key of the record that says how far the store has followed a bus.
pub(crate) fn of_log(store: &dyn Store, name: &str) -> Digest {
    of_parts(store, &[b"bus/1", name.as_bytes()])
}

pub(crate) fn of_cache(store: &dyn Store, name: &str) -> Digest {
    of_parts(store, &[b"cache/1", name.as_bytes()])
}

/// A tag on every lease and record of a cache that tracks dependencies.
pub(crate) fn of_tracking(store: &dyn Store) -> Digest {
    of_parts(store, &[b"tracking/1"])
}

/// The same in every cache, so that a process can invalidate what it has never loaded.
pub(crate) fn of_path(store: &dyn Store, path: &str) -> Digest {
    of_parts(store, &[b"tag/1", path.as_bytes()])
}

/// A store cannot match prefixes of digests, so each prefix gets its own.
pub(crate) fn of_paths(store: &dyn Store, tags: &Tags) -> Tags {
    let paths = tags.as_slice().iter().flat_map(|tag| {
        let prefixes = tag.match_indices('/').map(|(end, _)| &tag[..end]);
        prefixes.chain([&**tag])
    });
    paths.map(|path| as_tag(of_path(store, path))).collect()
}

pub(crate) fn as_tag(tag: Digest) -> Arc<str> {
    tag.write_hex(&mut [TAG_MARK as u8; 65]).into()
}

pub(super) fn as_key_tag(key: Digest) -> Arc<str> {
    key.write_hex(&mut [KEY_MARK as u8; 65]).into()
}

/// The reverse of [`as_tag`], in ascending order. It leaves out the key's own digest.
pub(crate) fn in_tags(tags: &Tags) -> Vec<Digest> {
    let digest = |tag: &Arc<str>| tag.strip_prefix(TAG_MARK)?.parse().ok();
    tags.as_slice().iter().filter_map(digest).collect()
}

/// The reverse of [`as_key_tag`].
pub(crate) fn key_in(tags: &Tags) -> Option<Digest> {
    let digest = |tag: &Arc<str>| tag.strip_prefix(KEY_MARK)?.parse().ok();
    tags.as_slice().iter().find_map(digest)
}

pub(crate) fn without_key(tags: &Tags) -> Tags {
    in_tags(tags).into_iter().map(as_tag).collect()
}

/// A record that was built from a key's value has that key's digest as a tag.
pub(crate) fn of_dependencies(read: &Tags) -> Tags {
    let tag = |tag: &Arc<str>| match tag.strip_prefix(KEY_MARK) {
        Some(key) => format!("{TAG_MARK}{key}").into(),
        None => Arc::clone(tag),
    };
    read.as_slice().iter().map(tag).collect()
}

pub(crate) fn select_tag(tag: Digest) -> Selector {
    Selector::Digest(as_tag(tag))
}

pub(crate) fn select_key(key: Digest) -> Selector {
    Selector::Key([as_key_tag(key), as_tag(key)])
}

/// The entries whose key, or one of whose tags, `filter` accepts.
pub(crate) fn select_where(filter: DigestFilter) -> Selector {
    Selector::Filter(Arc::new(move |tag| {
        let digest = tag.strip_prefix([TAG_MARK, KEY_MARK]);
        digest.is_some_and(|hex| hex.parse().is_ok_and(&*filter))
    }))
}
