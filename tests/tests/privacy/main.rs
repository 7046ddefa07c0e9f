//! Keys never leak. This is a program of its own, to hear the logs of every thread.

mod caches;
mod ear;
#[allow(dead_code)]
#[path = "../../../cache-redis/tests/redis/support/server.rs"]
mod server;
mod stores;
