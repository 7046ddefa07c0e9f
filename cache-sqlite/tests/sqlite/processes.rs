//! Several real processes on one file, and SIGKILL.

use std::process::Command;
use std::time::Duration;

use cache_core::Outcome;

use crate::support::child::{self, Child};
use crate::support::{Disk, NEVER, begin_load, builder, read, until, users};

#[tokio::test]
async fn processes_create_one_file_and_load_each_key_once() {
    const KEYS: u64 = 40;
    if let Some(path) = child::file() {
        child::say("ready");
        child::wait_for_go();
        let cache = users(builder(&path).open().await.unwrap()).build();
        let mut loads = 0;
        for id in 0..KEYS {
            let (value, outcome) = read(&cache, id, &format!("user {id}")).await;
            assert_eq!(value, format!("user {id}"));
            loads += u64::from(outcome == Outcome::Miss);
        }
        assert_eq!(cache.stats().store_errors(), 0);
        return child::say(loads);
    }
    let disk = Disk::new();
    let test = "processes::processes_create_one_file_and_load_each_key_once";
    let mut children = [(); 8].map(|()| Child::spawn(test, &disk.path));
    children
        .iter()
        .for_each(|child| assert_eq!(child.hear(), "ready"));
    children.iter_mut().for_each(Child::go);
    let loads = children
        .iter()
        .map(|child| child.hear().parse::<u64>().unwrap());
    assert_eq!(loads.sum::<u64>(), KEYS);
}

#[tokio::test]
async fn a_killed_process_loses_its_lease() {
    if let Some(path) = child::file() {
        let store = builder(&path).lease_timeout(Duration::from_millis(500));
        let _load = begin_load(&users(store.lazy()).build(), 1, "never").await;
        child::say("loading");
        return child::wait_for_go();
    }
    let disk = Disk::new();
    let leader = Child::spawn("processes::a_killed_process_loses_its_lease", &disk.path);
    assert_eq!(leader.hear(), "loading");
    drop(leader);
    assert_eq!(disk.count("leases"), 1);
    assert_eq!(read(&disk.users().await, 1, "heir").await.1, Outcome::Miss);
    assert_eq!(disk.users().await.get(&1).await.unwrap(), "heir");
}

#[tokio::test]
async fn an_invalidation_reaches_another_process() {
    if let Some(path) = child::file() {
        let cache = users(builder(&path).lazy()).build();
        read(&cache, 1, "old").await;
        child::say(cache.len());
        until("memory is cleared", async || cache.is_empty()).await;
        return child::say(read(&cache, 1, "new").await.0);
    }
    let disk = Disk::new();
    let other = Child::spawn(
        "processes::an_invalidation_reaches_another_process",
        &disk.path,
    );
    assert_eq!(other.hear(), "1");
    disk.users()
        .await
        .tagged("user")
        .invalidate()
        .await
        .unwrap();
    assert_eq!(other.hear(), "new");
}

#[tokio::test]
async fn a_process_on_a_deleted_file_does_not_disturb_the_new_one() {
    if let Some(path) = child::file() {
        // It has yet to notice.
        let cache = users(builder(&path).poll_interval(NEVER).lazy()).build();
        for id in 0..20 {
            read(&cache, id, &"old".repeat(5000)).await;
        }
        child::say("written");
        return child::wait_for_go();
    }
    let disk = Disk::new();
    let test = "processes::a_process_on_a_deleted_file_does_not_disturb_the_new_one";
    let straggler = Child::spawn(test, &disk.path);
    assert_eq!(straggler.hear(), "written");
    std::fs::remove_file(&disk.path).unwrap();

    let cache = disk.users().await;
    assert_eq!(read(&cache, 1, "new").await, ("new".into(), Outcome::Miss));
    assert_eq!(disk.users().await.get(&1).await.unwrap(), "new");
    cache.all().erase().await.unwrap();
    assert_eq!(cache.stats().store_errors(), 0);
}

#[tokio::test]
async fn erase_succeeds_beside_processes_that_read_and_write_without_pause() {
    if let Some(path) = child::file() {
        let cache = users(builder(&path).lazy()).build();
        // A key that the other child does not write.
        child::say(read(&cache, 99, "busy").await.0);
        loop {
            let id = fastrand::u64(..20);
            cache.insert(id, "busy".repeat(500)).await.unwrap();
            cache.get(&(id + 1)).await;
            // This fails, and so ends the child, if the parent has gone.
            child::say("busy");
        }
    }
    let disk = Disk::new();
    let test = "processes::erase_succeeds_beside_processes_that_read_and_write_without_pause";
    let others = [(); 2].map(|()| Child::spawn(test, &disk.path));
    others.iter().for_each(|it| assert_eq!(it.hear(), "busy"));
    let cache = disk.users().await;
    let files = ["-wal", ""].map(|suffix| format!("{}{suffix}", disk.path.display()));
    for _ in 0..10 {
        cache.insert(42, "Ada Lovelace".into()).await.unwrap();
        cache.tagged("user/42").erase().await.unwrap();
        // Closing the file in this process would drop the store's locks.
        let read = Command::new("cat").args(&files).output().unwrap();
        assert!(read.status.success());
        assert!(!String::from_utf8_lossy(&read.stdout).contains("Ada Lovelace"));
    }
}

#[tokio::test]
async fn a_kill_at_any_moment_leaves_only_whole_entries() {
    const KEYS: u64 = 16;
    let value =
        |id: u64, round: u64| format!("{id}:{round};").repeat(1 + (round * 997 % 4000) as usize);
    if let Some(path) = child::file() {
        child::say("starting");
        let cache = users(builder(&path).max_bytes(256 << 10).lazy()).build();
        loop {
            let (id, round) = (fastrand::u64(..KEYS), fastrand::u64(..10_000));
            cache.insert(id, value(id, round)).await.unwrap();
            if round % 8 == 0 {
                cache.tagged(format!("user/{id}")).erase().await.unwrap();
            }
            child::say("wrote");
        }
    }
    let test = "processes::a_kill_at_any_moment_leaves_only_whole_entries";
    let (mut disk, mut found) = (Disk::new(), 0);
    for kill in 0..60 {
        // Now and then a new file, to be killed while creating it.
        let new = kill % 4 == 0;
        if new {
            disk = Disk::new();
        }
        let writers = [(); 2].map(|()| Child::spawn(test, &disk.path));
        for _ in 0..if new { 1 } else { fastrand::u32(2..12) } {
            writers[0].hear();
        }
        // Not an ordering: it spreads the kills over the moments of a write.
        std::thread::sleep(Duration::from_micros(fastrand::u64(..4000)));
        drop(writers);

        // Before the store can repair anything.
        if !new {
            let check = disk
                .sql()
                .query_row("PRAGMA integrity_check", [], |row| row.get(0));
            assert_eq!(check, Ok("ok".to_owned()));
        }
        let cache = disk.users().await;
        for id in 0..KEYS {
            let Some(text) = cache.get(&id).await else {
                continue;
            };
            let round = text.split([':', ';']).nth(1).unwrap().parse().unwrap();
            assert!(text == value(id, round), "a torn value");
            found += 1;
        }
        let stats = cache.stats();
        assert_eq!((stats.store_errors(), stats.decode_errors()), (0, 0));
        assert_eq!(disk.count("entries"), disk.count("payloads"));
    }
    assert!(found > 60, "only {found} entries survived");
}
