//! Changes to the cache, which take time when they have to reach a store.
//!
//! Such a change runs in a task of its own, so it completes whatever becomes of the request. The
//! request waits for it, but no longer than `store_timeout`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use cache_core::Sleep;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tracing::Instrument;

use crate::reason::Reason;
use crate::shared::Shared;
use crate::timer;

const MAX_OVERDUE: usize = 64;

/// Whether a response was stored, or else why not.
pub(crate) type ChangeResult = Result<(), Reason>;

#[must_use]
pub(crate) enum Change {
    Done(ChangeResult),
    Running(Box<Running>),
}

pub(crate) struct Running {
    shared: Arc<Shared>,
    task: JoinHandle<ChangeResult>,
    timer: Sleep,
}

/// Counts the changes that requests have stopped waiting for. The store is not read while there
/// is one, since it may still hold what a finished write has invalidated.
#[derive(Default)]
pub(crate) struct Overdue(AtomicUsize);

impl Overdue {
    pub fn any(&self) -> bool {
        self.0.load(SeqCst) > 0
    }

    /// Each holds a task and a barrier for as long as the store stays silent.
    pub fn is_full(&self) -> bool {
        self.0.load(SeqCst) >= MAX_OVERDUE
    }
}

impl Change {
    pub fn spawn(
        shared: &Arc<Shared>,
        change: impl Future<Output = ChangeResult> + Send + 'static,
    ) -> Self {
        let Ok(runtime) = Handle::try_current() else {
            return Self::Done(Err(Reason::StoreUnavailable));
        };
        Self::Running(Box::new(Running {
            shared: Arc::clone(shared),
            timer: timer::after(shared.storage.clock(), shared.config.store_timeout),
            task: runtime.spawn(change.in_current_span()),
        }))
    }

    pub async fn wait(self) -> ChangeResult {
        match self {
            Self::Done(result) => result,
            Self::Running(running) => running.wait().await,
        }
    }
}

impl From<Reason> for Change {
    fn from(reason: Reason) -> Self {
        Self::Done(Err(reason))
    }
}

impl Running {
    async fn wait(mut self: Box<Self>) -> ChangeResult {
        if let Some(ended) = timer::before(&mut self.timer, &mut self.task).await {
            return ended.unwrap_or(Err(Reason::StoreUnavailable));
        }
        let Self { shared, task, .. } = *self;
        tracing::warn!(cache = shared.config.name, "the store is not answering");
        shared.overdue.0.fetch_add(1, SeqCst);
        let late = Late(shared);
        tokio::spawn(async move {
            let _late = late;
            task.await.ok();
        });
        Err(Reason::StoreUnavailable)
    }
}

/// A guard, because the layer may outlive the runtime.
struct Late(Arc<Shared>);

impl Drop for Late {
    fn drop(&mut self) {
        self.0.overdue.0.fetch_sub(1, SeqCst);
    }
}
