//! Calling a loader, in the reader's task or in one of its own.

use std::any::TypeId;
use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::{Level, Span};

use super::Load;
use super::in_load::InLoad;
use super::loader::Loader;
use crate::clock::before;
use crate::drive::driver::Driver;
use crate::drive::engine::{AnswerOrLoad, Candidate};
use crate::drive::reader::KeyReader;
use crate::drive::{Boxed, Engine, ErrorRules, Loaded, Sharing, Turn};
use crate::local::SharedError;
use crate::local::dependencies::Scope;
use crate::protocol::{Event, Stated, Step};
use crate::query::{CacheKey, CacheValue};
use crate::redact::Redacted;
use crate::stats::{Lookup, Outcome};
use crate::sync::{JoinError, JoinHandle};

impl<K: CacheKey, V: CacheValue> Load<K, V> {
    /// Loads in this task, and counts the read.
    #[inline]
    pub fn run<E, F>(
        self: Box<Self>,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        loader: impl FnOnce() -> F,
    ) -> impl Future<Output = Result<Lookup<V>, E>>
    where
        F: Future<Output = Result<V, E>>,
    {
        self.run_with(rules, loader, Loaded::from_result)
    }

    /// [`run`](Self::run) for a loader whose output `split` makes into a `Result`. An `async` block
    /// that did so would count against the compiler's recursion limit in nested functions.
    #[inline]
    pub fn run_and_split<E, F: Future>(
        self: Box<Self>,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        loader: impl FnOnce() -> F,
        split: impl FnOnce(F::Output) -> Result<V, E>,
    ) -> impl Future<Output = Result<Lookup<V>, E>> {
        self.run_with(rules, loader, |output| split(output).map(Loaded::new))
    }

