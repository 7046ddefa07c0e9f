//! Finding a record, or else the right to write one.

use std::sync::Arc;
use std::time::Duration;

use cache_core::store::{Acquire, Acquired, Digest, Lease, Record};
use redis::RedisResult;
use tokio::time::{Instant, timeout};

use super::Backend;
use super::commit::Held;
use super::layout::{ROOT, decode, hex, millis, unhex};
use super::lease::Tenure;
use super::pushes::Watch;
use super::script::{ACQUIRE, Answer, answer};
use super::tags::{Purpose, Verdict, judge};
use crate::hash_slot::slot;
use crate::link::Request;

/// How often a record that is pushed while being read is read again, so that it can be kept.
const REREADS: u32 = 2;

impl Backend {
    pub(super) async fn read(&self, key: Digest) -> RedisResult<Option<Record>> {
        let mut watch = self.changes.watch(key);
        watch.reset();
        let name = self.names().entry(key);
        let command = redis::cmd("HMGET")
            .arg(&name)
            .arg(&["id", "value", "stamps"])
            .take();
        let request = Request::new(slot(name.as_bytes()), [command]).repeatable();
        let Answer { value, tracked } =
            match answer::<[Option<Vec<u8>>; 3]>(self.link()?, request).await {
                Err(error) if error.code() == Some("WRONGTYPE") => return Ok(Some(undecodable(0))),
                other => other?,
            };
        if value.iter().all(Option::is_none) {
            return Ok(None);
        }
        let [id, value, stamps] = value.map(Option::unwrap_or_default);
        let id = unhex(&String::from_utf8_lossy(&id));
        let found = self.check(id, value, &stamps, Duration::ZERO).await?;
        Ok(found.map(|found| {
            watch.hand_over(tracked && found.tracked);
            found.value.hold_until_placed(watch);
            found.value
        }))
    }

    pub(super) async fn acquire(self: &Arc<Self>, request: &Acquire) -> RedisResult<Acquired> {
        let key = request.key();
        let (entry, lease) = (self.names().entry(key), self.names().lease(key));
        let mut watch = self.changes.watch(key);
        // Made first: a request that is cancelled or times out may still be granted.
        let mut tenure = Tenure::new(self, key);
        let mut rejected = request.rejected();
        let mut overruled = String::new();
        let mut rereads = 0;
        let began = Instant::now();
        if request.steals() {
            self.changes.disown(key);
        }
        loop {
            watch.reset();
            let terms = (millis(self.lease), millis(request.hold_for()));
            let args = (
                tenure.ask(),
                terms,
                rejected.map(hex).unwrap_or_default(),
                &overruled,
                request.steals(),
            );
            let Answer { value, tracked } =
                ACQUIRE.run(self.link()?, &[&entry, &lease], args).await?;
            let (verdict, wait, id, value, stamps): (String, u64, String, Vec<u8>, Vec<u8>) = value;
            if verdict == "lead" {
                tenure.series = id;
                return self.lead(request, watch, tenure).await;
            }
            tenure.forget();

            if verdict == "hit" {
                match self
                    .check(unhex(&id), value, &stamps, request.life())
                    .await?
                {
                    Some(_) if watch.is_outdated() && rereads < REREADS => rereads += 1,
                    Some(found) => {
                        watch.hand_over(tracked && found.tracked);
                        found.value.hold_until_placed(watch);
                        return Ok(Acquired::Hit(found.value));
                    }
                    None => rejected = Some(unhex(&id)),
                }
                continue;
            }
            if self.is_doomed(&stamps).await? {
                self.changes.disown_one(key, &id);
                overruled = id;
                continue;
            }
            // One lease can follow another for ever, as when every process's load fails.
            let patience = request.hold_for().saturating_add(self.lease);
            if !request.waits() || began.elapsed() > patience {
                return Ok(Acquired::Busy);
            }
            // The push for an expired lease can come many seconds late.
            _ = timeout(Duration::from_millis(wait), watch.woken()).await;
        }
    }

    /// Takes note of everything that the commit of a new lease will be compared with.
    async fn lead(&self, request: &Acquire, watch: Watch, tenure: Tenure) -> RedisResult<Acquired> {
        tenure.keep();
        let tags = Vec::from_iter(request.tags().iter().copied().chain([ROOT]));
        let states = self.tags(tags.iter().copied(), request.life(), Purpose::Load);
        let (states, position) = tokio::try_join!(states, self.log_position())?;
        let stamps = Vec::from_iter(states.value.iter().map(|state| state.stamp));
        if !tenure.declare(&stamps).await? {
            // Its push may have come before anyone was keeping it, and no other will.
            watch.lease_lost(&tenure.series);
        }
        self.changes.tags.catch_up(&tags).await;
        let reports = self.changes.tags.reported().count;
        Ok(Acquired::Lead(Lease::new(Held {
            watch,
            tenure,
            stamps,
            position,
            reports,
        })))
    }

    /// Whether the lease with these stamps can no longer commit, so that waiting for it is useless.
    async fn is_doomed(&self, stamps: &[u8]) -> RedisResult<bool> {
        // A new lease has none yet. Its waiters are pushed when it gets them.
        let Some(stamps) = decode(stamps) else {
            return Ok(false);
        };
        let tags = stamps.iter().map(|stamp| stamp.tag);
        let states = self.tags(tags, Duration::ZERO, Purpose::Check).await?;
        Ok(!states.value.iter().map(|state| state.stamp).eq(stamps))
    }

    /// Makes a record of an entry's fields, unless one of its tags has been invalidated.
    async fn check(
        &self,
        id: u64,
        value: Vec<u8>,
        stamps: &[u8],
        life: Duration,
    ) -> RedisResult<Option<Answer<Record>>> {
        let Some(stamps) = decode(stamps) else {
            return Ok(Some(Answer {
                value: undecodable(id),
                tracked: true,
            }));
        };
        let tags = stamps.iter().map(|stamp| stamp.tag);
        let Answer {
            value: states,
            tracked,
        } = self.tags(tags.clone(), life, Purpose::Check).await?;
        let Verdict::Valid { marked_stale } = judge(&stamps, &states) else {
            return Ok(None);
        };
        let record = Record::new(id, value, tags.filter(|tag| *tag != ROOT).collect());
        Ok(Some(Answer {
            value: record.with_marked_stale(marked_stale),
            tracked,
        }))
    }
}

/// A record that the cache counts as one that does not decode, and then replaces.
fn undecodable(id: u64) -> Record {
    Record::new(id, Vec::new(), Vec::new())
}
