//! The steps of one [commit](super::commit).

use std::time::Duration;

use cache_core::store::{Digest, Record};
use redis::{RedisError, RedisResult};

use super::Backend;
use super::ask::stamps_of;
use super::commit::{Committed, Leader};
use super::layout::{ROOT, Stamp, encode, hex, millis};
use super::log::{LogQuery, Selections};
use super::round::{Response, Round, Ticket};
use super::script::COMMIT;
use super::tag_cache::TagCache;
use super::tag_reads::TagReads;
use super::tags::{Action, TagState, TagStates};
use crate::hash_slot::slot;
use crate::link::Request;

/// One commit under way.
pub(super) struct Commit {
    leader: Leader,
    /// `None` also for a record with no life, of which only the tags count.
    record: Option<Record>,
    pub value_tags: Vec<Digest>,
    /// Whether changes to all that it has read will be reported.
    tracked: bool,
    /// How many leases of its series this process had.
    held: usize,
}

/// A commit's place in a step: going on, with its request if it has one, or ended.
pub(super) type Progress = Result<(Commit, Option<Ticket>), Ended>;

/// Where a commit's tags are checked and its entry is indexed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Indexing {
    /// In an earlier round.
    Done,
    InScript,
}

/// How a commit ends without writing a record.
pub(super) enum Ended {
    Refused,
    Removed,
    Failed(RedisError),
}

impl From<RedisError> for Ended {
    fn from(error: RedisError) -> Self {
        Self::Failed(error)
    }
}

impl Commit {
    pub fn new(leader: Leader, record: Option<Record>) -> Self {
        let known = &leader.snapshot.stamps;
        let is_new = |tag: &Digest| *tag != ROOT && !known.iter().any(|it| it.tag == *tag);
        let tags = record.as_ref().map_or(&[][..], Record::tags);
        Self {
            value_tags: tags.iter().copied().filter(is_new).collect(),
            record: record.filter(|record| !record.expires_in().is_zero()),
            leader,
            tracked: false,
            held: 0,
        }
    }

    pub fn life(&self) -> Duration {
        self.record
            .as_ref()
            .map_or(Duration::ZERO, Record::expires_in)
    }

    fn tags(&self) -> impl Iterator<Item = Digest> {
        let known = self.leader.snapshot.stamps.iter().map(|stamp| stamp.tag);
        known.chain(self.value_tags.iter().copied())
    }

    pub fn begin(
        self,
        round: &mut Round<'_>,
        reads: &mut TagReads<'_>,
        log: &mut LogQuery,
    ) -> Progress {
        let (key, life) = (self.leader.subscription.key, self.life());
        if !self.value_tags.is_empty() {
            let position = self.leader.snapshot.position.as_ref();
            log.add(position.map_err(RedisError::clone)?, &self.value_tags);
        }
        // The reply to a write to an index confirms the cached tags.
        let has_index = self.record.is_some() && self.tags().any(|tag| tag != ROOT);
        for tag in self.tags() {
            if self.record.is_none() {
                reads.want(tag, (Action::Check, life));
                continue;
            }
            reads.index(tag, key, life);
            if !(has_index && reads.is_cached(tag)) {
                reads.want(tag, (Action::Take, life));
            }
        }
        for &tag in &self.value_tags {
            reads.want(tag, (Action::Take, life));
            reads.await_pushes(tag);
        }
        // While the lease lasts, so that an earlier removal makes the commit fail.
        let absence = round
            .backend
            .track_absence(key)
            .filter(|_| self.record.is_none());
        Ok((self, absence.map(|request| round.add(request))))
    }

    /// The states of its tags, or else `None`, and the next round reads those that are missing.
    pub fn states(&self, reads: &mut TagReads<'_>) -> RedisResult<Option<TagStates>> {
        reads.get(self.tags(), (Action::Check, Duration::ZERO))
    }

    /// The states of its tags, or `None` if one may have been selected during the load.
    pub fn judge(
        &self,
        backend: &Backend,
        reads: &mut TagReads<'_>,
        selections: &Selections,
    ) -> RedisResult<Option<TagStates>> {
        let (snapshot, value_tags) = (&self.leader.snapshot, &*self.value_tags);
        let states = self.states(reads)?.expect("the rounds have read them all");
        backend.note_stamps(&states);
        let has_changed =
            (snapshot.stamps.iter().zip(&states)).any(|(then, now)| *then != now.stamp);
        let is_logged = match &snapshot.position {
            Ok(position) if !value_tags.is_empty() => selections.any(position, value_tags)?,
            _ => false,
        };
        let is_reported = backend
            .pushes
            .tags
            .reported()
            .any_since(snapshot.reports, value_tags);
        Ok((!has_changed && !is_logged && !is_reported).then_some(states))
    }

