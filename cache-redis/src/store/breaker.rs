//! A circuit breaker for each primary, and the invalidations that Redis is owed.
//!
//! # Invariants
//!
//! - While a primary's breaker is open nothing is read from it or committed to it.
//! - A change that fails is queued before its caller sees the error. Until it has been replayed,
//!   nothing in its slot is read or committed, so this process never reads a record that it failed
//!   to invalidate. cache-core shares the queue, and may add to it without closing a slot.
//! - While anything is amiss, exactly one task tries to [recover](super::recovery).

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cache_core::__engine::Change;
use redis::{ErrorKind, RedisError, RedisResult};
use tokio::sync::Notify;

use super::at_once::is_cross_slot;
use super::change::subject;
use super::lanes::Lane;
use super::{Backend, slot_of};
use crate::hash_slot::SlotSet;
use crate::link::NodeId;

/// Failures in a row that open a breaker.
const THRESHOLD: u32 = 3;

/// A node of a cluster, or `None` for the only server.
pub(super) type Primary = Option<NodeId>;

#[derive(Default)]
pub(super) struct Breaker {
    state: Mutex<State>,
    pub probe_now: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct State {
    pub failures: HashMap<Primary, u32>,
    pub open: HashMap<Primary, Open>,
    /// The slots of the changes that have failed, and the latest error.
    pub owed: Option<(SlotSet, RedisError)>,
    /// How many faults the task that recovers has been told of. Zero if there is no such task.
    pub faults: u64,
}

pub(super) struct Open {
    /// One that the primary served.
    pub slot: u16,
    pub cause: RedisError,
    /// Whether it answers again. Invalidations then pass: if they were queued, a steady stream of
    /// them would keep the queue from ever being empty.
    pub answers: bool,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        let state = self.state();
        !state.open.is_empty() || state.owed.is_some()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    pub fn check_owed(&self, slot: u16) -> RedisResult<()> {
        match &self.owed {
            Some((slots, cause)) if slots.contains(slot) => Err(refusal(cause)),
            _ => Ok(()),
        }
    }

    fn admit(&self, lane: Lane, primary: Primary) -> RedisResult<()> {
        match self.open.get(&primary) {
            Some(open) if !(open.answers && lane == Lane::Change) => Err(refusal(&open.cause)),
            _ => Ok(()),
        }
    }
}

impl Backend {
    /// Runs `call` when its turn comes. Does not wait for one if the only server is failing.
    pub(super) async fn turn<F: Future>(
        &self,
        lane: Lane,
        call: impl FnOnce() -> F,
    ) -> RedisResult<F::Output> {
        if !self.is_cluster() {
            self.breaker.state().admit(lane, None)?;
        }
        Ok(self.lanes.run(lane, call).await)
    }

    /// Whether a request may be sent now.
    pub(super) fn admit(&self, lane: Lane, slot: u16) -> RedisResult<()> {
        let state = self.breaker.state();
        match lane {
            Lane::Lease => return Ok(()),
            Lane::Change => {}
            Lane::Read | Lane::Commit => state.check_owed(slot)?,
        }
        match state.open.is_empty() {
            true => Ok(()),
            false => state.admit(lane, self.primary(slot)),
        }
    }

    /// Counts a round once for each primary. That happens before its turn ends, so a dead server
    /// fails all who wait for one at once.
    pub(super) fn count<'a>(
        self: &Arc<Self>,
        lane: Lane,
        outcomes: impl Iterator<Item = (u16, Option<&'a RedisError>)>,
    ) {
        if lane == Lane::Lease {
            return;
        }
        let (mut state, mut failed) = (self.breaker.state(), HashMap::new());
        let mut answered = Vec::new();
        for (slot, error) in outcomes {
            match error {
                Some(error) if is_outage(error) => {
                    _ = failed.insert(self.primary(slot), (slot, error))
                }
                None if !state.failures.is_empty() => answered.push(self.primary(slot)),
                _ => {}
            }
        }
        (state.failures).retain(|it, _| failed.contains_key(it) || !answered.contains(it));
        failed.retain(|primary, _| {
            let failures = state.failures.entry(*primary).or_default();
            *failures = failures.saturating_add(1);
            *failures >= THRESHOLD
        });
        drop(state);
        (failed.into_values()).for_each(|(slot, error)| self.open(slot, error));
    }

    /// Queues changes that have failed.
    pub(super) fn owe(self: &Arc<Self>, changes: &[Change], error: &RedisError) {
        self.queue(changes, error);
        if !self.is_cluster() {
            self.open(0, error);
        }
    }

    /// Queues changes, and closes their slots until they have been replayed.
    pub(super) fn queue(self: &Arc<Self>, changes: &[Change], cause: &RedisError) {
        let mut state = self.breaker.state();
        let (mut slots, _) = state
            .owed
            .take()
            .unwrap_or((SlotSet::default(), cause.clone()));
        for &change in changes {
            // Under the lock, so that the slot cannot open again in between.
            self.pushes.subscribers.pending().push(change);
            slots.insert(slot_of(subject(change)));
        }
        state.owed = Some((slots, cause.clone()));
        drop(state);
        self.tag_cache.clear();
        self.await_recovery();
    }

    /// Opens the breaker of a node whose heartbeat has timed out, so that no read waits for it.
    pub(super) fn give_up_on(self: &Arc<Self>, node: NodeId, error: &RedisError) {
        let is_its = |slot: &u16| self.primary(*slot).is_none_or(|it| it == node);
        if let Some(slot) = self.a_slot_of_each_primary().into_iter().find(is_its) {
            self.open(slot, error);
        }
    }

    pub(super) fn primary(&self, slot: u16) -> Primary {
        self.link().ok()?.cluster_node(slot)
    }

    fn open(self: &Arc<Self>, slot: u16, error: &RedisError) {
        let (primary, mut state) = (self.primary(slot), self.breaker.state());
        if state.open.contains_key(&primary) {
            return;
        }
        let (cause, answers) = (error.clone(), false);
        state.open.insert(
            primary,
            Open {
                slot,
                cause,
                answers,
            },
        );
        drop(state);
        tracing::warn!(%error, "Redis is failing; leaving it alone until it answers again");
        self.tag_cache.clear();
        // Other processes may be failing to invalidate too.
        self.link()
            .into_iter()
            .for_each(|link| link.interrupt(slot));
        // It may have supplied nothing, and the caches still have to know that it is down.
        (self.pushes.subscribers).lost(Duration::ZERO, Some(Arc::new(|_| false)));
        self.pushes.wake_all();
        self.await_recovery();
    }
}

/// Whether an error says that the server is of no use for now.
fn is_outage(error: &RedisError) -> bool {
    // A server that is full, has failed to save or has too few replicas refuses writes at once, and
    // still serves reads and pushes. A half-moved slot, or a key of another type, affects no other.
    let is_limited =
        |code| ["OOM", "MISCONF", "NOREPLICAS", "TRYAGAIN", "WRONGTYPE"].contains(&code);
    !error.code().is_some_and(is_limited) && !is_cross_slot(error)
}

fn refusal(cause: &RedisError) -> RedisError {
    const OPEN: &str = "Redis is left alone until it answers again";
    match cause.to_string() {
        // Each refused change is queued with its own error, which must not grow.
        text if text.contains(OPEN) => cause.clone(),
        text => (ErrorKind::Io, OPEN, text).into(),
    }
}
