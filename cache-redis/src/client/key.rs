//! A whole command as a cache key.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cache_core::__engine::Query;
use redis::Cmd;

use crate::command::args;

/// Every argument in order, each after its length.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct CommandKey(Arc<[u8]>);

/// Stands for a [`CommandKey`], so that a hit builds none.
pub(super) struct CommandRef<'a>(pub &'a Cmd);

impl CommandKey {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn args(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            let arg;
            (arg, rest) = tail.split_at(usize::from_ne_bytes(*length));
            Some(arg)
        })
    }
}

impl Hash for CommandKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.args().for_each(|arg| state.write(arg));
    }
}

impl Hash for CommandRef<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        args(self.0).for_each(|arg| state.write(arg));
    }
}

impl Query<CommandKey> for CommandRef<'_> {
    #[inline]
    fn matches(&self, key: &CommandKey) -> bool {
        args(self.0).eq(key.args())
    }

    fn to_key(&self) -> CommandKey {
        let mut bytes = Vec::new();
        for arg in args(self.0) {
            bytes.extend(arg.len().to_ne_bytes());
            bytes.extend(arg);
        }
        CommandKey(bytes.into())
    }
}
