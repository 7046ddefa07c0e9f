//! Reading, leasing and committing a key.

use cache_core::store::{Acquire, Digest, Record};

use super::{Access, Context, Session};
use crate::error::Result;
use crate::tables::changes::{self, Change};
use crate::tables::entries;
use crate::tables::leases::{self, Grant};

/// Reads beyond this many between two writes do not count towards recency.
const MAX_TOUCHED: usize = 1024;
/// Well within SQLite's limit on a row.
const MAX_RECORD: u64 = 512 << 20;

pub(crate) enum Answer {
    Found(Record),
    Granted(Grant),
    /// Another load holds the key.
    Taken,
}

impl Session {
    pub(crate) fn find(&mut self, key: Digest) -> Result<Option<Record>> {
        let record = self.transact(Access::Read, |cx| entries::find(cx.db, key, cx.now))?;
        if record.is_some() {
            self.give_out(key);
        }
        Ok(record)
    }

    /// For a request that steals, the removal of its key must be owed already.
    pub(crate) fn acquire(&mut self, request: &Acquire) -> Result<Answer> {
        let mut answer = None;
        if !request.steals() {
            // Hits and waits need no write lock.
            answer = self.transact(Access::Read, |cx| cx.look(request))?;
        }
        let answer = match answer {
            Some(answer) => answer,
            None => self.transact(Access::Write, |cx| cx.look_or_lease(request))?,
        };
        match &answer {
            Answer::Found(_) => self.give_out(request.key()),
            Answer::Granted(grant) => {
                if self.held.is_empty() {
                    self.schedule.renewed(&self.config);
                }
                self.held.insert(grant.token(), *grant);
                self.follower.follow(grant.key);
            }
            Answer::Taken => {}
        }
        Ok(answer)
    }

    pub(crate) fn commit(&mut self, grant: Grant, record: Option<&Record>) -> Result<bool> {
        let committed = self.transact(Access::Write, |cx| cx.commit(grant, record))?;
        self.held.remove(&grant.token());
        if committed {
            self.follower.follow(grant.key);
        }
        Ok(committed)
    }

    /// Nobody is waiting for an answer, so this must not wait for the write lock.
    pub(crate) fn release(&mut self, grant: Grant) {
        self.released.extend(self.held.remove(&grant.token()));
    }

    fn give_out(&mut self, key: Digest) {
        self.follower.follow(key);
        if self.touched.len() < MAX_TOUCHED {
            self.touched.insert(key);
        }
    }
}

impl Context<'_> {
    /// `None` if the key is free to be leased.
    fn look(&self, request: &Acquire) -> Result<Option<Answer>> {
        let record = entries::find(self.db, request.key(), self.now)?;
        if let Some(record) = record.filter(|record| Some(record.id()) != request.rejected()) {
            return Ok(Some(Answer::Found(record)));
        }
        // One of our own that we no longer hold is a release that has yet to be written.
        let is_taken = leases::standing(self.db, request.key(), self.now)?
            .iter()
            .any(|lease| lease.holder != self.holder || self.held.contains_key(&lease.token));
        Ok(is_taken.then_some(Answer::Taken))
    }

    fn look_or_lease(&self, request: &Acquire) -> Result<Answer> {
        if let Some(answer) = self.look(request)? {
            return Ok(answer);
        }
        let timeout = self.config.lease_timeout;
        leases::grant(self.db, request, self.holder, timeout, self.now, self.seq)
            .map(Answer::Granted)
    }

    fn commit(&self, grant: Grant, record: Option<&Record>) -> Result<bool> {
        // A change to one of the request's tags has revoked the lease. The value's are new here.
        let tags = record.map_or(&[][..], Record::tags);
        if !leases::end(self.db, grant)? || changes::selected_since(self.db, tags, grant.since)? {
            return Ok(false);
        }
        let record = record.filter(|record| !record.expires_in().is_zero());
        if record.is_some() || entries::has(self.db, grant.key)? {
            Change::Key(grant.key).apply(self.db)?;
        } else {
            // If this were logged, two processes that watch the key would reload each other.
            leases::revoke(self.db, grant.key)?;
        }
        let Some(record) = record else {
            return Ok(true);
        };
        let bytes = entries::size(record);
        if bytes > MAX_RECORD.min(self.config.max_bytes / 2) {
            // As if evicted at once: memory may keep it, and still hears of changes.
            tracing::warn!(bytes, "a value is too large for the cache file");
        } else {
            entries::insert(self.db, grant.key, record, self.now, self.seq)?;
        }
        Ok(true)
    }
}
