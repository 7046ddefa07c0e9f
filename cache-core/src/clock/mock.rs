use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::timers::Timers;
use super::{Clock, Sleep, Time};

/// A clock that moves only when told to. Clones share their time.
///
/// ```
/// # use std::time::Duration;
/// # use cache_core::{Cache, MockClock};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let clock = MockClock::new();
/// let cache = Cache::builder().ttl(Duration::from_secs(60)).clock(clock.clone()).build();
///
/// cache.get_or_insert_with(&1, || async { "one" }).await;
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(cache.get(&1).await, None);
/// # }
/// ```
#[derive(Clone)]
pub struct MockClock {
    timers: Arc<Timers>,
    wall_origin: SystemTime,
}

impl MockClock {
    /// A clock whose wall time starts at the real time of day.
    pub fn new() -> Self {
        Self::starting_at(SystemTime::now())
    }

    /// A clock whose wall time starts at `wall`.
    pub fn starting_at(wall: SystemTime) -> Self {
        Self {
            timers: Arc::default(),
            wall_origin: wall,
        }
    }

    /// Moves time forward. Before it returns, due timers have fired and expired entries are gone.
    ///
    /// Time stops about 292 years after the start.
    pub fn advance(&self, by: Duration) {
        self.timers
            .advance(|now| Time::from_clock(now.saturating_add(by)).to_clock());
    }

    /// Completes once the clock has been advanced by `duration`: a slow origin for a test.
    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now().saturating_add(duration))
    }
}

impl Default for MockClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for MockClock {
    fn now(&self) -> Duration {
        self.timers.reached()
    }

    fn wall(&self) -> SystemTime {
        self.wall_origin + self.now()
    }

    fn sleep_until(&self, deadline: Duration) -> Sleep {
        self.timers.sleep_until(deadline)
    }
}

impl fmt::Debug for MockClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MockClock").field(&self.now()).finish()
    }
}
