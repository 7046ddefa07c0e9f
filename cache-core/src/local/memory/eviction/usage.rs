//! What eviction knows about a key, in two bytes: its queue, its reads, and when it was last used.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

/// The mask of the reads, and the most that are counted.
const READS: u16 = 0b011;
const IN_MAIN: u16 = 0b100;
/// The time is in the bits from here up. It wraps after 512 turnovers.
const TICK: u16 = 0b1000;
const TICKS_PER_TURNOVER: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Queue {
    Probation,
    Main,
}

/// Time as eviction sees it. In one *turnover*, a table evicts as much as it holds.
#[derive(Default)]
pub(super) struct EvictionClock {
    now: u16,
    /// The part of a tick that has passed, times the table's size.
    progress: u64,
}

impl EvictionClock {
    #[inline]
    pub(super) fn count_eviction(&mut self, size: u64, total: u64) {
        self.progress = (self.progress).saturating_add(size.saturating_mul(TICKS_PER_TURNOVER));
        if self.progress >= total {
            let ticks = (self.progress / total) as u16;
            self.now = self.now.wrapping_add(ticks.wrapping_mul(TICK));
            self.progress %= total;
        }
    }

    /// The turnovers since the last use.
    pub(super) fn idle_time(&self, usage: Usage) -> f64 {
        let ticks = (self.now / TICK).wrapping_sub(usage.0 / TICK) & (u16::MAX / TICK);
        f64::from(ticks) / TICKS_PER_TURNOVER as f64
    }

    /// For a key that enters `queue` now.
    #[inline]
    pub(super) fn new_usage(&self, queue: Queue) -> Usage {
        Usage(self.now | (queue as u16 * IN_MAIN))
    }

    /// Notes a read. A hot entry is written to once a tick, so its cache line stays shared.
    #[inline]
    pub(super) fn touch(&self, usage: &AtomicUsage) {
        let old = usage.0.load(Relaxed);
        if old & !IN_MAIN != self.now | READS {
            let reads = READS.min((old & READS) + 1);
            usage.0.store(self.now | old & IN_MAIN | reads, Relaxed);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Usage(u16);

impl Usage {
    #[inline]
    pub(super) fn queue(self) -> Queue {
        match self.0 & IN_MAIN {
            0 => Queue::Probation,
            _ => Queue::Main,
        }
    }

    #[inline]
    pub(super) fn has_reads(self) -> bool {
        self.0 & READS > 0
    }

    #[inline]
    pub(super) fn with_one_read_less(self) -> Self {
        Self(self.0 - u16::from(self.has_reads()))
    }

    /// In the main queue, with no reads left.
    #[inline]
    pub(super) fn promoted(self) -> Self {
        Self(self.0 & !READS | IN_MAIN)
    }
}

/// An entry's usage, which readers change. Racing readers may count as one.
#[derive(Default)]
pub(crate) struct AtomicUsage(AtomicU16);

impl AtomicUsage {
    #[inline]
    pub(super) fn get(&self) -> Usage {
        Usage(self.0.load(Relaxed))
    }

    #[inline]
    pub(super) fn set(&mut self, usage: Usage) {
        *self.0.get_mut() = usage.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_is_right_when_the_clock_wraps() {
        let mut clock = EvictionClock::default();
        for _ in 0..1000 {
            let usage = clock.new_usage(Queue::Main);
            (0..30).for_each(|_| clock.count_eviction(1, 10));
            assert_eq!(clock.idle_time(usage), 3.0);
        }
    }
}
