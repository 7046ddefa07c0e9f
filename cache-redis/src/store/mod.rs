//! A [`Store`] in Redis, with each process's memory kept coherent by tracking.
//!
//! # Invariants
//!
//! - A record is written only while the lease taken before its load is valid. It stores the tokens
//!   that its tags had then. Removing a key deletes its lease. Invalidating a tag deletes its token.
//! - A record is read only if its tags still have those tokens.
//! - A record reaches memory only while its entry and all its tags are tracked.
//! - A key that one server wrote is not trusted on another, which may have missed its deletion.
//! - No command crosses slots, except for a [commit in one script](at_once). Every key expires.

mod absence;
mod acquire;
mod ask;
mod at_once;
mod attempt;
mod breaker;
mod builder;
mod change;
mod commit;
mod drain;
mod extend;
mod journal;
mod known_tags;
mod lanes;
mod layout;
mod lease;
mod listener;
mod log;
mod pushes;
mod read;
mod recent_tags;
mod recovery;
mod release;
mod round;
mod script;
mod tag_cache;
mod tag_pushes;
mod tag_reads;
mod tags;
mod task;
mod write;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use cache_core::__engine::Change;
use cache_core::store::{
    self, Acquire, Acquired, Digest, Lease, Record, Registration, Subscribers, async_trait,
};
use cache_core::{Store, StoreError};
use futures_util::future::join_all;
use hmac::{Hmac, Mac};
use redis::RedisResult;
use sha2::{Digest as _, Sha256};

use self::acquire::Acquisition;
use self::breaker::Breaker;
pub use self::builder::RedisStoreBuilder;
use self::commit::Committed;
use self::drain::Activity;
use self::journal::Journal;
use self::lanes::{Lane, Lanes};
use self::layout::Names;
use self::listener::StoreListener;
use self::pushes::Pushes;
use self::release::Releases;
use self::script::EXISTS;
use self::tag_cache::TagCache;
use self::task::Task;
use crate::endpoint::Endpoint;
use crate::hash_slot::slot;
use crate::link::{Link, Settings};

/// A second tier that a fleet shares: one load per key across all processes, hits from memory, and
/// invalidations that reach everyone.
///
/// Clones share the connections. Make one for the process, and give a clone to each cache.
///
/// ```no_run
/// use std::time::Duration;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let redis = cache_redis::RedisStore::connect("redis://127.0.0.1:6379").await?;
/// let names: cache_core::Cache<u64, String> = cache_core::Cache::builder()
///     .name("names")
///     .ttl(Duration::from_secs(60))
///     .store(redis)
///     .build();
///
/// names.get_or_insert_with(&42, || async { "Ada".to_owned() }).await;
/// names.invalidate(&42).await?; // in every process
/// # Ok(())
/// # }
/// ```
///
/// Other processes stop serving an invalidated value when its push arrives, and at worst after the
/// [heartbeat](Endpoint::heartbeat)'s interval and timeout.
///
/// While Redis is down or slow, reads load from the origin, and keep the value only under an
/// [`outage_ttl`](RedisStoreBuilder::outage_ttl). An invalidation then acts in this process, returns
/// an error, and is replayed before the process reads what it concerns from Redis again.
#[derive(Clone)]
pub struct RedisStore {
    backend: Arc<Backend>,
    _registration: Option<Registration>,
}

struct Backend {
    settings: RedisResult<Settings>,
    link: OnceLock<RedisResult<Link>>,
    listener: Arc<StoreListener>,
    names: Names,
    pushes: Arc<Pushes>,
    tag_cache: TagCache,
    breaker: Breaker,
    journal: Journal,
    activity: Activity,
    lanes: Lanes,
    releases: Releases,
    lease_timeout: Duration,
    /// Whether a load that tracks dependencies has read through this store.
    has_dependents: AtomicBool,
    /// How the latest request for one key ended.
    last_was_hit: AtomicBool,
    /// Whether the server has refused a script for crossing slots.
    is_sharded: AtomicBool,
    mac: Option<Hmac<Sha256>>,
}

impl RedisStore {
    /// Connects to a URL or an [`Endpoint`], with the default options.
    ///
    /// # Errors
    ///
    /// As for [`RedisStoreBuilder::connect`].
    pub async fn connect(endpoint: impl Into<Endpoint>) -> RedisResult<Self> {
        Self::builder(endpoint).connect().await
    }

    /// Connects on first use, and needs no runtime until then: for statics and `#[cached]`.
    pub fn lazy(endpoint: impl Into<Endpoint>) -> Self {
        Self::builder(endpoint).lazy()
    }

    /// Starts from a URL or an [`Endpoint`].
    pub fn builder(endpoint: impl Into<Endpoint>) -> RedisStoreBuilder {
        RedisStoreBuilder::new(endpoint.into())
    }

    /// Whether some reads skip Redis: it has been failing, or has yet to take queued invalidations.
    /// In a cluster that may concern only the keys that need one primary.
    pub fn is_degraded(&self) -> bool {
        self.backend.breaker.is_open()
    }

    fn open(backend: Arc<Backend>) -> Self {
        let unregistered = Self {
            backend,
            _registration: None,
        };
        Self {
            _registration: Some(store::register(unregistered.clone())),
            ..unregistered
        }
    }

    async fn change(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        let backend = self.backend.clone();
        let call = async move { backend.apply_or_owe(&changes).await };
        self.backend.start(call)?.await
    }

