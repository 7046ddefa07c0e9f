//! The names of the store's keys, and the stamps in a record. Both are part of the stored format.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use cache_core::store::Digest;

const VERSION: u8 = 1;
const STAMP_BYTES: usize = 32 + 8 + 8;

/// A tag on every record of the namespace. Invalidating it clears the store.
pub(super) const ROOT: Digest = Digest::from_bytes([0; 32]);

/// Makes and parses the names of the keys in one namespace.
pub(super) struct Names(pub String);

/// A key whose changes matter.
pub(super) enum ParsedName {
    Entry(Digest),
    Lease(Digest),
    Tag(Digest),
    Absent(Digest),
}

impl Names {
    pub fn entry(&self, key: Digest) -> String {
        self.name("entry", key)
    }

    pub fn lease(&self, key: Digest) -> String {
        self.name("lease", key)
    }

    pub fn absent(&self, key: Digest) -> String {
        self.name("absent", key)
    }

    pub fn tag(&self, tag: Digest) -> String {
        self.name("tag", tag)
    }

    pub fn index(&self, tag: Digest) -> String {
        self.name("index", tag)
    }

    pub fn log(&self) -> String {
        format!("{}:log", self.0)
    }

    /// The braces put an entry with its lease, and a tag with its index, in one slot.
    fn name(&self, kind: &str, digest: Digest) -> String {
        let mut name = String::with_capacity(self.0.len() + kind.len() + 68);
        let mut digits = hex::Buffer::<32>::new();
        name.extend([
            &*self.0,
            ":",
            kind,
            ":{",
            digits.format(digest.as_bytes()),
            "}",
        ]);
        name
    }

    pub fn parse(&self, name: &[u8]) -> Option<ParsedName> {
        let name = str::from_utf8(name).ok()?.strip_prefix(&self.0)?;
        let (kind, digest) = name.strip_suffix('}')?.split_once('{')?;
        let digest = digest.parse().ok()?;
        match kind {
            ":entry:" => Some(ParsedName::Entry(digest)),
            ":lease:" => Some(ParsedName::Lease(digest)),
            ":tag:" => Some(ParsedName::Tag(digest)),
            ":absent:" => Some(ParsedName::Absent(digest)),
            _ => None,
        }
    }
}

/// The state of one of its tags when a record's load began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub tag: Digest,
    /// Another token, or none, means that the tag has been invalidated.
    pub token: u64,
    /// How often it had been marked stale.
    pub marks: u64,
}

pub(super) fn encode(stamps: &[Stamp]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1 + stamps.len() * STAMP_BYTES);
    bytes.push(VERSION);
    for stamp in stamps {
        bytes.extend(stamp.tag.as_bytes());
        bytes.extend(stamp.token.to_be_bytes());
        bytes.extend(stamp.marks.to_be_bytes());
    }
    bytes
}

pub(super) fn decode(bytes: &[u8]) -> Option<Vec<Stamp>> {
    let (stamps, []) = bytes.strip_prefix(&[VERSION])?.as_chunks::<STAMP_BYTES>() else {
        return None;
    };
    let stamps = Vec::from_iter(stamps.iter().map(|stamp| {
        let (tag, numbers) = stamp
            .split_first_chunk()
            .expect("a stamp starts with its tag");
        let [token, marks] = [0, 1].map(|at| u64::from_be_bytes(numbers.as_chunks().0[at]));
        let tag = Digest::from_bytes(*tag);
        Stamp { tag, token, marks }
    }));
    stamps.iter().any(|it| it.tag == ROOT).then_some(stamps)
}

/// Ids and tokens travel as text, because Lua's numbers have only 53 bits.
pub(super) fn hex(number: u64) -> String {
    hex::encode(number.to_be_bytes())
}

pub(super) fn unhex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap_or_default()
}

/// Seeded by the operating system, so that processes started together do not agree.
pub(super) fn random_token() -> String {
    hex(RandomState::new().hash_one(()))
}

/// Rounded up, and cut to ten years so that Lua can add and print it exactly.
pub(super) fn millis(duration: Duration) -> u64 {
    const TEN_YEARS: u128 = 10 * 365 * 24 * 60 * 60 * 1000;
    duration.as_nanos().div_ceil(1_000_000).min(TEN_YEARS) as u64
}
