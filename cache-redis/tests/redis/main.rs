//! Tests against real servers, which they start and stop themselves.

mod client;
mod connecting;
mod store;
mod support;
