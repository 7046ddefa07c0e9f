//! What a cache was told by its builder, and what that means for one value.

use std::time::Duration;

use crate::clock::Time;
use crate::life::{Life, Windows};
use crate::outcome::Eviction;
use crate::tags::Tags;

type OfValue<V, T> = Box<dyn Fn(&V) -> T + Send + Sync>;
type OfEntry<K, V, T> = Box<dyn Fn(&K, &V) -> T + Send + Sync>;
type Listener<K, V> = Box<dyn Fn(K, V, Eviction) + Send + Sync>;

pub(crate) struct Policy<K, V> {
    pub(crate) ttl: Option<Duration>,
    pub(crate) ttl_with: Option<OfEntry<K, V, Duration>>,
    pub(crate) negative: Option<(Duration, OfValue<V, bool>)>,
    pub(crate) windows: Windows,
    pub(crate) jitter: f64,
    pub(crate) refresh_ahead: Duration,
    pub(crate) soft_timeout: Option<Duration>,
    pub(crate) takeover_after: Duration,
    pub(crate) store_if: Option<OfValue<V, bool>>,
    pub(crate) key_tags: Vec<OfValue<K, Tags>>,
    pub(crate) value_tags: Vec<OfEntry<K, V, Tags>>,
    pub(crate) weigher: Option<OfEntry<K, V, usize>>,
    pub(crate) listener: Option<Listener<K, V>>,
}

/// How long one value lives, and the tags that came with it.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// Counted from when the value's age was zero.
    pub ttl: Duration,
    /// How old the value is already.
    pub age: Duration,
    /// Starts where the TTL ends.
    pub stale_while_revalidate: Duration,
    /// Starts where the TTL ends.
    pub stale_if_error: Duration,
    /// How long after the TTL the value is kept for revalidation.
    pub keep: Duration,
    /// Added to the tags of the load.
    pub tags: Tags,
    /// The store gets the entry's tags, so that invalidations arrive, but not the value.
    pub memory_only: bool,
}

impl Terms {
    /// The life of a value that arrives `now`, with bytes that were `fetched` then or earlier.
    #[inline]
    pub(crate) fn life(&self, now: Time, fetched: Time, retention: Duration) -> Life {
        let born = now.minus(self.age);
        Life {
            born,
            fetched,
            fresh_until: born.plus(self.ttl).min(fetched.plus(retention)),
            windows: Windows {
                while_revalidating: self.stale_while_revalidate,
                on_error: self.stale_if_error,
                kept: self.keep,
                retention,
            },
        }
    }
}

impl<K, V> Default for Policy<K, V> {
    fn default() -> Self {
        Self {
            ttl: None,
            ttl_with: None,
            negative: None,
            windows: Windows {
                while_revalidating: Duration::ZERO,
                on_error: Duration::ZERO,
                kept: Duration::ZERO,
                retention: Duration::MAX,
            },
            jitter: 0.0,
            refresh_ahead: Duration::ZERO,
            soft_timeout: None,
            takeover_after: Duration::from_secs(30),
            store_if: None,
            key_tags: Vec::new(),
            value_tags: Vec::new(),
            weigher: None,
            listener: None,
        }
    }
}

impl<K, V> Policy<K, V> {
    /// The TTL and the longest window after it. Zero without a TTL for the whole cache.
    pub(crate) fn life(&self) -> Duration {
        let Windows {
            while_revalidating,
            on_error,
            kept,
            retention,
        } = self.windows;
        let window = while_revalidating.max(on_error).max(kept);
        self.ttl.map_or(Duration::ZERO, |ttl| {
            ttl.saturating_add(window).min(retention)
        })
    }

    pub(crate) fn expires(&self) -> bool {
        self.ttl.is_some() || self.ttl_with.is_some()
    }

    /// When a value stored at time zero would end, at the latest.
    pub(crate) fn longest_life(&self) -> Time {
        let negative = self.negative.as_ref().map(|&(ttl, _)| ttl);
        let ttl = self
            .ttl
            .unwrap_or(Duration::MAX)
            .max(negative.unwrap_or_default());
        let (born, fetched) = (Time(0), Time(0));
        Life {
            born,
            fetched,
            fresh_until: born.plus(ttl),
            windows: self.windows,
        }
        .end()
    }

    #[inline]
    pub(crate) fn tags_of_key(&self, key: &K) -> Tags {
        let each = self.key_tags.iter().map(|tags_of| tags_of(key));
        each.fold(Tags::NONE, |all, tags| all.union(&tags))
    }

    /// The longest that this value may live. One that is not to be stored gets no life at all.
    #[inline]
    pub(crate) fn limits(&self, key: &K, value: &V) -> Terms {
        let each = self.value_tags.iter().map(|tags_of| tags_of(key, value));
        let mut terms = Terms {
            tags: each.fold(Tags::NONE, |all, tags| all.union(&tags)),
            ..Terms::default()
        };
        if self.store_if.as_ref().is_some_and(|keeps| !keeps(value)) {
            return terms;
        }
        if let Some((ttl, is_negative)) = &self.negative
            && is_negative(value)
        {
            terms.ttl = *ttl;
            return terms;
        }
        let own_ttl = self.ttl_with.as_ref().map(|ttl_of| ttl_of(key, value));
        terms.ttl = (self.ttl.into_iter().chain(own_ttl).min()).unwrap_or(Duration::MAX);
        terms.stale_while_revalidate = self.windows.while_revalidating;
        terms.stale_if_error = self.windows.on_error;
        terms.keep = self.windows.kept;
        terms
    }

    /// [`limits`](Self::limits), less jitter.
    #[inline]
    pub(crate) fn terms(&self, key: &K, value: &V) -> Terms {
        let mut terms = self.limits(key, value);
        if self.jitter > 0.0 && terms.ttl < Duration::MAX {
            let cut = terms.ttl.as_secs_f64() * self.jitter * fastrand::f64();
            let cut = Duration::try_from_secs_f64(cut).unwrap_or(terms.ttl);
            terms.ttl = terms.ttl.saturating_sub(cut);
        }
        terms
    }

    /// Shortens a life that another process gave, perhaps under a more generous policy.
    pub(crate) fn cap(&self, key: &K, value: &V, life: &mut Life) {
        let limits = self.limits(key, value);
        let windows = &mut life.windows;
        windows.retention = windows.retention.min(self.windows.retention);
        // Without a TTL of its own, a cache leaves the windows to each value.
        if self.expires() || limits.ttl < Duration::MAX {
            windows.while_revalidating = windows
                .while_revalidating
                .min(limits.stale_while_revalidate);
            windows.on_error = windows.on_error.min(limits.stale_if_error);
            windows.kept = windows.kept.min(limits.keep);
        }
        let retained_until = life.fetched.plus(windows.retention);
        life.mark_stale(life.born.plus(limits.ttl).min(retained_until));
    }

    /// Zero without a weigher, else at least 1. Tags count, or they could outgrow the bound.
    #[inline]
    pub(crate) fn weight(&self, key: &K, value: &V, tags: &Tags) -> u64 {
        self.weigher.as_ref().map_or(0, |weigh| {
            weigh(key, value).saturating_add(tags.text_len()).max(1) as u64
        })
    }
}
