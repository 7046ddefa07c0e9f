//! What the cache needs to know about a request.

pub(crate) mod key;

use std::time::Duration;

use http::request::Parts;
use http::{HeaderMap, StatusCode};

use crate::config::Config;
use crate::reason::Reason;
use crate::request::key::Primary;
use crate::rules::limit::Unstated;
use crate::rules::request::{self, RequestFields};
use crate::rules::url::Spelling;
use crate::rules::{Audience, Policy, cookies, storable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Get,
    Head,
    /// A POST whose response may answer later GETs.
    Post,
    /// A QUERY, or a POST that only reads.
    Query,
    /// A call to a method with this TTL.
    #[cfg(feature = "tonic")]
    Grpc(Duration),
}

impl Kind {
    /// Whether this is a GET or a HEAD, which alone have conditions and ranges.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::Head)
    }

    pub fn is_grpc(self) -> bool {
        !matches!(self, Self::Get | Self::Head | Self::Post | Self::Query)
    }

    /// Whether a response that ends with these fields says nothing about the resource.
    #[cfg_attr(not(feature = "tonic"), allow(unused_variables))]
    pub fn is_transient(self, status: StatusCode, fields: &HeaderMap) -> bool {
        #[cfg(feature = "tonic")]
        if matches!(self, Self::Grpc(_)) && crate::rules::grpc::is_transient(fields) {
            return true;
        }
        storable::is_transient(status)
    }

    /// When a limit gives its response a lifetime. A `private` one is not to be shared.
    pub fn unstated(self, private: bool) -> Unstated {
        match self.is_grpc() {
            true => Unstated::Always,
            false => Unstated::IfMisleading { private },
        }
    }

    /// Whether a 200 without an `ETag` is given one.
    pub fn gets_an_etag(self, policy: &Policy) -> bool {
        self == Self::Get && !policy.rfc9111
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestInfo {
    pub kind: Kind,
    pub audience: Audience,
    pub fields: RequestFields,
    pub spelling: Spelling,
    /// It is a read over HTTP in a partition, so its response is for one user.
    pub personal: bool,
}

impl RequestInfo {
    /// Reads a request and fills in its `key`, or says why it may not use the cache. It takes the
    /// ignored cookies out of a read.
    #[inline]
    pub fn parse(
        config: &Config,
        head: &mut Parts,
        kind: Kind,
        key: &mut Primary,
    ) -> Result<Self, Reason> {
        if config.bypass.as_ref().is_some_and(|bypass| bypass(head)) {
            return Err(Reason::Predicate);
        }
        let (mut fields, mut audience) = request::parse(&config.policy, &head.headers)?;
        if kind == Kind::Query && (fields.conditional || fields.range) {
            return Err(Reason::Precondition);
        } else if !kind.is_read() {
            (fields.conditional, fields.range) = (false, false);
        }
        let scope = config.scope.as_ref().map(|scope| scope(head));
        let scope = scope.map(|it| it.ok_or(Reason::NoScope)).transpose()?;
        let partition = config.partition_of(head);
        if !config.ignored_cookies.is_empty() && kind != Kind::Post {
            cookies::remove(&config.ignored_cookies, &mut head.headers);
            audience = request::audience(&config.policy, &head.headers);
        }
        if partition.is_some() {
            audience = Audience::Owner;
        }
        let spelling = key.fill(config, head, scope.as_deref(), partition.as_deref())?;
        Ok(Self {
            kind,
            audience,
            fields,
            spelling,
            personal: partition.is_some() && (kind.is_read() || kind == Kind::Query),
        })
    }

    /// False if its own response could not answer others, or another's could not answer it.
    #[inline]
    pub fn may_share_a_load(&self) -> bool {
        let directives = &self.fields.directives;
        let revalidates = directives.no_cache || directives.max_age == Some(Duration::ZERO);
        self.kind != Kind::Head && !self.fields.range && !revalidates && !directives.only_if_cached
    }
}
