//! Keeping a gRPC call's deadline while it waits. A `Channel` enforces it only inside this layer.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use cache_core::__engine::Woken;
use http::HeaderMap;

use super::Exchange;
use crate::entry::Entry;
use crate::rules::grpc;
use crate::shelf::Waiter;

impl Exchange {
    /// Waits for another's load, and takes the time out of the request's `grpc-timeout`. When none
    /// is left the call goes on, to fail as it would have without a cache.
    pub(super) async fn wait(&self, waiter: &Waiter, request: &mut HeaderMap) -> Woken<Entry> {
        let Some(timeout) = grpc::timeout(request).filter(|_| !self.ask.kind.is_read()) else {
            return waiter.wait().await;
        };
        let clock = self.shared.shelf.clock();
        let deadline = clock.now().saturating_add(timeout);
        let (mut woken, mut timer) = (pin!(waiter.wait()), clock.sleep_until(deadline));
        let woken = poll_fn(|cx| match woken.as_mut().poll(cx) {
            Poll::Pending => timer.as_mut().poll(cx).map(|()| Woken::Released),
            ready => ready,
        });
        let woken = woken.await;
        grpc::set_timeout(request, deadline.saturating_sub(clock.now()));
        woken
    }
}
