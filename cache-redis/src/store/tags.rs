//! Tags: a key with a random token each, which a record stores and an invalidation deletes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cache_core::store::Digest;
use redis::RedisResult;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::Backend;
use super::lanes::Lane;
use super::layout::{Stamp, millis, random_token, unhex};
use super::round::Response;
use super::script::{INDEX, TAG};
use super::tag_pushes::Check;
use crate::link::Request;

/// How many times of `mark_stale` a tag remembers. The scripts use the same number.
const REMEMBERED_MARKS: u64 = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    #[default]
    Check,
    /// Creates the tag if it is missing.
    Take,
    /// Makes it outlive a record. Redis pushes that like any other change.
    Extend,
}

/// The token, the remaining life and the count of marks, and then the marks' times.
pub(super) type TagReply = Response<Vec<Vec<Option<String>>>>;

/// Most records have two tags: the namespace's and their cache's.
pub(super) type TagStates = SmallVec<[TagState; 2]>;

#[derive(Clone)]
pub(super) struct TagState {
    pub stamp: Stamp,
    pub exists: bool,
    pub tracked: bool,
    pub expires: Instant,
    /// Milliseconds since the Unix epoch, by the mark's number modulo their count.
    mark_times: Option<Arc<[Option<u64>]>>,
}

impl TagState {
    pub fn new(tag: Digest, reply: TagReply) -> Self {
        let number = |field: Option<String>| field?.parse::<u64>().ok();
        let (exists, mut parts) = (!reply.value.is_empty(), reply.value.into_iter());
        let mut fields = parts.next().unwrap_or_default().into_iter();
        // A missing tag gets a token that no record has.
        let token = unhex(&fields.next().flatten().unwrap_or_else(random_token));
        let [left, marks] = [(); 2].map(|()| fields.next().and_then(number).unwrap_or(0));
        Self {
            stamp: Stamp { tag, token, marks },
            exists,
            tracked: reply.tracked,
            expires: Instant::now() + Duration::from_millis(left.min(millis(Duration::MAX))),
            mark_times: parts.next().map(|it| it.into_iter().map(number).collect()),
        }
    }

    /// Whether the tag would expire before a record that is written now.
    pub fn is_short_of(&self, life: Duration) -> bool {
        let left = self.expires.saturating_duration_since(Instant::now());
        millis(left) < millis(life)
    }

    fn time_of(&self, mark: u64) -> u64 {
        let times = self.mark_times.as_deref().unwrap_or_default();
        let time = times.get((mark % REMEMBERED_MARKS) as usize);
        time.copied().flatten().unwrap_or(0)
    }
}

impl Backend {
    /// Reads a tag, and adds `entries` to its index, each for its life in milliseconds.
    pub(super) fn tag_request(
        &self,
        tag: Digest,
        (action, life): (Action, Duration),
        entries: &[(String, u64)],
    ) -> Request {
        let name = self.names.tag(tag);
        let action = ["check", "take", "extend"][action as usize];
        let args = (action, random_token(), millis(life), entries);
        let request = match entries {
            [] => TAG.call(&[&name], args),
            _ => TAG.call(&[&name, &self.names.index(tag)], args),
        };
        request.identified()
    }

    /// [`tag_request`](Self::tag_request) without the read.
    pub(super) fn index_request(&self, tag: Digest, entries: &[(String, u64)]) -> Request {
        INDEX.call(&[&self.names.index(tag)], entries)
    }

    /// Reads a tag, which tracks it again, and reports it if it has changed. Memory may be stale
    /// meanwhile.
    pub(super) async fn finish_check(self: &Arc<Self>, check: Check) -> RedisResult<()> {
        let tag = check.stamp.tag;
        let read = self.tag_request(tag, (Action::Check, Duration::ZERO), &[]);
        let now = TagState::new(
            tag,
            self.call(Lane::Lease, read.repeatable().urgent()).await?,
        );
        if now.tracked && now.stamp == check.stamp {
            check.unchanged();
        }
        Ok(())
    }

    /// Call before a record that has these tags reaches a cache.
    pub(super) fn note_stamps(&self, states: &[TagState]) {
        let existing = states.iter().filter(|state| state.exists);
        existing.for_each(|state| self.pushes.tags.read(state.stamp));
    }
}

/// Compares a record's stamps with the same tags now. Returns `None` if the record is invalid,
/// and otherwise when it was first marked stale, if ever.
pub(super) fn validate(stamps: &[Stamp], states: &[TagState]) -> Option<Option<SystemTime>> {
    let mut first_mark = None;
    for (then, now) in stamps.iter().zip(states) {
        match now.stamp.marks.checked_sub(then.marks) {
            _ if now.stamp.token != then.token => return None,
            Some(0) => {}
            Some(..=REMEMBERED_MARKS) => {
                // A mark that was replayed can be older than the one before it.
                let times = (then.marks + 1..=now.stamp.marks).map(|mark| now.time_of(mark));
                first_mark = times.chain(first_mark).min();
            }
            // The tag no longer has the time at which the stale windows began.
            _ => return None,
        }
    }
    let time = |millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis));
    Some(first_mark.map(|at| time(at).unwrap_or(SystemTime::UNIX_EPOCH)))
}
