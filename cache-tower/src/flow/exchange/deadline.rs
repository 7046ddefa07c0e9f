//! Keeping a gRPC call's deadline while it waits. A `Channel` enforces it only inside this layer.

use std::time::Duration;

use cache_core::__engine::Woken;
use http::HeaderMap;

use super::Exchange;
use crate::rules::grpc_timeout;
use crate::storage::Waiter;
use crate::storage::entry::Entry;
use crate::timer::before;

impl Exchange {
    /// Waits for another's load. When the call has no time left it goes on, to fail as it would
    /// have without a cache.
    pub(super) async fn wait(&self, waiter: &Waiter, request: &mut HeaderMap) -> Woken<Entry> {
        let Some(deadline) = self.deadline(request) else {
            return waiter.wait().await;
        };
        let mut timer = self.shared.storage.clock().sleep_until(deadline);
        let woken = before(&mut timer, waiter.wait()).await;
        self.pass_on(Some(deadline), request);
        woken.unwrap_or(Woken::Released)
    }

    pub(super) fn deadline(&self, request: &HeaderMap) -> Option<Duration> {
        let timeout = (!self.intent.kind.is_read()).then(|| grpc_timeout::get(request))??;
        Some(self.shared.storage.clock().now().saturating_add(timeout))
    }

    pub(super) fn time_until(&self, deadline: Duration) -> Duration {
        deadline.saturating_sub(self.shared.storage.clock().now())
    }

    /// Takes the time spent waiting out of the request's `grpc-timeout`.
    pub(super) fn pass_on(&self, deadline: Option<Duration>, request: &mut HeaderMap) {
        if let Some(deadline) = deadline {
            grpc_timeout::set(request, self.time_until(deadline));
        }
    }
}
