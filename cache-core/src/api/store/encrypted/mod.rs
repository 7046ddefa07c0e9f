//! Encryption at rest, as a store around a store.

mod keyring;
mod secret;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::SystemTime;

use self::keyring::Keyring;
pub use self::secret::Secret;
use super::{
    Acquire, Acquired, Digest, Lease, Record, Registration, Store, Subscribers, async_trait,
    register,
};
use crate::error::StoreError;

/// A [`Store`] that encrypts what it keeps in another. It needs the feature `encryption`.
///
/// ```
/// use std::time::Duration;
/// use cache_core::store::{Encrypted, Store};
/// use cache_core::Cache;
///
/// fn users(store: impl Store) -> Result<Cache<u64, String>, Box<dyn std::error::Error>> {
///     let store = Encrypted::builder(store, std::env::var("CACHE_KEY")?.parse()?)
///         .also_accept(std::env::var("CACHE_OLD_KEY")?.parse()?)
///         .digest_secret(std::env::var("CACHE_DIGEST_SECRET")?.parse()?)
///         .build();
///     Ok(Cache::builder().name("users").ttl(Duration::from_secs(60)).store(store).build())
/// }
/// ```
///
/// An entry that was altered, moved to another key, written without encryption or written under an
/// unknown key is a miss. It counts in [`decode_errors`](crate::Stats::decode_errors), and the next
/// load replaces it.
///
/// # Rotating keys
///
/// Make the new key the current one and [accept](EncryptedBuilder::also_accept) the old one, until
/// the entries written under it have expired. Where processes restart one by one, first have all
/// of them accept the new key, or they will keep replacing each other's entries.
///
/// # What it does not do
///
/// - Memory is not encrypted.
/// - The store still sees sizes, expiry times, access patterns and which entries share a tag.
///   Without a [`digest_secret`](EncryptedBuilder::digest_secret), it can also confirm a guess at a
///   key or a tag.
/// - Whoever can write to the store can delete an entry, or undo an invalidation or a `mark_stale`
///   by putting an earlier entry of the same key back. That entry's age still counts.
#[derive(Clone)]
pub struct Encrypted {
    inner: Arc<dyn Store>,
    keyring: Arc<Keyring>,
    _registration: Option<Registration>,
}

/// The options of an [`Encrypted`] store, from [`Encrypted::builder`].
#[must_use]
pub struct EncryptedBuilder {
    inner: Arc<dyn Store>,
    keyring: Keyring,
}

impl Encrypted {
    /// Encrypts the entries of `store` with `key`.
    pub fn new(store: impl Store, key: Secret) -> Self {
        Self::builder(store, key).build()
    }

    /// As [`new`](Self::new), with options.
    pub fn builder(store: impl Store, key: Secret) -> EncryptedBuilder {
        EncryptedBuilder {
            inner: Arc::new(store),
            keyring: Keyring {
                current: key,
                accepted: Vec::new(),
                digests: None,
            },
        }
    }
}

impl EncryptedBuilder {
    /// Also reads the entries that were written under `key`. Keys are tried in the order given.
    pub fn also_accept(mut self, key: Secret) -> Self {
        self.keyring.accepted.push(key);
        self
    }

    /// Makes the digests of keys and tags HMAC-SHA-256 under `secret`, so that the store cannot be
    /// searched for a guessed one.
    ///
    /// Every process needs the same secret, and it does not rotate with the keys: entries written
    /// under another secret are not found, not even by `erase`, and stay until they expire.
    ///
    /// [`tagged`](crate::tagged) then sends the inner store no plain digests, unless a cache of this
    /// process has been built on it directly. Build such caches at start-up.
    pub fn digest_secret(mut self, secret: Secret) -> Self {
        self.keyring.digests = Some(secret);
        self
    }

