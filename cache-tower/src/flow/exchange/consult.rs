//! Asking the store before the origin.

use std::time::Duration;

use cache_core::__engine::{Consulted, Standing};
use http::HeaderMap;

use super::Exchange;
use crate::request::key::Key;
use crate::storage::entry::Entry;
use crate::storage::{Hit, Load};

impl Exchange {
    pub(super) fn must_consult(&self, load: &Load) -> bool {
        load.must_consult() && !self.shared.overdue.any() && !self.shared.backlog.any()
    }

    /// Looks for a fresh response that this request may have, or for a list of variants if one is
    /// `wanted`. A load that leads waits here for another process's.
    pub(super) async fn consult(
        &self,
        load: Load,
        wanted: bool,
        request: &mut HeaderMap,
    ) -> Consulted<Key, Entry> {
        let usable = |entry: &Entry, standing: &Standing| match entry {
            Entry::Variants(_) => wanted,
            Entry::Response(_) => Hit::new(entry, standing, self.intent.audience)
                .is_some_and(|hit| hit.is_fresh() && hit.satisfies(&self.intent.wants.directives)),
        };
        let deadline = self.deadline(request);
        let left = deadline.map_or(Duration::MAX, |deadline| self.time_until(deadline));
        let timeout = self.shared.config.store_timeout;
        let consulted = load.consult_within(timeout, left, usable).await;
        self.pass_on(deadline, request);
        consulted
    }

    /// For a refresh: the load, unless another process has done its work.
    pub(super) async fn consult_to_refresh(
        &self,
        mut load: Load,
        request: &mut HeaderMap,
    ) -> Option<Load> {
        while self.must_consult(&load) {
            load = match Box::pin(self.consult(load, true, request)).await {
                Consulted::Found(_) => return None,
                Consulted::Restored(load) | Consulted::Lead(load) => load,
            };
        }
        Some(load)
    }
}
