//! The [`Store`] and [`Bus`](bus::Bus) traits, and what passes through them. `api::store` and
//! `api::bus` are their public faces.

pub(crate) mod bus;
pub(crate) mod digest;
mod pending;
mod record;
mod subscribers;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use futures_util::future::join_all;

pub use self::digest::Digest;
pub use self::pending::Change;
pub(crate) use self::record::Guard;
pub use self::record::{Acquire, Acquired, Lease, Record};
pub use self::subscribers::{DigestFilter, Subscribers};
pub(crate) use self::subscribers::{Receiver, Report};
use crate::error::StoreError;

/// Keeps records for caches. See the [module's documentation](crate::store).
///
/// Every call must end in bounded time; the cache sets no timeout. An error from a read is a miss,
/// and the loaded value is then not kept in memory either.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The caches on this store. Clones of a store return the same ones.
    fn subscribers(&self) -> &Subscribers;

    /// Hides a key or a tag. Every process that shares the store must get the same digest.
    fn digest(&self, bytes: &[u8]) -> Digest {
        Digest::sha256(bytes)
    }

    /// The record of `key`, unless it has expired or been invalidated.
    async fn read(&self, key: Digest) -> Result<Option<Record>, StoreError>;

    /// Answers with the first of these that applies:
    ///
    /// 1. If the request [steals](Acquire::steals): the key's record and leases are dropped, and
    ///    the answer is a new lease.
    /// 2. The key's record, unless it is the [rejected](Acquire::rejected) one.
    /// 3. A lease, if no other [holds it back](Acquire::hold_for).
    /// 4. [`Busy`](Acquired::Busy), unless the request [waits](Acquire::waits). If it does, this
    ///    starts over when the lease ends. Should another request have the next lease by then,
    ///    `Busy` is the best answer: the cache decides how often to wait.
    ///
    /// Before it answers with a lease, earlier selections of the request's tags must have been
    /// reported to the [`Subscribers`]. Otherwise the load could read an invalidated value from
    /// another cache's memory, and commit it for every process.
    async fn acquire(&self, request: &Acquire) -> Result<Acquired, StoreError>;

    /// Ends a lease, replacing the key's record with `record`, or with none.
    ///
    /// It must change nothing and return `false` if, since the lease was granted, the key was
    /// removed, stolen or committed, or a tag of the request or of the record was invalidated,
    /// erased or marked stale. It may do so whenever it cannot tell, but not because another lease
    /// has taken over.
    async fn commit(&self, lease: Lease, record: Option<Record>) -> Result<bool, StoreError>;

    /// Drops the record of `key` and revokes its leases.
    async fn remove(&self, key: Digest) -> Result<(), StoreError>;

    /// Sees to it that no record that has `tag` is returned again, and that no lease whose request
    /// had it holds a later request back.
    async fn invalidate(&self, tag: Digest) -> Result<(), StoreError>;

    /// Sees to it that the records that have `tag` are returned
    /// [marked stale](Record::marked_stale), at `time` or earlier, or not at all.
    async fn mark_stale(&self, tag: Digest, time: SystemTime) -> Result<(), StoreError> {
        let _ = time;
        self.invalidate(tag).await
    }

    /// [`invalidate`](Store::invalidate), returning only once the records' bytes are gone.
    async fn erase(&self, tag: Digest) -> Result<(), StoreError>;

    /// [`acquire`](Store::acquire) for each request, answered in their order. None of them
    /// [waits](Acquire::waits), and no two have one key. By default the calls run side by side.
    async fn acquire_many(&self, requests: &[Acquire]) -> Vec<Result<Acquired, StoreError>> {
        join_all(requests.iter().map(|request| self.acquire(request))).await
    }

    /// Whether calls that overlap share their round trips. A bulk read is then made in several
    /// parts, so that the cache works on one while the store works on the next.
    #[doc(hidden)]
    fn is_pipelined(&self) -> bool {
        false
    }

    /// [`commit`](Store::commit) for each lease, answered in their order. Each stands or falls by
    /// itself. By default the calls run side by side.
    async fn commit_many(
        &self,
        commits: Vec<(Lease, Option<Record>)>,
    ) -> Vec<Result<bool, StoreError>> {
        let commit = |(lease, record)| self.commit(lease, record);
        join_all(commits.into_iter().map(commit)).await
    }

    /// [`invalidate`](Store::invalidate) for each tag, even if some fail. By default the calls run
    /// side by side.
    async fn invalidate_many(&self, tags: &[Digest]) -> Result<(), StoreError> {
        let results = join_all(tags.iter().map(|&tag| self.invalidate(tag))).await;
        results.into_iter().collect()
    }

    /// Finishes what the store does in the background, such as giving leases back, for
    /// [`drain`](crate::drain). The store stays usable.
    async fn drain(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Asked of the tag that every tracking cache gives its requests. False only if no lease and
    /// no record has it, not even a record that is left only in some process's memory. That saves
    /// each change of a key a call of [`invalidate`](Store::invalidate).
    #[doc(hidden)]
    async fn may_have_tag(&self, tag: Digest) -> bool {
        let _ = tag;
        true
    }
}

/// So that a program can choose its store at run time, as an `Arc<dyn Store>`.
#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    fn subscribers(&self) -> &Subscribers {
        (**self).subscribers()
    }

    fn digest(&self, bytes: &[u8]) -> Digest {
        (**self).digest(bytes)
    }

    async fn read(&self, key: Digest) -> Result<Option<Record>, StoreError> {
        (**self).read(key).await
    }

    async fn acquire(&self, request: &Acquire) -> Result<Acquired, StoreError> {
        (**self).acquire(request).await
    }

    async fn commit(&self, lease: Lease, record: Option<Record>) -> Result<bool, StoreError> {
        (**self).commit(lease, record).await
    }

    async fn remove(&self, key: Digest) -> Result<(), StoreError> {
        (**self).remove(key).await
    }

    async fn invalidate(&self, tag: Digest) -> Result<(), StoreError> {
        (**self).invalidate(tag).await
    }

    async fn mark_stale(&self, tag: Digest, time: SystemTime) -> Result<(), StoreError> {
        (**self).mark_stale(tag, time).await
    }

    async fn erase(&self, tag: Digest) -> Result<(), StoreError> {
        (**self).erase(tag).await
    }

    async fn acquire_many(&self, requests: &[Acquire]) -> Vec<Result<Acquired, StoreError>> {
        (**self).acquire_many(requests).await
    }

    fn is_pipelined(&self) -> bool {
        (**self).is_pipelined()
    }

    async fn commit_many(
        &self,
        commits: Vec<(Lease, Option<Record>)>,
    ) -> Vec<Result<bool, StoreError>> {
        (**self).commit_many(commits).await
    }

    async fn invalidate_many(&self, tags: &[Digest]) -> Result<(), StoreError> {
        (**self).invalidate_many(tags).await
    }

    async fn drain(&self) -> Result<(), StoreError> {
        (**self).drain().await
    }

    async fn may_have_tag(&self, tag: Digest) -> bool {
        (**self).may_have_tag(tag).await
    }
}
