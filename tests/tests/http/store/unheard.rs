use cache_core::StoreError;
use cache_core::store::{
    Acquire, Acquired, Digest, Lease, Record, Store, Subscribers, async_trait,
};
use tests::MemoryStore;

/// A store whose reports of other processes' changes have not arrived yet.
pub struct Unheard(pub MemoryStore, pub Subscribers);

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
impl Store for Unheard {
    fn subscribers(&self) -> &Subscribers {
        &self.1
    }

    async fn read(&self, key: Digest) -> Result<Option<Record>> {
        self.0.read(key).await
    }

    async fn acquire(&self, request: &Acquire) -> Result<Acquired> {
        self.0.acquire(request).await
    }

    async fn commit(&self, lease: Lease, record: Option<Record>) -> Result<bool> {
        self.0.commit(lease, record).await
    }

    async fn remove(&self, key: Digest) -> Result<()> {
        self.0.remove(key).await
    }

    async fn invalidate(&self, tag: Digest) -> Result<()> {
        self.0.invalidate(tag).await
    }

    async fn erase(&self, tag: Digest) -> Result<()> {
        self.0.erase(tag).await
    }
}
