//! A lease: renewed while its load runs, and released unless a commit ends it.
//!
//! A *series* is a lease and the leases that took over from it. Only the latest blocks other
//! requests, but any of them may commit. A commit or a removal ends the whole series.

use std::sync::Arc;

use cache_core::store::Digest;
use redis::RedisResult;
use tokio::time::{Instant, timeout_at};

use super::Backend;
use super::lanes::Lane;
use super::layout::{Stamp, encode, millis, random_token};
use super::pushes::Subscription;
use super::script::LEASE;
use crate::link::{Request, ServerId};

/// Releases the lease when dropped, if it may be held.
pub(super) struct LeaseGuard {
    backend: Arc<Backend>,
    key: Digest,
    /// Empty until a lease is asked for, which most hits never do.
    token: String,
    /// Known once the lease is granted.
    pub series: String,
    pub granted_by: ServerId,
    /// The key had no lease before. Only Redis 7.2 and later can tell.
    pub is_first: bool,
    may_hold: bool,
}

impl LeaseGuard {
    pub fn new(backend: &Arc<Backend>, key: Digest) -> Self {
        Self {
            backend: backend.clone(),
            key,
            token: String::new(),
            series: String::new(),
            granted_by: ServerId::UNKNOWN,
            is_first: false,
            may_hold: false,
        }
    }

    /// The token, for a request that may be granted the lease.
    pub fn arm(&mut self) -> &str {
        if self.token.is_empty() {
            self.token = random_token();
        }
        self.may_hold = true;
        &self.token
    }

    /// The lease was refused, so there is nothing to release.
    pub fn disarm(&mut self) {
        self.may_hold = false;
    }

    /// Redis has answered the commit, after which the lease is gone.
    pub fn committed(&mut self) {
        self.disarm();
        self.backend.committed(self.key, &self.token);
    }

    /// Renews the lease from the link's thread, so that only the death of the process ends it early.
    ///
    /// One task serves all of this process's leases in a series. Each takeover is pushed, and with
    /// one task for each lease every push would cost a script for each earlier load.
    pub fn start_renewing(&self) {
        let subscription = self.backend.pushes.subscribe(self.key);
        let Some(stopped) = subscription.add_lease(&self.series, &self.token) else {
            return;
        };
        let (backend, series) = (self.backend.clone(), self.series.clone());
        self.backend.spawn(async move {
            let mut subscription = subscription;
            tokio::select! {
                biased;
                _ = stopped => {}
                () = backend.renew(&mut subscription, &series) => {}
            }
        });
    }

    /// Writes the tags' stamps into the lease, so that waiters can tell when it can no longer commit.
    /// Its reply is whether the lease is still valid.
    ///
    /// Waits for the pushes that taking the lease caused, because they would revoke an insertion.
    pub fn write_stamps(&self, stamps: &[Stamp]) -> Request {
        let backend = &self.backend;
        let name = backend.names.lease(self.key);
        let length = millis(backend.lease_timeout);
        let args = (&self.token, &self.series, length, encode(stamps));
        LEASE.call(&[&name], args).repeatable().after_pushes()
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        if self.token.is_empty() {
            return;
        }
        self.backend.pushes.forget_lease(self.key, &self.token);
        if self.may_hold {
            self.backend.release(self.key, &self.token);
        }
    }
}

impl Backend {
    async fn renew(self: &Arc<Self>, subscription: &mut Subscription, series: &str) {
        let period = self.lease_timeout / 3;
        let mut due = Instant::now() + period;
        loop {
            // A push only triggers a check. Renewals are pushed too, so renewing would loop.
            let renews = timeout_at(due, subscription.woken()).await.is_err();
            if renews {
                due = Instant::now() + period;
            }
            let touch = || self.touch(subscription, series, renews);
            // A failed check counts as a loss, because no further push may come.
            if !self.lanes.run(Lane::Lease, touch).await.unwrap_or(renews) {
                return subscription.lease_lost(series);
            }
        }
    }

    /// Whether this process still has a valid lease in the series. Renews it too, if `renews`.
    async fn touch(
        self: &Arc<Self>,
        subscription: &Subscription,
        series: &str,
        renews: bool,
    ) -> RedisResult<bool> {
        let Some(token) = subscription.latest_lease(series) else {
            return Ok(false);
        };
        let name = self.names.lease(subscription.key);
        let args = (token, series, renews.then(|| millis(self.lease_timeout)));
        let touch = LEASE.call(&[&name], args).repeatable().urgent();
        Ok(self.call(Lane::Lease, touch).await?.value)
    }
}
