//! Changes to the cache, which take time when they have to reach a store.
//!
//! Such a change runs in a task of its own, so it completes whatever becomes of the request. The
//! request waits for it, but no longer than `store_timeout`.

use std::sync::Arc;

use cache_core::Sleep;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tracing::Instrument;

use crate::reason::Reason;
use crate::shared::Shared;
use crate::timer;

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
        let late = shared.overdue.add();
        tokio::spawn(async move {
            let _late = late;
            task.await.ok();
        });
        Err(Reason::StoreUnavailable)
    }
}
