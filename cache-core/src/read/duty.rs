//! Calling the loader, in the reader's task or in one of its own.

use std::future::Future;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinError;
use tracing::{Instrument, Span};

use super::{ErrorRules, Loaded};
use crate::clock::{Time, before};
use crate::engine::{Consulted, Held, Load};
use crate::life::{Phase, Standing};
use crate::outcome::{Lookup, Outcome};
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::redact::Redacted;

/// A read's duty to load. Dropping it lets a waiter take over.
#[derive(Debug)]
pub struct Duty<K, V> {
    pub(super) load: Load<K, V>,
}

impl<K: CacheKey, V: CacheValue> Duty<K, V> {
    #[inline]
    pub(crate) fn new(load: Load<K, V>) -> Self {
        Self { load }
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
        self.perform(rules, true, |_| loader(), Loaded::new)
    }

    /// Loads in a task of its own, and counts the read. A stale value that may be served is served
    /// at once. `loader` is called in this task, and only if the future will probably be needed.
    pub async fn spawn<E, F>(
        self,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool + Send + 'static>,
        loader: impl FnOnce() -> F,
    ) -> Result<Lookup<V>, E>
    where
        E: Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        let mut load = self.load;
        let engine = Arc::clone(load.engine());
        let patience = engine.soft_deadline();
        let servable = |held: &Held<V>| held.standing.phase <= Phase::StaleWhileRevalidate;
        let stale = loop {
            let stale = load
                .has_previous
                .then(|| load.previous())
                .flatten()
                .filter(servable);
            if stale.is_some() || !load.must_consult() {
                break stale;
            }
            load = match Box::pin(load.consult(is_fresh)).await {
                Consulted::Found(held) => return Ok(engine.counted(held.store_hit())),
                Consulted::Restored(load) | Consulted::Lead(load) => load,
            };
        };
        let key = (patience != Time::NEVER).then(|| load.key().clone());
        let mut task = {
            let future = loader();
            let work = Self::new(load).perform(rules, false, |_| future, Loaded::new);
            tokio::spawn(work.in_current_span())
        };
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

    /// A detached load does not count the read, which may have been answered otherwise.
    pub(crate) async fn perform<T, E, F>(
        self,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        counts_read: bool,
        loader: impl FnOnce(&mut Load<K, V>) -> F,
        into_loaded: impl FnOnce(T) -> Loaded<V>,
    ) -> Result<Lookup<V>, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut load = self.load;
        let counter = counts_read.then(|| Arc::clone(load.engine()));
        let count = |outcome: Outcome| counter.iter().for_each(|engine| engine.record(outcome));
        if load.must_consult() {
            load = match load.ask_store(is_fresh).await {
                Ok(load) => load,
                Err(found) => {
                    count(found.outcome);
                    return Ok(found);
                }
            };
        }
        let span = span_of(&load);
        let Loaded { value, renewed } = match loader(&mut load).instrument(span).await {
            Ok(loaded) => into_loaded(loaded),
            Err(error) => {
                let shared = rules.sharing.map(|sharing| (sharing.offer)(&error));
                let cover = load.fail_sharing((rules.stale_if)(&error), shared);
                let found = cover.map(|held| held.served_as(Outcome::StaleOnError));
                count(found.as_ref().map_or(Outcome::Miss, |found| found.outcome));
                return found.ok_or(error);
            }
        };
        let terms = load.engine().policy.terms(load.key(), &value);
        load.save(value.clone(), terms, renewed).await;
        let outcome = if renewed {
            Outcome::Revalidated
        } else {
            Outcome::Miss
        };
        count(outcome);
        Ok(Lookup::new(value, outcome, Duration::ZERO))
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
