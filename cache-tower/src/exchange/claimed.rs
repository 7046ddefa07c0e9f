//! Giving a response up, and letting go of those who waited for it.

use std::sync::Arc;

use crate::filing::Filing;
use crate::layer::Shared;
use crate::passes::Fingerprint;
use crate::reason::Reason;
use crate::shelf::Load;

/// A load whose response has arrived.
pub(super) struct Claimed {
    pub shared: Arc<Shared>,
    pub load: Load,
    pub fingerprint: Fingerprint,
}

impl Claimed {
    /// Gives the response up, and with it the old entry if that is `overruled`.
    pub fn refuse(self, reason: Reason, overruled: bool) -> Filing {
        let shelf = &self.shared.shelf;
        let discarded = overruled && shelf.discard(self.load.key());
        if reason.is_lasting() {
            self.stop_coalescing(reason);
        }
        if !(discarded && shelf.has_store()) {
            return reason.into();
        }
        let (cache, key) = (shelf.cache().clone(), self.load.key().clone());
        Filing::spawn(&self.shared, async move {
            // The engine counts and logs a failure.
            cache.invalidate(&key).await.ok();
            Err(reason)
        })
    }

    pub fn stop_coalescing(&self, reason: Reason) {
        self.shared
            .passes
            .remember(self.fingerprint, reason, self.shared.shelf.clock().now());
        self.load.release();
    }
}
