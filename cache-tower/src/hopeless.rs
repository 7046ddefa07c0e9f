//! A GET whose key has given nothing but uncacheable responses of late.
//!
//! It begins no load, which is most of the cost of a miss. Without one there is no telling whether
//! an invalidation overlapped it, so its response is never stored. One that could have been puts
//! the next request back on the ordinary path.

use std::time::Duration;

use cache_core::Outcome;
use http::{HeaderMap, StatusCode};

use crate::ask::Ask;
use crate::key::KeyRef;
use crate::layer::Shared;
use crate::passes::Fingerprint;
use crate::reason::Reason;
use crate::rules::{Audience, storable};
use crate::shelf::Found;
use crate::status::{Forward, Status};

pub(crate) struct Hopeless {
    fingerprint: Fingerprint,
    audience: Audience,
    why: Forward,
    sent: Duration,
}

impl Hopeless {
    pub fn recognise(shared: &Shared, ask: &Ask, primary: &[u8], found: &Found) -> Option<Self> {
        let audience = ask.audience;
        if !ask.may_share_a_load() || ask.wants.conditional || found.hit(audience).is_some() {
            return None;
        }
        let variant = found.variant;
        let fingerprint = (shared.passes).fingerprint(KeyRef { primary, variant }, audience);
        let sent = shared.shelf.clock().now();
        (shared.passes.is_hopeless(fingerprint, sent)).then(|| Self {
            fingerprint,
            audience,
            why: found.why_forward(audience),
            sent,
        })
    }

    pub fn conclude(&self, shared: &Shared, status: StatusCode, headers: &HeaderMap) -> Status {
        let arrival = || shared.shelf.arrival(self.sent);
        let policy = &shared.config.policy;
        let reason = match storable::judge(policy, self.audience, status, headers, arrival) {
            Ok(_) => {
                shared.passes.forget(self.fingerprint);
                Reason::WasUncacheable
            }
            Err(reason) => {
                shared.passes.remember(self.fingerprint, reason, self.sent);
                reason
            }
        };
        Status::new(Outcome::Miss, Some(self.why)).stored(Err(reason))
    }
}
