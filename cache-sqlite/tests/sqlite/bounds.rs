//! The file's size.

use std::fs;

use cache_core::{MockClock, Outcome};

use crate::support::{Disk, TTL, read, until, users};

const BOUND: u64 = 256 << 10;

fn size(disk: &Disk) -> u64 {
    fs::metadata(&disk.path).unwrap().len()
}

#[tokio::test]
async fn the_file_stays_within_its_bound_and_keeps_what_is_read() {
    let disk = Disk::new();
    let cache = users(disk.builder().max_bytes(BOUND).lazy()).build();
    read(&cache, 0, "favourite").await;
    let wal = format!("{}-wal", disk.path.display());
    for id in 1..300 {
        read(&cache, id, &"x".repeat(id as usize * 7919 % 12_000)).await;
        assert!(size(&disk) <= BOUND);
        assert!(fs::metadata(&wal).unwrap().len() <= BOUND);
        cache.invalidate_local(&0);
        assert_eq!(cache.get(&0).await.unwrap(), "favourite");
    }
    assert_eq!(cache.stats().store_errors(), 0);
    drop(cache);
    assert!((BOUND * 3 / 4..=BOUND).contains(&size(&disk)));
    let next_run = disk.users().await;
    assert!(next_run.get(&299).await.is_some() && next_run.get(&1).await.is_none());
}

#[tokio::test]
async fn a_value_too_large_evicts_only_its_predecessor() {
    let disk = Disk::new();
    let cache = users(disk.builder().max_bytes(BOUND).lazy()).build();
    read(&cache, 1, "small").await;
    read(&cache, 2, "small").await;
    cache.insert(2, "x".repeat(BOUND as usize)).await.unwrap();
    assert_eq!(read(&cache, 2, "").await.1, Outcome::Hit);
    let other = disk.users().await;
    assert_eq!(
        (other.get(&1).await, other.get(&2).await),
        (Some("small".into()), None)
    );
}

#[tokio::test]
async fn a_lower_bound_shrinks_the_file() {
    let disk = Disk::new();
    let cache = disk.users().await;
    for id in 0..20 {
        read(&cache, id, &"x".repeat(50_000)).await;
    }
    drop(cache);
    assert!(size(&disk) > BOUND);
    let _store = disk.builder().max_bytes(BOUND).open().await.unwrap();
    until("it has shrunk", async || size(&disk) <= BOUND).await;
    assert!(disk.count("entries") > 0);
}

#[tokio::test]
async fn an_idle_store_purges_what_has_passed_its_retention() {
    let (disk, clock) = (Disk::new(), MockClock::new());
    let store = disk.builder().clock(clock.clone()).lazy();
    let lasting = users(store.clone())
        .name("lasting")
        .clock(clock.clone())
        .build();
    let brief = users(store)
        .max_retention(TTL / 2)
        .clock(clock.clone())
        .build();
    read(&lasting, 1, "lasting value").await;
    for id in 0..300 {
        read(&brief, id, "brief value").await;
    }
    assert!(disk.holds("brief value"));
    clock.advance(TTL / 2);
    until("the bytes have gone", async || !disk.holds("brief value")).await;
    assert!(disk.holds("lasting value"));
}

#[tokio::test]
async fn a_short_run_purges_all_that_has_expired() {
    let (disk, clock) = (Disk::new(), MockClock::new());
    let store = || disk.builder().clock(clock.clone());
    let cache = users(store().lazy()).clock(clock.clone()).build();
    for id in 0..1500 {
        read(&cache, id, "brief value").await;
    }
    drop(cache);
    clock.advance(TTL);
    assert!(disk.holds("brief value"));
    drop(store().open().await.unwrap());
    assert!(!disk.holds("brief value"));
}

#[tokio::test]
async fn an_entry_whose_tags_are_too_large_evicts_no_other() {
    let disk = Disk::new();
    let cache = users(disk.builder().max_bytes(BOUND).lazy())
        .value_tags(|&id, _| (0..id).map(|n| n.to_string()))
        .build();
    read(&cache, 1, "one tag").await;
    read(&cache, 5000, "many tags").await;
    assert_eq!(disk.users().await.get(&1).await.unwrap(), "one tag");
}
