//! A full cache in which every call loads a new key, stores it and evicts another.

use crate::contenders::with_u64_keys;
use crate::driver::{drive, runtime};
use crate::race::{Contender, ROUNDS, lowest, race};
use crate::report::{Report, Target};

/// Several times the capacity, so that the warm-up round fills the cache.
const CALLS: usize = 50_000;

pub fn new_keys(report: &mut Report) {
    let work = "Miss, store and evict";
    let scores = race(ROUNDS, with_u64_keys!(workload, capacity: 10_000));
    report.compare(work, "ns per call", &scores);
    let ratio = scores[0]
        .samples
        .over(&lowest(&scores, "quick_cache").samples);
    report.target(work, "time ÷ quick_cache's", &ratio, Target::AtMost(1.5));
}

fn workload(name: &'static str, cached: impl AsyncFn(u64) -> u64 + 'static) -> Contender<'static> {
    let runtime = runtime();
    let mut next = 0;
    Contender::new(name, move || {
        let keys = (next..next + CALLS).map(|key| key as u64);
        next += CALLS;
        let (nanos, loads) = drive(&runtime, keys, &cached);
        assert_eq!(loads, CALLS, "{name} answered without loading");
        nanos
    })
}
