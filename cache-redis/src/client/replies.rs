//! The cached replies, and how they are dropped.
//!
//! Each reply is tagged with the Redis keys that it depends on and the node that gave it. A load
//! has its tags before its command is sent, and invalidating a tag revokes the loads that carry it.
//! That is the placeholder which keeps a reply from outliving an invalidation that overtook it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use cache_core::__engine::{self, Engine};
use cache_core::{Cache, Outcome};
use redis::Value;

use super::key::CommandKey;
use crate::link::{Listener, NodeId};

/// A guess at what the engine spends on an entry and its place in the tag index.
const OVERHEAD: usize = 256;

/// What a [`TrackingClient`](crate::TrackingClient) and its clones have done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrackingStats {
    /// Reads answered from memory.
    pub hits: u64,
    /// Cacheable reads that went to the server.
    pub misses: u64,
    /// Reads that shared the reply to an identical one.
    pub coalesced: u64,
    /// Commands and pipelines that passed through.
    pub bypassed: u64,
    /// Changes to keys that the server reported.
    pub invalidations: u64,
    /// Times that all of a node's replies were dropped: it was lost, flushed or gave up slots.
    pub flushes: u64,
    /// Replies in memory now.
    pub entries: u64,
    /// Their estimated size.
    pub bytes: u64,
}

pub(super) struct Replies {
    cache: Cache<CommandKey, Value>,
    hasher: RandomState,
    invalidations: AtomicU64,
    flushes: AtomicU64,
}

impl Replies {
    pub fn new(cache: Cache<CommandKey, Value>) -> Self {
        let (invalidations, flushes) = Default::default();
        Self {
            cache,
            hasher: RandomState::new(),
            invalidations,
            flushes,
        }
    }

    #[inline]
    pub fn engine(&self) -> &Arc<Engine<CommandKey, Value>> {
        __engine::of(&self.cache)
    }

    /// Keys are bytes and tags are paths, so a hash stands in; a collision only drops too much.
    /// The leading NUL keeps both kinds of tag apart from those given to `cache_core::tagged`.
    pub fn key_tag(&self, key: &[u8]) -> String {
        format!("\0k{:x}", self.hasher.hash_one(key))
    }

    pub fn node_tag(node: NodeId) -> String {
        format!("\0n{}", node.0)
    }

    pub fn forget(&self, key: &[u8]) {
        self.cache.tagged(self.key_tag(key)).invalidate_local();
    }

    pub fn forget_all(&self) {
        self.cache.all().invalidate_local();
    }

    pub fn stats(&self) -> TrackingStats {
        let (invalidations, flushes) =
            (self.invalidations.load(Acquire), self.flushes.load(Acquire));
        let stats = self.cache.stats();
        TrackingStats {
            hits: stats.count(Outcome::Hit),
            misses: stats.count(Outcome::Miss),
            coalesced: stats.count(Outcome::Coalesced),
            bypassed: stats.count(Outcome::Bypass),
            invalidations,
            flushes,
            entries: stats.entries(),
            bytes: stats.bytes(),
        }
    }
}

impl Listener for Replies {
    fn changed(&self, key: &[u8]) {
        self.forget(key);
        self.invalidations.fetch_add(1, Release);
    }

    fn lost(&self, node: NodeId) {
        self.cache.tagged(Self::node_tag(node)).invalidate_local();
        self.flushes.fetch_add(1, Release);
    }
}

pub(super) fn weight(key: &CommandKey, reply: &Value) -> usize {
    OVERHEAD + key.len() + size(reply)
}

fn size(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::BulkString(bytes) => bytes.len(),
            Value::SimpleString(text) | Value::VerbatimString { text, .. } => text.len(),
            Value::Array(items) | Value::Set(items) => items.iter().map(size).sum(),
            Value::Map(pairs) => pairs
                .iter()
                .map(|(key, value)| size(key) + size(value))
                .sum(),
            Value::Attribute { data, .. } => size(data),
            _ => 0,
        }
}
