//! The options of a [`RedisStore`].

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hmac::{Hmac, KeyInit};
use redis::RedisResult;

use super::breaker::Breaker;
use super::drain::Activity;
use super::journal::Journal;
use super::lanes::Lanes;
use super::layout::Names;
use super::listener::StoreListener;
use super::pushes::Pushes;
use super::release::Releases;
use super::tag_cache::TagCache;
use super::{Backend, RedisStore};
use crate::endpoint::Endpoint;
use crate::error::invalid;
use crate::link::Settings;

const SHORTEST_LEASE: Duration = Duration::from_millis(10);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);

/// Sets up a [`RedisStore`]. Timeouts, logins and the protocol belong to its [`Endpoint`].
#[derive(Clone)]
#[must_use]
pub struct RedisStoreBuilder {
    endpoint: Endpoint,
    namespace: String,
    secret: Option<Vec<u8>>,
    lease_timeout: Duration,
    max_queued: usize,
    outage_ttl: Option<Duration>,
}

impl RedisStoreBuilder {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            namespace: "cache".to_owned(),
            secret: None,
            lease_timeout: Duration::from_secs(5),
            max_queued: 10_000,
            outage_ttl: None,
        }
    }

    /// Starts the name of every Redis key. Stores share entries and invalidations only within one
    /// namespace. It may not contain braces. Default: `cache`.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Hides keys and tags with HMAC-SHA-256 under this secret, which every process must share.
    ///
    /// Without one they are hashed with plain SHA-256, and whoever can read Redis can find a
    /// guessable key, such as a phone number, by trying them all. Under an `Encrypted` store that
    /// has a `digest_secret` of its own, that one is used instead.
    pub fn digest_secret(mut self, secret: impl Into<Vec<u8>>) -> Self {
        self.secret = Some(secret.into());
        self
    }

    /// How long the others wait for a process that died while loading. One that lives renews its
    /// lease, so loads may take longer. From 10 ms to a day. Default: 5 s.
    pub fn lease_timeout(mut self, timeout: Duration) -> Self {
        self.lease_timeout = timeout;
        self
    }

    /// How many invalidations are kept for replay while Redis cannot be reached. One more, and the
    /// whole namespace is invalidated instead. Default: 10,000.
    pub fn max_queued(mut self, invalidations: usize) -> Self {
        self.max_queued = invalidations;
        self
    }

    /// Keeps an outage of Redis away from the origin, at the price of values that another process
    /// has invalidated being served for up to `ttl`, or the [heartbeat](Endpoint::heartbeat)'s
    /// bound if that is longer.
    ///
    /// What is in memory is served until at most `ttl` after Redis was last heard, and what is
    /// loaded meanwhile is kept for at most `ttl`. So each process loads a key about once in that
    /// time. Its own invalidations act at once.
    ///
    /// Redis is heard once in each heartbeat interval, so choose several times that. By default
    /// nothing is kept, and every read goes to the origin.
    pub fn outage_ttl(mut self, ttl: Duration) -> Self {
        self.outage_ttl = Some(ttl);
        self
    }

    /// Connects now.
    ///
    /// # Errors
    ///
    /// If an option is invalid, no node can be reached, or the server refuses the login or tracking.
    pub async fn connect(self) -> RedisResult<RedisStore> {
        let store = self.lazy();
        store.backend.link()?.connect().await?;
        Ok(store)
    }

    /// Connects on first use. What [`connect`](Self::connect) would have returned is then a store
    /// error: logged and counted by reads, and returned by invalidations.
    pub fn lazy(self) -> RedisStore {
        let secret = self.secret.as_ref();
        let mac = secret.and_then(|secret| Hmac::new_from_slice(secret).ok());
        let pushes = Arc::new(Pushes::new(self.max_queued));
        if let Some(ttl) = self.outage_ttl {
            pushes.subscribers.set_outage_ttl(ttl);
        }
        RedisStore::open(Arc::new_cyclic(|backend| Backend {
            settings: self.settings(),
            link: OnceLock::new(),
            listener: Arc::new(StoreListener(backend.clone())),
            names: Names(self.namespace),
            pushes,
            tag_cache: TagCache::default(),
            journal: Journal::new(self.max_queued),
            activity: Activity::default(),
            breaker: Breaker::default(),
            lanes: Lanes::new(),
            has_dependents: false.into(),
            is_sharded: false.into(),
            last_was_hit: false.into(),
            releases: Releases::default(),
            lease_timeout: self.lease_timeout,
            mac,
        }))
    }

    fn settings(&self) -> RedisResult<Settings> {
        if self.namespace.contains(['{', '}']) {
            return Err(invalid(
                "a namespace may not contain braces: they choose a cluster's slot",
            ));
        }
        if self.secret.as_ref().is_some_and(Vec::is_empty) {
            return Err(invalid("the secret is empty"));
        }
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&self.lease_timeout) {
            return Err(invalid("a lease must last from 10 ms to a day"));
        }
        Ok(Settings {
            identifies: true,
            ..self.endpoint.settings()?
        })
    }
}

impl fmt::Debug for RedisStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStoreBuilder")
            .field("endpoint", &self.endpoint)
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}
