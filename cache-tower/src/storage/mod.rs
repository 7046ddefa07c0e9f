//! Responses and their variants, laid out on cache-core's engine.
//!
//! A response without `Vary` stands under its primary key. Otherwise that key holds the list of
//! variants, and each variant has a key of its own, with its own lifetime and tags.

pub(crate) mod entry;
#[cfg(feature = "serde")]
mod format;
pub(crate) mod hit_headers;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cache_core::__engine::{self, Engine, Held, Standing, Terms};
use cache_core::{Cache, Clock, Outcome};
use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;

use crate::reason::Reason;
use crate::request::key::{Key, KeyRef};
use crate::rules::directives::Directives;
use crate::rules::freshness::{self, Arrival, Freshness};
use crate::rules::vary::{self, Selector};
use crate::rules::{Audience, Policy};
use crate::status::Forward;
use crate::storage::entry::{Entry, Listed, Stored, Variants};

pub(crate) type Load = __engine::Load<Key, Entry>;
pub(crate) type Waiter = __engine::Waiter<Key, Entry>;

pub(crate) struct Storage {
    cache: Cache<Key, Entry>,
    /// Held while a list of variants is read and written back.
    listing: Mutex<()>,
}

/// What stands under the key that a request selects.
pub(crate) struct Found {
    pub variant: Option<Selector>,
    pub held: Option<Held<Entry>>,
}

/// A stored response that a request is entitled to, however old.
#[derive(Clone, Copy)]
pub(crate) struct Hit<'a> {
    pub stored: &'a Stored,
    pub standing: &'a Standing,
}

impl Storage {
    pub fn new(cache: Cache<Key, Entry>) -> Self {
        Self {
            cache,
            listing: Mutex::new(()),
        }
    }

    pub fn cache(&self) -> &Cache<Key, Entry> {
        &self.cache
    }

    #[inline]
    pub fn engine(&self) -> &Arc<Engine<Key, Entry>> {
        __engine::of(&self.cache)
    }

    #[inline]
    pub fn clock(&self) -> &dyn Clock {
        self.engine().clock()
    }

    /// The arrival, now, of the response to a request that was `sent` at this reading of the clock.
    pub fn arrival(&self, sent: Duration) -> Arrival {
        let at = self.clock().wall();
        Arrival {
            at,
            delay: self.clock().now().saturating_sub(sent),
            lead: at.duration_since(SystemTime::now()).unwrap_or_default(),
        }
    }

    #[inline]
    pub fn has_store(&self) -> bool {
        self.engine().has_store()
    }

    #[inline]
    pub fn record(&self, outcome: Outcome) {
        self.engine().record(outcome);
    }

    pub fn find(&self, policy: &Policy, primary: &[u8], request: &HeaderMap) -> Found {
        let peek = |variant| self.engine().peek(&KeyRef { primary, variant });
        let held = peek(None);
        let Some(Held {
            value: Entry::Variants(variants),
            ..
        }) = &held
        else {
            return Found {
                variant: None,
                held,
            };
        };
        let variant = Some(vary::selector(policy, &variants.names, request));
        let in_preferred_language = || {
            let language = Some(vary::preferred_language(policy, &variants.names, request)?);
            let listed = variants
                .listed
                .iter()
                .map(|listed| listed.variant)
                .filter(|listed| listed.language == language);
            let mut held = listed.filter_map(|listed| peek(Some(listed.selector)));
            held.find(|held| held.standing.phase.is_fresh())
        };
        Found {
            variant,
            held: peek(variant).or_else(in_preferred_language),
        }
    }

