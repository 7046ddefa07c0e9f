//! Reads through this crate beside their peers, in one run on one server.
//!
//! `cargo bench -p cache-redis` needs `redis-server` on `PATH`.

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/redis/support/server.rs"]
mod server;

use std::hint::black_box;
use std::time::{Duration, Instant};

use cache_core::Cache;
use cache_redis::{RedisStore, TrackingClient};
use redis::aio::ConnectionLike;
use redis::caching::CacheConfig;
use redis::io::tcp::TcpSettings;
use redis::{AsyncCommands, AsyncConnectionConfig, IntoConnectionInfo};

const KEYS: usize = 1000;
const VALUE_BYTES: usize = 64;
const ROUNDS: usize = 15;
const TTL: Duration = Duration::from_secs(3600);

/// The rounds of one case. All cases take turns, so that a noisy moment falls on each.
#[derive(Default)]
struct Timing(Vec<f64>);

impl Timing {
    async fn round(&mut self, keys: &[String], passes: usize, mut read: impl AsyncFnMut(&String)) {
        let began = Instant::now();
        for _ in 0..passes {
            for key in keys {
                read(black_box(key)).await;
            }
        }
        self.0
            .push(began.elapsed().as_nanos() as f64 / (passes * keys.len()) as f64);
    }

    /// Prints the fastest and the median round, and returns the fastest.
    fn report(mut self, name: &str) -> f64 {
        self.0.sort_by(f64::total_cmp);
        println!(
            "{name:<52}{:>10.0}{:>10.0}",
            self.0[0],
            self.0[self.0.len() / 2]
        );
        self.0[0]
    }
}

async fn get(connection: &mut (impl ConnectionLike + Send + Sync), key: &str) {
    let value: Vec<u8> = connection.get(key).await.unwrap();
    assert_eq!(black_box(value).len(), VALUE_BYTES);
}

async fn ask(connection: &mut impl ConnectionLike, command: &redis::Cmd) {
    let value: Vec<u8> = command.query_async(connection).await.unwrap();
    assert_eq!(black_box(value).len(), VALUE_BYTES);
}

async fn load(cache: &Cache<String, u64>, key: &str) {
    black_box(cache.get_or_insert_with(key, || async { 7 }).await);
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `cargo test --all-targets` runs this too, perhaps without a server.
    if !std::env::args().any(|arg| arg == "--bench") {
        return Ok(());
    }
    let server = server::Server::start();
    let info = format!("{}?protocol=resp3", server.url()).into_connection_info()?;
    let peer =
        redis::Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))?;
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let mut plain = peer
        .get_multiplexed_async_connection_with_config(&config)
        .await?;
    let config = config.set_cache_config(CacheConfig::new());
    let mut theirs = peer
        .get_multiplexed_async_connection_with_config(&config)
        .await?;
    let mut ours = TrackingClient::builder(server.url())
        .max_ttl(TTL)
        .connect()
        .await?;

    let builder = || Cache::builder().name("bench").ttl(TTL);
    let alone = builder().build();
    let shared = builder()
        .store(RedisStore::connect(server.url()).await?)
        .build();

    let keys: Vec<_> = (0..KEYS).map(|n| format!("user:{n}")).collect();
    let commands: Vec<_> = keys.iter().map(redis::Cmd::get).collect();
    for key in &keys {
        let () = plain.set(key, vec![b'x'; VALUE_BYTES]).await?;
        get(&mut theirs, key).await;
        load(&alone, key).await;
    }

    let [
        mut wire,
        mut their_hit,
        mut our_hit,
        mut their_bare,
        mut our_bare,
    ] = <[Timing; 5]>::default();
    let [
        mut our_miss,
        mut without,
        mut with,
        mut store_hit,
        mut store_miss,
    ] = <[Timing; 5]>::default();
    for _ in 0..ROUNDS {
        wire.round(&keys, 1, async |key| get(&mut plain, key).await)
            .await;
        ours.flush_local();
        our_miss
            .round(&keys, 1, async |key| get(&mut ours, key).await)
            .await;
        their_hit
            .round(&keys, 50, async |key| get(&mut theirs, key).await)
            .await;
        our_hit
            .round(&keys, 50, async |key| get(&mut ours, key).await)
            .await;
        let mut next = commands.iter().cycle();
        their_bare
            .round(&keys, 50, async |_| {
                ask(&mut theirs, next.next().unwrap()).await
            })
            .await;
        our_bare
            .round(&keys, 50, async |_| {
                ask(&mut ours, next.next().unwrap()).await
            })
            .await;

        shared.all().erase().await?;
        store_miss
            .round(&keys, 1, async |key| load(&shared, key).await)
            .await;
        shared.all().invalidate_local();
        store_hit
            .round(&keys, 1, async |key| load(&shared, key).await)
            .await;
        without
            .round(&keys, 200, async |key| load(&alone, key).await)
            .await;
        with.round(&keys, 200, async |key| load(&shared, key).await)
            .await;
    }
    // Every case has measured what its name says.
    assert_eq!(
        theirs.get_cache_statistics().map(|stats| stats.miss),
        Some(KEYS)
    );
    assert_eq!(ours.stats().misses, (ROUNDS * KEYS) as u64);
    assert_eq!(shared.stats().loads(), (ROUNDS * KEYS) as u64);

    println!(
        "{:<52}{:>10}{:>10}",
        "nanoseconds for one read", "fastest", "median"
    );
    let wire = wire.report("GET on loopback");
    let their_hit = their_hit.report("hit, the redis crate's cache");
    let our_hit = our_hit.report("hit, TrackingClient");
    let their_bare = their_bare.report("hit with a prebuilt Cmd, the redis crate's cache");
    let our_bare = our_bare.report("hit with a prebuilt Cmd, TrackingClient");
    let our_miss = our_miss.report("miss, TrackingClient");
    let without = without.report("memory hit, Cache without a store");
    let with = with.report("memory hit, Cache with a RedisStore");
    let store_hit = store_hit.report("hit in Redis, Cache with a RedisStore");
    let store_miss = store_miss.report("miss, Cache with a RedisStore");

    println!();
    println!(
        "A tracked hit is {:.1}x as fast as the redis crate's",
        their_hit / our_hit
    );
    println!("  ({:.1}x with a prebuilt Cmd)", their_bare / our_bare);
    println!("  and {:.0}x as fast as a GET on loopback.", wire / our_hit);
    println!(
        "A memory hit takes {:.2}x as long with a RedisStore as without.",
        with / without
    );
    println!(
        "A tracked miss takes {:.1}x as long as a GET;",
        our_miss / wire
    );
    println!(
        "  a hit in the store {:.1}x, and a miss {:.1}x.",
        store_hit / wire,
        store_miss / wire
    );
    Ok(())
}
