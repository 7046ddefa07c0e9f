//! Workloads in which every call is a hit.
//!
//! The caches have room for twice the keys, so that no uneven shard evicts one.

use std::num::NonZero;
use std::sync::{Barrier, LazyLock};
use std::{iter, thread};

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Zipf};

use crate::contenders::{with_str_keys, with_u64_keys};
use crate::driver::{drive, runtime};
use crate::race::{Contender, Timed};

const KEYS: usize = 10_000;
const CALLS: usize = 200_000;

/// Which key each call asks for, by rank.
static RANKS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let zipf = Zipf::new(KEYS as f64, 1.0).expect("the parameters are valid");
    let ranks = zipf.sample_iter(SmallRng::seed_from_u64(1));
    ranks.take(CALLS).map(|rank| rank as usize - 1).collect()
});

static NUMBERS: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let mut random = SmallRng::seed_from_u64(2);
    let numbers = iter::repeat_with(|| rand::RngExt::random(&mut random));
    numbers.take(KEYS).collect()
});

static STRINGS: LazyLock<Vec<String>> =
    LazyLock::new(|| NUMBERS.iter().map(|n| format!("user/{n:016x}")).collect());

pub fn numbers() -> Vec<Contender> {
    fn workload(name: &'static str, cached: impl AsyncFn(u64) -> u64 + 'static) -> Contender {
        zipf(name, NUMBERS.clone(), cached)
    }
    with_u64_keys!(workload, capacity: 20_000)
}

pub fn strings() -> Vec<Contender> {
    type Key = &'static str;
    fn workload(name: &'static str, cached: impl AsyncFn(Key) -> u64 + 'static) -> Contender {
        zipf(name, STRINGS.iter().map(String::as_str).collect(), cached)
    }
    with_str_keys!(workload, capacity: 20_000)
}

pub fn hot_key_alone() -> Vec<Contender> {
    hot_key(1)
}

pub fn hot_key_on_every_core() -> Vec<Contender> {
    hot_key(thread::available_parallelism().map_or(1, NonZero::get))
}

fn zipf<K: Copy + 'static>(
    name: &'static str,
    keys: Vec<K>,
    cached: impl AsyncFn(K) -> u64 + 'static,
) -> Contender {
    let runtime = runtime();
    drive(&runtime, keys.iter().copied(), &cached);
    let calls: Vec<K> = RANKS.iter().map(|&rank| keys[rank]).collect();
    Contender::new(name, move || {
        only_hits(name, drive(&runtime, calls.iter().copied(), &cached))
    })
}

fn hot_key(threads: usize) -> Vec<Contender> {
    fn together(
        threads: usize,
        name: &'static str,
        cached: impl AsyncFn(u64) -> u64 + Sync + 'static,
    ) -> Contender {
        drive(&runtime(), iter::once(7), &cached);
        let start = Barrier::new(threads);
        Contender::new(name, move || {
            let reader = || {
                let runtime = runtime();
                start.wait();
                only_hits(name, drive(&runtime, iter::repeat_n(7, CALLS), &cached))
            };
            thread::scope(|scope| {
                let readers: Vec<_> = (0..threads).map(|_| scope.spawn(reader)).collect();
                let times = readers
                    .into_iter()
                    .map(|it| it.join().expect("a reader ends"));
                times
                    .max_by_key(|timed| timed.elapsed)
                    .expect("there is a reader")
            })
        })
    }
    with_u64_keys!((|name, cached| together(threads, name, cached)), capacity: 20_000)
}

fn only_hits(name: &str, (timed, loads): (Timed, usize)) -> Timed {
    assert_eq!(
        loads, 0,
        "{name} missed, so it did other work than the rest"
    );
    timed
}
