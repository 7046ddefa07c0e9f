//! Stats through the `metrics` facade. They are copied there, so that a read pays nothing for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use metrics::{counter, gauge};
use parking_lot::Mutex;

use crate::clock::{Clock, Sleep, SystemClock};
use crate::outcome::{Eviction, Outcome};
use crate::realm::Realm;
use crate::stats::Stats;

const PERIOD: Duration = Duration::from_secs(1);
const MOST_NAMES: usize = 256;
const OVERFLOW_NAME: &str = "other";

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
/// | `cache_entries`, `cache_bytes` | |
pub fn publish_metrics() {
    publish(&Realm::current());
}

/// The names in use, each with the counts of its dropped caches: a counter may not go down.
#[derive(Default)]
pub(crate) struct Ledger(Mutex<BTreeMap<String, Stats>>);

impl Ledger {
    pub(crate) fn retire(&self, stats: &Stats) {
        account(&mut self.0.lock(), stats.name()).add(stats);
    }
}

fn account<'a>(accounts: &'a mut BTreeMap<String, Stats>, name: &str) -> &'a mut Stats {
    let has_room = accounts.len() < MOST_NAMES || accounts.contains_key(name);
    let name = if has_room { name } else { OVERFLOW_NAME };
    (accounts.entry(name.to_owned())).or_insert_with(|| Stats::zero(name))
}

fn publish(realm: &Realm) {
    // Held to the end, so that none is counted as both live and retired.
    let caches = realm.caches.members();
    let live = Vec::from_iter(caches.iter().map(|cache| cache.stats()));
    let mut retired = realm.ledger.0.lock();
    for stats in &live {
        account(&mut retired, stats.name());
    }
    let mut totals = retired.clone();
    drop(retired);
    for stats in &live {
        account(&mut totals, stats.name()).add(stats);
    }
    totals.values().for_each(publish_one);
}

fn publish_one(stats: &Stats) {
    let name = || stats.name().to_owned();
    let reads = Outcome::ALL
        .iter()
        .map(|&outcome| (outcome.as_str(), stats.count(outcome)));
    for (outcome, count) in reads.chain([("absent", stats.absent())]) {
        counter!("cache_reads_total", "cache" => name(), "outcome" => outcome).absolute(count);
    }
    for &cause in Eviction::ALL {
        counter!("cache_evictions_total", "cache" => name(), "cause" => cause.as_str())
            .absolute(stats.evictions(cause));
    }
    for (metric, count) in [
        ("cache_loads_total", stats.loads()),
        ("cache_load_errors_total", stats.load_errors()),
        (
            "cache_load_microseconds_total",
            stats.load_time().as_micros() as u64,
        ),
        ("cache_store_errors_total", stats.store_errors()),
        ("cache_decode_errors_total", stats.decode_errors()),
    ] {
        counter!(metric, "cache" => name()).absolute(count);
    }
    gauge!("cache_entries", "cache" => name()).set(stats.entries() as f64);
    gauge!("cache_bytes", "cache" => name()).set(stats.bytes() as f64);
}

/// Its waker publishes and sets the next timer, so it needs no runtime.
struct Publisher(Mutex<Option<Sleep>>);

impl Publisher {
    fn arm(self: &Arc<Self>) {
        let waker = Waker::from(Arc::clone(self));
        let mut timer = self.0.lock();
        while (timer
            .insert(SystemClock.sleep_until(SystemClock.now() + PERIOD))
            .as_mut())
        .poll(&mut Context::from_waker(&waker))
        .is_ready()
        {}
    }
}

impl Wake for Publisher {
    fn wake(self: Arc<Self>) {
        self.arm();
        publish(&Realm::process());
    }
}

pub(crate) fn keep_publishing() {
    static STARTED: Once = Once::new();
    // In unit tests the engine's locks work only on the threads that shuttle runs.
    if !cfg!(test) {
        STARTED.call_once(|| Arc::new(Publisher(Mutex::new(None))).arm());
    }
}
