//! Freshness, as plain functions of a value's times and `now`.

use std::time::Duration;

use crate::clock::{Span, Time};

/// What may happen after the TTL. The first three start where it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Windows {
    pub(crate) while_revalidating: Span,
    pub(crate) on_error: Span,
    pub(crate) kept: Span,
    /// Caps everything, counted from the fetch.
    pub(crate) retention: Span,
}

impl Windows {
    pub(crate) const NONE: Self = Self {
        while_revalidating: Span::ZERO,
        on_error: Span::ZERO,
        kept: Span::ZERO,
        retention: Span::FOREVER,
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Life {
    /// When the value's age was zero: its last load or revalidation.
    pub(crate) born: Time,
    /// When its bytes came from the origin. Revalidation does not move this.
    pub(crate) fetched: Time,
    pub(crate) fresh_until: Time,
    pub(crate) windows: Windows,
}

/// What a value is still good for. Each phase allows what the later ones do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Younger than its TTL.
    Fresh,
    /// Fresh, and due for a refresh ahead of its expiry.
    RefreshDue,
    /// May be served while one load refreshes it.
    StaleWhileRevalidate,
    /// May be served if a load fails.
    StaleIfError,
    /// Good only for asking the origin whether it has changed.
    Kept,
}

impl Phase {
    /// Whether the TTL has yet to end.
    pub fn is_fresh(self) -> bool {
        self <= Self::RefreshDue
    }
}

/// Where a value is in its life.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// What it is still good for.
    pub phase: Phase,
    /// The time since it was stored or revalidated, plus the age that it came with.
    pub age: Duration,
    /// What is left of its TTL.
    pub fresh_for: Duration,
    /// The time since its TTL ended or it was marked stale.
    pub stale_for: Duration,
    /// A load failed less than a second ago, so the origin should be left alone.
    pub backing_off: bool,
    /// That failure is one that a stale value may cover.
    pub error_covered: bool,
    /// A load holds the key. Only `claim` finds this out.
    pub loading: bool,
}

impl Life {
    /// Ends the TTL at `time`, unless it has ended already. The windows move with it.
    pub(crate) fn mark_stale(&mut self, time: Time) {
        self.fresh_until = self.fresh_until.min(time);
    }

    /// When the value is good for nothing.
    #[inline]
    pub(crate) fn end(&self) -> Time {
        let windows = &self.windows;
        let longest = (windows.while_revalidating)
            .max(windows.on_error)
            .max(windows.kept);
        let retained_until = self.fetched.plus(windows.retention);
        self.fresh_until.plus(longest).min(retained_until)
    }

    /// `None` once the life has ended.
    pub(crate) fn standing(&self, now: Time, refresh_ahead: Duration) -> Option<Standing> {
        Some(Standing {
            phase: self.phase(now, refresh_ahead)?,
            age: now.since(self.born),
            fresh_for: self.fresh_until.since(now),
            stale_for: now.since(self.fresh_until),
            backing_off: false,
            error_covered: false,
            loading: false,
        })
    }

    fn phase(&self, now: Time, refresh_ahead: Duration) -> Option<Phase> {
        let within = |window: Span| now < self.fresh_until.plus(window);
        if now >= self.end() {
            None
        } else if now < self.refresh_at(refresh_ahead) {
            Some(Phase::Fresh)
        } else if now < self.fresh_until {
            Some(Phase::RefreshDue)
        } else if within(self.windows.while_revalidating) {
            Some(Phase::StaleWhileRevalidate)
        } else if within(self.windows.on_error) {
            Some(Phase::StaleIfError)
        } else {
            Some(Phase::Kept)
        }
    }

    /// Never in the first half of the TTL, or a short one would be refreshed at every read.
    fn refresh_at(&self, ahead: Duration) -> Time {
        if self.fresh_until == Time::NEVER {
            return Time::NEVER;
        }
        let half = self.fresh_until.since(self.born) / 2;
        self.fresh_until.minus(ahead.min(half))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_refresh_is_due_in_the_first_half_of_the_ttl() {
        let life = Life {
            born: Time(0),
            fetched: Time(0),
            fresh_until: Time(10),
            windows: Windows::NONE,
        };
        let phases = [4, 5].map(|now| life.phase(Time(now), Duration::MAX).unwrap());
        assert_eq!(phases, [Phase::Fresh, Phase::RefreshDue]);
    }
}
