//! Writing records, unless their keys or tags have changed since their loads began.
//!
//! One round adds the entries to their tags' indexes, so that a later erase finds them, and reads
//! the tags that are not cached. The next writes the entries. A single commit whose tags are all
//! cached does both [at once](super::at_once).

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use cache_core::store::Record;
use redis::RedisResult;

use super::Backend;
use super::at_once::commit_at_once;
use super::extend::Extensions;
use super::lanes::Lane;
use super::layout::Stamp;
use super::lease::LeaseGuard;
use super::log::{LogQuery, Position, Selections};
use super::pushes::Subscription;
use super::round::{Round, Ticket};
use super::tag_reads::TagReads;
use super::write::{Commit, Ended, Indexing, Progress};

/// What a load needs for its commit.
pub(super) struct Leader {
    pub subscription: Subscription,
    pub lease: LeaseGuard,
    pub snapshot: Snapshot,
}

/// The state when a load began, which its commit is compared with.
pub(super) struct Snapshot {
    /// The tags known before the load, as they were then.
    pub stamps: Vec<Stamp>,
    pub position: RedisResult<Position>,
    /// How many tags had been reported to this process's caches.
    pub reports: u64,
}

pub(super) enum Committed {
    Refused,
    Removed,
    Written(Record, Subscription),
}

impl Committed {
    /// Call on the caller's task, which is about to put the value in memory. Returns whether Redis
    /// accepted the commit.
    pub fn finish(self) -> bool {
        match self {
            Self::Refused => return false,
            Self::Removed => {}
            Self::Written(record, mut subscription) => {
                subscription.end_commit();
                record.hold_until_placed(subscription);
            }
        }
        true
    }
}

impl Backend {
    pub(super) async fn commit(
        self: &Arc<Self>,
        commits: Vec<(Leader, Option<Record>)>,
    ) -> Vec<RedisResult<Committed>> {
        let mut round = Round::new(self, Lane::Commit);
        let commits = commits.into_iter();
        let mut commits = Vec::from_iter(commits.map(|(leader, it)| Commit::new(leader, it)));
        if commits.len() == 1 {
            match commit_at_once(commits.remove(0), &mut round).await {
                Break(result) => return vec![result],
                Continue(commit) => commits.push(commit),
            }
        }
        Box::pin(self.commit_in_steps(commits, round)).await
    }

    async fn commit_in_steps(
        &self,
        commits: Vec<Commit>,
        mut round: Round<'_>,
    ) -> Vec<RedisResult<Committed>> {
        let (mut reads, mut log) = (TagReads::new(self), LogQuery::default());
        let begin = |commit: Commit| commit.begin(&mut round, &mut reads, &mut log);
        let all = Vec::from_iter(commits.into_iter().map(begin));

        let sent = reads.add_to(&mut round);
        let mut asked = self.is_ordered().then(|| log.add_to(&mut round));
        round.send().await;
        reads.receive(sent, &mut round);
        let all = step(all, |commit, absence| {
            absence.map(|it| round.take::<()>(it)).transpose()?;
            Ok((commit, None))
        });
        // The log must be read after the tags.
        if !round.ran_in_order {
            asked = Some(log.add_to(&mut round));
            round.send().await;
        }
        let selections = Selections::receive(asked.unwrap_or_default(), &mut round);
        // A cached tag may have been pushed meanwhile. None of those is from a value.
        let mut is_complete = true;
        for (commit, _) in all.iter().flatten() {
            is_complete &= !matches!(commit.states(&mut reads), Ok(None));
        }
        if !is_complete {
            Box::pin(reads.send(&mut round)).await;
        }
        for (commit, _) in all.iter().flatten() {
            self.pushes.tags.wait_for_checks(&commit.value_tags).await;
        }

        let mut extensions = Extensions::default();
        let all = step(all, |mut commit, _| {
            let states = commit.judge(self, &mut reads, &selections)?;
            let states = states.ok_or(Ended::Refused)?;
            (states.iter()).for_each(|state| extensions.add(state, commit.life()));
            let write = commit.write(&states, Indexing::Done, &mut round);
            Ok((commit, Some(write)))
        });
        let extending = extensions.add_to(&mut round);
        round.send().await;
        let checks = extending.receive(&mut round);
        let all = step(all, |commit, write| {
            let reply = round.take(write.expect("it has been sent"));
            commit.written(reply, &mut round)
        });
        tokio::join!(round.send(), checks);
        all.into_iter().map(|it| end(it, &mut round)).collect()
    }
}

pub(super) fn end(written: Progress, round: &mut Round<'_>) -> RedisResult<Committed> {
    match written {
        Ok((commit, read_back)) => commit.deliver(read_back, round),
        Err(Ended::Refused) => Ok(Committed::Refused),
        Err(Ended::Removed) => Ok(Committed::Removed),
        Err(Ended::Failed(error)) => Err(error),
    }
}

fn step(
    all: Vec<Progress>,
    mut next: impl FnMut(Commit, Option<Ticket>) -> Progress,
) -> Vec<Progress> {
    let next = |progress: Progress| progress.and_then(|(commit, ticket)| next(commit, ticket));
    all.into_iter().map(next).collect()
}
