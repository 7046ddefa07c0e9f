//! A read's visit to the store.

use std::time::Duration;

use super::Driver;
use crate::backend::{Acquire, Acquired, Record};
use crate::drive::engine::Role;
use crate::drive::reader::seen_by;
use crate::drive::{Cached, Reader};
use crate::protocol::{Event, Seen, Step, StoreReply};
use crate::query::{CacheKey, CacheValue};
use crate::tier::{Tier, digests};

/// A revoked load stops waiting for a lease after this long. A record that is already on its way
/// still answers its read, which began before the invalidation.
const ANSWER_GRACE: Duration = Duration::from_millis(10);
const HAS_LOAD: &str = "a load has begun before the store is asked";

impl<K: CacheKey, V: CacheValue> Driver<'_, K, V> {
    /// Gives the key's record, or else what the store said.
    pub(crate) async fn visit_store(&mut self) -> Result<Record, StoreReply> {
        let Some(tier) = self.engine.readable_tier().await else {
            return Err(self.store_failed());
        };
        let (backing, request) = (&tier.backing, self.request(tier)?);
        let acquired = match self.step {
            Step::ReadStore => {
                let record = backing.read(request.key()).await;
                return (record.map_err(|_| self.store_failed())?).ok_or(StoreReply::Nothing);
            }
            Step::AwaitLease { until } => {
                let load = &self.load.as_ref().expect(HAS_LOAD).in_flight;
                let revoked = async {
                    load.revoked().await;
                    backing.time.sleep(ANSWER_GRACE).await;
                };
                tokio::select! {
                    biased;
                    acquired = backing.await_lease(request, until) => match acquired {
                        Some(Ok(Acquired::Lead(_))) if load.is_revoked() => return Err(StoreReply::Revoked),
                        acquired => acquired.ok_or(StoreReply::Nothing)?,
                    },
                    () = revoked => return Err(StoreReply::Revoked),
                }
            }
            _ => backing.acquire(&request).await,
        };
        self.record_in(acquired.ok())
    }

    pub(crate) fn request(&self, tier: &Tier<K, V>) -> Result<Acquire, StoreReply> {
        let load = self.load.as_ref().expect(HAS_LOAD);
        // Only a key that cannot be encoded has no tag. Trying again logs why.
        let encode = || tier.backing.logged(tier.key_digest(load.key())).ok();
        let key = digests::key_in(&load.in_flight.tags).or_else(encode);
        let key = key.ok_or(StoreReply::Nothing)?;
        let mut request = self.engine.request(key, &load.in_flight.tags);
        request.rejected = self.rejected;
        Ok(request)
    }

    /// The record in the store's answer. `None` stands for a failure.
    pub(crate) fn record_in(&mut self, answer: Option<Acquired>) -> Result<Record, StoreReply> {
        let load = self.load.as_mut().expect(HAS_LOAD);
        match answer {
            Some(Acquired::Hit(record)) if Some(record.id()) != self.rejected => Ok(record),
            Some(Acquired::Hit(_)) => Err(StoreReply::Nothing),
            Some(Acquired::Lead(lease)) => {
                (load.lease, load.in_flight.store_failed) = (Some(lease), false);
                Err(StoreReply::Lease)
            }
            Some(Acquired::Busy) => Err(StoreReply::Busy),
            None => Err(self.store_failed()),
        }
    }

    fn store_failed(&mut self) -> StoreReply {
        self.load.as_mut().expect(HAS_LOAD).in_flight.store_failed = true;
        // The store will not report a change to a key that it was never asked for.
        if let (Step::ReadStore, Some(outer)) = (self.step, &self.outer) {
            outer.outdate(self.engine.unconfirmed(), None);
        }
        StoreReply::Nothing
    }

    pub(crate) fn take(&mut self, reader: &impl Reader<K, V>, visit: Result<Record, StoreReply>) {
        match visit {
            Ok(record) => self.take_record(reader, &record),
            Err(reply) => self.take_reply(reply),
        }
    }

    fn take_reply(&mut self, reply: StoreReply) {
        self.on(Event::Store(reply));
        // A store need not report other processes' invalidations to a load that has no lease.
        if (reply, self.step) == (StoreReply::Busy, Step::CallOrigin) {
            let load = self.load.as_mut().expect(HAS_LOAD);
            load.in_flight.withhold_from_later_reads();
        }
    }

    /// Puts the record's value in memory if the protocol says so. The record lives until then,
    /// which is how its store knows that the value has arrived.
    fn take_record(&mut self, reader: &impl Reader<K, V>, record: &Record) {
        self.rejected = Some(record.id());
        let load = self.load.as_ref().expect(HAS_LOAD);
        let Some((found, mut candidate)) = load.decode(record) else {
            return self.on(Event::Store(StoreReply::Record(Seen::Nothing)));
        };
        let Cached { value, freshness } = &found;
        let seen = seen_by(reader, value, freshness);
        if seen == Seen::Index {
            candidate.role = Role::Bookkeeping;
        }
        self.step = (self.read).on(Event::Store(StoreReply::Record(seen)), self.engine.now());
        match self.step {
            Step::CommitRecord => _ = self.load.take().expect(HAS_LOAD).end_with(value, candidate),
            Step::CopyRecord => load.copy_to_memory(value, candidate, !self.read.options.loads),
            _ => return,
        }
        self.found = Some(found);
        self.on(Event::Done);
    }
}
