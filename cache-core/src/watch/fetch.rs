//! A watch's read.

use std::future::{Future, pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::clock::{Time, before};
use crate::engine::{Claim, Engine, Load, Woken};
use crate::group::Doubt;
use crate::life::{Phase, Standing};
use crate::outcome::{Lookup, Outcome};
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::read::{Duty, ErrorRules, joined};
use crate::tags::Epoch;

/// What a watch will take, sooner than call the origin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Want {
    /// A fresh value, younger than this.
    Younger(Duration),
    /// Whatever another process has just put in the store. If only a fresh value would do, two
    /// watches of one that is born stale would reload each other for ever.
    Replacement,
}

impl Want {
    pub(super) const FRESH: Self = Self::Younger(Duration::MAX);

    /// What is wanted once this has come into doubt as well.
    pub(super) fn after(self, doubt: Doubt) -> Self {
        match (self, doubt) {
            (Self::Replacement, Doubt::AnyStale) => Self::FRESH,
            _ => self,
        }
    }
}

pub(super) struct Fetch<'a, K, V, E> {
    pub(super) engine: &'a Arc<Engine<K, V>>,
    pub(super) key: &'a K,
    pub(super) want: Want,
    pub(super) stale_if: &'a Arc<dyn Fn(&E) -> bool + Send + Sync>,
}

impl<K: CacheKey, V: CacheValue, E: Send + 'static> Fetch<'_, K, V, E> {
    /// A watch has no other waiter to take over from its hung load, so it does that itself. The
    /// first of its loads to end gives the answer.
    pub(super) async fn run<F>(self, mut load: impl FnMut() -> F) -> Result<Lookup<V>, E>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        if let Some(found) = self.replacement().await {
            return Ok(found);
        }
        let time = &self.engine.time;
        let mut running = Vec::new();
        let mut takeover = None;
        loop {
            let next = async {
                if let Some(deadline) = takeover {
                    before(time.timer(deadline), pending::<()>()).await;
                }
                self.lead().await
            };
            let own = tokio::select! {
                biased;
                result = first_of(&mut running) => return result,
                led = next => match led {
                    Ok(own) => own,
                    Err(found) => return Ok(found),
                },
            };
            let stale_if = Arc::clone(self.stale_if);
            let rules = ErrorRules {
                sharing: None,
                stale_if: move |error: &E| stale_if(error),
            };
            takeover = Some(match self.engine.policy.takeover_after {
                Duration::ZERO => Time::NEVER,
                patience => time.now().plus(patience),
            });
            running.push(Duty::new(own).detach(rules, load()));
        }
    }

    /// Apart from any flight, since readers that joined it could not use a stale value.
    async fn replacement(&self) -> Option<Lookup<V>> {
        if self.want != Want::Replacement {
            return None;
        }
        let held = self
            .engine
            .read_store(self.key.clone(), |_, _| true)
            .await?;
        Some(match held.standing.phase.is_fresh() {
            true => held.store_hit(),
            false => held.served_as(Outcome::Stale),
        })
    }

    /// The load to run, or else the answer.
    async fn lead(&self) -> Result<Load<K, V>, Lookup<V>> {
        let max_age = match self.want {
            Want::Younger(max_age) => max_age,
            Want::Replacement => Duration::MAX,
        };
        let usable = move |_: &V, standing: &Standing| {
            standing.phase.is_fresh() && standing.age < max_age
                || standing.error_covered && standing.phase <= Phase::StaleIfError
        };
        let (began, mut place_in_queue) = (Epoch::now(), None);
        loop {
            match self.engine.claim(&ByRef(self.key), usable) {
                Claim::Found(held) => return Err(held.served_as(Outcome::StaleOnError)),
                Claim::Lead(own) => return own.ask_store(usable).await,
                Claim::Wait(waiter) => {
                    let waiter = place_in_queue.insert(waiter.for_read_since(began));
                    if let Woken::Loaded(value, age) = waiter.wait().await {
                        return Err(Lookup::new(value, Outcome::Coalesced, age));
                    }
                }
            }
        }
    }
}

async fn first_of<T>(tasks: &mut [JoinHandle<T>]) -> T {
    poll_fn(|cx| {
        let mut polls = tasks.iter_mut().map(|task| Pin::new(task).poll(cx));
        polls
            .find(Poll::is_ready)
            .unwrap_or(Poll::Pending)
            .map(joined)
    })
    .await
}
