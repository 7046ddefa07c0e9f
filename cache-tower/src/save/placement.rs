//! Putting a response under its key, and into its list of variants.
//!
//! `Vary` may put a response under another key than the one that was looked up. A fork of the load
//! then answers for the time since that began; in a store, see [`lease`](super::lease).

use std::sync::Arc;

use cache_core::__engine::{Tags, Terms};
use http::HeaderName;

use super::change::{Change, ChangeResult};
use super::give_up::Claimed;
use super::lease::{lease, outcome_of, vouch};
use crate::reason::Reason;
use crate::request::key::Key;
use crate::shared::Shared;
use crate::storage::Load;
use crate::storage::entry::{Entry, Listed};

pub(super) struct Placement {
    pub key: Key,
    pub entry: Entry,
    pub terms: Terms,
    /// Its body is the previous entry's.
    pub renewed: bool,
    /// It can answer the next request without the origin.
    pub reusable: bool,
    /// Its key names a user.
    pub personal: bool,
    /// The names in `Vary`, and its own line in the list.
    pub listing: Option<(Vec<HeaderName>, Listed)>,
}

impl Placement {
    pub fn file(self, claimed: Claimed) -> Change {
        let Claimed {
            shared,
            load,
            fingerprint,
        } = claimed;
        if self.reusable {
            shared.uncacheable.forget(fingerprint);
        }
        if !shared.storage.has_store() {
            return Change::Done(self.keep(&shared, load));
        }
        load.release_after(shared.config.store_timeout);
        Change::spawn(&Arc::clone(&shared), async move {
            let saved = self.save(&shared, load).await;
            if saved == Err(Reason::StoreUnavailable) {
                // The waiters have found nothing, and must not now take turns.
                let now = shared.storage.clock().now();
                (shared.uncacheable).remember(fingerprint, Reason::StoreUnavailable, now);
            }
            saved
        })
    }

    /// Into memory alone.
    fn keep(self, shared: &Shared, mut load: Load) -> ChangeResult {
        let moved = (*load.key() != self.key).then(|| load.fork(self.key.clone()));
        let looked_up = moved.map(|fork| std::mem::replace(&mut load, fork));
        let list_terms = self.list_terms(false);
        let store = || match self.renewed {
            true => load.renew(self.entry, self.terms),
            false => load.store(self.entry, self.terms),
        };
        let saved = match &self.listing {
            Some((names, new)) => {
                let limit = shared.config.max_variants;
                (shared.storage).list(&self.key, (names, *new), limit, list_terms, store)
            }
            None => store().then_some(()).ok_or(Reason::Invalidated),
        };
        if let Some(looked_up) = looked_up.filter(|load| load.key().variant.is_some()) {
            shared.storage.discard(looked_up.key());
        }
        saved
    }

    /// Into the store, and from there into memory.
    async fn save(self, shared: &Shared, load: Load) -> ChangeResult {
        let (load, mut looked_up) = if *load.key() == self.key {
            (load, None)
        } else {
            (lease(shared, load.fork(self.key.clone())).await, Some(load))
        };
        if let Some((names, new)) = &self.listing {
            let first = looked_up.take_if(|load| load.key().variant.is_none());
            let vouches = first.is_some();
            let list_load = match first {
                Some(load) => load,
                None => {
                    let key = self.key.with_variant(None);
                    lease(shared, shared.storage.engine().begin(key)).await
                }
            };
            let limit = shared.config.max_variants;
            let list = shared.storage.with_room(&self.key, names, *new, limit)?;
            let (list, terms) = list.into_entry(self.list_terms(vouches));
            // If another is writing the list, this variant is still found by the names in it.
            if list_load.can_keep() {
                let listed = outcome_of(list_load.save_uncounted(list, terms).await);
                if vouches {
                    listed?;
                }
            }
        }
        if let Some(looked_up) = looked_up {
            // This also replaces the response that the origin has overruled.
            vouch(looked_up, self.terms.tags.clone()).await?;
        }
        if !load.can_keep() {
            return Err(Reason::StoreUnavailable);
        }
        outcome_of(load.save(self.entry, self.terms, self.renewed).await)
    }

    /// A list has the response's tags if it `vouches` for it, or has to be erased with its user.
    fn list_terms(&self, vouches: bool) -> Terms {
        Terms {
            tags: if vouches || self.personal {
                self.terms.tags.clone()
            } else {
                Tags::NONE
            },
            memory_only: self.terms.memory_only,
            ..Terms::default()
        }
    }
}
