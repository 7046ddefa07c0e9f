//! `weigh JOB SIZE` prints the bytes that a job holds for each unit of its size.

use std::alloc::System;
use std::env;

use benches_full::jobs::WEIGHED;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> f64 {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as f64 - stats.bytes_deallocated as f64
}

fn main() {
    let [_, name, size] = &Vec::from_iter(env::args())[..] else {
        panic!("usage: weigh JOB SIZE");
    };
    let job = WEIGHED.iter().find(|(known, _)| known == name);
    let (_, job) = job.expect("a job has that name");
    let size = size.parse().expect("the size is a number");
    println!("{}", job(size, live_bytes));
}
