//! The engine's compact view of a clock.

use std::sync::Arc;
use std::time::Duration;

use super::{Clock, Sleep, SystemClock, system};

/// Nanoseconds on a cache's clock. All arithmetic saturates, so any `Duration` is valid.
///
/// Signed, because a value may arrive older than the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(crate) i64);

impl Time {
    pub(crate) const MIN: Self = Self(i64::MIN);
    /// Later than any clock reading.
    pub(crate) const NEVER: Self = Self(i64::MAX);

    #[inline]
    pub(crate) fn from_clock(reading: Duration) -> Self {
        Self(Span::from(reading).0.min(i64::MAX - 1))
    }

    pub(crate) fn to_clock(self) -> Duration {
        self.since(Self(0))
    }

    #[inline]
    pub(crate) fn plus(self, span: impl Into<Span>) -> Self {
        match span.into() {
            Span::FOREVER => Self::NEVER,
            // A span is never negative.
            span => self.0.checked_add(span.0).map_or(Self::NEVER, Self),
        }
    }

    #[inline]
    pub(crate) fn minus(self, span: impl Into<Span>) -> Self {
        Self(self.0.saturating_sub(span.into().0))
    }

    /// Zero if `earlier` is in fact later.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

/// A `Duration` as nanoseconds, never negative. From 292 years on it is forever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span(pub(crate) i64);

impl Span {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const FOREVER: Self = Self(i64::MAX);

    /// A little less than this span, so that keys that were loaded together drift apart.
    pub(crate) fn jittered(self, hash: u32) -> Self {
        self.spread(0.875, hash)
    }

    /// From `least` of this span to all of it, by the size of `hash`.
    pub(crate) fn spread(self, least: f64, hash: u32) -> Self {
        let cut = (1.0 - least) * f64::from(hash) / f64::from(u32::MAX);
        Self(self.0 - (self.0 as f64 * cut) as i64)
    }
}

impl From<Duration> for Span {
    #[inline]
    fn from(duration: Duration) -> Self {
        i64::try_from(duration.as_nanos()).map_or(Self::FOREVER, Self)
    }
}

/// A cache's clock. The system's is a case of its own, to keep a virtual call off the hit path.
#[derive(Clone, Debug, Default)]
pub(crate) enum TimeSource {
    #[default]
    System,
    Custom(Arc<dyn Clock>),
}

impl TimeSource {
    pub(crate) fn clock(&self) -> &dyn Clock {
        match self {
            Self::System => &SystemClock,
            Self::Custom(clock) => &**clock,
        }
    }

    #[inline]
    pub(crate) fn is_system(&self) -> bool {
        matches!(self, Self::System)
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        match self {
            Self::System => Time(system::precise_nanos()),
            Self::Custom(clock) => Time::from_clock(clock.now()),
        }
    }

    /// A cheap reading that is at most [`coarse_lag`](Self::coarse_lag) behind [`now`](Self::now).
    #[inline]
    pub(crate) fn coarse(&self) -> Time {
        match self {
            Self::System => Time(system::coarse_nanos()),
            Self::Custom(_) => self.now(),
        }
    }

    pub(crate) fn coarse_lag(&self) -> Duration {
        match self {
            Self::System => system::COARSE_LAG,
            Self::Custom(_) => Duration::ZERO,
        }
    }

    /// What this clock will read when `other` reads `time`, if both run at one speed.
    #[inline]
    pub(crate) fn convert(&self, time: Time, other: &Self) -> Time {
        match (self, other, time) {
            (Self::System, Self::System, _) | (_, _, Time::NEVER) => time,
            _ => Time(
                self.now()
                    .0
                    .saturating_add(time.0.saturating_sub(other.now().0)),
            ),
        }
    }

    pub(crate) fn sleep(&self, duration: Duration) -> Sleep {
        let deadline = self.now().plus(duration);
        self.clock().sleep_until(deadline.to_clock())
    }

    /// No timer is set for [`Time::NEVER`].
    pub(crate) fn timer(&self, deadline: Time) -> Option<Sleep> {
        (deadline != Time::NEVER).then(|| self.clock().sleep_until(deadline.to_clock()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_clock_reaches_never() {
        assert!(Time::from_clock(Duration::MAX) < Time::NEVER);
    }

    #[test]
    fn the_coarse_clock_is_behind_by_no_more_than_its_lag() {
        let time = TimeSource::System;
        for _ in 0..100 {
            let (before, coarse, after) = (time.now(), time.coarse(), time.now());
            assert!(before <= coarse.plus(time.coarse_lag()) && coarse <= after);
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_system_clock_is_the_kernels() {
        use rustix::time::{ClockId, clock_gettime};
        let kernel = || Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap();
        assert!([kernel(), SystemClock.now(), kernel()].is_sorted());
    }
}
