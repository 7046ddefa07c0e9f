//! Invalidations that the store has refused, and is still owed.
//!
//! A write has no caller to hand that error to, and the store still holds what the write changed.
//! So the store is not read while it is owed anything, and is told again until it has heard.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::reason::Reason;
use crate::shared::Shared;
use crate::storage::change::{Change, ChangeResult};
use crate::timer;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Past this, the store is owed the invalidation of the whole cache.
const MAX_TAG_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Backlog {
    ledger: Mutex<Ledger>,
    /// Held by whoever is telling the store.
    repaying: tokio::sync::Mutex<()>,
    /// Held by the task that tries again.
    retrying: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Ledger {
    /// Oldest first. `None` stands for every tag.
    debts: VecDeque<Option<String>>,
    tag_bytes: usize,
    /// How many debts have left the front, paid or merged.
    closed: usize,
}

impl Backlog {
    pub fn any(&self) -> bool {
        !self.ledger.lock().debts.is_empty()
    }
}

impl Ledger {
    fn add(&mut self, tag: String) {
        self.tag_bytes += tag.len();
        if self.tag_bytes <= MAX_TAG_BYTES {
            return self.debts.push_back(Some(tag));
        }
        self.closed += self.debts.len();
        (self.debts, self.tag_bytes) = ([None].into(), 0);
    }

    /// The oldest debt, and its number.
    fn oldest(&self) -> Option<(Option<String>, usize)> {
        Some((self.debts.front()?.clone(), self.closed))
    }

    /// Does nothing if that debt has been merged into a later one meanwhile.
    fn close(&mut self, number: usize) {
        if number == self.closed {
            self.tag_bytes -= self.debts.pop_front().flatten().map_or(0, |tag| tag.len());
            self.closed += 1;
        }
    }
}

/// Notes that the store has yet to invalidate `tag`. It needs a runtime.
pub(crate) fn owe(shared: &Arc<Shared>, tag: String) {
    let backlog = &shared.backlog;
    let mut ledger = backlog.ledger.lock();
    ledger.add(tag);
    let retrying = Arc::clone(&backlog.retrying).try_lock_owned();
    drop(ledger);
    if let Ok(retrying) = retrying {
        tokio::spawn(retry(Arc::downgrade(shared), retrying));
    }
}

/// Tells the store now, unless it is silent, so that a request can use it as soon as it is back.
pub(crate) async fn try_to_repay(shared: &Arc<Shared>) {
    if !shared.overdue.any() {
        // The engine counts and logs a failure.
        (Change::spawn(shared, repay(Arc::clone(shared)))
            .wait()
            .await)
            .ok();
    }
}

async fn repay(shared: Arc<Shared>) -> ChangeResult {
    let (backlog, cache) = (&shared.backlog, shared.storage.cache());
    let _repaying = (backlog.repaying.try_lock()).map_err(|_| Reason::StoreUnavailable)?;
    let oldest = || backlog.ledger.lock().oldest();
    while let Some((tag, number)) = oldest() {
        let selection = tag.map_or_else(|| cache.all(), |tag| cache.tagged(tag));
        (selection.invalidate().await).map_err(|_| Reason::StoreUnavailable)?;
        backlog.ledger.lock().close(number);
    }
    Ok(())
}

/// Other processes serve the old responses until the store has heard, so this awaits no request.
async fn retry(layer: Weak<Shared>, retrying: tokio::sync::OwnedMutexGuard<()>) -> Option<()> {
    loop {
        let pause = timer::after(layer.upgrade()?.storage.clock(), RETRY_AFTER);
        pause.await;
        let shared = layer.upgrade()?;
        repay(Arc::clone(&shared)).await.ok();
        let ledger = shared.backlog.ledger.lock();
        if ledger.debts.is_empty() {
            // Under the lock, so that the next debt starts another task.
            drop(retrying);
            return Some(());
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
