//! Which files are opened, and which are left alone.

use std::fs;
use std::time::{Duration, SystemTime};

use cache_core::store::{Encrypted, Secret};
use cache_core::{MockClock, Outcome};
use cache_sqlite::{ErrorKind, SqliteStore};
use rusqlite::config::DbConfig;

use crate::support::{Disk, read, until, users};

/// Both ways of opening refuse the file. Shared memory holds no data, so it may change.
async fn assert_refused(disk: &Disk, kind: ErrorKind, message: &str) {
    let files = || {
        let mut files = disk.files();
        files.retain(|(path, _)| !path.to_string_lossy().ends_with("-shm"));
        files
    };
    let before = files();
    let error = SqliteStore::open(&disk.path).await.unwrap_err();
    assert_eq!((error.kind(), error.path()), (kind, &*disk.path), "{error}");
    assert!(error.to_string().contains(message), "{error}");

    let cache = users(SqliteStore::lazy(&disk.path)).build();
    assert_eq!(read(&cache, 1, "origin").await.1, Outcome::Miss);
    cache.all().erase().await.unwrap_err();
    drop(cache);
    assert!(files() == before, "the folder changed");
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_left_untouched() {
    for text in [
        "\n",
        "a shopping list",
        &"x".repeat(1024),
        &"x".repeat(9000),
    ] {
        let disk = Disk::new();
        fs::write(&disk.path, text).unwrap();
        assert_refused(&disk, ErrorKind::NotACache, "not a cache file").await;
    }
    for setup in [
        "",
        "PRAGMA user_version = 1;",
        "PRAGMA application_id = 7;",
        "PRAGMA journal_mode = WAL;",
        "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL;",
    ] {
        let disk = Disk::new();
        let db = disk.sql();
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .unwrap();
        db.execute_batch(&format!("{setup} CREATE TABLE orders (id)"))
            .unwrap();
        drop(db);
        assert_refused(&disk, ErrorKind::NotACache, "not a cache file").await;
    }
}

#[tokio::test]
async fn a_newer_file_is_left_untouched() {
    for only_in_the_log in [false, true] {
        let disk = Disk::new();
        read(&disk.users().await, 1, "old").await;
        let db = disk.sql();
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, only_in_the_log)
            .unwrap();
        db.pragma_update(None, "user_version", 2).unwrap();
        drop(db);
        assert_refused(&disk, ErrorKind::NewerFormat, "version 2 is newer").await;
    }
}

#[tokio::test]
async fn a_file_that_a_later_release_takes_over_is_given_up() {
    let disk = Disk::new();
    let cache = disk.users().await;
    read(&cache, 1, "old").await;
    disk.sql().pragma_update(None, "user_version", 2).unwrap();
    until("memory is flushed", async || cache.is_empty()).await;
    assert_eq!(
        read(&cache, 1, "latest").await,
        ("latest".into(), Outcome::Miss)
    );
    assert!(!disk.holds("latest"));
}

#[tokio::test]
async fn bad_paths_and_options_get_clear_errors() {
    let disk = Disk::new();
    let at = |path| SqliteStore::builder(disk.folder.path().join(path));
    for (builder, kind, message) in [
        (at("missing/cache.db"), ErrorKind::Io, "missing"),
        (at("."), ErrorKind::NotACache, "not a cache file"),
        (
            at("a").max_bytes(1000),
            ErrorKind::InvalidOption,
            "max_bytes",
        ),
        (
            at("a").poll_interval(Duration::ZERO),
            ErrorKind::InvalidOption,
            "poll_interval",
        ),
        (
            at("a").lease_timeout(Duration::ZERO),
            ErrorKind::InvalidOption,
            "lease_timeout",
        ),
    ] {
        let error = builder.open().await.unwrap_err();
        assert!(
            error.kind() == kind && error.to_string().contains(message),
            "{error}"
        );
    }
    assert!(disk.files().is_empty());
}

#[tokio::test]
async fn a_lazy_store_opens_on_first_use_and_takes_the_largest_options() {
    let disk = Disk::new();
    let store = (disk.builder().max_bytes(u64::MAX).durable())
        .poll_interval(Duration::MAX)
        .lease_timeout(Duration::MAX)
        .busy_timeout(Duration::MAX);
    let cache = users(store.lazy()).build();
    assert!(disk.files().is_empty());
    read(&cache, 1, "kept").await;
    drop(cache);
    assert_eq!(disk.files().len(), 1, "closing removes the log");
    assert_eq!(disk.users().await.get(&1).await.unwrap(), "kept");
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;

    for touched in [false, true] {
        let disk = Disk::new();
        if touched {
            fs::write(&disk.path, "").unwrap();
        }
        let cache = disk.users().await;
        read(&cache, 1, "private").await;
        let mode = |(path, _)| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!(
            Vec::from_iter(disk.files().into_iter().map(mode)),
            [0o600; 3]
        );
    }
}

#[tokio::test]
async fn a_new_file_has_the_schema_of_format_1() {
    let (new, fixed) = (Disk::new(), Disk::new());
    let _store = new.builder().open().await.unwrap();
    fs::write(&fixed.path, include_bytes!("../fixtures/format-1.db")).unwrap();
    let sql = "SELECT group_concat(sql) FROM (SELECT sql FROM sqlite_schema ORDER BY name)";
    let schema = |disk: &Disk| disk.sql().query_row(sql, [], |row| row.get::<_, String>(0));
    assert_eq!(schema(&new).unwrap(), schema(&fixed).unwrap());
}

/// Never write the fixture again: users have such files.
#[tokio::test]
async fn a_file_of_format_1_can_be_read_and_erased_from() {
    let disk = Disk::new();
    fs::write(&disk.path, include_bytes!("../fixtures/format-1.db")).unwrap();
    // When it was written. The entries last an hour.
    let clock = MockClock::starting_at(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    let age = Duration::from_secs(60);
    let store = disk.builder().clock(clock.clone()).open().await.unwrap();
    let encrypted = Encrypted::builder(store.clone(), Secret::from_bytes([1; 32]))
        .digest_secret(Secret::from_bytes([2; 32]));
    let caches =
        [users(store), users(encrypted.build())].map(|cache| cache.clock(clock.clone()).build());
    clock.advance(age);
    for (cache, name) in caches.iter().zip(["Ada Lovelace", "Mary Somerville"]) {
        let found = cache
            .entry(&42)
            .or_insert_with(|| async { String::new() })
            .await;
        assert_eq!(
            (&*found.value, found.outcome, found.age),
            (name, Outcome::StoreHit, age)
        );
        cache.tagged("user/42").erase().await.unwrap();
    }
    assert_eq!(disk.count("entries"), 0);
}
