//! What the cache needs to know about a request.

pub(crate) mod key;

use std::time::Duration;

use http::request::Parts;

use crate::config::Config;
use crate::reason::Reason;
use crate::request::key::Primary;
use crate::rules::request::{self, Wants};
use crate::rules::{Audience, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Get,
    Head,
    /// A POST whose response may answer later GETs.
    Post,
    /// A call to a method with this TTL.
    #[cfg(feature = "tonic")]
    Grpc(Duration),
}

impl Kind {
    /// Whether this is a GET or a HEAD, which alone have conditions and ranges.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::Head)
    }

    /// Whether a 200 without an `ETag` is given one.
    pub fn gets_an_etag(self, policy: &Policy) -> bool {
        self == Self::Get && !policy.rfc9111
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Intent {
    pub kind: Kind,
    pub audience: Audience,
    pub wants: Wants,
}

impl Intent {
    /// What a request asks for, unless it may not use the cache. It fills in the `key`.
    #[inline]
    pub fn admit(
        config: &Config,
        head: &Parts,
        kind: Kind,
        key: &mut Primary,
    ) -> Result<Self, Reason> {
        if config.bypass.as_ref().is_some_and(|bypass| bypass(head)) {
            return Err(Reason::Predicate);
        }
        let mut wants = request::wants(&config.policy, &head.headers)?;
        if !kind.is_read() {
            (wants.conditional, wants.range) = (false, false);
        }
        let partition = config.partition_of(head);
        let audience = request::audience(&config.policy, &head.headers, partition.is_some());
        key.fill(config, head, partition.as_deref())?;
        Ok(Self {
            kind,
            audience,
            wants,
        })
    }

    /// False if its own response could not answer others, or another's could not answer it.
    #[inline]
    pub fn may_share_a_load(&self) -> bool {
        let directives = &self.wants.directives;
        let insists = directives.no_cache || directives.max_age == Some(Duration::ZERO);
        self.kind != Kind::Head && !self.wants.range && !insists && !directives.only_if_cached
    }
}
