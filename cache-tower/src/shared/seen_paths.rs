//! The paths that may have an entry or a load in this process. A write to any other has nothing
//! in memory to invalidate.
//!
//! Invariants:
//! - A path is added before its first load begins, and a write asks after its response has come.
//!   So a load that the write does not see reads the origin after the write.
//! - No bit is ever cleared. A full table only means that every write invalidates.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use foldhash::quality::RandomState;

const WORDS: usize = 4096;

pub(crate) struct SeenPaths {
    words: Box<[AtomicU64]>,
    hasher: RandomState,
}

impl SeenPaths {
    pub fn new() -> Self {
        Self {
            words: (0..WORDS).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::default(),
        }
    }

    pub fn add(&self, path: &str) {
        let (word, bit) = self.place(path);
        if word.load(SeqCst) & bit == 0 {
            word.fetch_or(bit, SeqCst);
        }
    }

    pub fn may_contain(&self, path: &str) -> bool {
        let (word, bit) = self.place(path);
        word.load(SeqCst) & bit != 0
    }

    fn place(&self, path: &str) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one(path);
        (&self.words[hash as usize % WORDS], 1 << (hash >> 58))
    }
}
