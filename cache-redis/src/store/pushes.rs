//! Turns pushes into reports to the caches, and wakes those who wait for a lease.
//!
//! A report revokes the key's loads in flight. But Redis also pushes the commit that a waiter waits
//! for, and a leader's own commit, and those must not revoke the load. So each call holds a
//! [`Subscription`] to its key, under which a push drops only what is in memory.
//!
//! # Invariants
//!
//! - A record reaches a cache only after [`Subscription::deliver`], which reports any push that
//!   came after the record was read.
//! - From then on every push for the key revokes its loads. The record holds the `Subscription`
//!   until it is in memory.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cache_core::store::{Digest, Subscribers};
use foldhash::HashMap;
use tokio::sync::{Notify, oneshot};

use super::layout::ROOT;
use super::tag_pushes::TagReports;

pub(super) struct Pushes {
    pub subscribers: Subscribers,
    pub tags: Arc<TagReports>,
    keys: Mutex<HashMap<Digest, KeyState>>,
}

#[derive(Default)]
struct KeyState {
    subscriptions: usize,
    /// How often they have been woken.
    wakes: u64,
    /// Made by the first that waits, which few do.
    waiters: Option<Arc<Notify>>,
    /// How often the record has been pushed.
    pushes: u64,
    lease_pushes: u64,
    delivered: bool,
    /// Commits under way, which will either replace what is in memory or report.
    commits: usize,
    /// The leases that this process holds and has not itself revoked. Seldom more than one series.
    leases: Vec<HeldLeases>,
}

impl KeyState {
    fn wake(&mut self) {
        self.wakes += 1;
        self.waiters.iter().for_each(|it| it.notify_waiters());
    }

    fn position(&self, series: &str) -> Option<usize> {
        self.leases.iter().position(|held| held.series == series)
    }
}

struct HeldLeases {
    series: String,
    tokens: Vec<String>,
    /// The only one that can block other requests.
    latest: String,
    /// Dropping it stops the series' renewal task.
    _stop: oneshot::Sender<()>,
}

impl Pushes {
    pub fn new(max_queued: usize) -> Self {
        let subscribers = Subscribers::with_pending_limit(max_queued, ROOT);
        Self {
            tags: TagReports::new(subscribers.clone()),
            subscribers,
            keys: Mutex::default(),
        }
    }

    pub fn subscribe(self: &Arc<Self>, key: Digest) -> Subscription {
        let mut all = self.keys();
        let state = all.entry(key).or_default();
        state.subscriptions += 1;
        Subscription {
            pushes: self.clone(),
            key,
            wakes_seen: state.wakes,
            seen: 0,
            lease_seen: 0,
            committing: false,
            report_on_drop: false,
        }
    }

    /// Stops renewing the key's leases, with no report: this process itself is revoking them.
    pub fn forget_leases(&self, key: Digest) {
        if let Some(state) = self.keys().get_mut(&key) {
            state.leases.clear();
        }
    }

    /// [`forget_leases`](Self::forget_leases) for one lease.
    pub fn forget_lease(&self, key: Digest, token: &str) {
        if let Some(state) = self.keys().get_mut(&key) {
            state.leases.retain_mut(|held| {
                held.tokens.retain(|own| own != token);
                !held.tokens.is_empty()
            });
        }
    }

    /// Makes everybody look at their leases again.
    pub fn wake_all(&self) {
        self.keys().values_mut().for_each(KeyState::wake);
    }

    pub fn lease_changed(&self, key: Digest) {
        if let Some(state) = self.keys().get_mut(&key) {
            state.lease_pushes += 1;
            state.wake();
        }
    }

    pub fn record_changed(&self, key: Digest) {
        let state = self.keys().get_mut(&key).map(|state| {
            state.pushes += 1;
            (state.delivered, state.commits)
        });
        match state {
            None | Some((true, _)) => self.subscribers.key_changed(key),
            Some((false, 0)) => self.subscribers.key_changed_before_answer(key),
            Some(_) => {}
        }
        // Waiters wake last, so that the report cannot drop what they have just read.
        if state.is_some() {
            self.keys().get_mut(&key).map(KeyState::wake);
        }
    }

    fn keys(&self) -> MutexGuard<'_, HashMap<Digest, KeyState>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets one call follow the pushes for a key.
pub(super) struct Subscription {
    pushes: Arc<Pushes>,
    pub key: Digest,
    wakes_seen: u64,
    seen: u64,
    lease_seen: u64,
    /// Whether it counts among the key's `commits`.
    committing: bool,
    report_on_drop: bool,
}

impl Subscription {
    /// Call before reading the key: only later pushes count.
    pub fn reset(&mut self) {
        (self.seen, self.lease_seen, self.wakes_seen) =
            self.with(|state| (state.pushes, state.lease_pushes, state.wakes));
    }

