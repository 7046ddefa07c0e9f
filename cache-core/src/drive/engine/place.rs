//! Putting a value into memory: the part that loads, insertions and stores have in common.

use std::sync::Arc;

use super::Engine;
use crate::clock::Time;
use crate::local::dependencies::Dependent;
use crate::local::{Address, Entry, Flights, Lifetime, Removed, Tags};
use crate::protocol::CommitFacts;
use crate::query::CacheKey;
use crate::redact::Redacted;
use crate::stats::Eviction;

/// What is stored with a value.
pub(crate) struct Candidate {
    pub(crate) lifetime: Lifetime,
    pub(crate) tags: Tags,
    /// When its lifetime was decided.
    pub(crate) now: Time,
    pub(crate) role: Role,
}

/// What a value means to the tracked loads that read its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The origin's answer, which depends on what its load read.
    Loaded,
    /// The same, for one that the cache's policy does not keep. Its life of zero is not passed on.
    Declined,
    /// The store's record, or an insertion. Its tags say what it depends on.
    Given,
    /// It answers no read.
    Bookkeeping,
}

impl Candidate {
    #[inline]
    pub(crate) fn new(lifetime: Lifetime, tags: Tags, now: Time) -> Self {
        Self {
            lifetime,
            tags,
            now,
            role: Role::Given,
        }
    }
}

impl<K: CacheKey, V> Engine<K, V> {
    /// Stores the value, unless the protocol refuses it, and says whether it did.
    ///
    /// `check` runs under the shard's lock, and says what happened to the value's load. `notify`
    /// runs after the lock and before any listener, with the outcome and what `check` returned.
    #[inline(always)]
    pub(crate) fn place<R>(
        &self,
        (address, key, value): (Address, K, V),
        (candidate, dependent): (Candidate, Option<&Arc<Dependent>>),
        check: impl FnOnce(&mut Flights<K, V>, &K) -> (CommitFacts, R),
        notify: impl FnOnce(bool, R),
    ) -> bool {
        let (local, now) = (&self.local, candidate.now);
        let (lifetime, tags) = (&candidate.lifetime, candidate.tags);
        let extra = || tags.text_len() + dependent.map_or(0, |it| it.bytes());
        let weight = self.policy.weight(&key, &value, extra);
        let mut entry = Entry::new(key, value, address.hash, lifetime);
        entry.set_extras(lifetime, &self.policy.windows, tags, weight);
        if let Some(dependent) = dependent {
            entry.set_dependent(Arc::clone(dependent));
        }
        let (mut removed, mut refused) = (Removed::new(), None);
        let (checked, end) = local.memory.write(address.shard, |shard| {
            let (mut facts, checked) = check(&mut shard.flights, &entry.key);
            if let Some(time) = facts.trusted_until {
                let mut shorter = *lifetime;
                shorter.trust_until(time);
                entry.shorten(&shorter);
                entry.is_from_silence = facts.is_from_silence;
            }
            local.limit(&mut entry, now);
            if facts.marked_stale || !entry.is_fresh_at(now) {
                entry.mark_stale(now);
            }
            let end = shard.table.end_of_new(&entry, now);
            (facts.expired, facts.too_heavy) = (end <= now, !local.memory.admits(weight));
            match facts.refusal() {
                None => local
                    .memory
                    .insert(&mut shard.table, entry, [now, end], &mut removed),
                Some(refusal) => {
                    if refusal.outdates_previous() {
                        let old = shard.table.take(entry.hash, |old| *old == entry.key);
                        removed.extend(old.map(|old| (old, Eviction::Replaced)));
                    }
                    refused = Some((entry, refusal));
                }
            }
            (checked, end)
        });
        notify(refused.is_none(), checked);
        if let Some((entry, reason)) = &refused {
            tracing::debug!(cache = self.name(), key = %Redacted(&entry.key), ?reason, "not stored");
        } else {
            local.memory.trim(address.shard, &mut removed);
            local.expire_by(end);
        }
        local.dispose(removed.drain(..));
        refused.is_none()
    }
}
