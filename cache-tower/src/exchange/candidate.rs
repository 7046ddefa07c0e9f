//! A response on its way into the cache. Every store ends here.

use std::sync::Arc;
use std::time::Duration;

use cache_core::__engine::{self, Terms};
use http::HeaderMap;
use http::header::TRAILER;

use super::claimed::Claimed;
use crate::ask::Kind;
use crate::entry::{Entry, Stored, Variant};
use crate::layer::Shared;
use crate::reason::Reason;
use crate::rules::storable::Verdict;
use crate::rules::{fields, update};
use crate::shelf::Load;
use crate::tags::{self, Tags};

/// Each 304 can add fields to an entry, and a `HeaderMap` panics when it is full.
const MAX_FIELDS: usize = 1024;

type Put = fn(Load, Entry, Terms) -> bool;

/// A response whose headers allow it to be stored.
pub(crate) struct Candidate {
    claimed: Claimed,
    kind: Kind,
    stored: Stored,
    verdict: Verdict,
    variant: Option<Variant>,
    arrived: Duration,
}

impl Candidate {
    pub(super) fn new(
        claimed: Claimed,
        kind: Kind,
        stored: Stored,
        verdict: Verdict,
        variant: Option<Variant>,
    ) -> Self {
        if !verdict.is_reusable() {
            // Each waiter would have to revalidate it in turn.
            claimed.stop_coalescing();
        }
        let arrived = claimed.shared.shelf.clock().now();
        Self {
            claimed,
            kind,
            stored,
            verdict,
            variant,
            arrived,
        }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.claimed.shared
    }

    pub fn max_body(&self) -> usize {
        self.shared().config.max_body
    }

    /// Whether the headers promised this many bytes, and nothing after them.
    pub fn ends_after(&self, length: usize) -> bool {
        let headers = &self.stored.headers;
        self.kind.is_read()
            && fields::content_length(headers) == Some(length as u64)
            && !headers.contains_key(TRAILER)
    }

    pub fn release_after(&self, delay: Duration) {
        self.claimed.load.release_after(delay);
    }

    pub fn has_life(&self) -> bool {
        self.age() < self.verdict.life()
    }

    pub fn refuse(self, reason: Reason) -> Reason {
        self.claimed.refuse(reason, true)
    }

    /// The body has failed. Waiters get a stale response if they may, or else retry in waves.
    pub fn fail(self) {
        self.claimed.load.fail(true);
    }

    /// Stores the response with the body that has just ended. It is returned either way.
    pub fn store(
        mut self,
        data: Vec<u8>,
        trailers: Option<&HeaderMap>,
    ) -> (Arc<Stored>, Result<(), Reason>) {
        let complete = self.check_end(data.len(), trailers);
        self.stored
            .set_body(data.into_boxed_slice().into(), trailers.map(update::copy));
        if self.kind.gets_an_etag(&self.shared().config.policy) {
            self.stored.ensure_etag();
        }
        match complete {
            Ok(()) => self.commit(Load::store),
            Err(reason) => (
                Arc::new(self.stored),
                Err(self.claimed.refuse(reason, false)),
            ),
        }
    }

    /// Stores a response whose body is the previous entry's.
    pub(super) fn renew(self) -> Result<(), Reason> {
        self.commit(Load::renew).1
    }

    fn check_end(&mut self, length: usize, trailers: Option<&HeaderMap>) -> Result<(), Reason> {
        let headers = &self.stored.headers;
        if fields::content_length(headers).is_some_and(|declared| declared != length as u64) {
            return Err(Reason::Incomplete);
        }
        let policy = &self.claimed.shared.config.policy;
        if let Some(trailers) = trailers {
            crate::rules::storable::check_trailers(policy, &self.verdict, trailers)?;
        }
        #[cfg(feature = "tonic")]
        if let Kind::Grpc(_) = self.kind {
            crate::rules::grpc::conclude(policy, &mut self.verdict, trailers.unwrap_or(headers))?;
        }
        Ok(())
    }

    fn commit(mut self, put: Put) -> (Arc<Stored>, Result<(), Reason>) {
        let (terms, has_life) = (self.terms(), self.has_life());
        self.stored.reuse = self.verdict.reuse;
        let (stored, claimed) = (Arc::new(self.stored), self.claimed);
        let entry = Entry::Response(Arc::clone(&stored));
        let variant = self.variant.map(|variant| variant.selector);
        let key = claimed.load.key().with_variant(variant);
        let config = &claimed.shared.config;
        if !has_life {
            return (stored, Err(claimed.refuse(Reason::Expired, true)));
        } else if entry.weight(&key) > config.max_bytes || stored.headers.len() > MAX_FIELDS {
            return (stored, Err(claimed.refuse(Reason::TooLarge, true)));
        } else if self.verdict.is_reusable() {
            claimed.shared.passes.forget(claimed.fingerprint);
        }

        let (shelf, mut load) = (&claimed.shared.shelf, claimed.load);
        // `Vary` may put the response under another key than the one that was looked up.
        let moved = (*load.key() != key).then(|| load.fork(key.clone()));
        let looked_up = moved.map(|fork| std::mem::replace(&mut load, fork));
        let listing = Terms {
            keep: self.verdict.life().saturating_sub(terms.age),
            // The list's key names the user, so it has to be erased with the user's responses.
            tags: if terms.memory_only {
                terms.tags.clone()
            } else {
                __engine::Tags::NONE
            },
            memory_only: terms.memory_only,
            ..Terms::default()
        };
        let store = || put(load, entry, terms);
        let result = match self.variant {
            Some(variant) => {
                let variant = (&*self.verdict.vary, variant);
                shelf.list(&key, variant, config.max_variants, listing, store)
            }
            None => store().then_some(()).ok_or(Reason::Invalidated),
        };
        if let Some(looked_up) = looked_up.filter(|load| load.key().variant.is_some()) {
            shelf.discard(looked_up.key());
        }
        (stored, result)
    }

    /// A slow body does not lengthen the lifetime that the headers gave.
    fn age(&self) -> Duration {
        let now = self.shared().shelf.clock().now();
        now.saturating_sub(self.arrived)
            .saturating_add(self.verdict.age)
    }

    fn terms(&self) -> Terms {
        let (verdict, host) = (&self.verdict, self.claimed.load.key().host());
        let groups = verdict.groups.iter().map(|group| tags::group(host, group));
        let attached = self.stored.tags.iter().flat_map(Tags::iter);
        Terms {
            ttl: verdict.lifetime,
            age: self.age(),
            stale_while_revalidate: verdict.reuse.stale_while_revalidate,
            stale_if_error: verdict.reuse.stale_if_error,
            keep: verdict.keep,
            memory_only: verdict.reuse.private,
            tags: __engine::Tags::new(attached.map(str::to_owned).chain(groups)),
        }
    }
}
