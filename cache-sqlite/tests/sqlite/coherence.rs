//! How one store's changes reach the memory above another.

use std::time::Duration;

use cache_core::{MockClock, Outcome};

use crate::support::{Disk, NEVER, TTL, in_time, read, until, users};

#[tokio::test]
async fn a_change_clears_only_what_it_selects() {
    let disk = Disk::new();
    let (hearer, changer) = (disk.users().await, disk.users().await);
    for id in 1..=4 {
        read(&hearer, id, "old").await;
    }
    changer.invalidate(&1).await.unwrap();
    changer.insert(2, "new".into()).await.unwrap();
    changer.tagged("user/3").invalidate().await.unwrap();
    until("three entries have gone", async || hearer.len() <= 1).await;
    assert_eq!(read(&hearer, 4, "new").await, ("old".into(), Outcome::Hit));
}

#[tokio::test]
async fn an_entry_evicted_from_the_file_is_still_invalidated_in_memory() {
    let disk = Disk::new();
    let hearer = disk.users().await;
    let changer = users(disk.builder().max_bytes(128 << 10).lazy()).build();
    read(&hearer, 1, "old").await;
    read(&hearer, 2, "old").await;
    for id in 10..20 {
        read(&changer, id, &"x".repeat(30_000)).await;
    }
    assert_eq!((changer.get(&1).await, changer.get(&2).await), (None, None));
    assert_eq!(hearer.len(), 2);

    changer.tagged("user/1").invalidate().await.unwrap();
    changer.invalidate(&2).await.unwrap();
    until("both have gone", async || hearer.is_empty()).await;
}

/// Or two processes that watch such a key would reload each other for ever.
#[tokio::test]
async fn an_answer_that_is_not_stored_is_a_change_only_if_it_removes_a_record() {
    let (disk, clock) = (Disk::new(), MockClock::new());
    let cache = users(disk.builder().clock(clock.clone()).lazy())
        .clock(clock.clone())
        .stale_if_error(TTL)
        .store_if(|value| value != "unstored")
        .build();
    read(&cache, 1, "old").await;
    clock.advance(TTL);
    for (id, changes) in [(1, 1), (1, 0), (2, 0)] {
        let before = disk.count("changes");
        read(&cache, id, "unstored").await;
        assert_eq!(disk.count("changes") - before, changes);
    }
}

#[tokio::test]
async fn a_store_that_fell_behind_the_log_flushes() {
    let disk = Disk::new();
    let hearer = users(disk.builder().poll_interval(NEVER).lazy()).build();
    let changer = users(disk.builder().max_bytes(64 << 10).lazy()).build();
    read(&hearer, 1, "old").await;
    for id in 1..100 {
        changer.invalidate(&id).await.unwrap();
    }
    assert!(disk.count("changes") <= 64);
    // Any use of the file catches up.
    hearer.get(&500).await;
    assert_eq!(read(&hearer, 1, "new").await.0, "new");
}

#[tokio::test]
async fn a_stale_mark_keeps_the_value_and_its_earliest_time() {
    let (disk, clock) = (Disk::new(), MockClock::new());
    let window = TTL / 10;
    let open = || {
        let cache = users(disk.builder().lazy()).clock(clock.clone());
        cache.stale_if_error(window).build()
    };
    let (hearer, marker) = (open(), open());
    read(&hearer, 1, "old").await;
    marker.tagged("user/1").mark_stale().await.unwrap();
    until("it is stale", async || hearer.get(&1).await.is_none()).await;
    clock.advance(window / 2);
    marker.tagged("user/1").mark_stale().await.unwrap();

    let failing = async || in_time(open().entry(&1).or_load(|| async { Err("down") })).await;
    let found = failing().await.unwrap();
    assert_eq!(
        (&*found.value, found.outcome),
        ("old", Outcome::StaleOnError)
    );
    clock.advance(window / 2);
    assert_eq!(failing().await, Err("down"));
}

#[tokio::test]
async fn an_invalidation_that_met_a_lock_is_written_before_the_next_read() {
    let disk = Disk::new();
    let store = disk.builder().busy_timeout(Duration::ZERO);
    let cache = users(store.open().await.unwrap()).build();
    read(&cache, 1, "old").await;
    read(&cache, 2, "old").await;

    let lock = disk.sql();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    cache.tagged("user/1").invalidate().await.unwrap_err();
    cache.insert(2, "new".into()).await.unwrap_err();
    assert_eq!((cache.get(&1).await, cache.get(&2).await), (None, None));
    drop(lock);
    until("the store has written them unasked", async || {
        disk.count("entries") == 0
    })
    .await;
}

#[test]
fn the_store_outlives_the_runtime_that_opened_it() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .unwrap()
    };
    let disk = Disk::new();
    let cache = runtime().block_on(disk.users());
    runtime().block_on(read(&cache, 1, "old"));
    runtime().block_on(async {
        assert_eq!(cache.len(), 1);
        disk.users().await.invalidate(&1).await.unwrap();
        until("it has gone", async || cache.is_empty()).await;
    });
}
