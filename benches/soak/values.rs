//! A `Cache` with tags, stale windows and watches.

use std::time::Duration;

use cache_core::{Cache, CacheBuilder, Stats};

use crate::gauge::Workload;
use crate::mischief::{key, origin};

type Builder = CacheBuilder<u64, String>;

pub struct Values {
    cache: Cache<u64, String>,
    keys: usize,
}

impl Values {
    pub fn new(capacity: usize, configure: impl FnOnce(Builder) -> Builder) -> Self {
        let window = Duration::from_millis(50);
        let builder = Cache::builder()
            .name("values")
            .capacity(capacity)
            // Even keys go stale and expire, and odd ones stay until they are evicted.
            .ttl_with(|key, _| Duration::from_millis([5, 600_000][(key % 2) as usize]))
            .max_retention(Duration::from_secs(600))
            .stale_while_revalidate(window)
            .stale_if_error(2 * window)
            .tags(|key| [format!("group/{}/{key}", key / 16)])
            .value_tags(|_, value: &String| [format!("value/{value}")]);
        Self {
            cache: configure(builder).build(),
            keys: 10 * capacity,
        }
    }
}

async fn load(key: u64) -> Result<String, ()> {
    origin().await.map(|()| key.to_string())
}

impl Workload for Values {
    async fn operate(&self) {
        let (cache, key) = (&self.cache, key(self.keys));
        let group = || cache.tagged(format!("group/{}", key / 16));
        let check = |value: Option<String>| assert!(value.is_none_or(|it| it == key.to_string()));
        match fastrand::u8(..100) {
            0..45 => check(cache.get_or_load(&key, || load(key)).await.ok()),
            45..70 => {
                let read = cache.entry(&key).share_errors().or_spawn(|| load(key));
                check(read.await.ok().map(|found| found.value));
            }
            70..78 => check(cache.get(&key).await),
            78..80 => {
                let load = async |keys: Vec<u64>| {
                    origin().await?;
                    Ok::<_, ()>(keys.into_iter().map(|key| (key, key.to_string())))
                };
                _ = cache.get_or_load_many([key, key ^ 1, key ^ 2], load).await;
            }
            80..82 => _ = cache.watch(key, move || load(key)).start().next().await,
            82..92 => _ = cache.insert(key, key.to_string()).await,
            92..96 => _ = cache.invalidate(&key).await,
            96..98 => _ = cache.tagged(format!("value/{key}")).invalidate().await,
            98 => _ = group().mark_stale().await,
            _ => _ = group().invalidate().await,
        }
    }

    fn stats(&self) -> Stats {
        self.cache.stats()
    }
}
