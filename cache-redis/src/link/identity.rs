//! Tells a server from the one whose data it has inherited.
//!
//! Redis draws a new replication ID whenever it starts or is promoted, which is when writes that
//! it has acknowledged can be lost. It also does when it gets a first replica, and once it has been
//! without any for `repl-backlog-ttl`. Those cannot be told apart, and cost only misses.

use std::fmt;
use std::sync::Once;

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, RedisError, RedisResult};

/// A server, from one start or promotion to the next. `Display` gives nothing if it is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ServerId(Option<u64>);

impl ServerId {
    pub const UNKNOWN: Self = Self(None);

    /// Whether `mark`, as written by `Display`, is known to be another server's.
    pub fn disowns(self, mark: &[u8]) -> bool {
        let marked = hex::decode_to_array(mark).map(u64::from_be_bytes);
        !mark.is_empty() && self.0.is_some_and(|own| marked != Ok(own))
    }
}

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |id| {
            f.write_str(hex::Buffer::<8>::new().format(&id.to_be_bytes()))
        })
    }
}

pub(super) async fn identify(mut connection: MultiplexedConnection) -> RedisResult<ServerId> {
    let ask = redis::cmd("INFO").arg("replication").take();
    let id = match ask.query_async(&mut connection).await {
        Ok(info) => parse(&info),
        Err(error) if is_refusal(&error) => None,
        Err(error) => return Err(error),
    };
    static WARNING: Once = Once::new();
    if id.is_none() {
        WARNING.call_once(|| {
            tracing::warn!(
                "Redis does not show its replication ID, so a failover can undo an invalidation; \
                 allow this user INFO"
            );
        });
    }
    Ok(ServerId(id))
}

fn parse(info: &InfoDict) -> Option<u64> {
    let id: String = info.get("master_replid")?;
    let id = u64::from_str_radix(id.get(..16)?, 16).ok()?;
    // A replica shows its primary's ID, and could be promoted at any moment.
    Some(match info.get::<String>("role")? == "master" {
        true => id,
        false => !id,
    })
}

/// By an ACL, or because the command has been renamed.
fn is_refusal(error: &RedisError) -> bool {
    matches!(error.code(), Some("NOPERM" | "ERR"))
}
