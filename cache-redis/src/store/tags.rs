//! Tags: a key with a random token each, which a record quotes and an invalidation deletes.
//!
//! A tag's key is created before it is read. Were a missing one tracked, its creation by the next
//! load would be pushed, and would revoke that very load.

use std::time::{Duration, SystemTime};

use cache_core::store::Digest;
use futures_util::future::try_join_all;
use redis::{FromRedisValue, RedisResult, ToRedisArgs};

use super::Backend;
use super::layout::{ROOT, Stamp, millis, random_token, unhex};
use super::script::{Answer, LOG, TAG};

/// How many times of `mark_stale` a tag remembers; the scripts agree.
const REMEMBERED_MARKS: u64 = 8;

/// Why tags are read.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// To judge a record.
    Check,
    /// Before a load, whose record the tags should outlive.
    Load,
    /// Before writing this key's record, which also goes into the tags' indexes.
    Commit(Digest),
}

pub(super) struct TagState {
    pub stamp: Stamp,
    /// Milliseconds since the Unix epoch, by the mark's number modulo their count.
    mark_times: Vec<Option<u64>>,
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
            Purpose::Commit(key) if tag != ROOT => (&[&*name, &*index][..], Some(key.to_string())),
            _ => (&[&*name][..], None),
        };
        let extends = !matches!(purpose, Purpose::Check);
        let args = (random_token(), millis(life), extends, entry);
        let Answer { value, tracked } = TAG
            .run::<Vec<Option<String>>>(self.link()?, keys, args)
            .await?;

        let mut fields = value.into_iter();
        let token = unhex(&fields.next().flatten().unwrap_or_default());
        let mut numbers = fields.map(|field| field?.parse().ok());
        let stamp = Stamp {
            tag,
            token,
            marks: numbers.next().flatten().unwrap_or(0),
        };
        Ok(Answer {
            value: TagState {
                stamp,
                mark_times: numbers.collect(),
            },
            tracked,
        })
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
                let at = (then.marks + 1) % REMEMBERED_MARKS;
                let time = now
                    .mark_times
                    .get(at as usize)
                    .copied()
                    .flatten()
                    .unwrap_or(0);
                first_mark = Some(first_mark.unwrap_or(time).min(time));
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
