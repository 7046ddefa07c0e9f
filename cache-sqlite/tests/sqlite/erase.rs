//! After `erase`, the bytes are nowhere in the folder.

use std::time::Duration;

use cache_core::{Outcome, tagged};
use cache_sqlite::{Error, ErrorKind};

use crate::support::{Disk, NEVER, in_time, read, until, users};

#[tokio::test]
async fn erase_reaches_a_file_that_no_cache_has_used() {
    let disk = Disk::new();
    let cache = disk.users().await;
    read(&cache, 42, "Ada Lovelace").await;
    read(&cache, 420, "Mary Somerville").await;
    drop(cache);
    assert!(disk.holds("Ada Lovelace") && !disk.holds("user/42"));

    let _store = disk.builder().lazy();
    tagged("user/42").erase().await.unwrap();
    assert!(!disk.holds("Ada Lovelace") && disk.holds("Mary Somerville"));
}

/// Rows of mixed sizes that come and go make SQLite move them between pages.
#[tokio::test]
async fn erase_leaves_no_copy_of_any_earlier_version() {
    let disk = Disk::new();
    let cache = users(disk.open().await)
        .value_tags(|_, value| [value[..6].to_owned()])
        .build();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        let id = random.u64(..300);
        let longest = if random.u8(..20) == 0 { 600 } else { 40 };
        let value = ["secret", "public"][id as usize % 2].repeat(random.usize(1..longest));
        cache.insert(id, value).await.unwrap();
    }
    assert!(disk.holds("secret"));
    cache.tagged("secret").erase().await.unwrap();
    assert!(!disk.holds("secret") && disk.holds("public"));
}

#[tokio::test]
async fn no_byte_of_a_value_is_in_a_page_that_rows_share() {
    let disk = Disk::new();
    let cache = disk.users().await;
    for (id, len) in (0..).zip((8..2200).step_by(11).chain(935..965)) {
        read(&cache, id, &"~".repeat(len)).await;
    }
    drop(cache);
    let (db, file) = (disk.sql(), std::fs::read(&disk.path).unwrap());
    let mut pages = db
        .prepare("SELECT pageno FROM dbstat WHERE pagetype != 'overflow'")
        .unwrap();
    for page in pages.query_map([], |row| row.get::<_, u32>(0)).unwrap() {
        let page = &file[(page.unwrap() as usize - 1) * 1024..][..1024];
        assert!(!page.windows(8).any(|bytes| bytes == b"~~~~~~~~"));
    }
    assert!(disk.holds("~~~~~~~~"));
}

#[tokio::test]
async fn erase_fails_while_a_reader_keeps_the_bytes_alive() {
    let disk = Disk::new();
    let store = disk.builder().busy_timeout(Duration::ZERO);
    let cache = users(store.open().await.unwrap()).build();
    read(&cache, 42, "Ada Lovelace").await;

    let reader = disk.sql();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM entries")
        .unwrap();
    let error = cache.tagged("user/42").erase().await.unwrap_err();
    assert_eq!(
        error.get_ref().downcast_ref::<Error>().unwrap().kind(),
        ErrorKind::Busy
    );
    assert_eq!(cache.get(&42).await, None);

    drop(reader);
    cache.tagged("user/42").erase().await.unwrap();
    assert!(!disk.holds("Ada Lovelace"));
}

#[tokio::test]
async fn an_erase_that_waits_for_a_reader_holds_up_no_other_key() {
    let disk = Disk::new();
    let cache = users(disk.builder().busy_timeout(NEVER).lazy()).build();
    read(&cache, 42, "Ada Lovelace").await;

    let reader = disk.sql();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM entries")
        .unwrap();
    let erasing = tokio::spawn(cache.tagged("user/42").erase());
    until("the row has gone", async || disk.count("entries") == 0).await;
    assert_eq!(read(&cache, 1, "other").await.1, Outcome::Miss);
    assert_eq!(disk.count("entries"), 1);
    assert!(!erasing.is_finished());

    drop(reader);
    in_time(erasing).await.unwrap().unwrap();
    assert!(!disk.holds("Ada Lovelace"));
}
