//! Watches the level of a river, and prints each value as the application's conditions change.
//!
//! ```sh
//! cargo run --example watch
//! ```

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cache_core::{Cache, StoreError, Triggers};
use tokio::time::sleep;

const TTL: Duration = Duration::from_millis(600);
const INTERVAL: Duration = Duration::from_millis(400);
const ORIGIN_DELAY: Duration = Duration::from_millis(50);

/// A slow gauge in a rising river.
async fn read_gauge(centimetres: Arc<AtomicU32>) -> Result<u32, Infallible> {
    sleep(ORIGIN_DELAY).await;
    Ok(centimetres.fetch_add(3, Relaxed))
}

#[tokio::main]
async fn main() -> Result<(), StoreError> {
    let levels = Cache::builder()
        .name("levels")
        .ttl(TTL)
        .tags(|station: &&str| [format!("station/{station}")])
        .build();
    let (gauge, triggers) = (Arc::new(AtomicU32::new(120)), Triggers::new());
    let mut level = levels
        .watch("north", move || read_gauge(Arc::clone(&gauge)))
        .triggers(&triggers)
        .every(INTERVAL)
        .start();

    let started = Instant::now();
    let say = move |line: &str| println!("{:>5} ms  {line}", started.elapsed().as_millis());
    let screen = tokio::spawn(async move {
        while let Some(Ok(found)) = level.next().await {
            say(&format!(
                "    north: {} cm ({})",
                found.value, found.outcome
            ));
        }
    });
    let scene = |line: &str, length: Duration| {
        say(line);
        sleep(length)
    };

    scene(
        &format!("visible: it refetches every {INTERVAL:?}"),
        INTERVAL * 3,
    )
    .await;
    triggers.set_visible(false);
    scene("hidden: the interval pauses", TTL * 2).await;
    triggers.set_visible(true);
    scene("focus: the value has gone stale", ORIGIN_DELAY * 2).await;
    triggers.set_online(false);
    scene("offline: the interval pauses", TTL * 2).await;
    triggers.set_online(true);
    scene("reconnect: the value has gone stale", ORIGIN_DELAY * 2).await;
    cache_core::tagged("station/north").invalidate().await?;
    scene("invalidated: it reloads at once", ORIGIN_DELAY * 2).await;

    screen.abort();
    println!("\n{}", levels.stats());
    Ok(())
}
