//! A lease: kept alive while its load runs, and given back unless a commit spends it.
//!
//! A lease and those that take over from it are one series. The latest holds others back, any of
//! them may commit, and a commit or a removal ends them all.

use std::sync::Arc;

use cache_core::store::Digest;
use redis::RedisResult;
use tokio::time::{Instant, timeout_at};

use super::Backend;
use super::layout::{Stamp, encode, millis, random_token};
use super::pushes::Watch;
use super::script::{LEASE, RELEASE, answer};
use crate::link::Request;

/// Releases the lease when dropped, if it may be held.
pub(super) struct Tenure {
    backend: Arc<Backend>,
    key: Digest,
    token: String,
    /// Known once the lease is granted.
    pub series: String,
    may_hold: bool,
}

impl Tenure {
    pub fn new(backend: &Arc<Backend>, key: Digest) -> Self {
        Self {
            backend: backend.clone(),
            key,
            token: random_token(),
            series: String::new(),
            may_hold: false,
        }
    }

    /// The token, for a request that may be granted the lease.
    pub fn ask(&mut self) -> &str {
        self.may_hold = true;
        &self.token
    }

    /// The lease was refused, or has been spent.
    pub fn forget(&mut self) {
        self.may_hold = false;
    }

    /// Renews the lease from the link's thread, so that only the death of the process ends it early.
    ///
    /// One task keeps all that this process has of a series: each takeover is pushed, and would
    /// otherwise make every earlier load look.
    pub fn keep(&self) {
        let watch = self.backend.changes.watch(self.key);
        let Some(disowned) = watch.own_lease(&self.series, &self.token) else {
            return;
        };
        let keeper = self.backend.clone().keep(watch, self.series.clone());
        self.backend.spawn(async move {
            tokio::select! {
                biased;
                _ = disowned => {}
                () = keeper => {}
            }
        });
    }

    /// Notes in the lease what its load's tags were, so that others can tell when it is doomed.
    ///
    /// Returns after the pushes for whatever taking the lease has changed, which would otherwise
    /// revoke an insertion. Answers whether the lease still stands.
    pub async fn declare(&self, stamps: &[Stamp]) -> RedisResult<bool> {
        let backend = &self.backend;
        let name = backend.names().lease(self.key);
        let length = millis(backend.lease);
        let args = (&self.token, &self.series, length, encode(stamps));
        let manner = |request: Request| request.repeatable().settled();
        let stands = LEASE
            .run_as(manner, backend.link()?, &[&name], args)
            .await?;
        Ok(stands.value)
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.backend.changes.disown_one(self.key, &self.token);
        if self.may_hold {
            let (backend, key, token) = (self.backend.clone(), self.key, self.token.clone());
            // If this fails, the lease runs out.
            self.backend
                .spawn(async move { _ = backend.release(key, &token).await });
        }
    }
}

impl Backend {
    async fn keep(self: Arc<Self>, mut watch: Watch, series: String) {
        let period = self.lease / 3;
        let mut due = Instant::now() + period;
        loop {
            // A push may be about a renewal, so answering it with another would never end.
            let renews = timeout_at(due, watch.woken()).await.is_err();
            if renews {
                due = Instant::now() + period;
            }
            let length = renews.then(|| millis(self.lease));
            let Some(token) = watch.latest_lease(&series) else {
                return;
            };
            // A push that cannot be looked into may have been the last.
            if !self
                .touch(watch.key, (&token, &series), length)
                .await
                .unwrap_or(renews)
            {
                return watch.lease_lost(&series);
            }
        }
    }

    /// Whether the lease with this token and series stands. With a length in milliseconds, it then lasts that long.
    async fn touch(
        &self,
        key: Digest,
        lease: (&str, &str),
        length: Option<u64>,
    ) -> RedisResult<bool> {
        Ok(LEASE
            .run(self.link()?, &[&self.names().lease(key)], (lease, length))
            .await?
            .value)
    }

    /// Sends the script whole, so that it takes effect even if no reply comes back in time.
    async fn release(&self, key: Digest, token: &str) -> RedisResult<()> {
        let request = RELEASE.whole(&[&self.names().lease(key)], token);
        answer::<()>(self.link()?, request.repeatable()).await?;
        Ok(())
    }
}
