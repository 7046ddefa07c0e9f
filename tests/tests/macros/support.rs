use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use cache_core::{MockClock, Sandbox};
use tokio::sync::{Semaphore, watch};

/// Private caches for this test, and the clock that they follow.
pub(crate) fn sandbox() -> (MockClock, Sandbox) {
    let clock = MockClock::new();
    (clock.clone(), Sandbox::enter(clock))
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn assert_send<T: Send>(value: T) -> T {
    value
}

/// Numbers its calls from 1, so an answer shows which call made it. Clones count together.
#[derive(Clone, Default)]
pub(crate) struct Origin(Arc<AtomicU32>);

impl Origin {
    pub(crate) fn call(&self) -> u32 {
        self.0.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub(crate) fn calls(&self) -> u32 {
        self.0.load(Ordering::SeqCst)
    }
}

/// An [`Origin`] whose calls each wait until the test lets one through.
#[derive(Clone)]
pub(crate) struct Gate {
    started: watch::Sender<u32>,
    permits: Arc<Semaphore>,
}

impl Gate {
    pub(crate) fn new() -> Self {
        Self {
            started: watch::Sender::new(0),
            permits: Arc::new(Semaphore::new(0)),
        }
    }

    pub(crate) async fn call(&self) -> u32 {
        let mut number = 0;
        self.started.send_modify(|calls| {
            *calls += 1;
            number = *calls;
        });
        self.permits.acquire().await.unwrap().forget();
        number
    }

    pub(crate) fn calls(&self) -> u32 {
        *self.started.borrow()
    }

    pub(crate) fn open(&self, calls: usize) {
        self.permits.add_permits(calls);
    }
}

/// Lets every other task on this single-threaded runtime run until it has to wait.
pub(crate) async fn settle() {
    for _ in 0..32 {
        tokio::task::yield_now().await;
    }
}
