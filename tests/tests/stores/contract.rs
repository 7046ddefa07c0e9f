//! The contract suite against stores that each get one thing wrong.

use cache_core::Outcome::Miss;
use cache_core::StoreError;
use cache_core::store::{
    Acquire, Acquired, Digest, Lease, Record, Store, Subscribers, async_trait, contract,
};
use tests::{MemoryStore, Rig, secs};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    IgnoresRejection,
    DeniesOthersLeases,
    RemovesNothing,
    IgnoresEmptyCommits,
    ErasesNothing,
    ReportsNothing,
}

/// It has the trait's own `mark_stale`.
#[derive(Clone)]
struct Flawed(MemoryStore, Flaw, Subscribers);

#[async_trait]
impl Store for Flawed {
    fn subscribers(&self) -> &Subscribers {
        match self.1 {
            Flaw::ReportsNothing => &self.2,
            _ => self.0.subscribers(),
        }
    }

    async fn read(&self, key: Digest) -> Result<Option<Record>, StoreError> {
        self.0.read(key).await
    }

    async fn acquire(&self, request: &Acquire) -> Result<Acquired, StoreError> {
        if self.1 == Flaw::IgnoresRejection
            && let Some(record) = self.read(request.key()).await?
        {
            return Ok(Acquired::Hit(record));
        }
        match self.0.acquire(request).await? {
            Acquired::Busy if self.1 == Flaw::DeniesOthersLeases => {
                Ok(Acquired::Lead(Lease::new(())))
            }
            acquired => Ok(acquired),
        }
    }

    async fn commit(&self, lease: Lease, record: Option<Record>) -> Result<bool, StoreError> {
        match record {
            None if self.1 == Flaw::IgnoresEmptyCommits => Ok(true),
            record => self.0.commit(lease, record).await,
        }
    }

    async fn remove(&self, key: Digest) -> Result<(), StoreError> {
        match self.1 {
            Flaw::RemovesNothing => Ok(()),
            _ => self.0.remove(key).await,
        }
    }

    async fn invalidate(&self, tag: Digest) -> Result<(), StoreError> {
        self.0.invalidate(tag).await
    }

    async fn erase(&self, tag: Digest) -> Result<(), StoreError> {
        match self.1 {
            Flaw::ErasesNothing => Ok(()),
            _ => self.0.erase(tag).await,
        }
    }
}

fn handles(flaw: Flaw) -> [Flawed; 2] {
    let store = MemoryStore::default();
    [store.another_process(), store].map(|store| Flawed(store, flaw, Subscribers::new()))
}

#[tokio::test(start_paused = true)]
async fn each_flaw_fails_its_own_check() {
    for (flaw, check) in [
        (Flaw::IgnoresRejection, "a_rejected_record_gives"),
        (Flaw::DeniesOthersLeases, "a_key_has_one_lease"),
        (Flaw::RemovesNothing, "removing_revokes"),
        (Flaw::IgnoresEmptyCommits, "an_empty_commit"),
        (Flaw::ErasesNothing, "a_selection_takes"),
        (Flaw::ReportsNothing, "an_outer_cache"),
    ] {
        let [one, other] = handles(flaw);
        let failure = tokio::spawn(contract::check(one, other)).await.unwrap_err();
        assert!(failure.to_string().contains(check), "{flaw:?}: {failure}");
    }
}

#[tokio::test]
async fn a_store_need_not_mark_stale_itself() {
    let [one, other] = handles(Flaw::None);
    contract::check(one, other).await;
}

#[tokio::test]
async fn a_store_that_repeats_a_rejected_record_does_not_hold_up_a_read() {
    let [store, _] = handles(Flaw::IgnoresRejection);
    let rig = Rig::new(|b| b.name("n").ttl(secs(60)).store(store));
    rig.put("k", 0).await;
    rig.advance(60).await;
    let read = rig.read("k").await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(read.found().await, (1, Miss));
}