    /// Builds the store. [`tagged`](crate::tagged) reaches it from now on, while a clone lives.
    pub fn build(self) -> Encrypted {
        let store = Encrypted {
            inner: self.inner,
            keyring: Arc::new(self.keyring),
            _registration: None,
        };
        // The inner store's own registration would look for tags under other digests.
        Encrypted {
            _registration: Some(register(store.clone())),
            ..store
        }
    }
}

/// A commit is not told its key, which the associated data needs.
struct KeyedLease(Digest, Lease);

impl Encrypted {
    fn open(&self, request: &Acquire, acquired: Acquired) -> Acquired {
        let key = request.key();
        match acquired {
            Acquired::Hit(record) => Acquired::Hit(self.keyring.open(key, record)),
            Acquired::Lead(lease) => Acquired::Lead(Lease::new(KeyedLease(key, lease))),
            Acquired::Busy => Acquired::Busy,
        }
    }

    fn seal(
        &self,
        lease: Lease,
        record: Option<Record>,
    ) -> Result<(Lease, Option<Record>), StoreError> {
        let KeyedLease(key, lease) = lease.into_inner()?;
        let sealed = record.map(|record| self.keyring.seal(key, record));
        Ok((lease, sealed.transpose()?))
    }
}

#[async_trait]
impl Store for Encrypted {
    fn subscribers(&self) -> &Subscribers {
        self.inner.subscribers()
    }

    fn digest(&self, bytes: &[u8]) -> Digest {
        (self.keyring.digest(bytes)).unwrap_or_else(|| self.inner.digest(bytes))
    }

    async fn read(&self, key: Digest) -> Result<Option<Record>, StoreError> {
        let record = self.inner.read(key).await?;
        Ok(record.map(|record| self.keyring.open(key, record)))
    }

    async fn acquire(&self, request: &Acquire) -> Result<Acquired, StoreError> {
        Ok(self.open(request, self.inner.acquire(request).await?))
    }

    async fn commit(&self, lease: Lease, record: Option<Record>) -> Result<bool, StoreError> {
        let (lease, sealed) = self.seal(lease, record)?;
        self.inner.commit(lease, sealed).await
    }

    async fn remove(&self, key: Digest) -> Result<(), StoreError> {
        self.inner.remove(key).await
    }

    async fn invalidate(&self, tag: Digest) -> Result<(), StoreError> {
        self.inner.invalidate(tag).await
    }

    async fn mark_stale(&self, tag: Digest, time: SystemTime) -> Result<(), StoreError> {
        self.inner.mark_stale(tag, time).await
    }

    async fn erase(&self, tag: Digest) -> Result<(), StoreError> {
        self.inner.erase(tag).await
    }

    async fn acquire_many(&self, requests: &[Acquire]) -> Vec<Result<Acquired, StoreError>> {
        let answers = requests.iter().zip(self.inner.acquire_many(requests).await);
        Vec::from_iter(answers.map(|(request, answer)| Ok(self.open(request, answer?))))
    }

    fn is_pipelined(&self) -> bool {
        self.inner.is_pipelined()
    }

    async fn commit_many(
        &self,
        commits: Vec<(Lease, Option<Record>)>,
    ) -> Vec<Result<bool, StoreError>> {
        let (mut sealed, mut sealing) = (Vec::new(), Vec::new());
        for (lease, record) in commits {
            sealing.push(self.seal(lease, record).map(|commit| sealed.push(commit)));
        }
        let mut answers = self.inner.commit_many(sealed).await.into_iter();
        let answer = |it: Result<(), _>| it.and_then(|()| answers.next().unwrap_or(Ok(false)));
        sealing.into_iter().map(answer).collect()
    }

    async fn invalidate_many(&self, tags: &[Digest]) -> Result<(), StoreError> {
        self.inner.invalidate_many(tags).await
    }

    async fn drain(&self) -> Result<(), StoreError> {
        self.inner.drain().await
    }

    async fn may_have_tag(&self, tag: Digest) -> bool {
        self.inner.may_have_tag(tag).await
    }
}

debug_without_contents!(Encrypted);

debug_without_contents!(EncryptedBuilder);
