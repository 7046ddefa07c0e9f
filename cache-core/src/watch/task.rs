//! The task behind a watch.
//!
//! Invariant: the inbox is emptied before the cache is read, and what is read is stamped with the
//! inbox's count at that time. So a change is either seen by the read, or is news for the next.

use std::future::{Future, pending};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch::Receiver;
use tracing::Instrument;

use super::Watch;
use super::builder::Options;
use super::stream::Outbox;
use super::triggers::Conditions;
use super::watchers::{Inbox, News};
use crate::clock::{Time, before};
use crate::engine::{Claim, Engine, Woken};
use crate::life::{Phase, Standing};
use crate::outcome::{Lookup, Outcome};
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::read::{Duty, ErrorRules, joined};
use crate::tags::Epoch;

/// Any fresh value will do.
const ANY_AGE: Duration = Duration::MAX;

pub(super) struct Task<K, V, E> {
    engine: Arc<Engine<K, V>>,
    key: K,
    options: Options,
    id: usize,
    inbox: Arc<Inbox>,
    outbox: Arc<Mutex<Outbox<V, E>>>,
    conditions: Receiver<Conditions>,
    seen: Conditions,
    next_tick: Time,
}

impl<K: CacheKey, V: CacheValue, E: Send + 'static> Task<K, V, E> {
    pub(super) fn start<L, F>(
        engine: Arc<Engine<K, V>>,
        key: K,
        load: L,
        options: Options,
    ) -> Watch<V, E>
    where
        L: FnMut() -> F + Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        let inbox = Arc::new(Inbox::default());
        let conditions = options.triggers.subscribe();
        let seen = *conditions.borrow();
        let mut task = Self {
            id: engine
                .watchers
                .add(engine.address(&key).hash, Arc::clone(&inbox)),
            next_tick: engine.time.now().plus(options.interval),
            outbox: Outbox::new(None),
            engine,
            key,
            options,
            inbox,
            conditions,
            seen,
        };
        let cached = task.look();
        let is_fresh = cached
            .as_ref()
            .is_some_and(|found| found.outcome == Outcome::Hit);
        task.outbox = Outbox::new(cached.map(|found| (Ok(task.engine.counted(found)), 0)));
        Watch {
            inbox: Arc::clone(&task.inbox),
            outbox: Arc::clone(&task.outbox),
            task: Some(tokio::spawn(
                task.run(load, (!is_fresh).then_some(ANY_AGE))
                    .in_current_span(),
            )),
        }
    }

    /// `due` is the age from which the value has to be loaded, if it has to be now.
    async fn run<F>(mut self, mut load: impl FnMut() -> F, mut due: Option<Duration>)
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        loop {
            due = match due {
                Some(max_age) => self.reload(&mut load, max_age).await,
                None => self.idle().await,
            };
        }
    }

    /// What memory has that may be served.
    fn look(&self) -> Option<Lookup<V>> {
        let Self { engine, key, .. } = self;
        let tags = engine.own_tags(key).union(&engine.tags_of(key));
        engine.watchers.retag(self.id, tags);
        let held = engine.peek(&ByRef(key))?;
        (held.standing.phase <= Phase::StaleWhileRevalidate).then(|| held.served_as(Outcome::Stale))
    }

    fn show(&mut self, item: Result<Lookup<V>, E>, stamp: u64) {
        self.restart_interval();
        self.engine
            .record(item.as_ref().map_or(Outcome::Miss, |found| found.outcome));
        Outbox::post(&self.outbox, (item, stamp));
    }

    fn restart_interval(&mut self) {
        self.next_tick = self.engine.time.now().plus(self.options.interval);
    }

    fn take_news(&self) -> (News, u64) {
        let (news, stamp) = self.inbox.take();
        Outbox::purge(&self.outbox, stamp);
        (news, stamp)
    }

    async fn idle(&mut self) -> Option<Duration> {
        tokio::select! {
            biased;
            () = self.inbox.has(|news| news != News::default()) => self.on_news(),
            _ = self.conditions.changed() => self.on_conditions(),
            _ = before(self.engine.time.timer(self.next_tick), pending::<()>()) => {
                self.restart_interval();
                (!self.seen.hidden && !self.seen.offline).then_some(self.options.interval)
            }
        }
    }

    fn on_news(&mut self) -> Option<Duration> {
        let (_, stamp) = self.take_news();
        match self.look() {
            Some(found) if found.outcome == Outcome::Hit => self.show(Ok(found), stamp),
            _ => return self.options.on_invalidation.then_some(ANY_AGE),
        }
        None
    }

    fn on_conditions(&mut self) -> Option<Duration> {
        let now = *self.conditions.borrow_and_update();
        let focused = self.options.on_focus && now.focuses > self.seen.focuses;
        let reconnected = self.options.on_reconnect && now.reconnects > self.seen.reconnects;
        self.seen = now;
        let is_fresh = || {
            self.look()
                .is_some_and(|found| found.outcome == Outcome::Hit)
        };
        ((focused || reconnected) && !now.offline && !is_fresh()).then_some(ANY_AGE)
    }

    /// Loads and shows the value. If that was overtaken or hangs, it is due again.
    async fn reload<F>(
        &mut self,
        load: &mut impl FnMut() -> F,
        max_age: Duration,
    ) -> Option<Duration>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        let engine = Arc::clone(&self.engine);
        // A load that begins under a barrier may be refused, and would be repeated until it falls.
        let lowered = engine.watchers.barrier_lowered.notified();
        if engine.is_under_barrier() {
            lowered.await;
        }
        self.take_news();
        let began = Epoch::now();
        let takeover = Some(engine.policy.takeover_after).filter(|after| !after.is_zero());
        let timer = takeover.and_then(|after| engine.time.timer(engine.time.now().plus(after)));
        let fetched = tokio::select! {
            biased;
            () = self.inbox.has(|news| news.invalidated) => return Some(max_age),
            fetched = before(timer, fetch(&engine, &self.key, load, max_age)) => fetched,
        };
        let (news, stamp) = self.take_news();
        let Some(mut item) = fetched.filter(|_| !news.invalidated) else {
            return Some(max_age);
        };
        match (self.look(), &mut item) {
            // Memory may have moved on from the value that this load brought.
            (Some(newest), Ok(found)) if news.stored => found.value = newest.value,
            (Some(newest), Err(_)) if news.stored => item = Ok(newest),
            // A selection may have taken it before its tags were known here.
            (None, _) if news.stored && Epoch::now() != began => return Some(max_age),
            _ => {}
        }
        self.show(item, stamp);
        None
    }
}

