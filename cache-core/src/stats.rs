//! Counting, and the snapshot that users read.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;

use crate::memory::Size;
use crate::outcome::{Eviction, Outcome};

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Read(Outcome),
    Evicted(Eviction),
    Absent,
    Loads,
    LoadErrors,
    LoadNanos,
    StoreErrors,
    Undecodable,
}

const PLAIN: usize = Outcome::ALL.len() + Eviction::ALL.len();
const COUNTERS: usize = Counter::Undecodable.index() + 1;

impl Counter {
    #[inline]
    const fn index(self) -> usize {
        match self {
            Self::Read(outcome) => outcome as usize,
            Self::Evicted(cause) => Outcome::ALL.len() + cause as usize,
            Self::Absent => PLAIN,
            Self::Loads => PLAIN + 1,
            Self::LoadErrors => PLAIN + 2,
            Self::LoadNanos => PLAIN + 3,
            Self::StoreErrors => PLAIN + 4,
            Self::Undecodable => PLAIN + 5,
        }
    }
}

/// Each thread has counters that only it writes, so counting needs no locked instruction.
#[derive(Default)]
pub(crate) struct Counters(ThreadLocal<Counts>);

type Counts = CachePadded<[AtomicU64; COUNTERS]>;

impl Counters {
    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: u64) {
        self.add_each([(counter, amount)]);
    }

    #[inline]
    pub(crate) fn add_each<const N: usize>(&self, amounts: [(Counter, u64); N]) {
        let counts = self.0.get().unwrap_or_else(|| self.begin_thread());
        for (counter, amount) in amounts {
            let own = &counts[counter.index()];
            own.store(own.load(Relaxed).saturating_add(amount), Relaxed);
        }
    }

    #[cold]
    fn begin_thread(&self) -> &Counts {
        self.0.get_or_default()
    }

    pub(crate) fn snapshot(&self, name: &Arc<str>, size: Size) -> Stats {
        let sum = |index: usize| {
            let per_thread = self.0.iter().map(|own| own[index].load(Relaxed));
            per_thread.fold(0, u64::saturating_add)
        };
        Stats {
            name: Arc::clone(name),
            counts: std::array::from_fn(sum),
            size,
        }
    }
}

/// What a cache has done since it was built, and what it holds now. `Display` prints a table.
#[derive(Clone)]
pub struct Stats {
    name: Arc<str>,
    counts: [u64; COUNTERS],
    size: Size,
}

impl Stats {
    fn get(&self, counter: Counter) -> u64 {
        self.counts[counter.index()]
    }

    pub(crate) fn add_hits(&mut self, hits: u64) {
        self.counts[Counter::Read(Outcome::Hit).index()] += hits;
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn add(&mut self, other: &Self) {
        for (own, others) in self.counts.iter_mut().zip(other.counts) {
            *own = own.saturating_add(others);
        }
        self.size.entries += other.size.entries;
        self.size.weight += other.size.weight;
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn zero(name: &str) -> Self {
        Counters::default().snapshot(&name.into(), Size::default())
    }

    /// The cache's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The reads that ended in `outcome`. One that ended in an error is a `Miss`, or `Coalesced`
    /// if the error was shared.
    pub fn count(&self, outcome: Outcome) -> u64 {
        self.get(Counter::Read(outcome))
    }

    /// The calls of [`Cache::get`](crate::Cache::get) that found nothing. They have no outcome.
    pub fn absent(&self) -> u64 {
        self.get(Counter::Absent)
    }

    /// The share of reads that did not themselves wait for a call of their own to the origin: all
    /// but `Miss`, `Revalidated` and [`absent`](Self::absent). `Bypass` is left out altogether.
    /// Zero before the first read.
    pub fn hit_ratio(&self) -> f64 {
        use Outcome::{Coalesced, Hit, Miss, Revalidated, Stale, StaleOnError, StoreHit};
        let sum = |outcomes: &[Outcome]| outcomes.iter().map(|&o| self.count(o)).sum::<u64>();
        let hits = sum(&[Hit, Coalesced, Stale, StaleOnError, StoreHit]);
        let misses = sum(&[Miss, Revalidated]) + self.absent();
        hits as f64 / (hits + misses).max(1) as f64
    }

    /// The calls to the origin that have ended, in the background too. An HTTP layer leaves out
    /// those whose response it may not store.
    pub fn loads(&self) -> u64 {
        self.get(Counter::Loads)
    }

    /// The loads that failed.
    pub fn load_errors(&self) -> u64 {
        self.get(Counter::LoadErrors)
    }

    /// The time taken by all [`loads`](Self::loads) together.
    pub fn load_time(&self) -> Duration {
        Duration::from_nanos(self.get(Counter::LoadNanos))
    }

    /// The entries that left memory because of `cause`.
    pub fn evictions(&self, cause: Eviction) -> u64 {
        self.get(Counter::Evicted(cause))
    }

    /// The entries in memory, stale ones included.
    pub fn entries(&self) -> u64 {
        self.size.entries
    }

    /// The weight of the entries in memory. Zero without a weigher.
    pub fn bytes(&self) -> u64 {
        self.size.weight
    }

    /// The store operations that failed, and the values that could not be encoded.
    pub fn store_errors(&self) -> u64 {
        self.get(Counter::StoreErrors)
    }

    /// The records from the store that did not decode, and so were misses.
    pub fn decode_errors(&self) -> u64 {
        self.get(Counter::Undecodable)
    }

    fn rows(&self) -> impl Iterator<Item = (String, String)> {
        let row = |label: &str, figure: u64| (label.to_owned(), figure.to_string());
        let reads = Outcome::ALL
            .iter()
            .map(move |&o| row(o.as_str(), self.count(o)));
        let evictions = (Eviction::ALL.iter())
            .map(move |&cause| row(&format!("evicted: {cause}"), self.evictions(cause)));
        let rest = [
            row("absent", self.absent()),
            (
                "hit ratio".into(),
                format!("{:.1}%", 100.0 * self.hit_ratio()),
            ),
            row("loads", self.loads()),
            row("load errors", self.load_errors()),
            ("load time".into(), format!("{:.1?}", self.load_time())),
            row("store errors", self.store_errors()),
            row("decode errors", self.decode_errors()),
            row("entries", self.entries()),
            row("bytes", self.bytes()),
        ];
        reads.chain(rest).chain(evictions)
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.rows()
            .try_for_each(|(label, figure)| write!(f, "\n  {label:<20} {figure:>12}"))
    }
}

impl fmt::Debug for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Stats");
        fields.field("name", &self.name);
        for (label, figure) in self.rows() {
            fields.field(&label, &format_args!("{figure}"));
        }
        fields.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::Counter::*;
    use super::*;

    #[test]
    fn each_counter_has_a_place_of_its_own() {
        let reads = Outcome::ALL.iter().copied().map(Read);
        let evictions = Eviction::ALL.iter().copied().map(Evicted);
        let rest = [
            Absent,
            Loads,
            LoadErrors,
            LoadNanos,
            StoreErrors,
            Undecodable,
        ];
        let places = reads.chain(evictions).chain(rest).map(Counter::index);
        assert!(places.eq(0..COUNTERS));
    }
}
