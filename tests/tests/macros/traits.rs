//! Implementations of async traits, native and boxed.

use std::error::Error;
use std::sync::Arc;

use async_trait::async_trait;
use cache_core::{Cache, cached};

use crate::support::{Origin, sandbox};

#[derive(Clone)]
struct Service {
    tenant: u8,
    origin: Origin,
    sums: Cache<(u32, u32), u32>,
}

fn service(tenant: u8, origin: &Origin) -> Arc<Service> {
    Arc::new(Service {
        tenant,
        origin: origin.clone(),
        sums: Cache::builder().build(),
    })
}

trait Native {
    fn load(&self, name: &str) -> impl Future<Output = Option<u32>> + Send;
}

impl Native for Service {
    #[cached(ttl = 60, key = (self.tenant, name))]
    async fn load(&self, name: &str) -> Option<u32> {
        Some(self.origin.call())
    }
}

#[async_trait]
trait Boxed: Send + Sync {
    async fn parse(&self, text: &str) -> Result<(u8, u32), Box<dyn Error>>;
    async fn sum(&self, pair: (u32, u32)) -> u32;
    async fn first(&self, pair: (u32, u32), ignored: f32) -> u32;
    async fn detached(&self, name: &str, suffix: String) -> String;

    #[cached(ttl = 60, across_instances, skip(origin))]
    async fn ping(&self, origin: &Origin) {
        origin.call();
    }
}

#[async_trait]
impl Boxed for Service {
    #[cached(ttl = 60, key = (self.tenant, text), tags = [format!("tenant/{}", self.tenant)])]
    async fn parse(&self, text: &str) -> Result<(u8, u32), Box<dyn Error>> {
        if text.is_empty() {
            return Ok((0, self.origin.call()));
        }
        Ok((text.parse()?, self.origin.call()))
    }

    #[cached(cache = self.sums)]
    async fn sum(&self, (a, b): (u32, u32)) -> u32 {
        a + b
    }

    #[cached(ttl = 60, across_instances, skip(b))]
    async fn first(&self, (a, b): (u32, u32), _: f32) -> u32 {
        a + b
    }

    #[cached(ttl = 60, across_instances, detach)]
    async fn detached(&self, name: &str, mut suffix: String) -> String {
        suffix.push('!');
        format!("{name}{suffix}{}", self.origin.call())
    }
}

#[tokio::test]
async fn a_native_async_trait_keeps_its_send_bound() {
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for (tenant, call) in [(1, 1), (2, 2), (1, 1)] {
        let service = service(tenant, &origin);
        let found = tokio::spawn(async move { service.load("a").await });
        assert_eq!(found.await.unwrap(), Some(call));
    }
}

#[tokio::test]
async fn options_under_async_trait_can_use_self() {
    let (_sandbox, origin) = (sandbox(), Origin::default());
    let [a, b]: [Arc<dyn Boxed>; 2] = [service(1, &origin), service(2, &origin)];
    for _ in 0..2 {
        assert_eq!(a.parse("7").await.unwrap(), (7, 1));
        assert_eq!(b.parse("7").await.unwrap(), (7, 2));
        assert_eq!(a.parse("").await.unwrap(), (0, 3));
        assert!(a.parse("x").await.is_err());
    }
    cache_core::tagged("tenant/2").invalidate().await.unwrap();
    assert_eq!(a.parse("7").await.unwrap(), (7, 1));
    assert_eq!(b.parse("7").await.unwrap(), (7, 4));
}

#[tokio::test]
async fn patterns_under_async_trait_keep_their_names() {
    let (_sandbox, service) = (sandbox(), service(1, &Origin::default()));
    assert_eq!(service.sum((1, 2)).await, 3);
    assert_eq!(service.sums.get(&(1, 2)).await, Some(3));
    assert_eq!(service.first((1, 2), 0.0).await, 3);
    assert_eq!(service.first((1, 9), 1.0).await, 3);
    assert_eq!(service.first((2, 9), 0.0).await, 11);
}

#[tokio::test]
async fn async_trait_methods_may_be_detached_or_provided() {
    let (_sandbox, origin) = (sandbox(), Origin::default());
    let service: Arc<dyn Boxed> = service(1, &origin);
    for _ in 0..2 {
        assert_eq!(service.detached("a", "b".into()).await, "ab!1");
        service.ping(&origin).await;
    }
    assert_eq!(origin.calls(), 2);
}
