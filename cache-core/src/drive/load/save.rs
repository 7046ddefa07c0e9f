//! Writing a load's answer to the store, on its way to memory.
//!
//! Memory keeps only what the store has accepted, since other processes' invalidations reach
//! nothing else. The exception is a store that fails and has an outage TTL.

use std::sync::Arc;

use super::Load;
use crate::backend::{Change, Guard, Lease, Record};
use crate::clock::Time;
use crate::drive::engine::Candidate;
use crate::error::StoreError;
use crate::invalidation::send;
use crate::query::{CacheKey, CacheValue};
use crate::tier::{Tier, digests};

/// A load whose answer is ready for the store.
pub(crate) struct Saving<K, V> {
    load: Box<Load<K, V>>,
    /// `None` if the origin has no value for the key.
    candidate: Option<Candidate>,
    /// What to send, if anything.
    pub(crate) commit: Option<(Lease, Option<Record>)>,
    /// A store need not report a selection of tags that it does not know the load by. Only its
    /// accepting a record with them shows that there was none.
    needs_acceptance: bool,
    encoded: Result<(), StoreError>,
    _until_placed: Option<Guard>,
}

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    /// Without a `stored_value`, the store gets only the entry's tags.
    pub(crate) async fn commit_as(
        self: Box<Self>,
        value: &V,
        stored_value: Option<&V>,
        candidate: Candidate,
    ) -> Result<bool, StoreError> {
        let engine = Arc::clone(self.engine());
        let Some(tier) = &engine.tier else {
            return Ok(self.end_with(value, candidate));
        };
        let mut saving = self.save_value(tier, stored_value, candidate);
        let committed = match saving.commit.take() {
            Some((lease, record)) => tier.backing.commit(lease, record).await,
            None => Ok(false),
        };
        saving.finish(tier, Some(value), committed).await
    }

    /// For the origin's word that the key has no value.
    pub(crate) fn save_absence(mut self: Box<Self>) -> Saving<K, V> {
        Saving {
            commit: self.lease.take().map(|lease| (lease, None)),
            load: self,
            candidate: None,
            needs_acceptance: false,
            encoded: Ok(()),
            _until_placed: None,
        }
    }

    pub(crate) fn save_value(
        mut self: Box<Self>,
        tier: &Tier<K, V>,
        mut stored_value: Option<&V>,
        mut candidate: Candidate,
    ) -> Saving<K, V> {
        // The store cannot refuse a value that was built from what it never confirmed, and the
        // process that has invalidated that would read it back. So it stays here, as in an outage.
        if candidate.lifetime.trusted_until != Time::NEVER
            && tier.backing.store.subscribers().outage_ttl().is_some()
        {
            self.in_flight.store_failed |= self.lease.take().is_some();
        }
        let overlap = self.in_flight.overlap(&candidate.tags);
        if overlap.marked_stale {
            candidate.lifetime.mark_stale(candidate.now);
        }
        (candidate.lifetime).trust_until(self.in_flight.trusted_until(overlap));
        let mut late_tags = candidate.tags.clone();
        if let Some((read, unshared)) = self.in_flight.dependent().map(|it| it.for_store()) {
            late_tags = late_tags.union(&digests::of_dependencies(&read));
            if let Some(reason) = unshared.filter(|_| stored_value.take().is_some()) {
                self.engine().warn_unshared(reason);
            }
        }
        let needs_acceptance = self.lease.is_some() && !late_tags.is_empty() && !overlap.unreported;
        let (mut encoded, mut commit, mut guard) = (Ok(()), None, None);
        if let Some(lease) = (self.lease).take_if(|_| !overlap.invalidated && !overlap.unreported) {
            let tags = self.in_flight.tags.clone().union(&late_tags);
            let record = tier.encode(stored_value, &candidate.lifetime, &tags);
            encoded = record.as_ref().map(drop).map_err(Clone::clone);
            // With no record to put in its place, the old one still has to go.
            let tags_only = || Record::new(fastrand::u64(..), Vec::new(), digests::in_tags(&tags));
            let record = record.unwrap_or_default();
            let record = record.or_else(|| needs_acceptance.then(tags_only));
            guard = record.as_ref().map(|record| Arc::clone(&record.guard));
            commit = Some((lease, record));
        }
        Saving {
            load: self,
            candidate: Some(candidate),
            commit,
            needs_acceptance,
            encoded,
            _until_placed: guard,
        }
    }
}

impl<K: CacheKey, V: CacheValue> Saving<K, V> {
    /// Ends the load, given the store's answer. Returns whether memory has kept the value.
    pub(crate) async fn finish(
        self,
        tier: &Tier<K, V>,
        value: Option<&V>,
        committed: Result<bool, StoreError>,
    ) -> Result<bool, StoreError> {
        let (mut load, backing) = (self.load, &tier.backing);
        let in_flight = &mut load.in_flight;
        // The report that a dependency had changed may have come only now, from another node.
        let is_outdated = (in_flight.dependent()).is_some_and(|it| it.overlap().invalidated);
        if let (Ok(true), true, Some(_)) = (&committed, is_outdated, value)
            && let Ok(key) = tier.key_digest(&load.key)
        {
            // Boxed, so that every commit that waits for its store does not have room for this.
            let remove =
                Box::pin(async move { send(&*backing.store, &[Change::Remove(key)]).await });
            _ = backing.logged(remove.await);
        }
        if self.needs_acceptance && matches!(committed, Ok(false)) {
            in_flight.withhold();
        }
        in_flight.store_failed |= committed.is_err();
        let written = self.encoded.and(committed);
        if !matches!(written, Ok(true)) {
            in_flight.mark_unreported();
        }
        let (Some(value), Some(mut candidate)) = (value, self.candidate) else {
            load.end_without_value();
            return written.map(|_| false);
        };
        // After a passing failure, nothing would tell the entry that the store is back.
        if in_flight.store_failed && !backing.store.subscribers().is_lost() {
            let end = in_flight.trusted_until(in_flight.overlap(&candidate.tags));
            candidate.lifetime.retain_until(end);
        }
        let stored = load.end_with(value, candidate);
        written.map(|_| stored)
    }
}
