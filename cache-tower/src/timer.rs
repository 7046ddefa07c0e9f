//! Waiting for something, but not for ever.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use cache_core::{Clock, Sleep};

pub(crate) fn after(clock: &dyn Clock, delay: Duration) -> Sleep {
    clock.sleep_until(clock.now().saturating_add(delay))
}

/// `None` if `timer` fires first. Work that is ready wins.
pub(crate) async fn before<F: Future>(timer: &mut Sleep, work: F) -> Option<F::Output> {
    let mut work = pin!(work);
    poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => timer.as_mut().poll(cx).map(|()| None),
    })
    .await
}
