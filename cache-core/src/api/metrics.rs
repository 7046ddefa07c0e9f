//! Stats through the `metrics` facade. They are copied there, so that a read pays nothing for it.

use std::sync::{LazyLock, Once};
use std::task::{Context, Waker};
use std::time::Duration;

use metrics::{counter, gauge};
use parking_lot::Mutex;

use crate::clock::{Clock, Sleep, SystemClock, callback};
use crate::invalidation::Registry;
use crate::stats::{Eviction, Outcome, Stats};

const PERIOD: Duration = Duration::from_secs(1);

/// Publishes every cache's stats to the `metrics` recorder now. It also happens once a second, so
/// call it only where a scrape must be exact.
///
/// Each metric has the label `cache`. Caches of one name are added up, and names after the first
/// 256 are reported as `other`.
///
/// | Metric | Other label |
/// |---|---|
/// | `cache_reads_total` | `outcome`: an [`Outcome`], or `absent` |
/// | `cache_evictions_total` | `cause`: an [`Eviction`] |
/// | `cache_loads_total`, `cache_load_errors_total`, `cache_load_microseconds_total` | |
/// | `cache_store_errors_total`, `cache_decode_errors_total` | |
/// | `cache_invalidations_total`, `cache_checks_total`, `cache_mismatches_total` | |
/// | `cache_entries`, `cache_bytes` | |
pub fn publish_metrics() {
    publish(&Registry::current());
}

fn publish(registry: &Registry) {
    // Held to the end, so that none is counted as both live and dropped.
    let caches = registry.caches.members();
    let live = Vec::from_iter(caches.iter().map(|cache| cache.stats()));
    let totals = registry.dropped_caches.with(&live);
    totals.for_each(|stats| publish_one(&stats));
}

fn publish_one(stats: &Stats) {
    let name = || stats.name().to_owned();
    let reads = (Outcome::ALL.iter()).map(|&outcome| (outcome.as_str(), stats.count(outcome)));
    for (outcome, count) in reads.chain([("absent", stats.absent())]) {
        counter!("cache_reads_total", "cache" => name(), "outcome" => outcome).absolute(count);
    }
    for &cause in Eviction::ALL {
        counter!("cache_evictions_total", "cache" => name(), "cause" => cause.as_str())
            .absolute(stats.evictions(cause));
    }
    let load_time = stats.load_time().as_micros() as u64;
    for (metric, count) in [
        ("cache_loads_total", stats.loads()),
        ("cache_load_errors_total", stats.load_errors()),
        ("cache_load_microseconds_total", load_time),
        ("cache_store_errors_total", stats.store_errors()),
        ("cache_decode_errors_total", stats.decode_errors()),
        ("cache_invalidations_total", stats.invalidations()),
        ("cache_checks_total", stats.checks()),
        ("cache_mismatches_total", stats.mismatches()),
    ] {
        counter!(metric, "cache" => name()).absolute(count);
    }
    gauge!("cache_entries", "cache" => name()).set(stats.entries() as f64);
    gauge!("cache_bytes", "cache" => name()).set(stats.bytes() as f64);
}

/// Publishes, and sets the next timer, so it needs no runtime.
static PUBLISH: LazyLock<Waker> = LazyLock::new(|| {
    callback(Box::new(|| {
        arm();
        publish(&Registry::process());
    }))
});

fn arm() {
    static TIMER: Mutex<Option<Sleep>> = Mutex::new(None);
    let (mut timer, mut context) = (TIMER.lock(), Context::from_waker(&PUBLISH));
    let next = || SystemClock.sleep_until(SystemClock.now() + PERIOD);
    while timer.insert(next()).as_mut().poll(&mut context).is_ready() {}
}

pub(crate) fn keep_publishing() {
    static STARTED: Once = Once::new();
    // In unit tests the engine's locks work only on the threads that shuttle runs.
    if !cfg!(test) {
        STARTED.call_once(arm);
    }
}
