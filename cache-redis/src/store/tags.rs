//! Tags: a key with a random token each, which a record quotes and an invalidation deletes.

use std::time::{Duration, SystemTime};

use cache_core::store::Digest;
use futures_util::future::try_join_all;
use redis::{FromRedisValue, RedisResult, ToRedisArgs};

use super::Backend;
use super::layout::{ROOT, Stamp, millis, random_token, unhex};
use super::script::{Answer, LOG, TAG, answer};
use crate::hash_slot::slot;
use crate::link::Request;

/// How many times of `mark_stale` a tag remembers; the scripts agree.
const REMEMBERED_MARKS: u64 = 8;

/// Why tags are read.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// To judge a record.
    Check,
    /// Before a load. Missing tags are made, to outlive its record. Earlier pushes are waited for,
    /// or the load could put a new token on an old value from another cache's memory.
    Load,
    /// Before writing this key's record, which also goes into the tags' indexes.
    Commit(Digest),
    /// The same, for a tag known only from the value. Its earlier pushes are waited for.
    Learn(Digest),
    /// To make them outlive a record, which is pushed like any other change.
    Extend,
}

pub(super) struct TagState {
    pub stamp: Stamp,
    /// What its key has left to live, in milliseconds.
    pub left: u64,
    /// Milliseconds since the Unix epoch, by the mark's number modulo their count.
    mark_times: Vec<Option<u64>>,
}

impl TagState {
    fn time_of(&self, mark: u64) -> u64 {
        let time = self.mark_times.get((mark % REMEMBERED_MARKS) as usize);
        time.copied().flatten().unwrap_or(0)
    }
}

/// What a record's tags say about it.
pub(super) enum Verdict {
    Invalid,
    Valid { marked_stale: Option<SystemTime> },
}

/// A place in the log of selections: its token and its length.
pub(super) type Position = (String, u64);

impl Backend {
    /// Reads tags side by side, which on one node is one round trip.
    pub(super) async fn tags(
        &self,
        tags: impl Iterator<Item = Digest>,
        life: Duration,
        purpose: Purpose,
    ) -> RedisResult<Answer<Vec<TagState>>> {
        let answers = try_join_all(tags.map(|tag| self.tag(tag, life, purpose))).await?;
        let tracked = answers.iter().all(|answer| answer.tracked);
        Ok(Answer {
            value: answers.into_iter().map(|answer| answer.value).collect(),
            tracked,
        })
    }

    async fn tag(
        &self,
        tag: Digest,
        life: Duration,
        purpose: Purpose,
    ) -> RedisResult<Answer<TagState>> {
        let (name, index) = (self.names().tag(tag), self.names().index(tag));
        let (keys, entry) = match purpose {
            Purpose::Commit(key) | Purpose::Learn(key) if tag != ROOT => {
                (&[&*name, &*index][..], Some(key.to_string()))
            }
            _ => (&[&*name][..], None),
        };
        let (action, manner): (_, fn(_) -> _) = match purpose {
            Purpose::Check => ("check", Request::repeatable),
            Purpose::Load | Purpose::Learn(_) => {
                ("take", |request| Request::repeatable(request).settled())
            }
            Purpose::Commit(_) => ("take", Request::repeatable),
            Purpose::Extend => ("extend", Request::settled),
        };
        let unused = random_token();
        let args = (action, &unused, millis(life), entry);
        let answer = TAG.run_as(manner, self.link()?, keys, args).await?;
        let fields: Vec<Option<String>> = answer.value;

        let mut fields = fields.into_iter();
        // A missing tag gets a token that no record has.
        let token = unhex(&fields.next().flatten().unwrap_or(unused));
        let mut numbers = fields.map(|field| field?.parse().ok());
        let [left, marks] = [(); 2].map(|()| numbers.next().flatten().unwrap_or(0));
        let stamp = Stamp { tag, token, marks };
        let value = TagState {
            stamp,
            left,
            mark_times: numbers.collect(),
        };
        Ok(Answer {
            value,
            tracked: answer.tracked,
        })
    }

    /// Makes a tag outlive a record. The push for that would revoke the record's own load, so the
    /// tag's pushes are held back for a moment, and reported only if more than its life has changed.
    pub(super) async fn extend(&self, stamp: Stamp, life: Duration) -> RedisResult<()> {
        // Earlier pushes may be about an earlier token, which `stamp` knows nothing of.
        let ping = Request::new(
            slot(self.names().tag(stamp.tag).as_bytes()),
            [redis::cmd("PING")],
        );
        answer::<()>(self.link()?, ping.settled()).await?;
        let mut hush = self.changes.tags.hush(stamp.tag);
        self.tag(stamp.tag, life, Purpose::Extend).await?;
        hush.end();
        let now = self.tag(stamp.tag, life, Purpose::Check).await?;
        if now.tracked && now.value.stamp == stamp {
            hush.missed_nothing();
        }
        Ok(())
    }

    pub(super) async fn log_position(&self) -> RedisResult<Position> {
        self.ask_log(("position", random_token())).await
    }

    /// Comes before a tag is changed. A commit reads its tags and then the log, so it either finds
    /// the selection here or has quoted a token that is about to go.
    pub(super) async fn log(&self, tag: Digest) -> RedisResult<()> {
        self.ask_log(("append", tag.to_string())).await
    }

    /// Whether surely none of `tags` has been selected since `position`.
    pub(super) async fn unselected(
        &self,
        position: &Position,
        tags: &[Digest],
    ) -> RedisResult<bool> {
        let tags = Vec::from_iter(tags.iter().map(Digest::to_string));
        Ok(tags.is_empty() || self.ask_log(("check", position, tags)).await?)
    }

    async fn ask_log<T: FromRedisValue>(&self, args: impl ToRedisArgs) -> RedisResult<T> {
        let log = self.names().log();
        Ok(LOG.run(self.link()?, &[&log], args).await?.value)
    }
}

/// Compares a record's stamps with the same tags now.
pub(super) fn judge(stamps: &[Stamp], states: &[TagState]) -> Verdict {
    let mut first_mark = None;
    for (then, now) in stamps.iter().zip(states) {
        match now.stamp.marks.checked_sub(then.marks) {
            _ if now.stamp.token != then.token => return Verdict::Invalid,
            Some(0) => {}
            Some(..=REMEMBERED_MARKS) => {
                // A mark that was replayed can be older than the one before it.
                let times = (then.marks + 1..=now.stamp.marks).map(|mark| now.time_of(mark));
                first_mark = times.chain(first_mark).min();
            }
            // When its stale windows began is forgotten.
            _ => return Verdict::Invalid,
        }
    }
    let time = |millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis));
    Verdict::Valid {
        marked_stale: first_mark.map(|at| time(at).unwrap_or(SystemTime::UNIX_EPOCH)),
    }
}
