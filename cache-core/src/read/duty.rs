//! Calling the loader, in the reader's task or in one of its own.

use std::future::Future;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinError, JoinHandle};
use tracing::{Instrument, Span};

use super::{ErrorRules, Loaded};
use crate::clock::{Time, before};
use crate::engine::{Consulted, Load};
use crate::error::StoreError;
use crate::life::{Phase, Standing};
use crate::outcome::{Lookup, Outcome};
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::redact::Redacted;

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A read's duty to load. Dropping it lets a waiter take over.
#[derive(Debug)]
pub struct Duty<K, V> {
    /// Boxed, since every future on the way to the loader would hold a copy.
    pub(super) load: Box<Load<K, V>>,
}

impl<K: CacheKey, V: CacheValue> Duty<K, V> {
    #[inline]
    pub(crate) fn new(load: Load<K, V>) -> Self {
        Self {
            load: Box::new(load),
        }
    }

    /// Loads in this task, and counts the read.
    #[inline]
    pub fn run<E, F>(
        self,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        loader: impl FnOnce() -> F,
    ) -> impl Future<Output = Result<Lookup<V>, E>>
    where
        F: Future<Output = Result<V, E>>,
    {
        self.perform(rules, true, |_| loader(), Loaded::from_result)
    }

    /// Loads in a task of its own, and counts the read. A stale value that may be served is served
    /// at once. `loader` is called in this task, and only if the future will probably be needed.
    pub fn spawn<E, F>(
        self,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool + Send + 'static>,
        loader: impl FnOnce() -> F,
    ) -> impl Future<Output = Result<Lookup<V>, E>>
    where
        E: Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        Box::pin(self.spawn_and_wait(rules, loader))
    }

    async fn spawn_and_wait<E, F>(
        self,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool + Send + 'static>,
        loader: impl FnOnce() -> F,
    ) -> Result<Lookup<V>, E>
    where
        E: Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        let mut load = *self.load;
        let engine = Arc::clone(load.engine());
        let patience = engine.soft_deadline();
        let stale = loop {
            let previous = load.has_previous.then(|| load.previous()).flatten();
            let phase = previous
                .as_ref()
                .map_or(Phase::Kept, |held| held.standing.phase);
            if phase <= Phase::StaleWhileRevalidate {
                break previous;
            }
            // The soft timeout has to cover the wait for another process's lease too.
            if phase == Phase::StaleIfError && patience != Time::NEVER || !load.must_consult() {
                break None;
            }
            load = match Box::pin(load.consult(is_fresh)).await {
                Consulted::Found(held) => return Ok(engine.counted(held.store_hit())),
                Consulted::Restored(load) | Consulted::Lead(load) => load,
            };
        };
        let key = (patience != Time::NEVER).then(|| load.key().clone());
        let mut task = Self::new(load).detach(rules, loader());
        if let Some(held) = stale {
            return Ok(engine.serve(held, Outcome::Stale));
        }

        let mut timer = engine.time.timer(patience);
        let result = loop {
            if let Some(result) = before(timer.take(), &mut task).await {
                break joined(result);
            }
            let meanwhile = |key: &K| engine.serve_meanwhile(&ByRef(key), Phase::StaleIfError);
            if let Some(found) = key.as_ref().and_then(meanwhile) {
                return Ok(found);
            }
        };
        engine.record(result.as_ref().map_or(Outcome::Miss, |found| found.outcome));
        result
    }

    /// The task does not count the read, which may be answered otherwise.
    pub(crate) fn detach<E: Send + 'static>(
        self,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool + Send + 'static>,
        future: impl Future<Output = Result<V, E>> + Send + 'static,
    ) -> JoinHandle<Result<Lookup<V>, E>> {
        let work = self.perform(rules, false, |_| future, Loaded::from_result);
        tokio::spawn(work.in_current_span())
    }

    /// This is on the stack once for each level of a recursive loader, so it does little itself.
    pub(super) async fn perform<E, F: Future>(
        mut self,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        counts_read: bool,
        loader: impl FnOnce(&mut Load<K, V>) -> F,
        interpret: impl FnOnce(F::Output) -> Result<Loaded<V>, E>,
    ) -> Result<Lookup<V>, E> {
        if self.load.must_consult() {
            self = match self.ask_store(counts_read).await {
                Ok(duty) => duty,
                Err(found) => return Ok(found),
            };
        }
        let span = span_of(&self.load);
        let loaded = match interpret(loader(&mut self.load).instrument(span).await) {
            Ok(loaded) => loaded,
            Err(error) => return self.fail(error, rules, counts_read),
        };
        let (found, saving) = self.succeed(loaded, counts_read);
        if let Some(saving) = saving {
            // A failure has been counted and logged, and the reader has its value.
            saving.await.ok();
        }
        Ok(found)
    }

    fn ask_store(self, counts_read: bool) -> Boxed<Result<Self, Lookup<V>>> {
        let engine = Arc::clone(self.load.engine());
        Box::pin(async move {
            let asked = self.load.ask_store(is_fresh).await.map(Self::new);
            if asked.is_err() && counts_read {
                engine.record(Outcome::StoreHit);
            }
            asked
        })
    }

    /// Also gives what is left to do, in a cache with a store.
    fn succeed(
        self,
        loaded: Loaded<V>,
        counts_read: bool,
    ) -> (Lookup<V>, Option<Boxed<Result<bool, StoreError>>>) {
        let (Loaded { value, renewed }, load) = (loaded, self.load);
        let engine = load.engine();
        let allowance = engine.policy.allow(load.key(), &value);
        let outcome = if renewed {
            Outcome::Revalidated
        } else {
            Outcome::Miss
        };
        if counts_read {
            engine.record(outcome);
        }
        let found = Lookup::new(value.clone(), outcome, Duration::ZERO);
        if engine.has_store() {
            return (
                found,
                Some(Box::pin(
                    load.finish_through_store(value, allowance, renewed),
                )),
            );
        }
        load.finish(value, allowance, renewed);
        (found, None)
    }

    fn fail<E>(
        self,
        error: E,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        counts_read: bool,
    ) -> Result<Lookup<V>, E> {
        let engine = Arc::clone(self.load.engine());
        let shared = rules.sharing.map(|sharing| (sharing.offer)(&error));
        let cover = self.load.fail_sharing((rules.stale_if)(&error), shared);
        let found = cover.map(|held| held.served_as(Outcome::StaleOnError));
        if counts_read {
            engine.record(found.as_ref().map_or(Outcome::Miss, |found| found.outcome));
        }
        found.ok_or(error)
    }
}

pub(super) fn is_fresh<V>(_: &V, standing: &Standing) -> bool {
    standing.phase == Phase::Fresh
}

/// The result of a detached load. Its panic goes on in the reader that started it.
pub(crate) fn joined<T>(result: Result<T, JoinError>) -> T {
    result.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(_) => panic!("the runtime shut down during a detached load"),
    })
}

#[inline]
fn span_of<K: CacheKey, V: CacheValue>(load: &Load<K, V>) -> Span {
    tracing::debug_span!("cache_load", cache = &*load.engine().name, key = %Redacted(load.key()))
}
