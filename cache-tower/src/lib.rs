//! HTTP and gRPC caching as a tower layer, for servers, clients and proxies.
//!
//! ```
//! # use std::time::Duration;
//! use axum::{Router, routing::get};
//! use cache_tower::CacheLayer;
//!
//! let cache = CacheLayer::builder().default_ttl(Duration::from_secs(300)).build();
//! let app: Router = Router::new()
//!     .route("/stations", get(|| async { "north, south" }))
//!     .layer(cache.clone());
//! ```
//!
//! # Authentication goes outside the cache
//!
//! A hit skips everything inside the layer, and the cache cannot see an identity that is held in
//! a request extension or a client certificate. Add authentication *after* this layer on a
//! `Router`, so that it runs first, and name the user with [`Builder::partition`].
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` (default) | The whole path under `Router::nest`, so that mounts do not share entries |
//! | `serde` (default) | `Builder::store` |
//! | `tonic` | `Builder::grpc_method` |
//! | `reqwest` | `CacheLayer::reqwest` |

mod arrears;
mod ask;
mod body;
mod builder;
mod config;
mod entry;
mod exchange;
mod filing;
mod future;
#[cfg(feature = "tonic")]
mod grpc;
mod hopeless;
mod key;
mod layer;
mod passes;
mod prepared;
mod reason;
mod reply;
#[cfg(feature = "reqwest")]
mod reqwest;
mod rules;
mod service;
#[cfg(feature = "serde")]
mod shape;
mod shelf;
mod status;
mod tags;
mod timer;
mod visited;
mod write;

pub use cache_core::{ConfigError, Outcome};

pub use self::body::ResponseBody;
pub use self::builder::Builder;
pub use self::future::ResponseFuture;
pub use self::layer::CacheLayer;
#[cfg(feature = "reqwest")]
pub use self::reqwest::ReqwestClient;
pub use self::service::CacheService;
pub use self::tags::Tags;
