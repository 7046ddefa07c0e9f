//! A lease: kept alive while its load runs, and ended by a commit or a release.

use std::sync::Arc;

use cache_core::store::{Digest, Record};
use redis::RedisResult;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};

use super::Backend;
use super::layout::{ROOT, Stamp, encode, hex, millis, random_token};
use super::script::{Answer, COMMIT, LEASE, answer};
use super::tags::{Position, Purpose};
use super::watch::Watch;
use crate::link::{Request, slot};

/// What a load needs for its commit.
pub(super) struct Held {
    pub watch: Watch,
    pub tenure: Tenure,
    /// The tags known before the load, as they were then.
    pub stamps: Vec<Stamp>,
    pub position: Position,
}

/// Releases the lease when dropped, if it may be held.
pub(super) struct Tenure {
    backend: Arc<Backend>,
    key: Digest,
    token: String,
    may_hold: bool,
    keeper: Option<AbortHandle>,
}

impl Tenure {
    pub fn new(backend: &Arc<Backend>, key: Digest) -> Self {
        Self {
            backend: backend.clone(),
            key,
            token: random_token(),
            may_hold: false,
            keeper: None,
        }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The token, for a request that may be granted the lease.
    pub fn ask(&mut self) -> &str {
        self.may_hold = true;
        &self.token
    }

    pub fn refused(&mut self) {
        self.may_hold = false;
    }

    /// Renews the lease from the link's thread, so that only the death of the process ends it early.
    pub fn keep(&mut self) {
        let watch = self.backend.changes.watch(self.key);
        let keeper = self.backend.clone().keep(watch, self.token.clone());
        self.keeper = self.backend.spawn(keeper);
    }

    fn stop_keeping(&mut self) {
        if let Some(keeper) = self.keeper.take() {
            keeper.abort();
        }
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.stop_keeping();
        self.backend.changes.disown_if(self.key, &self.token);
        if self.may_hold {
            let (backend, key, token) = (self.backend.clone(), self.key, self.token.clone());
            // If this fails, the lease runs out.
            self.backend
                .spawn(async move { _ = backend.release(key, &token).await });
        }
    }
}

impl Backend {
    async fn keep(self: Arc<Self>, mut watch: Watch, token: String) {
        let period = self.lease / 3;
        let mut due = Instant::now() + period;
        loop {
            // A push may be about a renewal, so answering it with another would never end.
            let renews = timeout_at(due, watch.woken()).await.is_err();
            if renews {
                due = Instant::now() + period;
            }
            if let Ok(false) = self
                .touch(watch.key, &token, renews.then(|| millis(self.lease)))
                .await
            {
                return watch.lease_lost(&token);
            }
        }
    }

    /// Whether the lease stands. With a length in milliseconds, it then lasts that long.
    async fn touch(&self, key: Digest, token: &str, length: Option<u64>) -> RedisResult<bool> {
        Ok(LEASE
            .run(self.link()?, &[&self.names().lease(key)], (token, length))
            .await?
            .value)
    }

    /// Sends the script whole, so that it takes effect even if no reply comes back in time.
    async fn release(&self, key: Digest, token: &str) -> RedisResult<()> {
        let request = LEASE.whole(&[&self.names().lease(key)], (token, 0));
        answer::<()>(self.link()?, request.repeatable()).await?;
        Ok(())
    }

    pub(super) async fn commit(&self, held: Held, record: Option<Record>) -> RedisResult<bool> {
        let Held {
            mut watch,
            mut tenure,
            stamps: before,
            position,
        } = held;
        let key = watch.key;
        let record = record.filter(|record| !record.expires_in().is_zero());

        // The indexes come before the write, so that an erase which the checks miss finds the entry.
        let mut learnt = record
            .as_ref()
            .map_or(Vec::new(), |record| record.tags().to_vec());
        learnt.retain(|tag| *tag != ROOT && before.iter().all(|stamp| stamp.tag != *tag));
        let tags = before
            .iter()
            .map(|stamp| stamp.tag)
            .chain(learnt.iter().copied());
        let tags = match &record {
            Some(record) => {
                self.tags(tags, record.expires_in(), Purpose::Commit(key))
                    .await?
            }
            None => self.tags(tags, Default::default(), Purpose::Check).await?,
        };
        let stamps: Vec<_> = tags.value.iter().map(|state| state.stamp).collect();
        if !stamps.starts_with(&before) || !self.unselected(&position, &learnt).await? {
            return Ok(false);
        }

        // The commit ends the lease, which the keeper must not take for a loss.
        tenure.stop_keeping();
        self.changes.disown_if(key, tenure.token());
        watch.begin_commit();
        let (entry, lease) = (self.names().entry(key), self.names().lease(key));
        let fields = record.as_ref().map(|record| {
            (
                millis(record.expires_in()),
                hex(record.id()),
                record.bytes(),
                encode(&stamps),
            )
        });
        let args = (tenure.token(), fields);
        let written = COMMIT
            .run_as::<bool>(Request::settled, self.link()?, &[&entry, &lease], args)
            .await?;
        tenure.refused();
        let Some(record) = record.filter(|_| written.value) else {
            return Ok(written.value);
        };

        // The push for this write has come, and looked like any other. Reading the id back shows
        // that it hid no other, and arms tracking again.
        watch.reset();
        let read = Request::new(
            slot(entry.as_bytes()),
            [redis::cmd("HGET").arg(&entry).arg("id").take()],
        );
        let Answer { value: id, tracked } = answer::<Option<String>>(self.link()?, read).await?;
        watch.hand_over(tracked && tags.tracked && id == Some(hex(record.id())));
        Ok(true)
    }
}
