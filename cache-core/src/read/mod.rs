//! A read that loads on a miss: the policy of stale windows and errors, on top of the engine.
//!
//! After [`Engine::hit`] has found nothing, [`Engine::turn`] waits until the read is answered or has
//! the [`Duty`] to load. No `E` is held across an `await`, so it need not be `Send`.

mod duty;
mod entry;
mod errors;
mod many;
mod revalidate;

use std::sync::Arc;

pub use self::duty::Duty;
pub(crate) use self::duty::joined;
pub use self::entry::Entry;
pub use self::errors::{ErrorRules, Sharing};
pub use self::many::Entries;
pub use self::revalidate::{Loaded, Previous};
use crate::clock::Time;
use crate::engine::{Claim, Engine, Held, Load, Waiter, Woken};
use crate::life::{Phase, Standing};
use crate::outcome::{Lookup, Outcome};
use crate::query::{CacheKey, CacheValue, Query};
use crate::tags::Tags;

/// What a read's wait came to.
#[derive(Debug)]
pub enum Turn<K, V, E> {
    /// It is answered, and counted.
    Done(Result<Lookup<V>, E>),
    /// It has to load.
    Load(Duty<K, V>),
}

/// How a value may be served without this reader loading, if it may.
pub(crate) fn serve_as(standing: &Standing) -> Option<Outcome> {
    let in_hand = standing.loading || standing.backing_off;
    match standing.phase {
        Phase::Fresh => Some(Outcome::Hit),
        Phase::RefreshDue if in_hand => Some(Outcome::Hit),
        Phase::StaleWhileRevalidate if in_hand => Some(Outcome::Stale),
        Phase::StaleIfError if standing.error_covered => Some(Outcome::StaleOnError),
        _ => None,
    }
}

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// The slow path of a read. `tags` is called only if it has to load.
    #[inline]
    pub async fn turn<E>(
        self: &Arc<Self>,
        query: &impl Query<K>,
        tags: impl FnOnce() -> Tags,
        sharing: Option<Sharing<E>>,
    ) -> Turn<K, V, E> {
        let waiter = match self.take_part(query) {
            Ok(turn) => return turn.tagged(tags),
            Err(waiter) => waiter,
        };
        // Boxed, so that the futures of readers that never wait stay small.
        Box::pin(self.wait(query, waiter, sharing))
            .await
            .tagged(tags)
    }

    #[inline]
    fn take_part<E>(
        self: &Arc<Self>,
        query: &impl Query<K>,
    ) -> Result<Turn<K, V, E>, Waiter<K, V>> {
        match self.claim(query, |_, standing| serve_as(standing).is_some()) {
            Claim::Found(held) => Ok(Turn::Done(Ok(self.serve_found(held)))),
            Claim::Lead(load) => Ok(Turn::Load(Duty::new(load))),
            Claim::Wait(waiter) => Err(waiter),
        }
    }

    async fn wait<E>(
        self: &Arc<Self>,
        query: &impl Query<K>,
        mut waiter: Waiter<K, V>,
        sharing: Option<Sharing<E>>,
    ) -> Turn<K, V, E> {
        let (mut patience, began) = (self.soft_deadline(), waiter.joined);
        loop {
            match waiter.wait_until(patience).await {
                Woken::Loaded(value, age) => {
                    return Turn::Done(Ok(self.counted(Lookup::new(
                        value,
                        Outcome::Coalesced,
                        age,
                    ))));
                }
                Woken::Failed(shared) => {
                    if let Some(error) = sharing.and_then(|sharing| (sharing.take)(&shared)) {
                        self.record(Outcome::Coalesced);
                        return Turn::Done(Err(error));
                    }
                }
                Woken::Absent | Woken::Released | Woken::Retry => {}
            }
            if self.time.now() >= patience {
                patience = Time::NEVER;
                if let Some(found) = self.serve_meanwhile(query, Phase::StaleIfError) {
                    return Turn::Done(Ok(found));
                }
            }
            waiter = match self.take_part(query) {
                Ok(turn) => return turn,
                Err(next) => next.for_read_since(began),
            };
        }
    }

    /// When a read that starts waiting now will settle for a stale value.
    fn soft_deadline(&self) -> Time {
        let timeout = self.policy.soft_timeout;
        timeout.map_or(Time::NEVER, |timeout| self.time.now().plus(timeout))
    }

    /// Serves the value in memory, if it is no later than `phase`, while a load goes on.
    fn serve_meanwhile(&self, query: &impl Query<K>, phase: Phase) -> Option<Lookup<V>> {
        let held = self
            .peek(query)
            .filter(|held| held.standing.phase <= phase)?;
        Some(self.serve(held, Outcome::Stale))
    }

    /// Serves a value that [`serve_as`] accepted.
    pub(crate) fn serve_found(&self, held: Held<V>) -> Lookup<V> {
        let outcome = serve_as(&held.standing).unwrap_or(Outcome::Stale);
        self.serve(held, outcome)
    }

    fn serve(&self, held: Held<V>, if_stale: Outcome) -> Lookup<V> {
        self.counted(held.served_as(if_stale))
    }

    pub(crate) fn counted(&self, found: Lookup<V>) -> Lookup<V> {
        self.record(found.outcome);
        found
    }
}

impl<K: CacheKey, V: CacheValue, E> Turn<K, V, E> {
    #[inline]
    fn tagged(mut self, tags: impl FnOnce() -> Tags) -> Self {
        if let Self::Load(Duty { load }) = &mut self {
            Load::tag(load, tags());
        }
        self
    }
}
