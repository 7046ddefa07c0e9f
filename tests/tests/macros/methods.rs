//! The three ways in which a method says whose answers it shares.

use std::sync::{Arc, LazyLock};

use cache_core::{Cache, cached};

use crate::support::{Origin, assert_send, sandbox, secs};

struct Repo {
    tenant: String,
    origin: Origin,
    users: Cache<u64, Option<u32>>,
}

impl Repo {
    fn new(tenant: &str, origin: &Origin) -> Self {
        Self {
            tenant: tenant.into(),
            origin: origin.clone(),
            users: Cache::builder().ttl(secs(10)).build(),
        }
    }

    #[cached(cache = self.users, key = id, tags = [format!("{}/{id}", self.tenant)])]
    async fn user(&self, id: u64) -> Result<Option<u32>, String> {
        Ok(Some(self.origin.call()))
    }

    #[cached(cache = self.users)]
    async fn user_exclusively(&mut self, id: u64) -> Option<u32> {
        self.tenant.push('!');
        Some(self.origin.call())
    }

    #[cached(cache = self.users)]
    async fn into_user(self, id: u64) -> Option<u32> {
        let Self { origin, .. } = self;
        Some(origin.call())
    }

    #[cached(ttl = 60, key = (self.tenant, id))]
    async fn by_tenant(&self, id: u64) -> u32 {
        self.origin.call()
    }

    #[cached(ttl = Self::TTL, across_instances)]
    async fn for_all(self: Arc<Self>, id: u64) -> u32 {
        self.origin.call()
    }

    const TTL: u64 = 60;
}

#[tokio::test]
async fn each_instance_uses_its_own_cache_with_its_own_policy() {
    let ((clock, _sandbox), origin) = (sandbox(), Origin::default());
    let (a, b) = (Repo::new("a", &origin), Repo::new("b", &origin));
    assert_eq!(assert_send(a.user(1)).await, Ok(Some(1)));
    assert_eq!(b.user(1).await, Ok(Some(2)));
    assert_eq!(a.user(1).await, Ok(Some(1)));
    assert_eq!(a.users.get(&1).await, Some(Some(1)));
    clock.advance(secs(10));
    assert_eq!(a.user(1).await, Ok(Some(3)));
}

#[tokio::test]
async fn tags_reach_a_named_cache() {
    let (_sandbox, repo) = (sandbox(), Repo::new("a", &Origin::default()));
    assert_eq!(repo.user(1).await, Ok(Some(1)));
    assert_eq!(repo.user(2).await, Ok(Some(2)));
    repo.users.tagged("a/1").invalidate().await.unwrap();
    assert_eq!(repo.user(1).await, Ok(Some(3)));
    assert_eq!(repo.user(2).await, Ok(Some(2)));
}

#[tokio::test]
async fn functions_that_name_one_cache_share_it_whatever_their_receiver() {
    let (_sandbox, mut repo) = (sandbox(), Repo::new("a", &Origin::default()));
    assert_eq!(repo.user_exclusively(1).await, Some(1));
    assert_eq!(repo.user(1).await, Ok(Some(1)));
    assert_eq!(repo.into_user(2).await, Some(2));
}

#[tokio::test]
async fn a_key_that_uses_self_tells_instances_apart() {
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert_eq!(Repo::new("a", &origin).by_tenant(1).await, 1);
    assert_eq!(Repo::new("b", &origin).by_tenant(1).await, 2);
    assert_eq!(Repo::new("a", &origin).by_tenant(1).await, 1);
}

#[tokio::test]
async fn across_instances_shares_answers() {
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert_eq!(Arc::new(Repo::new("a", &origin)).for_all(1).await, 1);
    assert_eq!(Arc::new(Repo::new("b", &origin)).for_all(1).await, 1);
}

#[tokio::test]
async fn cache_may_be_a_static_an_argument_or_a_call() {
    static LENGTHS: LazyLock<Cache<String, usize>> = LazyLock::new(|| Cache::builder().build());

    #[cached(cache = LENGTHS)]
    async fn from_static(text: &str) -> usize {
        text.len()
    }

    #[cached(cache = cache, skip(cache))]
    async fn from_argument(cache: &Cache<String, usize>, text: &str) -> usize {
        text.len() + 100
    }

    #[cached(cache = LENGTHS.clone())]
    async fn from_call(text: String) -> usize {
        text.len() + 200
    }
    assert_eq!(from_static("abc").await, 3);
    assert_eq!(from_argument(&LENGTHS, "abc").await, 3);
    assert_eq!(from_call("abc".into()).await, 3);
}
