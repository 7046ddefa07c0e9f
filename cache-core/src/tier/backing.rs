//! One cache's place in a store, and its calls to it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::runtime::Handle;
use tracing::Instrument;

use super::digests;
use crate::backend::{Acquire, Acquired, Digest, Lease, Record, Store};
use crate::clock::{Sleep, Time, TimeSource, before};
use crate::error::StoreError;
use crate::local::dependencies::StoreId;
use crate::stats::{Counter, Counters};
use crate::sync::spawn;

const TIMED_OUT: &str = "it did not answer in time";

pub(crate) struct Backing {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) store_id: StoreId,
    /// A tag on every entry of the cache, in every version, for `all()`.
    pub(crate) cache: Digest,
    /// The same as memory knows it, shared by the entries.
    pub(crate) cache_tag: Arc<str>,
    pub(crate) version: u32,
    pub(crate) time: TimeSource,
    pub(crate) counters: Arc<Counters>,
    /// How long a caller waits for one answer.
    timeout: Duration,
    /// The changes that are still running though their callers have timed out.
    overdue: AtomicUsize,
}

/// Counts a change as overdue until it is dropped. A guard, because a cache may outlive its runtime.
struct Overdue(Arc<Backing>);

impl Drop for Overdue {
    fn drop(&mut self) {
        self.0.overdue.fetch_sub(1, SeqCst);
    }
}

impl Backing {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        version: u32,
        timeout: Duration,
        time: TimeSource,
        counters: Arc<Counters>,
    ) -> Arc<Self> {
        let cache = digests::of_cache(&*store, &counters.name);
        Arc::new(Self {
            cache,
            cache_tag: digests::as_tag(cache),
            store_id: StoreId::of(&*store),
            store,
            version,
            time,
            counters,
            timeout,
            overdue: AtomicUsize::new(0),
        })
    }

    pub(super) fn key_digest(&self, key: &[u8]) -> Digest {
        let (name, version) = (self.counters.name.as_bytes(), self.version.to_be_bytes());
        digests::of_parts(&*self.store, &[b"key/1", name, &version, key])
    }

    pub(crate) fn logged<T>(&self, result: Result<T, StoreError>) -> Result<T, StoreError> {
        result.inspect_err(|error| self.log(error))
    }

    pub(crate) fn log(&self, error: &StoreError) {
        self.counters.add(Counter::StoreErrors, 1);
        tracing::error!(cache = &*self.counters.name, %error);
    }

    pub(crate) async fn read(&self, key: Digest) -> Result<Option<Record>, StoreError> {
        self.logged(self.store.read(key).await)
    }

    /// For a request that does not wait, so silence is a failure.
    pub(crate) async fn acquire(&self, request: &Acquire) -> Result<Acquired, StoreError> {
        let acquired = before(self.deadline(), self.store.acquire(request)).await;
        self.logged(acquired.unwrap_or_else(|| Err(StoreError::new(TIMED_OUT))))
    }

    /// [`acquire`](Self::acquire) for each request.
    pub(crate) async fn acquire_many(
        &self,
        requests: &[Acquire],
    ) -> Vec<Result<Acquired, StoreError>> {
        let answers = before(self.deadline(), self.store.acquire_many(requests)).await;
        self.logged_each(answers.unwrap_or_default(), requests.len())
    }

    /// Waits for another's lease to end. `None` at `deadline`, or if the lease has lasted longer
    /// than it can.
    pub(crate) async fn await_lease(
        &self,
        mut request: Acquire,
        deadline: Time,
    ) -> Option<Result<Acquired, StoreError>> {
        request.waits = true;
        let longest = self.time.now().plus(request.hold_for()).plus(self.timeout);
        let timer = self.time.timer(deadline.min(longest));
        Some(self.logged(before(timer, self.store.acquire(&request)).await?))
    }

    pub(crate) async fn commit_many(
        &self,
        commits: Vec<(Lease, Option<Record>)>,
    ) -> Vec<Result<bool, StoreError>> {
        match commits.len() {
            0 => Vec::new(),
            count => self.logged_each(self.store.commit_many(commits).await, count),
        }
    }

    /// Makes `count` answers of them, and logs one error for all.
    fn logged_each<T>(
        &self,
        mut answers: Vec<Result<T, StoreError>>,
        count: usize,
    ) -> Vec<Result<T, StoreError>> {
        answers.resize_with(count, || Err(StoreError::new(TIMED_OUT)));
        if let Some(Err(error)) = answers.iter().find(|answer| answer.is_err()) {
            self.log(error);
        }
        answers
    }

    /// The timer for one answer.
    pub(crate) fn deadline(&self) -> Option<Sleep> {
        self.time.timer(self.time.now().plus(self.timeout))
    }

    pub(crate) async fn commit(
        &self,
        lease: Lease,
        record: Option<Record>,
    ) -> Result<bool, StoreError> {
        self.logged(self.store.commit(lease, record).await)
    }

    pub(crate) fn overdue(&self) -> usize {
        self.overdue.load(SeqCst)
    }

    /// Starts `change` in a task, so that it completes whatever becomes of the caller. The future
    /// gives `None` without a runtime, if the task panics, or after the timeout.
    pub(crate) fn spawn_change<T, F>(
        self: &Arc<Self>,
        change: F,
    ) -> impl Future<Output = Option<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let timer = self.deadline();
        let task = Handle::try_current()
            .is_ok()
            .then(|| spawn(change.in_current_span()));
        let backing = Arc::clone(self);
        async move {
            let mut task = task?;
            if let Some(ended) = before(timer, &mut task).await {
                return ended.ok();
            }
            tracing::warn!(
                cache = &*backing.counters.name,
                "the store is not answering"
            );
            backing.overdue.fetch_add(1, SeqCst);
            let overdue = Overdue(backing);
            spawn(async move { drop((task.await, overdue)) });
            None
        }
    }
}
