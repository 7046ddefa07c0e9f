//! Waiting for another reader's load.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::clock::{Time, before};
use crate::flight::{Ending, FlightId, Hold, Queue, SharedError};
use crate::tags::Epoch;

/// A place in the queue behind a load.
///
/// Keep it until the next claim has been made: it keeps the key's count of failures alive.
pub struct Waiter<K, V> {
    engine: Arc<Engine<K, V>>,
    shard: usize,
    flight: FlightId,
    queue: Arc<Queue<V>>,
    hold: Hold,
    pub(crate) joined: Epoch,
}

/// Why a wait ended.
#[allow(missing_debug_implementations, reason = "it would show a value")]
pub enum Woken<V> {
    /// The load gave a value, of this age, that no invalidation keeps from this waiter.
    Loaded(V, Duration),
    /// A bulk load found that the key has no value.
    Absent,
    /// The load failed, and shares its error.
    Failed(SharedError),
    /// The load let all its waiters go. They should [`begin`](Engine::begin) their own.
    Released,
    /// Claim again: it may be this waiter's turn.
    Retry,
}

impl<K, V: Clone> Waiter<K, V> {
    pub(super) fn new(
        engine: &Arc<Engine<K, V>>,
        shard: usize,
        flight: FlightId,
        queue: Arc<Queue<V>>,
        hold: Hold,
    ) -> Self {
        Self {
            engine: Arc::clone(engine),
            shard,
            flight,
            queue,
            hold,
            joined: Epoch::now(),
        }
    }

    /// For a read that `began` earlier, and may have waited for other loads since.
    pub(crate) fn for_read_since(mut self, began: Epoch) -> Self {
        self.joined = began;
        self
    }

    /// Waits until the load ends or stops holding its key.
    pub async fn wait(&self) -> Woken<V> {
        self.wait_until(Time::NEVER).await
    }

    pub(crate) async fn wait_until(&self, deadline: Time) -> Woken<V> {
        let timer = self.engine.time.timer(deadline.min(self.hold.until));
        match before(timer, self.queue.wait()).await {
            Some(Some(Ending::Loaded {
                value,
                age,
                withheld_from,
            })) if self.joined < *withheld_from => Woken::Loaded(value.clone(), *age),
            Some(Some(Ending::Absent { withheld_from })) if self.joined < *withheld_from => {
                Woken::Absent
            }
            Some(Some(Ending::Failed(error))) => Woken::Failed(error.clone()),
            Some(Some(Ending::Released)) => Woken::Released,
            None if self.hold.releases_all => Woken::Released,
            _ => Woken::Retry,
        }
    }
}

impl<K, V> Drop for Waiter<K, V> {
    fn drop(&mut self) {
        let mut flights = self.engine.flights[self.shard].lock();
        let _wakeup = flights[self.flight].pass_turn_on();
        let _ended = flights.leave(self.flight);
        drop(flights);
    }
}

impl<K, V> fmt::Debug for Waiter<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiter").finish_non_exhaustive()
    }
}
