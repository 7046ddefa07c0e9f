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
    alarm_changed: Condvar,
}

#[derive(Default)]
struct State {
    reached: Duration,
    issued: u64,
    /// When the thread next looks. It outlasts its timer: most are timeouts that are cancelled, and
    /// the next of those then need not wake the thread.
    alarm: Option<Duration>,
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
            if state.alarm.is_some_and(|alarm| alarm <= reached) {
                state.alarm = later.keys().next().map(|&(deadline, _)| deadline);
            }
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
        match state.alarm {
            Some(alarm) => _ = (self.alarm_changed).wait_for(&mut state, alarm.saturating_sub(now)),
            None => self.alarm_changed.wait(&mut state),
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
        if state.alarm.is_none_or(|alarm| self.id.0 < alarm) {
            state.alarm = Some(self.id.0);
            self.timers.alarm_changed.notify_one();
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

    #[test]
    fn the_alarm_is_never_after_a_timer_and_stays_when_its_own_is_cancelled() {
        let (timers, secs) = (Arc::new(Timers::default()), Duration::from_secs);
        let alarm = || timers.state.lock().alarm.map(|it| it.as_secs());
        let set = |deadline| {
            let mut timer = timers.sleep_until(secs(deadline));
            _ = timer.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            timer
        };
        drop(set(5));
        let _later = set(6);
        assert_eq!(alarm(), Some(5));
        let _earlier = set(2);
        for (now, next) in [(1, Some(2)), (2, Some(6)), (6, None)] {
            timers.advance(|_| secs(now));
            assert_eq!(alarm(), next);
        }
    }
}
