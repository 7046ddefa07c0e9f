//! The settings that follow the workload.
//!
//! The steps were chosen by simulation. After changing one, run the `ratio` benchmark.

use super::usage::Queue;

const FIRST_PROBATION: f64 = 0.15;
const LEAST_PROBATION: f64 = 0.003;
const MOST_PROBATION: f64 = 0.9;
/// A key that comes back within this many turnovers of leaving probation has only just missed.
const NEAR_MISS: f64 = 0.3;
/// One that comes back within this many might have been read in a longer probation. It exceeds
/// `MOST_PROBATION`, because keys that miss cause evictions that hits would not.
const WITHIN_REACH: f64 = 1.2;
const MOST_MARGIN: f64 = 8.0;

pub(super) struct Tuning {
    /// Probation's share of the table. It grows when recency predicts reads better than frequency.
    probation: f64,
    /// The rest, in 65,536ths, since every insertion needs it and floats are slow to convert.
    main: u16,
    /// By how many turnovers a returning key must be more recent than the entry that it displaces.
    /// It grows while nearly all that leaves the main queue comes back, as when a sweep reverses.
    pub(super) margin: f64,
    /// The share of recent comparisons that a returning key has won.
    wins: f64,
    /// About the largest recent weight. Probation keeps that much, since other shards take the room
    /// that a heavy victim leaves, and the next heavy entry would otherwise evict in the main queue.
    pub(super) heaviest: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            probation: FIRST_PROBATION,
            main: rest_of(FIRST_PROBATION),
            margin: 0.0,
            wins: 0.0,
            heaviest: 0,
        }
    }
}

fn rest_of(probation: f64) -> u16 {
    ((1.0 - probation) * 65_536.0) as u16
}

impl Tuning {
    /// How much of `total` the main queue may have.
    #[inline]
    pub(super) fn main_share(&self, total: u64) -> u64 {
        let share = ((u128::from(total) * u128::from(self.main)) >> 16) as u64;
        share.min(total - self.heaviest.min(total / 8))
    }

    #[inline]
    pub(super) fn on_insertion(&mut self, size: u64) {
        self.heaviest = (size - 1).max(self.heaviest - self.heaviest.div_ceil(256));
    }

    /// A key that was evicted `from` a queue has come back, `idle` turnovers after its last use.
    pub(super) fn on_return(&mut self, from: Queue, idle: f64, admitted: bool, entries: usize) {
        let step = match (admitted, from) {
            (true, Queue::Probation) if idle < self.probation + NEAR_MISS => 2.0,
            (true, _) if idle < WITHIN_REACH => 0.2,
            (true, _) => -1.0,
            // The main queue has better uses for the room.
            (false, _) => -0.25,
        };
        let one_entry = 1.0 / entries.max(1) as f64;
        self.probation = (self.probation + step * one_entry).clamp(LEAST_PROBATION, MOST_PROBATION);
        self.main = rest_of(self.probation);
        if from == Queue::Main {
            self.margin = MOST_MARGIN.min(self.margin + 5.0 * one_entry);
        }
    }

    /// A returning key has been compared with an entry, and `is_more_recent` or not.
    pub(super) fn on_comparison(&mut self, is_more_recent: bool) {
        self.wins += (f64::from(is_more_recent) - self.wins) / 50.0;
    }

    /// Whether the work has moved on from the main queue's entries, so that their reads mislead.
    pub(super) fn has_shifted(&self) -> bool {
        self.wins > 0.5
    }

    pub(super) fn on_eviction_from_main(&mut self, entries: usize) {
        self.margin = (self.margin - 6.5 / entries as f64).max(0.0);
    }
}