impl<K, V, E> Drop for Task<K, V, E> {
    fn drop(&mut self) {
        self.engine.watchers.remove(self.id);
    }
}

/// A read that settles for no stale value, and for no fresh one of `max_age` or more.
async fn fetch<K: CacheKey, V: CacheValue, E: Send + 'static, F>(
    engine: &Arc<Engine<K, V>>,
    key: &K,
    load: &mut impl FnMut() -> F,
    max_age: Duration,
) -> Result<Lookup<V>, E>
where
    F: Future<Output = Result<V, E>> + Send + 'static,
{
    let usable = move |_: &V, standing: &Standing| {
        standing.phase.is_fresh() && standing.age < max_age
            || standing.error_covered && standing.phase <= Phase::StaleIfError
    };
    let mut _place_in_queue = None;
    loop {
        match engine.claim(&ByRef(key), usable) {
            Claim::Found(held) => return Ok(held.served_as(Outcome::StaleOnError)),
            Claim::Wait(waiter) => match waiter.wait().await {
                Woken::Loaded(value, age) => {
                    return Ok(Lookup::new(value, Outcome::Coalesced, age));
                }
                _ => _place_in_queue = Some(waiter),
            },
            Claim::Lead(own) => {
                let own = match own.ask_store(usable).await {
                    Ok(own) => own,
                    Err(found) => return Ok(found),
                };
                return joined(Duty::new(own).detach(ErrorRules::default(), load()).await);
            }
        }
    }
}
