//! The circuit breaker, and the changes that Redis has yet to hear of.
//!
//! # Invariants
//!
//! - While the breaker is open no call reaches Redis, and exactly one task tries to close it.
//! - A change that fails is queued, and opens the breaker, before its caller sees the error.
//! - The breaker closes only with the queue empty. So this process never reads a record that it has
//!   tried to invalidate.

use std::collections::HashSet;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures_util::future::try_join_all;
use redis::{ErrorKind, RedisError, RedisResult};

use super::Backend;
use super::change::Change;
use super::layout::ROOT;
use super::script::answer;
use crate::link::Request;

/// Failures in a row that open the breaker.
const THRESHOLD: u32 = 3;
const PROBE_EVERY: Duration = Duration::from_millis(250);
/// How many queued changes are replayed side by side.
const BATCH: usize = 64;

pub(super) struct Breaker {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: u32,
    /// The latest reason to be open.
    open: Option<RedisError>,
    queue: HashSet<Change>,
}

impl Breaker {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            state: Mutex::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.state().open.is_some()
    }

    fn admit(&self) -> RedisResult<()> {
        self.state().open.as_ref().map_or(Ok(()), |cause| {
            Err((
                ErrorKind::Io,
                "Redis is left alone until it answers again",
                cause.to_string(),
            )
                .into())
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn enqueue(&mut self, change: Change, capacity: usize) {
        self.queue.insert(change);
        if self.queue.len() > capacity {
            self.queue.clear();
            self.queue.insert(Change::Invalidate(ROOT));
        }
    }
}

impl Backend {
    /// Runs `call` unless the breaker is open. If it fails, `owed` is applied later.
    pub(super) async fn guard<T>(
        self: &Arc<Self>,
        owed: Option<Change>,
        call: impl Future<Output = RedisResult<T>>,
    ) -> RedisResult<T> {
        // Options that are invalid will stay so.
        self.link()?;
        let mut debt = Debt {
            backend: self,
            owed,
        };
        let result = match self.breaker.admit() {
            Ok(()) => call
                .await
                .inspect_err(|error| self.failed(error, debt.owed.take())),
            Err(error) => Err(error),
        };
        if result.is_ok() {
            debt.owed = None;
            self.breaker.state().failures = 0;
        }
        result
    }

    fn failed(self: &Arc<Self>, error: &RedisError, owed: Option<Change>) {
        match (error.code(), owed) {
            // A full server refuses at once, and still serves reads, deletions and pushes. So an
            // insertion that it refuses has removed the old value.
            (Some("OOM"), None | Some(Change::Remove(_))) => return,
            // A half-moved slot concerns only its own keys.
            (Some("TRYAGAIN"), None) => return,
            _ => {}
        }
        let mut state = self.breaker.state();
        state.failures = state.failures.saturating_add(1);
        if let Some(change) = owed {
            state.enqueue(change, self.breaker.capacity);
        }
        if state.open.is_some() || (owed.is_none() && state.failures < THRESHOLD) {
            return;
        }
        state.open = Some(error.clone());
        drop(state);
        tracing::warn!(%error, "Redis is failing; loading from the origin until it answers again");
        // Other processes may be failing to invalidate too.
        self.changes.flush();
        self.spawn(recover(Arc::downgrade(self)));
    }

    /// Closes the breaker, if every primary answers and takes what is queued.
    async fn try_to_close(&self) -> RedisResult<()> {
        let link = self.link()?;
        let slots = link.primaries().into_iter().chain([0]);
        try_join_all(
            slots.map(|slot| answer::<()>(link, Request::new(slot, [redis::cmd("PING")]))),
        )
        .await?;
        loop {
            let mut changes = {
                let mut state = self.breaker.state();
                if state.queue.is_empty() {
                    *state = State::default();
                    return Ok(());
                }
                Vec::from_iter(mem::take(&mut state.queue))
            };
            while !changes.is_empty() {
                let rest = changes.len().saturating_sub(BATCH);
                let batch = changes[rest..].iter().map(|change| self.apply(*change));
                if let Err(error) = try_join_all(batch).await {
                    let mut state = self.breaker.state();
                    changes
                        .into_iter()
                        .for_each(|change| state.enqueue(change, self.breaker.capacity));
                    return Err(error);
                }
                changes.truncate(rest);
            }
        }
    }
}

/// Holds the store only weakly between attempts, so that dropping it ends them.
async fn recover(backend: Weak<Backend>) {
    loop {
        tokio::time::sleep(PROBE_EVERY.mul_f64(0.5 + fastrand::f64())).await;
        let Some(backend) = backend.upgrade() else {
            return;
        };
        match backend.try_to_close().await {
            Ok(()) => return tracing::info!("Redis answers again"),
            Err(error) => backend.breaker.state().open = Some(error),
        }
    }
}

/// Queues a change that was turned away or cancelled.
struct Debt<'a> {
    backend: &'a Arc<Backend>,
    owed: Option<Change>,
}

impl Drop for Debt<'_> {
    fn drop(&mut self) {
        if self.owed.is_some() {
            let error = (ErrorKind::Client, "an invalidation did not finish").into();
            self.backend.failed(&error, self.owed);
        }
    }
}
