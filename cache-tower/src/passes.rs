//! Remembers which keys gave responses that could not be reused, so that their requests do not
//! wait for each other.
//!
//! This is only a hint. A key that is forgotten costs one wait, and one that is remembered by
//! mistake costs its coalescing, so a fixed table of fingerprints is enough and holds no URL.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::quality::RandomState;

const SLOTS: u64 = 8192;
const REMEMBERED_SECONDS: u32 = 120;

/// Each slot is half of a hash and the second at which it is forgotten.
pub(crate) struct Passes {
    slots: Box<[AtomicU64]>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
pub(crate) struct Fingerprint(u64);

impl Passes {
    pub fn new() -> Self {
        Self {
            slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::default(),
        }
    }

    pub fn fingerprint(&self, key: impl Hash) -> Fingerprint {
        Fingerprint(self.hasher.hash_one(key))
    }

    pub fn contains(&self, key: Fingerprint, now: Duration) -> bool {
        let slot = self.slot(key).load(Relaxed);
        slot >> 32 == key.0 >> 32 && seconds(now) < slot as u32
    }

    pub fn remember(&self, key: Fingerprint, now: Duration) {
        let until = seconds(now).saturating_add(REMEMBERED_SECONDS);
        let value = key.0 >> 32 << 32 | u64::from(until);
        // A busy key writes once a second, and not once a request.
        if self.slot(key).load(Relaxed) != value {
            self.slot(key).store(value, Relaxed);
        }
    }

    pub fn forget(&self, key: Fingerprint) {
        let clear = |slot: u64| (slot >> 32 == key.0 >> 32).then_some(0);
        let _ = self.slot(key).fetch_update(Relaxed, Relaxed, clear);
    }

    fn slot(&self, key: Fingerprint) -> &AtomicU64 {
        &self.slots[(key.0 % SLOTS) as usize]
    }
}

fn seconds(now: Duration) -> u32 {
    now.as_secs().try_into().unwrap_or(u32::MAX)
}
