//! Writing a record, unless its key or one of its tags has changed since its load began.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cache_core::store::{Digest, Record};
use futures_util::future::try_join_all;
use redis::RedisResult;

use super::Backend;
use super::layout::{ROOT, Stamp, encode, hex, millis};
use super::lease::Tenure;
use super::pushes::Watch;
use super::script::{Answer, COMMIT, answer};
use super::tags::{Position, Purpose};
use crate::hash_slot::slot;
use crate::link::Request;

/// What a load needs for its commit.
pub(super) struct Held {
    pub watch: Watch,
    pub tenure: Tenure,
    /// The tags known before the load, as they were then.
    pub stamps: Vec<Stamp>,
    pub position: Position,
    /// How many tags had been reported to this process's caches.
    pub reports: u64,
}

enum Committed {
    Refused,
    Removed,
    Written(Record, Watch),
}

impl Backend {
    /// Runs on the link's thread: it holds pushes back, and a caller may stall for any time.
    pub(super) async fn commit(
        self: &Arc<Self>,
        held: Held,
        record: Option<Record>,
    ) -> RedisResult<bool> {
        let backend = self.clone();
        let write = async move { backend.write(held, record).await };
        let task = self.link()?.runtime().spawn(write);
        match task.await.map_err(io::Error::other)?? {
            Committed::Refused => return Ok(false),
            Committed::Removed => {}
            Committed::Written(record, mut watch) => {
                watch.end_commit();
                record.hold_until_placed(watch);
            }
        }
        Ok(true)
    }

    async fn write(&self, mut held: Held, record: Option<Record>) -> RedisResult<Committed> {
        let Some(stamps) = self.stamp(&held, record.as_ref()).await? else {
            return Ok(Committed::Refused);
        };
        let record = record.filter(|record| !record.expires_in().is_zero());

        let link = self.link()?;
        let owned = held.watch.disown_series(&held.tenure.series);
        held.watch.begin_commit();
        let key = held.watch.key;
        let (entry, lease) = (self.names().entry(key), self.names().lease(key));
        let fields = record.as_ref().map(|record| {
            let life = millis(record.expires_in());
            (
                life,
                hex(record.id()),
                record.bytes(),
                encode(&stamps.value),
            )
        });
        let (keys, args) = ([&*entry, &*lease], (&held.tenure.series, fields));
        let answered = COMMIT.run_as(Request::settled, link, &keys, args).await;
        match answered.as_ref().map(|answer| answer.value) {
            Ok(false) if owned > 0 => self.changes.subscribers.lease_lost(key),
            Ok(true) if record.is_some() => {}
            // With no lease and no record, the series' other loads would hear of no invalidation.
            _ if owned > 1 => self.changes.subscribers.lease_outrun(key),
            _ => {}
        }
        let written: bool = answered?.value;
        held.tenure.forget();
        let record = match record {
            _ if !written => return Ok(Committed::Refused),
            None => return Ok(Committed::Removed),
            Some(record) => record,
        };

        // The push for this write has come, and looked like any other. Reading the id back shows
        // that it hid no other, and arms tracking again.
        held.watch.wrote();
        let read = redis::cmd("HGET").arg(&entry).arg("id").take();
        let read = Request::new(slot(entry.as_bytes()), [read]);
        let id = answer::<Option<String>>(self.link()?, read).await?;
        let unchanged = id.value == Some(hex(record.id()));
        held.watch
            .hand_over(unchanged && id.tracked && stamps.tracked);
        Ok(Committed::Written(record, held.watch))
    }

    /// The stamps for `record`, or `None` if one of its tags may have been selected.
    ///
    /// It enters the indexes before it is written, so an erase that this misses finds the entry.
    async fn stamp(
        &self,
        held: &Held,
        record: Option<&Record>,
    ) -> RedisResult<Option<Answer<Vec<Stamp>>>> {
        let known = || held.stamps.iter().map(|stamp| stamp.tag);
        let is_new = |tag: &Digest| *tag != ROOT && !known().any(|known| known == *tag);
        let all = record.map_or(&[][..], Record::tags).iter().copied();
        let learnt: Vec<_> = all.filter(is_new).collect();
        let (key, life) = (held.watch.key, record.map(Record::expires_in));
        let (life, for_known, for_learnt) = match life.unwrap_or_default() {
            Duration::ZERO => (Duration::ZERO, Purpose::Check, Purpose::Load),
            life => (life, Purpose::Commit(key), Purpose::Learn(key)),
        };
        let (before, after) = tokio::try_join!(
            self.tags(known(), life, for_known),
            self.tags(learnt.iter().copied(), life, for_learnt),
        )?;
        let tracked = before.tracked && after.tracked;
        let states = Vec::from_iter(before.value.into_iter().chain(after.value));
        let value: Vec<_> = states.iter().map(|state| state.stamp).collect();
        if !value.starts_with(&held.stamps) || self.overlaps(held, &learnt).await? {
            return Ok(None);
        }
        let short = states.iter().filter(|state| state.left < millis(life));
        try_join_all(short.map(|state| self.extend(state.stamp, life))).await?;
        Ok(Some(Answer { value, tracked }))
    }

    /// Whether a selection of one of the tags `learnt` from the value may have overlapped the load.
    async fn overlaps(&self, held: &Held, learnt: &[Digest]) -> RedisResult<bool> {
        let reports = &self.changes.tags;
        let logged = !self.unselected(&held.position, learnt).await?;
        reports.catch_up(learnt).await;
        Ok(logged || reports.reported().any_since(held.reports, learnt))
    }
}
