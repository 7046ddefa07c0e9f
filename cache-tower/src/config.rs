//! A layer's options, once the builder has checked them.

#[cfg(feature = "tonic")]
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use http::request::Parts;

use crate::rules::Policy;
use crate::rules::url::QueryRules;

pub(crate) type OfRequest<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Config {
    pub name: String,
    pub policy: Policy,
    pub query: QueryRules,
    pub key_headers: Vec<HeaderName>,
    pub partition: Option<OfRequest<Option<String>>>,
    pub bypass: Option<OfRequest<bool>>,
    pub max_bytes: usize,
    pub max_body: usize,
    pub max_variants: usize,
    pub max_key_len: usize,
    pub store_private: bool,
    pub store_timeout: Duration,
    /// With a store: see [`crate::request::key::scope`].
    pub scope: Option<[u8; 32]>,
    #[cfg(feature = "tonic")]
    pub grpc: GrpcMethods,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "cache-tower".to_owned(),
            policy: Policy {
                keep_for_revalidation: Duration::from_secs(60 * 60),
                ..Policy::default()
            },
            query: QueryRules {
                sort: true,
                ignored: Vec::new(),
            },
            key_headers: Vec::new(),
            partition: None,
            bypass: None,
            max_bytes: 128 << 20,
            max_body: 8 << 20,
            max_variants: 32,
            max_key_len: 8 << 10,
            store_private: false,
            store_timeout: Duration::from_secs(2),
            scope: None,
            #[cfg(feature = "tonic")]
            grpc: GrpcMethods::default(),
        }
    }
}

impl Config {
    #[inline]
    pub fn partition_of(&self, request: &Parts) -> Option<String> {
        self.partition.as_ref()?(request)
    }
}

#[cfg(feature = "tonic")]
#[derive(Clone)]
pub(crate) struct GrpcMethods {
    pub ttls: HashMap<String, Duration>,
    pub max_request: usize,
}

#[cfg(feature = "tonic")]
impl Default for GrpcMethods {
    fn default() -> Self {
        Self {
            ttls: HashMap::new(),
            max_request: 64 << 10,
        }
    }
}

#[cfg(feature = "tonic")]
impl GrpcMethods {
    pub fn ttl(&self, head: &Parts) -> Option<Duration> {
        // gRPC-Web has its status inside the body. Put this layer inside the one that translates.
        let is_web = crate::rules::fields::has_media_type(&head.headers, "application/grpc-web");
        self.ttls.get(head.uri.path()).copied().filter(|_| !is_web)
    }
}
