//! Real faults of the disk and the file: misses and logged errors, never failed calls.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::{Mutex, Once};
use std::thread;

use cache_core::Outcome;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::support::child::{self, Child};
use crate::support::{Disk, Users, builder, read, until, users};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start_logging() {
    static START: Once = Once::new();
    START.call_once(|| tracing_subscriber::fmt().with_writer(|| Log).init());
}

fn assert_logged(path: &Path) {
    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    let about_it = |line: &str| line.contains("ERROR") && line.contains(path.to_str().unwrap());
    assert!(log.lines().any(about_it), "no error in: {log}");
    assert!(
        !log.contains("user/") && !log.contains("value of"),
        "a leak in: {log}"
    );
}

fn value(id: u64) -> String {
    format!("value of {id};").repeat(200)
}

/// Reads past memory.
async fn check_reads(cache: &Users) {
    for id in 0..30 {
        cache.invalidate_local(&id);
        assert!(
            read(cache, id, &value(id)).await.0 == value(id),
            "a wrong value"
        );
    }
}

async fn until_it_caches(cache: &Users) {
    until("caching resumes", async || {
        cache.invalidate_local(&999);
        read(cache, 999, "again").await.1 == Outcome::StoreHit
    })
    .await;
}

#[tokio::test]
async fn a_full_disk_means_misses_and_loses_no_invalidation() {
    // The limit on file size binds root too, but holds for a whole process.
    let Some(path) = child::file() else {
        let disk = Disk::new();
        let test = "faults::a_full_disk_means_misses_and_loses_no_invalidation";
        return assert_eq!(Child::spawn(test, &disk.path).hear(), "passed");
    };
    start_logging();
    let cache = users(builder(&path).open().await.unwrap()).build();
    read(&cache, 100, "old").await;
    let unlimited = getrlimit(Resource::Fsize);
    for room in [100_000, 0] {
        setrlimit(
            Resource::Fsize,
            Rlimit {
                current: Some(room),
                ..unlimited
            },
        )
        .unwrap();
        check_reads(&cache).await;
        assert!(cache.stats().store_errors() > 0);
    }
    assert_logged(&path);
    cache.invalidate(&100).await.unwrap_err();
    assert_eq!(read(&cache, 100, "new").await.0, "new");

    setrlimit(Resource::Fsize, unlimited).unwrap();
    assert_eq!(cache.get(&100).await, None);
    until_it_caches(&cache).await;
    child::say("passed");
}

#[tokio::test]
async fn a_read_only_folder_means_misses() {
    start_logging();
    for existing in [false, true] {
        let disk = Disk::new();
        if existing {
            disk.open().await;
        }
        fs::set_permissions(&disk.folder, Permissions::from_mode(0o500)).unwrap();
        // The store's thread inherits this one's capabilities, without which root obeys modes too.
        let builder = disk.builder();
        let store = thread::spawn(|| {
            let mut sets = capabilities(None).unwrap();
            sets.effective = CapabilitySet::empty();
            set_capabilities(None, sets).unwrap();
            builder.lazy()
        });
        let cache = users(store.join().unwrap()).build();
        check_reads(&cache).await;
        assert_eq!(cache.stats().store_errors(), 30);
        assert_logged(&disk.path);

        fs::set_permissions(&disk.folder, Permissions::from_mode(0o700)).unwrap();
        until_it_caches(&cache).await;
    }
}

/// A cache on a file of 30 entries, none of which SQLite has in memory.
async fn in_use(disk: &Disk) -> (Users, fs::File) {
    start_logging();
    check_reads(&disk.users().await).await;
    let file = fs::File::options().write(true).open(&disk.path).unwrap();
    (disk.users().await, file)
}

#[tokio::test]
async fn a_file_damaged_in_use_means_misses_and_is_started_anew() {
    for truncated in [false, true] {
        let disk = Disk::new();
        let (cache, file) = in_use(&disk).await;
        let other = disk.users().await;
        other.get(&0).await.unwrap();
        let len = file.metadata().unwrap().len() as usize;
        if truncated {
            file.set_len(4096).unwrap();
        } else {
            file.write_all_at(&vec![0xAB; len - 1024], 1024).unwrap();
        }
        check_reads(&cache).await;
        assert_logged(&disk.path);
        until_it_caches(&cache).await;
        until("the other memory is flushed", async || other.is_empty()).await;
        until_it_caches(&other).await;
        let layout = "SELECT * FROM pragma_page_size, pragma_auto_vacuum";
        assert_eq!(
            disk.sql().query_row(layout, [], |row| row.try_into()),
            Ok((1024, 1))
        );
    }
}

#[tokio::test]
async fn a_file_overwritten_in_use_means_misses_and_is_left_alone() {
    let disk = Disk::new();
    let (cache, file) = in_use(&disk).await;
    let garbage = vec![0xAB; file.metadata().unwrap().len() as usize];
    file.write_all_at(&garbage, 0).unwrap();
    check_reads(&cache).await;
    assert_logged(&disk.path);
    drop(cache);
    assert!(fs::read(&disk.path).unwrap() == garbage);
}

#[tokio::test]
async fn a_flipped_bit_in_a_value_is_a_counted_miss() {
    let disk = Disk::new();
    let (cache, file) = in_use(&disk).await;
    let bytes = fs::read(&disk.path).unwrap();
    let at = bytes.windows(11).position(|text| text == b"value of 7;");
    file.write_all_at(b"w", at.unwrap() as u64).unwrap();
    check_reads(&cache).await;
    check_reads(&cache).await;
    assert_eq!(
        (cache.stats().decode_errors(), cache.stats().loads()),
        (1, 1)
    );
    assert_logged(&disk.path);
}

#[tokio::test]
async fn a_deleted_file_flushes_memory_and_is_made_again() {
    let disk = Disk::new();
    let (cache, _) = in_use(&disk).await;
    check_reads(&cache).await;
    fs::remove_file(&disk.path).unwrap();
    until("memory is flushed", async || cache.is_empty()).await;
    until_it_caches(&cache).await;
    assert_eq!(disk.users().await.get(&999).await.unwrap(), "again");
    assert_logged(&disk.path);
}
