//! The timer queue behind the system clock and the mock clock. Neither needs a runtime.
//!
//! Wakers are woken and dropped outside the lock, because waking may set another timer.

use std::collections::BTreeMap;
use std::future::Future;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Sleep;

/// A deadline, and a number that tells equal deadlines apart.
type TimerId = (Duration, u64);

#[derive(Default)]
pub(super) struct Timers {
    state: Mutex<State>,
    earliest_changed: Condvar,
}

#[derive(Default)]
struct State {
    reached: Duration,
    issued: u64,
    pending: BTreeMap<TimerId, Waker>,
}

impl Timers {
    pub(super) fn reached(&self) -> Duration {
        self.state.lock().reached
    }

    pub(super) fn sleep_until(self: &Arc<Self>, deadline: Duration) -> Sleep {
        let mut state = self.state.lock();
        state.issued += 1;
        Box::pin(Timer {
            timers: Arc::clone(self),
            id: (deadline, state.issued),
        })
    }

    /// Moves time on and fires the timers that are due, earliest first.
    pub(super) fn advance(&self, step: impl FnOnce(Duration) -> Duration) {
        let due = {
            let mut state = self.state.lock();
            let reached = step(state.reached);
            state.reached = reached;
            let later = state.pending.split_off(&(reached, u64::MAX));
            mem::replace(&mut state.pending, later)
        };
        for waker in due.into_values() {
            // A waker can run users' code. Its panic has been reported, and must not stop time.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }

    /// Blocks until a timer may be due.
    pub(super) fn park(&self, now: Duration) {
        let mut state = self.state.lock();
        match state.pending.first_key_value() {
            Some((&(deadline, _), _)) => {
                self.earliest_changed
                    .wait_for(&mut state, deadline.saturating_sub(now));
            }
            None => self.earliest_changed.wait(&mut state),
        }
    }
}

struct Timer {
    timers: Arc<Timers>,
    id: TimerId,
}

impl Future for Timer {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.timers.state.lock();
        if self.id.0 <= state.reached {
            return Poll::Ready(());
        }
        let _replaced = state.pending.insert(self.id, cx.waker().clone());
        if state.pending.keys().next() == Some(&self.id) {
            self.timers.earliest_changed.notify_one();
        }
        drop(state);
        Poll::Pending
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let _waker = self.timers.state.lock().pending.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn timers_with_one_deadline_are_kept_apart_and_the_thread_parks_until_it() {
        let (timers, deadline) = (Arc::new(Timers::default()), Duration::from_millis(2));
        let mut both = [(); 2].map(|()| timers.sleep_until(deadline));
        for timer in &mut both {
            let polled = timer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            assert!(polled.is_pending());
        }
        assert_eq!(timers.state.lock().pending.len(), 2);
        let start = Instant::now();
        timers.park(Duration::ZERO);
        assert!(start.elapsed() >= deadline);
        drop(both);
        assert!(timers.state.lock().pending.is_empty());
    }
}