    /// Waits for a push about the record or the lease.
    pub async fn woken(&mut self) {
        let next = self.with(|state| {
            let is_woken = state.wakes != self.wakes_seen;
            (!is_woken).then(|| Arc::clone(state.waiters.get_or_insert_default()).notified_owned())
        });
        if let Some(next) = next {
            next.await;
        }
        self.wakes_seen = self.with(|state| state.wakes);
    }

    /// How often the record has been pushed since the last [`reset`](Self::reset).
    pub fn record_pushes(&self) -> u64 {
        self.with(|state| state.pushes) - self.seen
    }

    /// The same for the lease.
    pub fn lease_pushes(&self) -> u64 {
        self.with(|state| state.lease_pushes) - self.lease_seen
    }

    /// Call before returning a record. It is kept out of memory unless it is `tracked` and has not
    /// been pushed since it was read.
    pub fn deliver(&mut self, tracked: bool) {
        let committing = std::mem::take(&mut self.committing);
        let pushes = self.with(|state| {
            state.delivered = true;
            state.commits -= usize::from(committing);
            state.pushes
        });
        if !tracked || pushes != self.seen {
            self.pushes.subscribers.key_changed(self.key);
        }
    }

    /// Lets memory keep the old value until the commit replaces it. Pushes are deferred until
    /// [`deliver`](Self::deliver), or reported if that never comes.
    pub fn begin_commit(&mut self) {
        self.committing = true;
        self.seen = self.with(|state| {
            state.commits += 1;
            state.pushes
        });
    }

    /// Undoes [`begin_commit`](Self::begin_commit), and reports the pushes that it has deferred.
    pub fn abandon_commit(&mut self) {
        if !std::mem::take(&mut self.committing) {
            return;
        }
        let pushes = self.with(|state| {
            state.commits -= 1;
            state.pushes
        });
        // A needless report would make a watch of an unstored value load it again, for ever.
        if pushes != self.seen {
            self.pushes.subscribers.key_changed_before_answer(self.key);
        }
    }

    /// Ignores the push for the commit's own record, which is reported unless
    /// [`end_commit`](Self::end_commit) follows.
    pub fn wrote(&mut self) {
        self.report_on_drop = true;
        self.reset();
    }

    /// The cache is about to replace the old value.
    pub fn end_commit(&mut self) {
        self.report_on_drop = false;
    }

    /// Notes a lease. If its series has no renewal task yet, returns the stop signal for a new one.
    pub fn add_lease(&self, series: &str, token: &str) -> Option<oneshot::Receiver<()>> {
        self.with(|state| {
            if let Some(at) = state.position(series) {
                state.leases[at].tokens.push(token.to_owned());
                token.clone_into(&mut state.leases[at].latest);
                return None;
            }
            let (stop, stopped) = oneshot::channel();
            state.leases.reserve_exact(1);
            state.leases.push(HeldLeases {
                series: series.to_owned(),
                tokens: vec![token.to_owned()],
                latest: token.to_owned(),
                _stop: stop,
            });
            Some(stopped)
        })
    }

    pub fn latest_lease(&self, series: &str) -> Option<String> {
        self.with(|state| Some(state.leases[state.position(series)?].latest.clone()))
    }

    /// How many leases of the series this process has.
    pub fn leases_in(&self, series: &str) -> usize {
        self.with(|state| (state.position(series)).map_or(0, |at| state.leases[at].tokens.len()))
    }

    /// Stops renewing the series. Returns how many of its leases this process had.
    pub fn forget_series(&self, series: &str) -> usize {
        let held = self.with(|state| {
            state
                .position(series)
                .map(|at| state.leases.swap_remove(at))
        });
        held.map_or(0, |held| held.tokens.len())
    }

    /// Keeps later readers from joining the loads of a series that has ended.
    pub fn lease_lost(&self, series: &str) {
        if self.forget_series(series) > 0 {
            self.pushes.subscribers.lease_lost(self.key);
        }
    }

    fn with<T>(&self, act: impl FnOnce(&mut KeyState) -> T) -> T {
        act(self.pushes.keys().entry(self.key).or_default())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.abandon_commit();
        if let Entry::Occupied(mut state) = self.pushes.keys().entry(self.key) {
            state.get_mut().subscriptions -= 1;
            if state.get().subscriptions == 0 {
                state.remove();
            }
        }
        if self.report_on_drop {
            self.pushes.subscribers.key_changed_before_answer(self.key);
        }
    }
}
