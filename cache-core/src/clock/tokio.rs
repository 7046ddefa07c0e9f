use std::future::pending;
use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;
use tokio::task::{JoinSet, unconstrained};
use tokio::time::{Instant, sleep_until};

use super::{Clock, Sleep, SystemClock};

/// The clock of a tokio runtime. It follows `tokio::time::pause` and `advance`.
///
/// A paused runtime with nothing to do jumps to its next timer, and a cache sets timers for expiry
/// and takeover. Tests that wait for real I/O want a [`MockClock`](crate::MockClock).
#[derive(Clone, Debug)]
pub struct TokioClock {
    runtime: Handle,
    origin: Instant,
    wall_origin: SystemTime,
}

impl TokioClock {
    /// The clock of the current runtime, which must have its timers enabled.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[track_caller]
    pub fn new() -> Self {
        Self {
            runtime: Handle::current(),
            origin: Instant::now(),
            wall_origin: SystemTime::now(),
        }
    }
}

impl Default for TokioClock {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for TokioClock {
    fn now(&self) -> Duration {
        let _context = self.runtime.enter();
        self.origin.elapsed()
    }

    fn wall(&self) -> SystemTime {
        self.wall_origin + self.now()
    }

    fn sleep_until(&self, deadline: Duration) -> Sleep {
        let Some(instant) = self.origin.checked_add(deadline) else {
            return Box::pin(pending());
        };
        // Tokio's own timer panics when polled after its runtime has gone; a task is only cancelled.
        let mut timer = JoinSet::new();
        timer.spawn_on(async move { sleep_until(instant).await }, &self.runtime);
        let clock = self.clone();
        Box::pin(unconstrained(async move {
            if let Some(Err(_cancelled)) = timer.join_next().await {
                let left = deadline.saturating_sub(clock.now());
                let real_deadline = SystemClock.now().saturating_add(left);
                SystemClock.sleep_until(real_deadline).await;
            }
        }))
    }
}
