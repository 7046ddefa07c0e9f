//! Carries out the steps of one read, until it is answered or has to call the origin.

mod look;
mod store;
mod waiter;

use std::sync::Arc;

use self::waiter::Waiter;
use super::reader::seen_by;
use super::{Cached, Engine, Load, Reader, Turn};
use crate::clock::{Span, Time};
use crate::local::dependencies::{Dependent, Provenance, note_read};
use crate::local::{Ending, Epoch, SharedError, Tags};
use crate::protocol::{Event, Read, Refresh, Step, Wake};
use crate::query::{ByRef, CacheKey, CacheValue};

pub(super) struct Driver<'a, K, V> {
    engine: &'a Arc<Engine<K, V>>,
    pub(super) read: Read,
    /// What to do next.
    pub(super) step: Step,
    /// Whether a leader's "there is no value" answers this read.
    pub(super) takes_absence: bool,
    /// An answer is withheld from this read if an invalidation had outdated it by then.
    began: Epoch,
    pub(super) load: Option<Box<Load<K, V>>>,
    /// Those of a load that was given up, for the next one.
    tags: Tags,
    waiter: Option<Waiter<'a, K, V>>,
    found: Option<Cached<V>>,
    error: Option<SharedError>,
    /// The store's last record, which this read could not use.
    rejected: Option<u64>,
    /// The tracked load that this read is part of.
    pub(super) outer: Option<Arc<Dependent>>,
}

impl<'a, K: CacheKey, V: CacheValue> Driver<'a, K, V> {
    #[inline(always)]
    pub(super) fn new(engine: &'a Arc<Engine<K, V>>, refresh: Refresh) -> Self {
        let is_enabled = engine.is_enabled();
        if !is_enabled && engine.has_store() {
            engine.record_unreported();
        }
        let mut read = Read::new(engine.has_store() && is_enabled, refresh);
        read.options.bypasses = !is_enabled;
        Self {
            engine,
            read,
            step: Step::Look,
            takes_absence: false,
            began: Epoch::now(),
            load: None,
            tags: Tags::NONE,
            waiter: None,
            found: None,
            error: None,
            rejected: None,
            outer: note_read(Arc::clone),
        }
    }

    /// Makes the read verify the value that it finds.
    pub(super) fn check(&mut self) {
        let options = &mut self.read.options;
        options.checks = true;
        // A test is to learn the result before it ends.
        if options.refresh == Refresh::Background && self.engine.registry.mismatched.get().is_some()
        {
            options.refresh = Refresh::Inline;
        }
    }

    /// Goes on with the read that `load` belongs to.
    pub(super) fn resume(engine: &'a Arc<Engine<K, V>>, load: Box<Load<K, V>>) -> Self {
        let mut driver = Self::new(engine, Refresh::Inline);
        driver.outer.clone_from(&load.in_flight.outer);
        (driver.read, driver.step, driver.load) = (load.read, load.step, Some(load));
        driver
    }

    pub(super) async fn run(&mut self, reader: &mut impl Reader<K, V>) -> Turn<K, V> {
        self.run_until(reader, |_| false).await;
        self.turn()
    }

    /// Stops before a step that `pauses`, or one that is the caller's to carry out.
    pub(super) async fn run_until(
        &mut self,
        reader: &mut impl Reader<K, V>,
        pauses: fn(Step) -> bool,
    ) {
        while !pauses(self.step) {
            match self.step {
                Step::Look | Step::Recheck => self.look_for(reader),
                Step::Wait { until } => {
                    let wake = self.wait(reader, until).await;
                    self.on(Event::Woken(wake));
                }
                Step::Begin { .. } => self.on(Event::Done),
                Step::ReadStore | Step::AskStore | Step::AwaitLease { .. } => {
                    let visit_store = self
                        .engine
                        .steps
                        .visit_store
                        .expect("the cache has a store");
                    let visit = visit_store(self).await;
                    self.take(reader, visit);
                }
                _ => return,
            }
        }
    }

    /// Hands over what the read has come to. It has a load if it was paused at [`Step::Begin`].
    pub(super) fn turn(&mut self) -> Turn<K, V> {
        self.leave_queue();
        let mut load = self.load.take();
        if let Some(load) = &mut load {
            (load.read, load.step) = self.read.hand_over(self.step);
        }
        match (self.step, self.found.take(), load) {
            (Step::ServeAndRefresh(how), Some(found), Some(mut load)) => {
                load.in_flight.outer = None;
                load.count_as_task();
                Turn::Refresh(how, found, load)
            }
            (Step::Serve(how), Some(found), _) => Turn::Served(how, found),
            (step, _, Some(load)) if step != Step::GiveUp => Turn::Load(load),
            _ => self.error.take().map_or(Turn::Absent, Turn::Failed),
        }
    }

    /// If this read was woken to lead, another is woken in its place.
    pub(super) fn leave_queue(&mut self) {
        self.waiter = None;
    }

    pub(super) fn look_for(&mut self, reader: &mut impl Reader<K, V>) {
        if self.step == Step::Look {
            if let Some(load) = self.load.take() {
                self.tags = load.tags_without_key();
            }
            // A load that is under way began before this read.
            self.read.options.shares = reader.prepare() && self.read.options.max_age > Span::ZERO;
        }
        let (query, reader) = (ByRef(reader.key()), &*reader);
        let miss = self.engine.local.miss(&query, true);
        self.look(&query, miss, |value, age| seen_by(reader, value, age));
    }

    fn on(&mut self, event: Event) {
        self.step = self.read.on(event, self.engine.now());
    }

    async fn wait(&mut self, reader: &mut impl Reader<K, V>, until: Time) -> Wake {
        let waiter = self.waiter.as_ref().expect("a look has joined the queue");
        let (began, began_at) = (self.began, self.read.began);
        let may_take = |answer: &Provenance| {
            began < answer.overlap.withheld_from && !waiter.is_too_late_for(answer, began_at)
        };
        let answer = match waiter.wait(&self.engine.local.time, until).await {
            Some(Ending::Answered(value, answer)) if may_take(answer) => {
                self.found = value.clone().map(|(value, lifetime, committed)| {
                    let freshness = self.engine.policy.freshness(&lifetime, committed);
                    Cached { value, freshness }
                });
                if let Some(found) = self.found.as_ref().filter(|_| answer.overlap.unreported) {
                    self.read.options.takes_answers |= reader.takes_unkept(found);
                }
                Some(answer).filter(|_| self.found.is_some() || self.takes_absence)
            }
            Some(Ending::SharedError(error, answer))
                if Some(error.error_type()) == reader.error_type() && may_take(answer) =>
            {
                self.error = Some(error.clone());
                Some(answer)
            }
            Some(Ending::WaveFailed) => return Wake::Failed,
            Some(Ending::Released) => return Wake::Released,
            Some(_) => None,
            None => return Wake::Interrupted,
        };
        if let (Some(answer), Some(outer), true) =
            (answer, &self.outer, self.read.options.takes_answers)
        {
            self.engine.record_answer(outer, answer, false);
        }
        answer.map_or(Wake::Unanswered, |_| Wake::Answered)
    }
}
