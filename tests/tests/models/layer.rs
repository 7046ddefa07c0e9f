//! A `CacheLayer` under random requests, users, headers and clock steps. No answer may cross users,
//! be older than its headers allow or survive a write, and nothing marked `no-store` may be kept.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use cache_core::{MockClock, Outcome};
use cache_tower::CacheLayer;
use fastrand::Rng;
use tower::{Layer, ServiceExt};

use crate::fleet::{Fleet, Kind, Spy, TICK, finish_tasks};
use crate::origin::{Asked, HEAVY, Origin};
use crate::wire::{Got, eventually, request, secs};

fn layer(clock: &MockClock, partitioned: bool, store: Option<&Spy>) -> CacheLayer {
    let mut cache = CacheLayer::builder().name("model").clock(clock.clone());
    if partitioned {
        cache = cache.partition(|head| Some(head.extensions.get::<Asked>()?.user?.to_string()));
    }
    if let Some(store) = store {
        cache = cache.store(store.clone());
    }
    cache.build()
}

async fn send(layer: &CacheLayer, origin: &Arc<Mutex<Origin>>, method: &str, asked: Asked) -> Got {
    let mut text = format!("{method} /{}\nx-theme: {}", asked.path, asked.theme);
    text += match asked.user {
        None => "",
        Some(0) => "\ncookie: ann",
        Some(_) => "\nauthorization: Bearer bob",
    };
    if asked.no_store {
        text += "\ncache-control: no-store";
    }
    let mut request = request(([127, 0, 0, 1], 80).into(), &text);
    request.extensions_mut().insert(asked);
    let origin = Arc::clone(origin);
    let handler = tower::service_fn(move |request| {
        std::future::ready(Ok::<_, Infallible>(origin.lock().unwrap().answer(request)))
    });
    let response = eventually("a response", layer.layer(handler).oneshot(request)).await;
    Got::read(response.unwrap()).await
}

/// Gives the number of answers that came from memory, and from the store.
async fn run(seed: u64, fleet: Option<&Fleet>) -> [u64; 2] {
    let (mut random, partitioned) = (Rng::with_seed(seed), seed % 2 == 1);
    let clock = fleet.map_or_else(MockClock::new, |fleet| fleet.clock.clone());
    let origin = Arc::new(Mutex::new(Origin::new(random.fork(), clock.clone())));
    let stores = fleet.map_or(vec![None], |fleet| fleet.stores.iter().map(Some).collect());
    let layers = Vec::from_iter(stores.iter().map(|&it| layer(&clock, partitioned, it)));

    let mut written_at = [0; 2];
    for step in 1..=500 {
        let layer = &layers[random.usize(..layers.len())];
        let asked = Asked {
            step,
            path: random.usize(..2),
            user: random.choice([None, None, Some(0), Some(1)]).unwrap(),
            theme: random.u8(..2),
            no_store: random.u8(..20) == 0,
        };
        match random.u8(..40) {
            0..6 => clock.advance(secs(TICK)),
            6 => {
                send(layer, &origin, "PUT", asked).await;
                written_at[asked.path] = step;
            }
            7 => {
                let pages = layer.tagged(format!("page/{}", asked.path));
                pages.invalidate().await.unwrap();
                written_at[asked.path] = step;
            }
            _ => {
                let got = send(layer, &origin, "GET", asked).await;
                let origin = origin.lock().unwrap();
                if got.status == 503 {
                    assert_eq!(origin.failed, step, "seed {seed}: an error was kept");
                } else if let said = &origin.said[got.body.trim_end().parse::<usize>().unwrap()]
                    && said.to.step != step
                    && let Some(objection) =
                        origin.objection(said, asked, partitioned, written_at[asked.path])
                {
                    panic!("seed {seed}: {asked:?} got {said:?}, which {objection}");
                }
            }
        }

        match fleet {
            Some(fleet) => fleet.catch_up().await,
            None => finish_tasks().await,
        }
        let weight = layer.stats().bytes() as usize;
        assert!(weight < HEAVY, "seed {seed}: no-store is in memory");
        for text in stores.iter().flatten().flat_map(|it| it.take_commits()) {
            assert!(text.len() < HEAVY, "seed {seed}: no-store is in the store");
            assert!(!text.contains("private,"), "seed {seed}: private is stored");
        }
    }
    [Outcome::Hit, Outcome::StoreHit].map(|outcome| {
        let counts = layers.iter().map(|layer| layer.stats().count(outcome));
        counts.sum()
    })
}

#[tokio::test]
async fn the_promises_hold_in_memory() {
    for seed in 0..8 {
        let [hits, _] = run(seed, None).await;
        assert!(hits > 20, "{hits}");
    }
}

async fn two_processes_keep_them(kind: Kind, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let [hits, store_hits] = run(seed, Some(&Fleet::start(kind))).await;
        assert!(hits > 10 && store_hits > 3, "{hits} {store_hits}");
    }
}

#[tokio::test]
async fn the_promises_hold_in_two_processes_on_a_store() {
    two_processes_keep_them(Kind::Mock, 0..4).await;
}

#[tokio::test]
async fn the_promises_hold_on_a_sqlite_file() {
    two_processes_keep_them(Kind::Sqlite, 8..10).await;
}

#[tokio::test]
async fn the_promises_hold_on_an_encrypted_file() {
    two_processes_keep_them(Kind::EncryptedSqlite, 11..12).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_promises_hold_on_redis() {
    two_processes_keep_them(Kind::Redis, 12..14).await;
}
