//! Keys that are hit again and again, which threads read without a shared lock.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;

use cache_core::{Cache, Outcome};
use futures_util::FutureExt;

const THREADS: u64 = 6;

fn get<V: Clone + Send + Sync + 'static>(cache: &Cache<u8, V>) -> Option<V> {
    cache.get(&0).now_or_never().unwrap()
}

fn put<V: Clone + Send + Sync + 'static>(cache: &Cache<u8, V>, value: V) {
    cache.insert(0, value).now_or_never().unwrap().unwrap();
}

#[test]
fn every_thread_sees_a_write_to_a_hot_key_and_every_hit_is_counted() {
    const WRITES: u64 = 2_000;
    let cache = Cache::builder().build();
    put(&cache, 0);
    let (written, hits) = (AtomicU64::new(0), AtomicU64::new(0));
    let read = || {
        let least = written.load(SeqCst);
        assert!(get(&cache).unwrap() >= least);
    };
    thread::scope(|threads| {
        for _ in 0..THREADS {
            threads.spawn(|| {
                while written.load(SeqCst) < WRITES {
                    (0..100).for_each(|_| read());
                    hits.fetch_add(100, SeqCst);
                    thread::yield_now();
                }
            });
        }
        let _ends_the_readers = Finally(|| written.store(WRITES, SeqCst));
        for value in 1..=WRITES {
            (0..100).for_each(|_| read());
            hits.fetch_add(100, SeqCst);
            put(&cache, value);
            written.store(value, SeqCst);
        }
    });
    assert_eq!(cache.stats().count(Outcome::Hit), hits.into_inner());
}

struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

thread_local! {
    static WHILE_CLONING: std::cell::Cell<Option<Box<dyn FnOnce()>>> = const { std::cell::Cell::new(None) };
}

struct Hooked;

impl Clone for Hooked {
    fn clone(&self) -> Self {
        if let Some(hook) = WHILE_CLONING.take() {
            hook();
        }
        Self
    }
}

fn hot_cache() -> Cache<u8, Hooked> {
    let cache = Cache::builder().build();
    put(&cache, Hooked);
    (0..1000).for_each(|_| assert!(get(&cache).is_some()));
    cache
}

#[test]
fn a_hit_does_not_wait_for_another_threads_clone() {
    let cache = hot_cache();
    let (other, (answer, answered)) = (cache.clone(), mpsc::channel());
    WHILE_CLONING.set(Some(Box::new(move || {
        thread::spawn(move || answer.send(get(&other).is_some()));
        assert_eq!(answered.recv_timeout(tests::secs(60)), Ok(true));
    })));
    assert!(get(&cache).is_some());
}

#[test]
fn an_invalidation_that_meets_a_hit_in_progress_takes_effect() {
    for _ in 0..50 {
        let cache = hot_cache();
        let (begin, begun) = mpsc::sync_channel(0);
        WHILE_CLONING.set(Some(Box::new(move || {
            begin.send(()).unwrap();
            (0..20).for_each(|_| thread::yield_now());
        })));
        thread::scope(|threads| {
            let cache = &cache;
            threads.spawn(move || begun.recv().map(|()| cache.invalidate_local(&0)));
            assert!(get(cache).is_some());
        });
        assert!(get(&cache).is_none());
    }
}

#[test]
fn a_clone_that_panics_during_a_hit_leaves_the_cache_usable() {
    let cache = hot_cache();
    WHILE_CLONING.set(Some(Box::new(|| panic!("in Clone"))));
    let hit = std::panic::AssertUnwindSafe(|| get(&cache));
    assert!(std::panic::catch_unwind(hit).is_err());
    assert!(get(&cache).is_some());
    cache.invalidate_local(&0);
    assert!(get(&cache).is_none());
}