    /// The list of variants with `new` in it, unless it is full.
    pub fn with_room(
        &self,
        key: &Key,
        names: &[HeaderName],
        new: Listed,
        limit: usize,
    ) -> Result<Variants, Reason> {
        let peek = |variant| {
            self.engine().peek(&KeyRef {
                variant,
                ..key.borrowed()
            })
        };
        let mut listed = Vec::new();
        if let Some(Held {
            value: Entry::Variants(old),
            standing,
        }) = peek(None)
            && old.names == names
        {
            let aged = old.listed.iter().map(|&Listed { variant, life }| Listed {
                variant,
                life: life.saturating_sub(standing.age),
            });
            listed.extend(
                aged.filter(|old| {
                    !old.life.is_zero() && old.variant.selector != new.variant.selector
                }),
            );
        }
        // A store may have what this process's memory does not.
        if listed.len() >= limit && !self.has_store() {
            listed.retain(|listed| peek(Some(listed.variant.selector)).is_some());
        }
        if listed.len() >= limit {
            return Err(Reason::TooManyVariants);
        }
        listed.push(new);
        let names = names.to_vec();
        Ok(Variants { names, listed })
    }

    /// Runs `store` and lists its variant, or does neither. The list is kept on `terms`.
    pub fn list(
        &self,
        key: &Key,
        (names, new): (&[HeaderName], Listed),
        limit: usize,
        terms: Terms,
        store: impl FnOnce() -> bool,
    ) -> Result<(), Reason> {
        let _listing = self.listing.lock();
        let (list, terms) = self.with_room(key, names, new, limit)?.into_entry(terms);
        // Begun first, so that an invalidation which takes the variant takes the list too.
        let load = self.engine().begin(key.with_variant(None));
        store().then_some(()).ok_or(Reason::Invalidated)?;
        load.store_uncounted(list, terms);
        Ok(())
    }

    /// Drops from memory an entry that the origin has overruled, and says whether there was one.
    pub fn discard(&self, key: &Key) -> bool {
        // Invalidating also voids the key's other loads, which is a waste if there is no entry.
        let present = self.engine().peek(&key.borrowed()).is_some();
        if present {
            self.cache.invalidate_local(key);
        }
        present
    }
}

impl Found {
    #[inline]
    pub fn hit(&self, audience: Audience) -> Option<Hit<'_>> {
        Hit::of(self.held.as_ref()?, audience)
    }

    /// Why a request that this does not answer goes on.
    pub fn why_forward(&self, audience: Audience) -> Forward {
        match self.hit(audience) {
            Some(hit) if hit.is_fresh() => Forward::Request,
            Some(_) => Forward::Stale,
            None if self.held.is_some() => Forward::Miss,
            None if self.variant.is_some() => Forward::VaryMiss,
            None => Forward::UriMiss,
        }
    }
}

impl<'a> Hit<'a> {
    #[inline]
    pub fn of(held: &'a Held<Entry>, audience: Audience) -> Option<Self> {
        Self::new(&held.value, &held.standing, audience)
    }

    /// The only way to a stored response, so that no path forgets whom it may be shown to.
    #[inline]
    pub fn new(entry: &'a Entry, standing: &'a Standing, audience: Audience) -> Option<Self> {
        let Entry::Response(stored) = entry else {
            return None;
        };
        let entitled = audience != Audience::Credentialed || stored.reuse.public;
        entitled.then_some(Self { stored, standing })
    }

    #[inline]
    pub fn is_fresh(&self) -> bool {
        self.standing.phase.is_fresh()
    }

    #[inline]
    pub fn freshness(&self) -> Freshness {
        if self.is_fresh() {
            Freshness::Fresh(self.standing.fresh_for)
        } else {
            Freshness::Stale(self.standing.stale_for)
        }
    }

    /// Whether it may be served without waiting for the origin.
    pub fn satisfies(&self, request: &Directives) -> bool {
        let reuse = &self.stored.reuse;
        let window = reuse.stale_while_revalidate;
        (self.is_fresh() || !reuse.must_revalidate)
            && freshness::satisfies(request, self.standing.age, self.freshness(), window)
    }

    /// Whether it may stand in for an error, given at least `window` for that.
    pub fn covers_error(&self, request: &Directives, window: Duration) -> bool {
        let reuse = &self.stored.reuse;
        let window = window
            .max(reuse.stale_if_error)
            .max(request.stale_if_error.unwrap_or_default());
        !request.no_cache && !reuse.must_revalidate && self.standing.stale_for < window
    }
}
