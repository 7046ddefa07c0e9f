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
    pub(crate) const DAWN: Self = Self(i64::MIN);
    /// Later than any clock reading.
    pub(crate) const NEVER: Self = Self(i64::MAX);

    pub(crate) fn from_clock(reading: Duration) -> Self {
        Self(nanos(reading).min(i64::MAX - 1))
    }

    pub(crate) fn to_clock(self) -> Duration {
        self.since(Self(0))
    }

    #[inline]
    pub(crate) fn plus(self, span: Duration) -> Self {
        match nanos(span) {
            i64::MAX => Self::NEVER,
            span => Self(self.0.saturating_add(span)),
        }
    }

    pub(crate) fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(span)))
    }

    /// Zero if `earlier` is in fact later.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

#[inline]
pub(crate) fn nanos(span: Duration) -> i64 {
    i64::try_from(span.as_nanos()).unwrap_or(i64::MAX)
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

    pub(crate) fn now(&self) -> Time {
        Time::from_clock(self.clock().now())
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

    /// No timer is set for [`Time::NEVER`].
    pub(crate) fn timer(&self, deadline: Time) -> Option<Sleep> {
        (deadline != Time::NEVER).then(|| self.clock().sleep_until(deadline.to_clock()))
    }
}
