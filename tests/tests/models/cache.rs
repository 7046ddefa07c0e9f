//! A `Cache`, checked against a plain map.

use std::collections::HashMap;

use cache_core::Outcome::{Hit, Miss, StaleOnError, StoreHit};
use tests::{Rig, secs};

use crate::fleet::{Fleet, Kind, TICK};

const TTL: u64 = 20 * TICK;
const WINDOW: u64 = 10 * TICK;

struct Known {
    value: u32,
    stored: u64,
    fresh_until: u64,
}

/// With `exact`, the cache must also keep all that the model does.
async fn check(seed: u64, rigs: &[Rig], fleet: Option<&Fleet>, exact: bool) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut model, mut now) = (HashMap::<String, Known>::new(), 0);
    for step in 0..fleet.map_or(1_500, |_| 800) {
        if let Some(fleet) = fleet {
            fleet.catch_up().await;
        }
        let rig = &rigs[random.usize(..rigs.len())];
        let (group, value) = (random.u8(..3), random.u32(..50));
        let key = format!("{group}/{}", random.u8(..4));
        let new = Known {
            value,
            stored: now,
            fresh_until: now + TTL,
        };
        let in_group = |key: &str| key.starts_with(&format!("{group}/"));
        model.retain(|_, known| now < known.fresh_until + WINDOW);
        match random.u8(..20) {
            0..3 => {
                let seconds = random.u64(2..8) * TICK;
                now += seconds;
                rig.clock.advance(secs(seconds));
            }
            3 => {
                rig.put(&key, value).await;
                model.insert(key, new);
            }
            4 => {
                rig.cache.invalidate(&key).await.unwrap();
                model.remove(&key);
            }
            5 => {
                rig.cache
                    .tagged(format!("value/{value}"))
                    .invalidate()
                    .await
                    .unwrap();
                model.retain(|_, known| known.value != value);
            }
            6 if value < 10 => {
                rig.cache
                    .tagged(format!("key/{group}"))
                    .erase()
                    .await
                    .unwrap();
                model.retain(|key, _| !in_group(key));
            }
            6 => {
                rig.cache
                    .tagged(format!("key/{group}"))
                    .mark_stale()
                    .await
                    .unwrap();
                for (_, known) in model.iter_mut().filter(|(key, _)| in_group(key)) {
                    known.fresh_until = known.fresh_until.min(now);
                }
            }
            choice => {
                let answer = if choice < 10 { Err(()) } else { Ok(value) };
                let read = rig.cache.entry(&key).or_load(|| async { answer }).await;
                let (known, context) = (model.get(&key), format!("seed {seed}, step {step}"));
                let fresh = known.is_some_and(|known| now < known.fresh_until);
                match read {
                    Ok(found) if found.outcome == Miss => {
                        assert!(found.value == value && !(exact && fresh), "{context}");
                        model.insert(key, new);
                    }
                    Ok(found) => {
                        let known = known.expect(&context);
                        assert_eq!(
                            (found.value, found.age),
                            (known.value, secs(now - known.stored)),
                            "{context}"
                        );
                        let allowed = if fresh {
                            &[Hit, StoreHit][..]
                        } else {
                            &[StaleOnError]
                        };
                        assert!(allowed.contains(&found.outcome), "{context}: {found:?}");
                    }
                    Err(()) => assert!(!exact || known.is_none(), "{context}"),
                }
            }
        }
    }
}

#[tokio::test]
async fn memory_agrees_with_the_model() {
    for seed in 0..10 {
        let rig = |capacity| {
            Rig::new(|b| {
                b.ttl(secs(TTL))
                    .stale_if_error(secs(WINDOW))
                    .capacity(capacity)
            })
        };
        check(seed, &[rig(12)], None, true).await;
        check(seed, &[rig(5)], None, false).await;
    }
}

async fn two_processes_agree(kind: Kind, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let fleet = Fleet::start(kind);
        let rigs = fleet.stores.clone().map(|store| {
            Rig::on(&fleet.clock, |b| {
                b.name("n")
                    .ttl(secs(TTL))
                    .stale_if_error(secs(WINDOW))
                    .capacity(5)
                    .store(store)
            })
        });
        check(seed, &rigs, Some(&fleet), true).await;
    }
}

#[tokio::test]
async fn two_processes_on_a_store_agree_with_the_model() {
    two_processes_agree(Kind::Mock, 0..2).await;
}

#[tokio::test]
async fn two_processes_on_a_sqlite_file_agree_with_the_model() {
    two_processes_agree(Kind::Sqlite, 4..5).await;
}

#[tokio::test]
async fn two_processes_on_an_encrypted_file_agree_with_the_model() {
    two_processes_agree(Kind::EncryptedSqlite, 6..7).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn two_processes_on_redis_agree_with_the_model() {
    two_processes_agree(Kind::Redis, 8..9).await;
}