    fn start_commits(
        &self,
        commits: Vec<(Lease, Option<Record>)>,
    ) -> Result<Task<Vec<RedisResult<Committed>>>, StoreError> {
        // `collect` would make room for four, which a burst of single commits cannot afford.
        let mut all = Vec::with_capacity(commits.len());
        for (lease, record) in commits {
            all.push((lease.into_inner()?, record));
        }
        let backend = self.backend.clone();
        let call = async move { backend.turn(Lane::Commit, || backend.commit(all)).await };
        self.backend.start(call)
    }
}

impl Backend {
    fn link(&self) -> RedisResult<&Link> {
        let start = || Link::start(self.settings.clone()?, self.listener.clone());
        self.link.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    fn is_cluster(&self) -> bool {
        self.link().is_ok_and(Link::is_cluster)
    }

    fn is_ordered(&self) -> bool {
        self.link().is_ok_and(Link::is_ordered)
    }
}

/// The slot of all the keys that are named after `digest`.
fn slot_of(digest: Digest) -> u16 {
    slot(digest.to_string().as_bytes())
}

/// The results of a bulk call. If it has failed as a whole, each of `count` has that error.
fn each<T>(
    results: Result<Vec<RedisResult<T>>, StoreError>,
    count: usize,
) -> Vec<Result<T, StoreError>> {
    match results {
        Ok(results) => Vec::from_iter(results.into_iter().map(|it| it.map_err(StoreError::new))),
        Err(error) => Vec::from_iter((0..count).map(|_| Err(error.clone()))),
    }
}

#[async_trait]
impl Store for RedisStore {
    fn subscribers(&self) -> &Subscribers {
        &self.backend.pushes.subscribers
    }

    fn digest(&self, bytes: &[u8]) -> Digest {
        Digest::from_bytes(match self.backend.mac.clone() {
            Some(mac) => mac.chain_update(bytes).finalize().into_bytes().into(),
            None => Sha256::digest(bytes).into(),
        })
    }

    async fn read(&self, key: Digest) -> Result<Option<Record>, StoreError> {
        self.backend.note_reader();
        let (backend, subscription) = (self.backend.clone(), self.backend.pushes.subscribe(key));
        let call = async move {
            backend
                .turn(Lane::Read, || backend.read(subscription))
                .await?
        };
        self.backend.start_cancellable(call)?.await
    }

    async fn acquire(&self, request: &Acquire) -> Result<Acquired, StoreError> {
        self.backend.note_reader();
        let call = Box::new(Acquisition::new(&self.backend, request)).run();
        match request.steals() {
            // An insertion must remove the old value, even if its caller leaves.
            true => self.backend.start(call)?.await,
            false => self.backend.start_cancellable(call)?.await,
        }
    }

    async fn acquire_many(&self, requests: &[Acquire]) -> Vec<Result<Acquired, StoreError>> {
        if requests.iter().any(|it| it.steals() || it.waits()) {
            return join_all(requests.iter().map(|request| self.acquire(request))).await;
        }
        self.backend.note_reader();
        let all = requests
            .iter()
            .map(|it| Acquisition::new(&self.backend, it));
        let call = Acquisition::run_all(self.backend.clone(), all.collect());
        let results = async { self.backend.start_cancellable(call)?.await };
        each(results.await, requests.len())
    }

    fn is_pipelined(&self) -> bool {
        true
    }

    async fn commit(&self, lease: Lease, record: Option<Record>) -> Result<bool, StoreError> {
        let committed = self.start_commits(vec![(lease, record)])?.await?.remove(0);
        committed.map(Committed::finish).map_err(StoreError::new)
    }

    async fn commit_many(
        &self,
        commits: Vec<(Lease, Option<Record>)>,
    ) -> Vec<Result<bool, StoreError>> {
        let count = commits.len();
        let results = async { self.start_commits(commits)?.await };
        let results = each(results.await, count).into_iter();
        results.map(|it| it.map(Committed::finish)).collect()
    }

    async fn remove(&self, key: Digest) -> Result<(), StoreError> {
        self.change(vec![Change::Remove(key)]).await
    }

    async fn invalidate(&self, tag: Digest) -> Result<(), StoreError> {
        self.change(vec![Change::Invalidate(tag)]).await
    }

    async fn invalidate_many(&self, tags: &[Digest]) -> Result<(), StoreError> {
        let changes = tags.iter().copied().map(Change::Invalidate);
        self.change(changes.collect()).await
    }

    async fn mark_stale(&self, tag: Digest, time: SystemTime) -> Result<(), StoreError> {
        self.change(vec![Change::MarkStale(tag, time)]).await
    }

    async fn erase(&self, tag: Digest) -> Result<(), StoreError> {
        self.change(vec![Change::Erase(tag)]).await
    }

    async fn drain(&self) -> Result<(), StoreError> {
        let backend = self.backend.clone();
        match backend.link.get() {
            None if self.subscribers().pending().is_empty() => Ok(()),
            _ => self.backend.start_cancellable(backend.drain())?.await,
        }
    }

    /// A tag without a key has no valid record or lease, and its end was pushed to every memory.
    async fn may_have_tag(&self, tag: Digest) -> bool {
        let backend = self.backend.clone();
        let call = async move {
            let request = EXISTS.call(&[&backend.names.tag(tag)], None::<&str>);
            let exists = || backend.call(Lane::Change, request.repeatable().uncached());
            Ok(backend.turn(Lane::Change, exists).await??.value)
        };
        match self.backend.start_cancellable(call) {
            Ok(task) => task.await.unwrap_or(true),
            Err(_) => true,
        }
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.backend.settings.as_ref();
        let address = settings.map(|settings| settings.seeds[0].to_string());
        f.debug_struct("RedisStore")
            .field("address", &address)
            .field("namespace", &self.backend.names.0)
            .finish_non_exhaustive()
    }
}
