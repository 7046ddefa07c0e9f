//! The task behind a watch.
//!
//! Invariant: the inbox is emptied before the cache is read, and what is read is stamped with the
//! inbox's count at that time. So a change is either seen by the read, or is news for the next.

use std::future::{Future, pending};
use std::sync::Arc;

use tokio::sync::watch::Receiver;
use tracing::Instrument;

use super::Watch;
use super::builder::Options;
use super::fetch::{Fetch, Want};
use super::stream::Outbox;
use super::triggers::Conditions;
use crate::clock::{Time, before};
use crate::engine::{Engine, Inbox, News};
use crate::life::Phase;
use crate::outcome::{Lookup, Outcome};
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::tags::Epoch;

pub(super) struct Task<K, V, E> {
    engine: Arc<Engine<K, V>>,
    key: K,
    options: Options<E>,
    id: usize,
    inbox: Arc<Inbox>,
    outbox: Arc<Outbox<V, E>>,
    conditions: Receiver<Conditions>,
    seen: Conditions,
    next_tick: Time,
}

impl<K: CacheKey, V: CacheValue, E: Send + 'static> Task<K, V, E> {
    pub(super) fn start<L, F>(
        engine: Arc<Engine<K, V>>,
        key: K,
        load: L,
        options: Options<E>,
    ) -> Watch<V, E>
    where
        L: FnMut() -> F + Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        let outbox = Arc::new(Outbox::new());
        let unread = Arc::clone(&outbox);
        let inbox = Arc::new(Inbox::new(move |invalidations| unread.purge(invalidations)));
        let conditions = options.triggers.subscribe();
        let seen = *conditions.borrow();
        let task = Self {
            id: engine
                .watchers
                .add(engine.address(&key).hash, Arc::clone(&inbox)),
            next_tick: engine.time.now().plus(options.interval),
            outbox,
            engine,
            key,
            options,
            inbox,
            conditions,
            seen,
        };
        task.engine
            .watchers
            .retag(task.id, task.engine.own_tags(&task.key));
        let cached = task.look();
        let is_fresh = cached
            .as_ref()
            .is_some_and(|found| found.outcome == Outcome::Hit);
        if let Some(found) = cached {
            task.outbox.post_cached(task.engine.counted(found));
        }
        Watch {
            outbox: Arc::clone(&task.outbox),
            task: Some(tokio::spawn(
                task.run(load, (!is_fresh).then_some(Want::FRESH))
                    .in_current_span(),
            )),
        }
    }

    async fn run<F>(mut self, mut load: impl FnMut() -> F, mut due: Option<Want>)
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        loop {
            due = match due {
                Some(want) => self.reload(&mut load, want).await,
                None => self.idle().await,
            };
        }
    }

    /// What memory has that may be served.
    fn look(&self) -> Option<Lookup<V>> {
        let began = Epoch::now();
        let held = self.engine.peek(&ByRef(&self.key))?;
        let servable = held.standing.phase <= Phase::StaleWhileRevalidate;
        (self.adopt(&held.value, began) && servable).then(|| held.served_as(Outcome::Stale))
    }

    /// Listens for the tags of `value`. `false` if a selection of them came too early to be heard.
    fn adopt(&self, value: &V, read_since: Epoch) -> bool {
        let tags = self.engine.tags_of(&self.key, value);
        self.engine.watchers.retag(self.id, tags.clone());
        let missed = self.engine.selected_since(read_since, &tags);
        if missed {
            self.inbox.post(News::INVALIDATED);
        }
        !missed
    }

    fn show(&mut self, item: Result<Lookup<V>, E>, stamp: u64) {
        self.restart_interval();
        self.engine
            .record(item.as_ref().map_or(Outcome::Miss, |found| found.outcome));
        self.outbox.post((item, stamp));
    }

    fn restart_interval(&mut self) {
        self.next_tick = self.engine.time.now().plus(self.options.interval);
    }

    async fn idle(&mut self) -> Option<Want> {
        tokio::select! {
            biased;
            () = self.inbox.has(|news| news.stored || news.outdates_shown()) => self.on_news(),
            _ = self.conditions.changed() => self.on_conditions(),
            _ = before(self.engine.time.timer(self.next_tick), pending::<()>()) => {
                self.restart_interval();
                (!self.seen.hidden && !self.seen.offline).then_some(Want::Younger(self.options.interval))
            }
        }
    }

    /// Only an invalidation reloads. If a stale arrival did, two watches would reload each other.
    fn on_news(&mut self) -> Option<Want> {
        let (news, stamp) = self.inbox.take();
        let is_current =
            |found: &Lookup<V>| found.outcome == Outcome::Hit || !news.outdates_shown();
        if let Some(found) = self.look().filter(is_current) {
            self.show(Ok(found), stamp);
            return None;
        }
        (news.outdates_shown() && self.options.on_invalidation)
            .then_some(Want::Replacement.after(news.doubt))
    }

    fn on_conditions(&mut self) -> Option<Want> {
        let now = *self.conditions.borrow_and_update();
        let focused = self.options.on_focus && now.focuses > self.seen.focuses;
        let reconnected = self.options.on_reconnect && now.reconnects > self.seen.reconnects;
        self.seen = now;
        let is_fresh = || {
            self.look()
                .is_some_and(|found| found.outcome == Outcome::Hit)
        };
        ((focused || reconnected) && !now.offline && !is_fresh()).then_some(Want::FRESH)
    }

    /// Loads and shows the value. If an invalidation overtook it, it is due again.
    async fn reload<F>(&mut self, load: &mut impl FnMut() -> F, want: Want) -> Option<Want>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        let engine = Arc::clone(&self.engine);
        // A load that begins under a barrier may be refused, and would be repeated until it falls.
        let lowered = engine.watchers.barrier_lowered.notified();
        if engine.is_under_barrier() {
            lowered.await;
        }
        let want = want.after(self.inbox.take().0.doubt);
        let began = Epoch::now();
        let stale_if = &self.options.stale_if;
        let fetch = Fetch {
            engine: &engine,
            key: &self.key,
            want,
            stale_if,
        };
        let mut item = tokio::select! {
            biased;
            () = self.inbox.has(News::outdates_load) => return Some(want),
            item = fetch.run(load) => item,
        };
        let (news, stamp) = self.inbox.take();
        if news.outdates_load()
            || item
                .as_ref()
                .is_ok_and(|found| !self.adopt(&found.value, began))
        {
            return Some(want.after(news.doubt));
        }
        // Memory may have moved on from what this load brought.
        match (news.stored.then(|| self.look()).flatten(), &mut item) {
            (Some(newest), Ok(found)) => found.value = newest.value,
            (Some(newest), Err(_)) => item = Ok(newest),
            (None, _) => {}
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
