//! Passing a load from one key to another in a store.
//!
//! A store refuses a record that was invalidated while its own lease was out, and knows nothing of
//! the time before. So the new key's lease is taken first. Then the old one is spent on a record
//! with the response's tags, and the load goes on only if that stands: the two leave no gap.

use std::sync::Arc;
use std::time::Duration;

use cache_core::__engine::{Consulted, Tags, Terms};
use cache_core::StoreError;

use super::change::ChangeResult;
use crate::reason::Reason;
use crate::shared::Shared;
use crate::storage::Load;
use crate::storage::entry::Entry;

/// The life of a record that is written only to see whether the store accepts it.
const PROBE_LIFE: Duration = Duration::from_secs(10);

/// Spends the lease of `load` to learn that nothing with its tags or these has been invalidated.
pub(super) async fn vouch(load: Load, tags: Tags) -> ChangeResult {
    let terms = Terms {
        keep: PROBE_LIFE,
        memory_only: true,
        tags,
        ..Terms::default()
    };
    let nothing = Entry::Variants(Arc::default());
    outcome_of(load.save_uncounted(nothing, terms).await)
}

/// Moves `load` to a key that nobody asks for, so that other processes stop waiting for it.
pub(super) async fn step_aside(shared: &Shared, load: Load, tags: Tags) -> Result<Load, Reason> {
    let unused = std::array::from_fn(|_| fastrand::u8(..));
    let aside = lease(shared, load.fork(load.key().with_variant(Some(unused)))).await;
    load.release();
    vouch(load, tags).await.map(|()| aside)
}

/// Asks for the right to replace whatever the store has. It waits for no other load.
pub(super) async fn lease(shared: &Shared, mut load: Load) -> Load {
    while load.must_consult() {
        let timeout = shared.config.store_timeout;
        load = match (load.consult_within(timeout, Duration::ZERO, |_, _| false)).await {
            Consulted::Restored(load) | Consulted::Lead(load) => load,
            Consulted::Found(_) => unreachable!("no value is usable"),
        };
    }
    load
}

pub(super) fn outcome_of(saved: Result<bool, StoreError>) -> ChangeResult {
    match saved {
        Ok(true) => Ok(()),
        Ok(false) => Err(Reason::Invalidated),
        Err(_) => Err(Reason::StoreUnavailable),
    }
}
