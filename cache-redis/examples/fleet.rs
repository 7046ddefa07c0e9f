//! Eight processes share one cache through Redis.
//!
//! `cargo run -p cache-redis --example fleet` starts a `redis-server` of its own. Add a URL to use
//! another; only keys under `fleet-example:` are written, and they expire.

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/redis/support/server.rs"]
mod server;

use std::env;
use std::error::Error;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, SystemTime};

use cache_core::{Cache, CacheBuilder, Eviction, Outcome};
use cache_redis::RedisStore;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PROCESSES: usize = 8;
/// Holds the URL in a worker, where the command line would show its password to other users.
const WORKER: &str = "FLEET_WORKER";

/// The same in every process. The store is all that a fleet adds.
async fn prices(url: &str) -> Result<CacheBuilder<String, u32>> {
    let redis = RedisStore::builder(url)
        .namespace("fleet-example")
        .connect()
        .await?;
    Ok(Cache::builder()
        .name("prices")
        .ttl(Duration::from_secs(60))
        .store(redis))
}

/// Reads the price once for every line of input, which says what the origin would answer.
async fn work(url: &str) -> Result<()> {
    let prices = prices(url)
        .await?
        .on_eviction(|_, _, cause| {
            if cause == Eviction::Invalidated {
                println!("{}", now().as_micros());
            }
        })
        .build();
    println!("ready");
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let origin = async || {
            tokio::time::sleep(Duration::from_millis(200)).await;
            line.parse()
        };
        let found = prices.entry("tea").or_load(origin).await?;
        println!("{:?} {}", found.outcome, found.value);
    }
    Ok(())
}

struct Worker {
    _process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    async fn start(url: &str) -> Result<Self> {
        let mut process = Command::new(env::current_exe()?)
            .env(WORKER, url)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (input, output) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .ok_or("no pipes")?;
        let mut worker = Self {
            _process: process,
            input,
            output: BufReader::new(output).lines(),
        };
        worker.line().await?;
        Ok(worker)
    }

    async fn line(&mut self) -> Result<String> {
        let line = tokio::time::timeout(Duration::from_secs(30), self.output.next_line()).await??;
        Ok(line.ok_or("a worker has stopped")?)
    }
}

/// Has every worker read at once, while the origin's price is `price`.
async fn all_read(workers: &mut [Worker], price: u32) -> Result<()> {
    for worker in &mut *workers {
        worker
            .input
            .write_all(format!("{price}\n").as_bytes())
            .await?;
    }
    let mut answers = Vec::new();
    for worker in workers {
        answers.push(worker.line().await?);
    }
    let count = |outcome: Outcome| {
        answers
            .iter()
            .filter(|answer| **answer == format!("{outcome:?} {price}"))
            .count()
    };
    println!(
        "{PROCESSES} processes read the price {price}: origin calls {}, from Redis {}, from memory {}",
        count(Outcome::Miss),
        count(Outcome::StoreHit),
        count(Outcome::Hit),
    );
    Ok(())
}

async fn direct(url: &str) -> Result<()> {
    let prices = prices(url).await?.build();
    // An earlier run may have left a price behind.
    prices.invalidate("tea").await?;
    let mut workers = Vec::new();
    for _ in 0..PROCESSES {
        workers.push(Worker::start(url).await?);
    }

    for price in [300, 350] {
        all_read(&mut workers, price).await?;
        all_read(&mut workers, price).await?;

        let began = now();
        prices.invalidate("tea").await?;
        let mut last = began;
        for worker in &mut workers {
            last = last.max(Duration::from_micros(worker.line().await?.parse()?));
        }
        println!(
            "an invalidation reached every process in {:.2?}",
            last - began
        );
    }
    Ok(())
}

/// The time of day, which all processes share.
fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match (env::var(WORKER), env::args().nth(1)) {
        (Ok(url), _) => work(&url).await,
        (_, Some(url)) => direct(&url).await,
        _ => {
            let own = server::Server::start();
            direct(&own.url()).await
        }
    };
    result.map_or_else(
        |error| {
            eprintln!("fleet: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