    /// The cached states of its tags, if they leave nothing to do before the write but to confirm them.
    pub fn unchanged_states(&self, cache: &TagCache) -> Option<TagStates> {
        let record = (self.record.as_ref()).filter(|_| self.value_tags.is_empty())?;
        let state = |then: &Stamp| {
            let now = cache.get(then.tag)?;
            (now.stamp == *then && !now.is_short_of(record.expires_in())).then_some(now)
        };
        self.leader.snapshot.stamps.iter().map(state).collect()
    }

    /// Whether its lease is the only one of its series that this process knows of.
    pub fn is_alone(&self) -> bool {
        let (subscription, lease) = (&self.leader.subscription, &self.leader.lease);
        lease.is_first && subscription.leases_in(&lease.series) == 1
    }

    pub fn write(&mut self, states: &[TagState], index: Indexing, round: &mut Round<'_>) -> Ticket {
        let (subscription, lease) = (&mut self.leader.subscription, &self.leader.lease);
        let (names, key, stamps) = (&round.backend.names, subscription.key, stamps_of(states));
        self.tracked = states.iter().all(|state| state.tracked);
        self.held = subscription.forget_series(&lease.series);
        subscription.begin_commit();
        let fields = self.record.as_ref().map(|record| {
            let life = millis(record.expires_in());
            (life, hex(record.id()), record.bytes(), encode(&stamps))
        });
        let mut keys = vec![names.entry(key), names.lease(key)];
        let checks = (index == Indexing::InScript).then(|| {
            let tags = stamps.iter().map(|stamp| stamp.tag);
            keys.extend(tags.clone().map(|tag| names.tag(tag)));
            keys.extend(tags.filter(|tag| *tag != ROOT).map(|tag| names.index(tag)));
            let expected = stamps.iter().map(|stamp| (hex(stamp.token), stamp.marks));
            (key.to_string(), Vec::from_iter(expected))
        });
        let args = (&lease.series, lease.granted_by.to_string(), fields, checks);
        let request = COMMIT.call(&Vec::from_iter(keys.iter().map(String::as_str)), args);
        round.add(request.identified().after_pushes())
    }

    /// Undoes [`write`](Self::write) for a commit that was [alone](Self::is_alone), and whose script
    /// has done nothing.
    pub fn not_written(&mut self) {
        self.leader.subscription.abandon_commit();
        self.leader.lease.start_renewing();
    }

    pub fn written(
        mut self,
        reply: RedisResult<Response<bool>>,
        round: &mut Round<'_>,
    ) -> Progress {
        let (subscription, lease) = (&mut self.leader.subscription, &mut self.leader.lease);
        let (backend, key) = (round.backend, subscription.key);
        let subscribers = &backend.pushes.subscribers;
        match reply.as_ref().map(|reply| reply.value) {
            Ok(false) if self.held > 0 => subscribers.lease_lost(key),
            Ok(true) if self.record.is_some() => {}
            // The series' other loads now have no lease and no record for Redis to push.
            _ if self.held > 1 => subscribers.lease_superseded(key),
            _ => {}
        }
        let reply = reply?;
        lease.committed();
        match (reply.value, &self.record) {
            (false, _) => return Err(Ended::Refused),
            (true, None) => return Err(Ended::Removed),
            (true, Some(_)) => self.tracked &= reply.tracked,
        }

        // One push is this write's own. If there are more, only reading the id back shows whether
        // another writer came before or after it.
        let is_alone = subscription.record_pushes() == 1;
        subscription.wrote();
        let read_back = (!is_alone).then(|| {
            let entry = backend.names.entry(key);
            let read = redis::cmd("HGET").arg(&entry).arg("id").take();
            round.add(Request::new(slot(entry.as_bytes()), [read]))
        });
        Ok((self, read_back))
    }

    pub fn deliver(
        mut self,
        read_back: Option<Ticket>,
        round: &mut Round<'_>,
    ) -> RedisResult<Committed> {
        let record = self.record.expect("it has been written");
        if let Some(ticket) = read_back {
            let id = round.take::<Option<String>>(ticket)?;
            self.tracked &= id.tracked && id.value == Some(hex(record.id()));
        }
        self.leader.subscription.deliver(self.tracked);
        Ok(Committed::Written(record, self.leader.subscription))
    }
}