    /// Loads in a task of its own, and counts the read. A stale value that may be served is served
    /// at once. `loader` is called in this task, and only if the future will probably be needed.
    pub fn spawn<E, F>(
        self: Box<Self>,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool + Send + 'static>,
        loader: impl FnOnce() -> F,
    ) -> impl Future<Output = Result<Lookup<V>, E>>
    where
        E: Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        Box::pin(async move {
            let (engine, sharing) = (Arc::clone(self.engine()), rules.sharing);
            let mut reader =
                KeyReader::plain(self.key.clone(), &self.read, Sharing::error_type(sharing));
            let mut driver = Driver::resume(&engine, self);
            let mut task = match driver.run(&mut reader).await {
                Turn::Refresh(outcome, found, load) => {
                    load.detach(rules, loader);
                    return counted(&engine, Ok(found.into_lookup(outcome)));
                }
                turn => match engine.answer(turn, true) {
                    Break(answer) => return Sharing::take(sharing, answer),
                    Continue(load) => load.detach(rules, loader),
                },
            };
            while let Step::Detach { until } = driver.step {
                let timer = engine.local.time.timer(until);
                if let Some(result) = before(timer, &mut task).await {
                    return counted(&engine, joined(result));
                }
                driver.look_for(&mut reader);
                if let Some(found) = driver.turn().into_lookup() {
                    return counted(&engine, Ok(found));
                }
            }
            counted(&engine, joined(task.await))
        })
    }

    /// The task does not count the read, which may be answered otherwise.
    pub(crate) fn detach<E: Send + 'static, F>(
        mut self: Box<Self>,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool + Send + 'static>,
        loader: impl FnOnce() -> F,
    ) -> JoinHandle<Result<Lookup<V>, E>>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        self.counts_read = false;
        let (future, engine) = (self.scope().run(loader), Arc::clone(self.engine()));
        let work = self.run_with(rules, || future, Loaded::from_result);
        engine.registry.spawn(work)
    }

    /// This is on the stack once for each level of a recursive loader, and is compiled once for each
    /// loader, so it does little itself.
    pub(crate) async fn run_with<E, F: Future>(
        mut self: Box<Self>,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        loader: impl Loader<K, V, Future = F>,
        interpret: impl FnOnce(F::Output) -> Result<Loaded<V>, E>,
    ) -> Result<Lookup<V>, E> {
        if !self.calls_origin_next() {
            self = match self.ask_store(Sharing::error_type(rules.sharing)).await {
                Break(answer) => return Sharing::take(rules.sharing, answer),
                Continue(load) => load,
            };
        }
        let output = {
            // The wrapper borrows the future. Each type that held it would count against the
            // compiler's recursion limit once for every level of nested reads.
            let future = pin!(loader.call(&mut self));
            let (scope, span) = self.scope_and_span();
            InLoad {
                scope,
                span,
                future,
            }
            .await
        };
        let saving = match self.conclude(rules, interpret(output)) {
            Break(answer) => return answer,
            Continue(saving) => saving,
        };
        Ok(saving.await)
    }

    #[inline]
    fn scope_and_span(&mut self) -> (&mut Scope, Span) {
        let (cache, key) = (self.engine().name(), Redacted(&self.key));
        // With tracing's `log` feature, even a disabled span would be a tenth of a miss.
        let span = match LevelFilter::current() >= Level::DEBUG {
            true => tracing::debug_span!("cache_load", cache, %key),
            false => Span::none(),
        };
        (&mut self.scope, span)
    }

    /// Ends the load. In a cache with a store, the future does.
    #[inline]
    fn conclude<E>(
        self: Box<Self>,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        result: Result<Loaded<V>, E>,
    ) -> ControlFlow<Result<Lookup<V>, E>, Boxed<'static, Lookup<V>>> {
        match result {
            Ok(loaded) => self.succeed(loaded).map_break(Ok),
            Err(error) => Break(self.fail_with(rules, error)),
        }
    }

    fn fail_with<E>(
        self: Box<Self>,
        rules: ErrorRules<E, impl FnOnce(&E) -> bool>,
        error: E,
    ) -> Result<Lookup<V>, E> {
        let shared = rules.sharing.map(|sharing| (sharing.offer)(&error));
        let covered = (rules.stale_if)(&error);
        self.fail_read(covered, shared).ok_or(error)
    }

    #[inline]
    fn calls_origin_next(&mut self) -> bool {
        if let Step::Begin { .. } = self.step {
            self.step = self.read.on(Event::Done, self.in_flight.started);
        }
        self.step == Step::CallOrigin
    }

    fn ask_store(
        self: Box<Self>,
        error_type: Option<TypeId>,
    ) -> Boxed<'static, AnswerOrLoad<K, V>> {
        let mut reader = KeyReader::plain(self.key.clone(), &self.read, error_type);
        Box::pin(async move {
            let (engine, counts_read) = (Arc::clone(self.engine()), self.counts_read);
            let mut load = engine.answer(self.resume(&mut reader).await, counts_read)?;
            load.counts_read = counts_read;
            Continue(load)
        })
    }

    /// Tells the protocol of the origin's value, and counts the read.
    #[inline(always)]
    pub(crate) fn accept(&mut self, value: &V, stated: &Stated) -> (Outcome, Candidate) {
        let revalidated = stated.revalidated;
        let loaded = Event::Loaded { revalidated };
        let Step::Commit(outcome) = self.read.on(loaded, self.in_flight.started) else {
            unreachable!("a value from the origin is committed");
        };
        if self.counts_read {
            self.engine().record(outcome);
        }
        (outcome, self.own_candidate(value, stated))
    }

    /// Commits the origin's value. In a cache with a store, the future does.
    fn succeed(
        mut self: Box<Self>,
        Loaded { value, stated }: Loaded<V>,
    ) -> ControlFlow<Lookup<V>, Boxed<'static, Lookup<V>>> {
        if self.is_check()
            && let Some(answer_check) = self.engine().steps.answer_check
        {
            self = match answer_check(self, &value) {
                Break(answer) => return answer,
                Continue(load) => load,
            };
        }
        let (outcome, candidate) = self.accept(&value, &stated);
        let Some(save) = self
            .engine()
            .steps
            .save
            .filter(|_| self.engine().has_store())
        else {
            self.end_with(&value, candidate);
            return Break(Lookup::new(value, outcome, Duration::ZERO));
        };
        let saving = save(self, value, candidate);
        Continue(Box::pin(async move {
            Lookup::new(saving.await, outcome, Duration::ZERO)
        }))
    }

    /// Fails the load, and gives the value that answers its read in place of the error.
    pub(crate) fn fail_read(
        self: Box<Self>,
        covered: bool,
        shared: Option<SharedError>,
    ) -> Option<Lookup<V>> {
        let fallback = self.fallback(
            &KeyReader::plain(self.key.clone(), &self.read, None),
            covered,
        );
        let found = fallback.map(|(outcome, found)| found.into_lookup(outcome));
        if self.counts_read {
            let failed = self.engine().outcome_of_own_call();
            (self.engine()).record(found.as_ref().map_or(failed, |found| found.outcome));
        }
        self.fail(covered, shared);
        found
    }
}

pub(crate) fn counted<K, V, E>(
    engine: &Engine<K, V>,
    answer: Result<Lookup<V>, E>,
) -> Result<Lookup<V>, E> {
    let failed = |_| engine.outcome_of_own_call();
    engine.record(answer.as_ref().map_or_else(failed, |found| found.outcome));
    answer
}

/// The result of a task. Its panic goes on in the caller that started it.
pub(crate) fn joined<T>(result: Result<T, JoinError>) -> T {
    result.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(_) => panic!("the runtime shut down during a detached load or write"),
    })
}
