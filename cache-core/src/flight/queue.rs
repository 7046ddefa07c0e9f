//! Where the readers of one key wait, and how they are woken.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::tags::Epoch;

/// A load's error, for the waiters that asked to share it.
#[derive(Clone)]
pub struct SharedError(Arc<Mutex<dyn Any + Send>>);

impl SharedError {
    /// Shares a clone of `error`.
    pub fn new<E: Clone + Send + 'static>(error: &E) -> Self {
        Self(Arc::new(Mutex::new(error.clone())))
    }

    /// `None` if the leader's error has another type.
    pub fn get<E: Clone + 'static>(&self) -> Option<E> {
        self.0.lock().downcast_ref().cloned()
    }
}

impl fmt::Debug for SharedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedError")
    }
}

pub(crate) enum Ending<V> {
    Loaded {
        value: V,
        age: Duration,
        withheld_from: Epoch,
    },
    Absent {
        withheld_from: Epoch,
    },
    Failed(SharedError),
    Released,
}

/// A permit is a turn to load, and wakes one waiter, so a failing origin costs each waiter one
/// wake-up and not one for every failure. Closing the semaphore wakes them all.
pub(crate) struct Queue<V> {
    turns: Semaphore,
    ending: OnceLock<Ending<V>>,
}

impl<V> Queue<V> {
    pub(super) fn new() -> Self {
        Self {
            turns: Semaphore::new(0),
            ending: OnceLock::new(),
        }
    }

    /// `None` means "look again".
    pub(crate) async fn wait(&self) -> Option<&Ending<V>> {
        if let Ok(turn) = self.turns.acquire().await {
            turn.forget();
        }
        self.ending.get()
    }
}

/// Wakes waiters when dropped: which should be after the lock is gone.
pub(crate) enum Wakeup<V> {
    Nobody,
    Some(Arc<Queue<V>>, usize),
    All(Arc<Queue<V>>),
}

impl<V> Wakeup<V> {
    /// Tells the waiters why, if all of them are being woken.
    #[inline]
    pub(crate) fn with(self, ending: Option<Ending<V>>) {
        if let (Self::All(queue), Some(ending)) = (&self, ending) {
            queue.ending.get_or_init(|| ending);
        }
    }
}

impl<V> Drop for Wakeup<V> {
    fn drop(&mut self) {
        match self {
            Self::Nobody => {}
            Self::Some(queue, turns) => queue.turns.add_permits(*turns),
            Self::All(queue) => queue.turns.close(),
        }
    }
}
