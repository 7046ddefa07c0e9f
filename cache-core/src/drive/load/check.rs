//! The end of a load that verifies a hit. Its value is compared with the entry's, and never stored.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use super::Load;
use crate::drive::{Boxed, Cached};
use crate::invalidation::Origin;
use crate::local::Tags;
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::redact::Redacted;
use crate::stats::{Counter, Lookup, Outcome};

/// What a check has found.
pub(crate) enum Verdict<K, V> {
    /// The entry is right, and answers the read.
    Same(Lookup<V>),
    /// The future drops the entry, wherever it is kept.
    Differs(Boxed<'static, ()>),
    /// The entry has gone or an invalidation has overlapped, so this is now an ordinary load.
    Overtaken(Box<Load<K, V>>),
}

/// The read's answer or a future of it, or else the load, which is to go on as any other.
pub(crate) type Checked<K, V> =
    ControlFlow<ControlFlow<Lookup<V>, Boxed<'static, Lookup<V>>>, Box<Load<K, V>>>;

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    /// Whether it verifies a hit.
    #[inline]
    pub fn is_check(&self) -> bool {
        self.read.options.checks
    }

    /// Ends a check with the origin's value, for a caller that has no read to answer with it.
    /// Returns whether the entry was wrong, and has been dropped.
    pub async fn end_check(self: Box<Self>, loaded: V) -> bool {
        let mending = match self.judge(Some(&loaded), false) {
            Verdict::Differs(mending) => mending,
            _ => return false,
        };
        mending.await;
        true
    }

    /// The entry that it verifies, while that is fresh.
    fn checked(&self) -> Option<(Cached<V>, Tags)> {
        let (engine, load) = (self.engine(), &self.in_flight);
        engine.with_entry(&ByRef(&self.key), |table, entry, freshness| {
            // A later load may have replaced it with a value that is newer than this one's.
            if !freshness.is_fresh() || entry.validated > load.started {
                return None;
            }
            if let Some(outer) = &load.outer {
                (engine.local).record_entry(outer, load.address, entry, engine.now());
            }
            Some((Cached::of(table, entry, freshness), entry.tags().clone()))
        })?
    }

    /// `loaded` is `None` if the origin has no value for the key.
    #[cold]
    pub(crate) fn judge(mut self: Box<Self>, loaded: Option<&V>, counts: bool) -> Verdict<K, V> {
        let is_undisturbed = |(_, tags): &(_, Tags)| {
            let overlap = self.in_flight.overlap(tags);
            !overlap.invalidated && !overlap.marked_stale
        };
        let Some((kept, _)) = self.checked().filter(is_undisturbed) else {
            self.read.options.checks = false;
            return Verdict::Overtaken(self);
        };
        let (engine, key) = (Arc::clone(self.engine()), self.key.clone());
        let (_, is_same) = engine.policy.verify.expect("only such a cache checks");
        let is_same = loaded.is_some_and(|loaded| is_same(&kept.value, loaded));
        self.count(engine.now());
        engine.local.counters.add(Counter::Checks, 1);
        if counts {
            engine.record(if is_same { Outcome::Hit } else { Outcome::Miss });
        }
        if is_same {
            return Verdict::Same(kept.into_lookup(Outcome::Hit));
        }
        engine.local.counters.add(Counter::Mismatches, 1);
        tracing::warn!(
            cache = engine.name(),
            key = %Redacted(&key),
            age = ?kept.freshness.age,
            "a cached value differs from the origin's; an invalidation may be missing"
        );
        if let Some(found) = engine.registry.mismatched.get() {
            found.lock().insert(engine.name().to_owned());
        }
        // Storing the new value would mend neither a store nor what was built from the old one.
        Verdict::Differs(Box::pin(async move {
            // A failure has been counted and logged.
            _ = engine.invalidate(&ByRef(&key), Origin::Verify).await;
            drop(self);
        }))
    }

    /// Answers the read of a check, at once or with a future. An overtaken load goes on.
    #[cold]
    pub(crate) fn answer_check(self: Box<Self>, loaded: &V) -> Checked<K, V> {
        let counts = self.counts_read;
        match self.judge(Some(loaded), counts) {
            Verdict::Same(hit) => Break(Break(hit)),
            Verdict::Differs(mending) => {
                let answer = Lookup::new(loaded.clone(), Outcome::Miss, Duration::ZERO);
                Break(Continue(Box::pin(async move {
                    mending.await;
                    answer
                })))
            }
            Verdict::Overtaken(load) => Continue(load),
        }
    }

    /// Whether this is a check whose entry is still there, so that its failure is to change nothing.
    pub(super) fn is_harmless_failure(&self) -> bool {
        self.is_check() && self.checked().is_some()
    }
}
