//! The error for options that cannot work.

use redis::{ErrorKind, RedisError};

pub(crate) fn invalid(why: &'static str) -> RedisError {
    (ErrorKind::InvalidClientConfig, why).into()
}
