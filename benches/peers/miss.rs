//! A full cache in which every call loads a new key, stores it and evicts another.

use crate::contenders::with_u64_keys;
use crate::driver::{drive, runtime};
use crate::race::Contender;

/// Several times the capacity, so that the warm-up round fills the cache.
const CALLS: usize = 50_000;

pub fn new_keys() -> Vec<Contender> {
    with_u64_keys!(workload, capacity: 10_000)
}

fn workload(name: &'static str, cached: impl AsyncFn(u64) -> u64 + 'static) -> Contender {
    let runtime = runtime();
    let mut next = 0;
    Contender::new(name, move || {
        let keys = (next..next + CALLS).map(|key| key as u64);
        next += CALLS;
        let (timed, loads) = drive(&runtime, keys, &cached);
        assert_eq!(loads, CALLS, "{name} answered without loading");
        timed
    })
}
