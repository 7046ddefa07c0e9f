//! What is promised about personal data, with a real Redis and a real SQLite file.

mod erase;
mod retention;
#[allow(dead_code)]
#[path = "../../../cache-redis/tests/redis/support/server.rs"]
mod server;
mod support;
