//! Telling the store again what it is [owed](crate::shared::backlog), until it has heard.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::change::{Change, ChangeResult};
use crate::reason::Reason;
use crate::shared::Shared;
use crate::timer;

const RETRY_AFTER: Duration = Duration::from_secs(1);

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
        if ledger.is_empty() {
            // Under the lock, so that the next debt starts another task.
            drop(retrying);
            return Some(());
        }
    }
}
