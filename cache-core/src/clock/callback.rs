//! Work that a timer starts, with no task and no runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};
use std::thread;

use super::system::TIMER_THREAD;

/// A waker that runs `work`.
///
/// The system clock's one thread serves every cache, so it hands `work` to another, one run at a
/// time. Any other clock runs it in place, so that it is done when a mock clock has advanced.
pub(crate) fn callback(work: Box<dyn Fn() + Send + Sync>) -> Waker {
    let requests = AtomicUsize::new(0);
    Arc::new(Callback { work, requests }).into()
}

struct Callback {
    work: Box<dyn Fn() + Send + Sync>,
    /// Those that no run has answered yet. A thread is at work while there are any.
    requests: AtomicUsize,
}

impl Callback {
    fn answer_requests(&self) {
        let mut left = 1;
        while left > 0 {
            // The panic has been reported, and must not stop later runs.
            _ = catch_unwind(AssertUnwindSafe(&self.work));
            left = self.requests.fetch_sub(left, SeqCst) - left;
        }
    }
}

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        if thread::current().name() != Some(TIMER_THREAD) {
            (self.work)();
        } else if self.requests.fetch_add(1, SeqCst) == 0 {
            let (thread, this) = (thread::Builder::new(), Arc::clone(&self));
            let thread = thread.name("cache-upkeep".into());
            if thread.spawn(move || this.answer_requests()).is_err() {
                self.answer_requests();
            }
        }
    }
}
