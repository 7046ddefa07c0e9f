//! A whole command as a cache key: every argument in order, each after its length.
//!
//! It is one run of bytes, so that a hit hashes once and compares once.

use std::hash::{Hash, Hasher};
use std::io;
use std::sync::Arc;

use cache_core::__engine::Query;
use redis::{Cmd, RedisWrite};

use crate::command::args;

/// A length below this is one byte. Any other follows this byte in full.
const LONG: u8 = u8::MAX;

/// Room on the stack for the key of most reads.
const SHORT: usize = 128;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct CommandKey(Arc<[u8]>);

/// The bytes of a [`CommandKey`], written on the stack so that a hit allocates none.
pub(super) struct ShortKey {
    bytes: [u8; SHORT],
    used: Option<usize>,
}

/// Stands for a [`CommandKey`] in a lookup.
pub(super) struct CommandRef<'a>(&'a [u8]);

impl CommandKey {
    pub fn new(command: &Cmd) -> Self {
        let mut bytes = Vec::new();
        for arg in args(command) {
            match u8::try_from(arg.len()) {
                Ok(length) if length < LONG => bytes.push(length),
                _ => bytes.extend([LONG].into_iter().chain(arg.len().to_ne_bytes())),
            }
            bytes.extend(arg);
        }
        Self(bytes.into())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn by_ref(&self) -> CommandRef<'_> {
        CommandRef(&self.0)
    }
}

impl ShortKey {
    #[inline]
    pub fn new() -> Self {
        Self {
            bytes: [0; SHORT],
            used: Some(0),
        }
    }

    /// `None` if the command did not fit.
    #[inline]
    pub fn by_ref(&self) -> Option<CommandRef<'_>> {
        self.bytes.get(..self.used?).map(CommandRef)
    }
}

impl RedisWrite for ShortKey {
    #[inline]
    fn write_arg(&mut self, arg: &[u8]) {
        const { assert!(SHORT <= LONG as usize) };
        self.used = self.used.and_then(|used| {
            let end = used + 1 + arg.len();
            let (length, bytes) = self.bytes.get_mut(used..end)?.split_first_mut()?;
            *length = arg.len() as u8;
            bytes.copy_from_slice(arg);
            Some(end)
        });
    }

    /// An argument that comes in pieces counts as one that does not fit.
    fn writer_for_next_arg(&mut self) -> impl io::Write + '_ {
        self.used = None;
        io::sink()
    }
}

impl Hash for CommandKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.by_ref().hash(state);
    }
}

impl Hash for CommandRef<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0);
    }
}

impl Query<CommandKey> for CommandRef<'_> {
    #[inline]
    fn matches(&self, key: &CommandKey) -> bool {
        *self.0 == *key.0
    }

    fn to_key(&self) -> CommandKey {
        CommandKey(self.0.into())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn both_ways_to_a_key_agree_and_no_two_commands_share_one() {
        let lengths = [0, 1, 2, 125, 126, 127, 253, 254, 255, 256];
        let mut seen = HashSet::new();
        for (first, second) in lengths.into_iter().flat_map(|a| lengths.map(|b| (a, b))) {
            let mut command = Cmd::new();
            command.arg(vec![LONG; first]).arg(vec![LONG; second]);
            let key = CommandKey::new(&command);
            let mut short = ShortKey::new();
            args(&command).for_each(|arg| short.write_arg(arg));
            let agrees = short.by_ref().map(|short| short.matches(&key));
            assert_eq!(agrees, (key.len() <= SHORT).then_some(true));
            assert!(seen.insert(key));
        }
    }
}
