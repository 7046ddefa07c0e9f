//! A [commit](super::commit) in one round trip: one script checks the tags, indexes the entry and
//! writes it.
//!
//! That script crosses slots, so it is for a standalone server. A proxy in front of several shards
//! looks like one until it refuses the script, and is not sent it again.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::Ordering::Relaxed;

use redis::{RedisError, RedisResult};

use super::commit::{Committed, end};
use super::round::Round;
use super::write::{Commit, Indexing};

/// Gives `commit` back, with nothing written, if it has to be made in steps.
pub(super) async fn commit_at_once(
    mut commit: Commit,
    round: &mut Round<'_>,
) -> ControlFlow<RedisResult<Committed>, Commit> {
    let backend = round.backend;
    // `is_alone` is also false before Redis 7.2, where the script would track the indexes.
    if backend.is_sharded.load(Relaxed) || !commit.is_alone() {
        return Continue(commit);
    }
    let Some(states) = commit.unchanged_states(&backend.tag_cache) else {
        return Continue(commit);
    };
    backend.note_stamps(&states);
    let ticket = commit.write(&states, Indexing::InScript, round);
    round.send().await;
    match round.take::<Option<bool>>(ticket).map(|it| it.transpose()) {
        Ok(None) => (states.iter()).for_each(|it| backend.tag_cache.forget(it.stamp.tag)),
        Err(error) if is_cross_slot(&error) => backend.is_sharded.store(true, Relaxed),
        reply => {
            let reply = reply.map(|it| it.expect("nil has been matched"));
            let written = commit.written(reply, round);
            round.send().await;
            return Break(end(written, round));
        }
    }
    commit.not_written();
    Continue(commit)
}

/// Proxies word this in their own ways.
pub(super) fn is_cross_slot(error: &RedisError) -> bool {
    let detail = || error.detail().unwrap_or_default().to_lowercase();
    error.code() == Some("CROSSSLOT") || error.code() == Some("ERR") && detail().contains("slot")
}
