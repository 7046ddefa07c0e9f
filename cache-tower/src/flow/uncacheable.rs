//! A GET whose key has given nothing but uncacheable responses of late.
//!
//! It begins no load, which is most of the cost of a miss. Without one there is no telling whether
//! an invalidation overlapped it, so its response is never stored. One that could have been puts
//! the next request back on the ordinary path.

use std::time::Duration;

use cache_core::Outcome;
use http::{HeaderMap, StatusCode};

use crate::reason::Reason;
use crate::request::Intent;
use crate::request::key::KeyRef;
use crate::rules::{Audience, storable};
use crate::shared::{Fingerprint, Shared};
use crate::status::{Forward, Status};
use crate::storage::Found;

pub(crate) struct UncacheableRead {
    fingerprint: Fingerprint,
    audience: Audience,
    why: Forward,
    sent: Duration,
}

impl UncacheableRead {
    pub fn recognise(
        shared: &Shared,
        intent: &Intent,
        primary: &[u8],
        found: &Found,
    ) -> Option<Self> {
        let audience = intent.audience;
        if !intent.may_share_a_load() || intent.wants.conditional || found.hit(audience).is_some() {
            return None;
        }
        let variant = found.variant;
        let fingerprint = (shared.uncacheable).fingerprint(KeyRef { primary, variant }, audience);
        let sent = shared.storage.clock().now();
        (shared.uncacheable.is_persistent(fingerprint, sent)).then(|| Self {
            fingerprint,
            audience,
            why: found.why_forward(audience),
            sent,
        })
    }

    pub fn conclude(&self, shared: &Shared, status: StatusCode, headers: &HeaderMap) -> Status {
        let arrival = || shared.storage.arrival(self.sent);
        let policy = &shared.config.policy;
        let reason = match storable::judge(policy, self.audience, status, headers, arrival) {
            Ok(_) => {
                shared.uncacheable.forget(self.fingerprint);
                Reason::WasUncacheable
            }
            Err(reason) => {
                shared
                    .uncacheable
                    .remember(self.fingerprint, reason, self.sent);
                reason
            }
        };
        Status::new(Outcome::Miss, Some(self.why)).stored(Err(reason))
    }
}
