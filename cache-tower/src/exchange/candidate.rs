//! A response on its way into the cache. Every store and every refusal ends here.

use std::sync::Arc;
use std::time::Duration;

use cache_core::__engine::{self, Terms};
use http::HeaderMap;
use http::header::TRAILER;

use super::Kind;
use crate::entry::{Entry, Stored, Variant};
use crate::layer::Shared;
use crate::passes::Fingerprint;
use crate::reason::Reason;
use crate::rules::storable::Verdict;
use crate::rules::{fields, update};
use crate::shelf::Load;
use crate::tags::{self, Tags};

/// A load whose response has arrived.
pub(super) struct Claimed {
    pub shared: Arc<Shared>,
    pub load: Load,
    pub fingerprint: Fingerprint,
}

impl Claimed {
    /// Gives the response up, and with it the old entry if that is `overruled`.
    pub fn refuse(self, reason: Reason, overruled: bool) -> Reason {
        if overruled {
            self.shared.shelf.discard(self.load.key());
        }
        if reason.is_lasting() {
            self.stop_coalescing();
        }
        reason
    }

    fn stop_coalescing(&self) {
        self.shared
            .passes
            .remember(self.fingerprint, self.shared.shelf.clock().now());
        self.load.release();
    }
}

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

    pub fn refuse(self, reason: Reason) -> Reason {
        self.claimed.refuse(reason, false)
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
        if self.kind == Kind::Get && !self.shared().config.policy.rfc9111 {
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

    fn commit(mut self, put: fn(Load, Entry, Terms) -> bool) -> (Arc<Stored>, Result<(), Reason>) {
        let terms = self.terms();
        self.stored.reuse = self.verdict.reuse;
        let stored = Arc::new(self.stored);
        let entry = Entry::Response(Arc::clone(&stored));
        let key = self
            .claimed
            .load
            .key()
            .with_variant(self.variant.map(|variant| variant.selector));
        if entry.weight(&key) > self.claimed.shared.config.max_bytes {
            return (stored, Err(self.claimed.refuse(Reason::TooLarge, true)));
        }

        let Claimed {
            shared,
            load,
            fingerprint,
        } = self.claimed;
        if self.verdict.is_reusable() {
            shared.passes.forget(fingerprint);
        }
        // `Vary` may put the response under another key than the one that was looked up.
        let (load, looked_up) = if *load.key() == key {
            (load, None)
        } else {
            (load.fork(key.clone()), Some(load))
        };
        let windows = terms
            .keep
            .max(terms.stale_while_revalidate)
            .max(terms.stale_if_error);
        let life = terms.ttl.saturating_sub(terms.age).saturating_add(windows);
        let store = || {
            put(load, entry, terms)
                .then_some(())
                .ok_or(Reason::Invalidated)
        };
        let result = match self.variant {
            Some(variant) => {
                let limit = shared.config.max_variants;
                shared
                    .shelf
                    .list(&key, (&self.verdict.vary, variant), limit, life, store)
            }
            None => store(),
        };
        if let Some(looked_up) = looked_up.filter(|load| load.key().variant.is_some()) {
            shared.shelf.discard(looked_up.key());
        }
        (stored, result)
    }

    fn terms(&self) -> Terms {
        let Verdict {
            lifetime,
            age,
            keep,
            reuse,
            groups,
            ..
        } = &self.verdict;
        let host = self.claimed.load.key().host();
        let groups = groups.iter().map(|group| tags::group(host, group));
        let attached = self
            .stored
            .tags
            .iter()
            .flat_map(Tags::iter)
            .map(str::to_owned);
        // A slow body does not lengthen the lifetime that the headers gave.
        let streamed_for = self
            .shared()
            .shelf
            .clock()
            .now()
            .saturating_sub(self.arrived);
        Terms {
            ttl: *lifetime,
            age: age.saturating_add(streamed_for),
            stale_while_revalidate: reuse.stale_while_revalidate,
            stale_if_error: reuse.stale_if_error,
            keep: *keep,
            memory_only: reuse.private,
            tags: __engine::Tags::new(attached.chain(groups)),
        }
    }
}
