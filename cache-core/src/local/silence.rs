//! How long entries are trusted while a bus is not heard.
//!
//! The rule is applied as an entry is read, and changes nothing. So it holds however late the
//! follower's task runs, and the entries are good again once that has caught up.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::clock::{Span, Time, TimeSource};

/// How things stand with one bus.
#[derive(Clone, Copy)]
pub(crate) struct Heard {
    /// On the system's clock. All that was published by then has been applied.
    pub(crate) at: Time,
    pub(crate) outage_ttl: Duration,
    pub(crate) is_failing: bool,
}

pub(crate) struct Silence {
    /// Half the outage TTL after the bus was heard. Entries end one by one over the other half.
    from: AtomicI64,
    outage_ttl: AtomicI64,
}

impl Silence {
    pub(super) fn new() -> Self {
        Self {
            from: AtomicI64::new(Time::NEVER.0),
            outage_ttl: AtomicI64::new(Span::FOREVER.0),
        }
    }

    /// Calls must not overlap.
    pub(crate) fn update(&self, buses: &[Heard], time: &TimeSource) {
        // A test's clock leaps, which says nothing about the bus.
        let is_real = time.is_system();
        let from = |bus: &Heard| {
            // A hit reads the coarse clock, and may notice this time late.
            let after = (bus.outage_ttl / 2).min(bus.outage_ttl.saturating_sub(time.coarse_lag()));
            time.convert(bus.at.plus(after), &TimeSource::System)
        };
        let counted = buses.iter().filter(|bus| is_real || bus.is_failing);
        let mut from = counted.map(from).min().unwrap_or(Time::NEVER);
        if !is_real && from != Time::NEVER {
            from = from.min(Time(self.from.load(Acquire)));
        }
        let shortest = buses.iter().map(|bus| Span::from(bus.outage_ttl)).min();
        (self.outage_ttl).store(shortest.unwrap_or(Span::FOREVER).0, Release);
        self.from.store(from.0, Release);
    }

    #[inline]
    pub(crate) fn has_begun(&self, now: Time) -> bool {
        now.0 >= self.from.load(Acquire)
    }

    /// Until when a value is trusted whose load `started` then. `Time::NEVER` while all is heard.
    #[inline]
    pub(crate) fn limit(&self, started: Time, hash: u32, now: Time) -> Time {
        let from = Time(self.from.load(Acquire));
        if now < from {
            return Time::NEVER;
        }
        let ttl = Span(self.outage_ttl.load(Acquire));
        match started >= from {
            true => started.plus(ttl.jittered(hash)),
            false => from.plus(Span(ttl.0 / 2).spread(0.0, hash)),
        }
    }

    /// [`limit`](Self::limit) for a store's record. Its writer may not have heard the bus for half
    /// the outage TTL either, and still have trusted all that it read.
    pub(crate) fn limit_of_record(&self, written: Time, hash: u32, now: Time) -> Time {
        let half = Span(self.outage_ttl.load(Acquire) / 2);
        (self.limit(Time::MIN, hash, now)).max(written.plus(half.jittered(hash)))
    }
}
