//! The `store` option.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock, Mutex};

use async_trait::async_trait;
use cache_core::store::{Acquire, Acquired, Digest, Lease, Record, Subscribers};
use cache_core::{Cache, Store, StoreError, cached};

use crate::support::{Origin, sandbox, secs};

/// Keeps what it is given, which is enough for one caller that invalidates nothing.
#[derive(Clone, Default)]
struct Shelf {
    records: Arc<Mutex<HashMap<Digest, Record>>>,
    subscribers: Subscribers,
}

#[async_trait]
impl Store for Shelf {
    fn subscribers(&self) -> &Subscribers {
        &self.subscribers
    }

    async fn read(&self, key: Digest) -> Result<Option<Record>, StoreError> {
        Ok(self.records.lock().unwrap().get(&key).cloned())
    }

    async fn acquire(&self, request: &Acquire) -> Result<Acquired, StoreError> {
        let lead = Acquired::Lead(Lease::new(request.key()));
        Ok(self.read(request.key()).await?.map_or(lead, Acquired::Hit))
    }

    async fn commit(&self, lease: Lease, record: Option<Record>) -> Result<bool, StoreError> {
        let key = lease.into_inner()?;
        self.records
            .lock()
            .unwrap()
            .extend(record.map(|it| (key, it)));
        Ok(true)
    }

    async fn remove(&self, _: Digest) -> Result<(), StoreError> {
        Err(StoreError::new("a shelf only keeps"))
    }

    async fn invalidate(&self, tag: Digest) -> Result<(), StoreError> {
        self.remove(tag).await
    }

    async fn erase(&self, tag: Digest) -> Result<(), StoreError> {
        self.remove(tag).await
    }
}

#[tokio::test]
async fn answers_reach_the_store_under_their_name_and_version() {
    static SHELF: LazyLock<Shelf> = LazyLock::new(Shelf::default);

    #[cached(ttl = 600, key = id, name = "users", version = 2, store = SHELF.clone())]
    async fn load(origin: &Origin, id: &str) -> u32 {
        origin.call()
    }
    assert_eq!(load(&Origin::default(), "ada").await, 1);

    for (version, expected) in [(2, 1), (3, 99)] {
        let builder = Cache::builder()
            .name("users")
            .version(version)
            .ttl(secs(600));
        let other: Cache<String, u32> = builder.store(SHELF.clone()).build();
        assert_eq!(
            other.get_or_insert_with("ada", || async { 99 }).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_sandbox_has_no_store() {
    static SHELF: LazyLock<Shelf> = LazyLock::new(Shelf::default);

    fn production() -> Shelf {
        panic!("a test must not connect");
    }

    #[cached(ttl = 600, name = "option", store = production())]
    async fn by_option(id: u8) -> u8 {
        id
    }

    #[cached(ttl = 600, name = "builder", configure = |builder| builder.store(SHELF.clone()))]
    async fn by_builder(id: u8) -> u8 {
        id
    }
    let _sandbox = sandbox();
    assert_eq!([by_option(1).await, by_builder(2).await], [1, 2]);
    assert!(SHELF.records.lock().unwrap().is_empty());
}

#[tokio::test]
#[should_panic(expected = "`store` needs a non-generic function")]
async fn two_instantiations_of_an_impl_cannot_share_a_store() {
    struct Table<T>(PhantomData<T>);

    impl<T> Table<T> {
        #[cached(ttl = 600, name = "sizes", store = Shelf::default())]
        async fn size() -> usize {
            size_of::<T>()
        }
    }
    assert_eq!(Table::<u8>::size().await, 1);
    Table::<u16>::size().await;
}
