//! Putting a value into memory: the part that loads, insertions and stores have in common.

use super::{Engine, News};
use crate::clock::Time;
use crate::life::Life;
use crate::memory::{Address, Entry, Label, Removed};
use crate::outcome::Eviction;
use crate::query::{CacheKey, CacheValue};
use crate::redact::Redacted;
use crate::tags::Tags;

/// Why a value was not stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// An invalidation overlapped its load.
    Invalidated,
    /// A load that began later has answered.
    Superseded,
    /// Its TTL and windows are over, or zero, or `store_if` said no.
    NoLife,
    /// It is heavier than the whole cache.
    TooHeavy,
    /// The store did not take it, so other processes' invalidations would not reach it.
    NotInStore,
}

/// What is left to do once the flights lock is gone.
#[must_use]
pub(super) struct Placed<K, V> {
    address: Address,
    end: Time,
    removed: Removed<K, V>,
    refused: Option<(K, V, Refusal)>,
}

impl<K, V> Placed<K, V> {
    pub(super) fn is_stored(&self) -> bool {
        self.refused.is_none()
    }
}

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// Stores `value` in place of the key's value and of its loads in flight.
    pub(crate) fn insert(&self, key: K, value: V) {
        let address = self.address(&key);
        let allowance = self.policy.allow(&key, &value);
        let now = self.time.now();
        let life = allowance.life(now, now);
        let label = self.label(
            &key,
            &value,
            life,
            self.own_tags(&key).union(&allowance.tags),
        );

        let mut flights = self.flights[address.shard].lock();
        if let Some(id) = flights.find(address.hash, |other| *other == key) {
            flights.revoke(id);
        }
        let placed = self.place(address, (key, value), label, now, None);
        drop(flights);
        self.watchers.tell(
            address.hash,
            News {
                stored: placed.is_stored(),
                ..News::INVALIDATED
            },
        );
        self.tidy(placed);
    }

    /// Runs the weigher, so no lock may be held.
    #[inline]
    pub(super) fn label(&self, key: &K, value: &V, life: Life, tags: Tags) -> Label {
        let weight = self.policy.weight(key, value, &tags);
        Label { life, tags, weight }
    }

    /// The shard's flights lock must be held. Pass the result to [`tidy`](Self::tidy).
    #[inline]
    pub(super) fn place(
        &self,
        address: Address,
        (key, value): (K, V),
        label: Label,
        now: Time,
        refusal: Option<Refusal>,
    ) -> Placed<K, V> {
        let mut placed = Placed {
            address,
            end: label.life.end(),
            removed: Removed::new(),
            refused: None,
        };
        let refusal = refusal
            .or((placed.end <= now).then_some(Refusal::NoLife))
            .or((!self.memory.admits(label.weight)).then_some(Refusal::TooHeavy));
        let Some(refusal) = refusal else {
            let is_stale = label.life.fresh_until <= now;
            let mut entry = Entry::new(key, value, address.hash, label, &self.policy.windows);
            if is_stale {
                entry.mark_stale(now);
            }
            self.memory
                .insert(address.shard, entry, &mut placed.removed);
            return placed;
        };
        if !matches!(refusal, Refusal::Invalidated | Refusal::Superseded) {
            // There is a newer answer, so the old one may not be served in its place.
            (placed.removed).extend(self.take(address, |old| *old == key, Eviction::Replaced));
        }
        placed.refused = Some((key, value, refusal));
        placed
    }

    /// No lock may be held.
    #[inline]
    pub(super) fn tidy(&self, mut placed: Placed<K, V>) {
        if let Some((key, _, reason)) = &placed.refused {
            tracing::debug!(cache = &*self.name, key = %Redacted(key), ?reason, "not stored");
        } else {
            self.memory.trim(placed.address.shard, &mut placed.removed);
            self.expire_by(placed.end);
        }
        self.dispose(placed.removed);
    }
}
