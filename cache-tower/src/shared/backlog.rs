//! Invalidations that the store has refused, and is still owed.
//!
//! A write has no caller to hand that error to, and the store still holds what the write changed.
//! So the store is not read while it is owed anything.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

/// Past this, the store is owed the invalidation of the whole cache.
const MAX_TAG_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Backlog {
    pub ledger: Mutex<Ledger>,
    /// Held by whoever is telling the store.
    pub repaying: tokio::sync::Mutex<()>,
    /// Held by the task that tries again.
    pub retrying: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Oldest first. `None` stands for every tag.
    debts: VecDeque<Option<String>>,
    tag_bytes: usize,
    /// How many debts have left the front, paid or merged.
    closed: usize,
}

impl Backlog {
    pub fn any(&self) -> bool {
        !self.ledger.lock().is_empty()
    }
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.debts.is_empty()
    }

    pub fn add(&mut self, tag: String) {
        self.tag_bytes += tag.len();
        if self.tag_bytes <= MAX_TAG_BYTES {
            return self.debts.push_back(Some(tag));
        }
        self.closed += self.debts.len();
        (self.debts, self.tag_bytes) = ([None].into(), 0);
    }

    /// The oldest debt, and its number.
    pub fn oldest(&self) -> Option<(Option<String>, usize)> {
        Some((self.debts.front()?.clone(), self.closed))
    }

    /// Does nothing if that debt has been merged into a later one meanwhile.
    pub fn close(&mut self, number: usize) {
        if number == self.closed {
            self.tag_bytes -= self.debts.pop_front().flatten().map_or(0, |tag| tag.len());
            self.closed += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paying_an_old_debt_does_not_close_the_one_that_it_was_merged_into() {
        let mut ledger = Ledger::default();
        ledger.add("first".into());
        let (_, being_paid) = ledger.oldest().unwrap();
        ledger.add("x".repeat(MAX_TAG_BYTES));
        ledger.close(being_paid);
        let (tag, number) = ledger.oldest().unwrap();
        assert_eq!(tag, None);
        ledger.close(number);
        assert_eq!(ledger.oldest(), None);
    }
}
