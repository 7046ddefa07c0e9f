//! Runs a workload, samples it, and judges whether it has levelled off.

use std::alloc::System;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use cache_core::Stats;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::runtime::Handle;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use crate::mischief;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const WORKERS: usize = 64;
const ROWS: usize = 12;
const SAMPLES_PER_ROW: usize = 25;
const MIB: f64 = (1 << 20) as f64;

pub trait Workload: Send + Sync + 'static {
    /// One random operation.
    fn operate(&self) -> impl Future<Output = ()> + Send;

    fn stats(&self) -> Stats;
}

/// Means over a twelfth of the run.
#[derive(Default)]
struct Row {
    heap: f64,
    tasks: f64,
}

fn heap() -> f64 {
    let stats = ALLOCATOR.stats();
    (stats.bytes_allocated as f64 - stats.bytes_deallocated as f64) / MIB
}

fn tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

/// Says whether it was flat. `disturb` is called twelve times.
pub async fn soak(length: Duration, workload: impl Workload, disturb: impl Fn()) -> bool {
    let shared = Arc::new((workload, AtomicBool::new(true), AtomicU64::new(0)));
    let (workload, running, operations) = &*shared;
    let mut workers = JoinSet::new();
    for shared in vec![Arc::clone(&shared); WORKERS] {
        workers.spawn(async move {
            let (workload, running, operations) = &*shared;
            while running.load(Relaxed) {
                mischief::interfere(workload.operate()).await;
                operations.fetch_add(1, Relaxed);
                yield_now().await;
            }
        });
    }

    println!("| Seconds | Operations | Entries | Heap, MiB | Tasks |\n|---|---|---|---|---|");
    let mut rows = Vec::new();
    for number in 1..=ROWS {
        disturb();
        let mut row = Row::default();
        for _ in 0..SAMPLES_PER_ROW {
            sleep(length / (ROWS * SAMPLES_PER_ROW) as u32).await;
            row.heap += heap() / SAMPLES_PER_ROW as f64;
            row.tasks += tasks() as f64 / SAMPLES_PER_ROW as f64;
        }
        let seconds = length.as_secs_f64() * number as f64 / ROWS as f64;
        let (done, entries) = (operations.load(Relaxed), workload.stats().entries());
        let Row { heap, tasks } = row;
        println!("| {seconds:.0} | {done} | {entries} | {heap:.2} | {tasks:.0} |");
        rows.push(row);
    }

    running.store(false, Relaxed);
    let stopped = tokio::time::timeout(Duration::from_secs(60), workers.join_all());
    stopped.await.expect("an operation hangs");
    for _ in 0..100 {
        if tasks() > 0 {
            sleep(Duration::from_millis(100)).await;
        }
    }
    println!("\n{}\n", workload.stats());
    is_flat(&rows)
}

/// Compares the last quarter with the one before, and wants no task to outlive the work.
fn is_flat(rows: &[Row]) -> bool {
    let quarter = |number: usize, figure: fn(&Row) -> f64| {
        let rows = rows.chunks(ROWS / 4).nth(number - 1).unwrap_or_default();
        rows.iter().map(figure).sum::<f64>() / rows.len() as f64
    };
    let [heap_before, heap] = [3, 4].map(|number| quarter(number, |row| row.heap));
    let [tasks_before, tasks_now] = [3, 4].map(|number| quarter(number, |row| row.tasks));
    let left = tasks();
    let flat = heap <= heap_before * 1.02 + 0.1 && tasks_now <= tasks_before * 1.25 && left == 0;
    println!(
        "{}: heap {heap_before:.2} then {heap:.2} MiB, tasks {tasks_before:.0} then \
        {tasks_now:.0}, and {left} once idle",
        if flat { "Flat" } else { "NOT FLAT" }
    );
    flat
}
