//! The changes that requests have stopped waiting for. The store is not read while there is one,
//! since it may still hold what a finished write has invalidated.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

const MAX_OVERDUE: usize = 64;

#[derive(Default)]
pub(crate) struct Overdue(Arc<AtomicUsize>);

/// Counts one change until dropped. A guard, because the layer may outlive the runtime.
pub(crate) struct Late(Arc<AtomicUsize>);

impl Overdue {
    pub fn add(&self) -> Late {
        self.0.fetch_add(1, SeqCst);
        Late(Arc::clone(&self.0))
    }

    pub fn any(&self) -> bool {
        self.0.load(SeqCst) > 0
    }

    /// Each holds a task and a barrier for as long as the store stays silent.
    pub fn is_full(&self) -> bool {
        self.0.load(SeqCst) >= MAX_OVERDUE
    }
}

impl Drop for Late {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
