//! Every reason for not storing a response.

/// Why a response was not stored. The manual explains each name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    // Known from the request.
    Predicate,
    Method,
    Upgrade,
    RequestBody,
    RequestNoStore,
    Precondition,
    KeyTooLong,
    OnlyIfCached,
    Head,
    // Known from the response's headers.
    Credentials,
    NoStore,
    Private,
    SetCookie,
    NoFreshness,
    Expired,
    Status,
    Partial,
    VaryStar,
    Malformed,
    EventStream,
    Redirected,
    ValidatorMismatch,
    TagsUnknown,
    TooManyVariants,
    WasUncacheable,
    // Perhaps not known until the body has ended.
    TooLarge,
    BufferFull,
    Incomplete,
    Invalidated,
    StoreUnavailable,
    #[cfg(feature = "tonic")]
    GrpcStatus,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Predicate => "bypass-predicate",
            Self::Method => "method",
            Self::Upgrade => "upgrade",
            Self::RequestBody => "request-body",
            Self::RequestNoStore => "request-no-store",
            Self::Precondition => "precondition",
            Self::KeyTooLong => "key-too-long",
            Self::OnlyIfCached => "only-if-cached",
            Self::Head => "head",
            Self::Credentials => "credentials",
            Self::NoStore => "no-store",
            Self::Private => "private",
            Self::SetCookie => "set-cookie",
            Self::NoFreshness => "no-freshness",
            Self::Expired => "expired",
            Self::Status => "status",
            Self::Partial => "partial",
            Self::VaryStar => "vary-star",
            Self::Malformed => "malformed-header",
            Self::EventStream => "event-stream",
            Self::Redirected => "redirected",
            Self::ValidatorMismatch => "validator-mismatch",
            Self::TagsUnknown => "tags-unknown",
            Self::TooManyVariants => "too-many-variants",
            Self::WasUncacheable => "was-uncacheable",
            Self::TooLarge => "too-large",
            Self::BufferFull => "buffer-full",
            Self::Incomplete => "incomplete",
            Self::Invalidated => "invalidated",
            Self::StoreUnavailable => "store-unavailable",
            #[cfg(feature = "tonic")]
            Self::GrpcStatus => "grpc-status",
        }
    }

    /// Whether the next response for the same key is likely to be refused too.
    pub fn is_lasting(self) -> bool {
        !matches!(
            self,
            Self::Head
                | Self::Partial
                | Self::Incomplete
                | Self::Invalidated
                | Self::StoreUnavailable
        )
    }

    /// Whether the response was not meant for storing, as opposed to a failure or a limit.
    pub fn is_deliberate(self) -> bool {
        matches!(
            self,
            Self::Credentials
                | Self::NoStore
                | Self::Private
                | Self::SetCookie
                | Self::NoFreshness
                | Self::VaryStar
        )
    }

    pub fn log(self, cache: &str) {
        tracing::debug!(cache, reason = self.name(), "response not stored");
    }
}
