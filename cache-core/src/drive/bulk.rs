//! Many keys in one call to the origin.
//!
//! Each key has a read of its own. A round looks at every key, asks the store for all at once, and
//! loads those that it leads. Only a round with nothing to load waits: first for other processes'
//! leases, and then for this one's leaders. So no read waits for a lease while it holds one, or for
//! a leader while it is one, and two with overlapping keys cannot wait for each other.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tracing::Instrument;

use super::driver::Driver;
use super::load::Verdict;
use super::reader::KeyReader;
use super::{Engine, Load, Turn};
use crate::backend::Acquired;
use crate::local::dependencies::{Scope, Scoped};
use crate::protocol::{Refresh, Stated, Step, StoreReply};
use crate::query::{ByRef, CacheKey, CacheValue};
use crate::stats::Outcome;

/// The most keys in one call to the store.
const BATCH: usize = 1000;
/// How a batch is divided for a store that [is pipelined](crate::Store::is_pipelined).
const MOST_PARTS: usize = 8;
const LEAST_PART: usize = 32;

pub(crate) async fn read_many<K, V, E, F, I>(
    engine: &Arc<Engine<K, V>>,
    keys: Vec<K>,
    mut load: impl FnMut(Vec<K>) -> F,
    stale_if: impl Fn(&E) -> bool,
) -> Result<HashMap<K, V>, E>
where
    K: CacheKey,
    V: CacheValue,
    F: Future<Output = Result<I, E>>,
    I: IntoIterator<Item = (K, V)>,
{
    let mut bulk = Bulk::new(engine, keys);
    while !bulk.reads.is_empty() {
        let mut loads = bulk.lead().await;
        if let Some(first) = loads.first_mut() {
            let mut scope = first.scope().clone();
            share(&scope, &mut loads);
            let keys = Vec::from_iter(loads.iter().map(|load| load.key().clone()));
            let span = tracing::debug_span!("cache_load", cache = engine.name(), keys = keys.len());
            let call = scope.run(|| load(keys)).instrument(span);
            let answers = match Scoped::new(&mut scope, call).await {
                Ok(answers) => answers.into_iter().collect(),
                Err(error) => {
                    share(&scope, &mut loads);
                    bulk.fail(loads, stale_if(&error)).ok_or(error)?;
                    continue;
                }
            };
            share(&scope, &mut loads);
            bulk.commit(loads, answers).await;
        } else {
            bulk.wait().await;
        }
    }
    Ok(bulk.values)
}

fn needs_store(step: Step) -> bool {
    matches!(step, Step::AskStore | Step::AwaitLease { .. })
}

fn waits_or_needs_store(step: Step) -> bool {
    matches!(step, Step::Wait { .. }) || needs_store(step)
}

/// Looks in memory, and makes one call to the store for the reads that are then due.
async fn ask_for<K: CacheKey, V: CacheValue>(
    engine: &Engine<K, V>,
    reads: &mut [&mut (KeyReader<K>, Driver<'_, K, V>)],
    is_due: fn(Step) -> bool,
) {
    for (reader, driver) in reads.iter_mut() {
        driver.run_until(reader, waits_or_needs_store).await;
    }
    if !reads.iter().any(|it| is_due(it.1.step)) {
        return;
    }
    let tier = engine.readable_tier().await;
    let mut requests = Vec::with_capacity(reads.len());
    let mut asking = Vec::with_capacity(reads.len());
    for (reader, driver) in reads.iter_mut().filter(|it| is_due(it.1.step)) {
        let visit = match tier.map(|tier| driver.request(tier)) {
            Some(Ok(request)) => {
                requests.push(request);
                asking.push((reader, driver));
                continue;
            }
            Some(Err(reply)) => Err(reply),
            None => driver.record_in(None),
        };
        driver.take(reader, visit);
    }
    let Some(tier) = tier.filter(|_| !requests.is_empty()) else {
        return;
    };
    let answers = tier.backing.acquire_many(&requests).await;
    for ((reader, driver), answer) in asking.into_iter().zip(answers) {
        // A read that is about to wait for the lease has learnt nothing from that.
        if driver.step == Step::AskStore || !matches!(answer, Ok(Acquired::Busy)) {
            let visit = driver.record_in(answer.ok());
            driver.take(reader, visit);
        }
    }
}

/// One call loads them all, so each depends on all that it reads.
fn share<K: CacheKey, V: CacheValue>(scope: &Scope, loads: &mut [Box<Load<K, V>>]) {
    loads.iter_mut().for_each(|load| load.share_scope(scope));
}

struct Bulk<'a, K, V> {
    engine: &'a Engine<K, V>,
    /// Those that are not answered and have no load.
    reads: Vec<(KeyReader<K>, Driver<'a, K, V>)>,
    values: HashMap<K, V>,
}

impl<'a, K: CacheKey, V: CacheValue> Bulk<'a, K, V> {
    fn new(engine: &'a Arc<Engine<K, V>>, keys: Vec<K>) -> Self {
        let (mut reads, mut values) = (Vec::new(), HashMap::with_capacity(keys.len()));
        let mut keys = keys.into_iter();
        while let Some(key) = keys.next() {
            match engine.hit(&ByRef(&key)) {
                Ok(hit) => drop(values.insert(key, hit.value)),
                Err(miss) => {
                    reads.reserve(keys.len() + 1);
                    let mut driver = Driver::new(engine, Refresh::Inline);
                    driver.read.options.checks = miss.checks;
                    (driver.takes_absence, driver.read.options.probes_store) = (true, true);
                    reads.push((KeyReader::plain(key, &driver.read, None), driver));
                }
            }
        }
        Self {
            engine,
            reads,
            values,
        }
    }

    /// Looks in memory and in the store, and gives the loads that have to call the origin.
    async fn lead(&mut self) -> Vec<Box<Load<K, V>>> {
        // The leases that were taken in an earlier round may have ended.
        let (mut loads, mut is_due): (_, fn(Step) -> bool) = (Vec::new(), needs_store);
        loop {
            self.ask_store(is_due).await;
            loads.extend(self.run_each(waits_or_needs_store).await);
            is_due = |step| step == Step::AskStore;
            if !self.reads.iter().any(|it| is_due(it.1.step)) {
                return loads;
            }
        }
    }

    /// Asks for all the keys that are due, and waits for no lease.
    async fn ask_store(&mut self, is_due: fn(Step) -> bool) {
        let (engine, Some(tier)) = (self.engine, &self.engine.tier) else {
            return;
        };
        let may_be_due = |step| step == Step::Look || is_due(step);
        let mut due = Vec::from_iter(self.reads.iter_mut().filter(|it| may_be_due(it.1.step)));
        for batch in due.chunks_mut(BATCH) {
            let part = match tier.backing.store.is_pipelined() {
                true => batch.len().div_ceil(MOST_PARTS).max(LEAST_PART),
                false => BATCH,
            };
            join_all(
                batch
                    .chunks_mut(part)
                    .map(|part| ask_for(engine, part, is_due)),
            )
            .await;
        }
    }

    async fn wait(&mut self) {
        if self.reads.iter().any(|it| needs_store(it.1.step)) {
            return self.await_leases().await;
        }
        self.run_each(|step| !matches!(step, Step::Wait { .. }))
            .await;
    }

    /// Waits for all the leases side by side, until one of them comes to this read.
    async fn await_leases(&mut self) {
        let due = self.reads.iter_mut().filter(|it| needs_store(it.1.step));
        let mut waits = FuturesUnordered::from_iter(due.map(|(reader, driver)| async move {
            let visit = driver.visit_store().await;
            let is_leased = matches!(visit, Err(StoreReply::Lease));
            driver.take(reader, visit);
            is_leased
        }));
        while waits.next().await == Some(false) {}
        while let Some(Some(_)) = waits.next().now_or_never() {}
    }

    /// Runs each read in turn until it `pauses`. Those that are over give their values or loads.
    async fn run_each(&mut self, pauses: fn(Step) -> bool) -> Vec<Box<Load<K, V>>> {
        let mut loads = Vec::new();
        let room = Vec::with_capacity(self.reads.len());
        for (mut reader, mut driver) in std::mem::replace(&mut self.reads, room) {
            driver.run_until(&mut reader, pauses).await;
            match driver.step {
                Step::Serve(_) | Step::CallOrigin => match driver.turn() {
                    Turn::Load(load) => loads.push(load),
                    Turn::Served(outcome, found) => {
                        self.engine.record(outcome);
                        self.values.insert(reader.key, found.value);
                    }
                    _ => self.engine.record(Outcome::Coalesced),
                },
                step => {
                    // It may have been woken to lead, and will not look until the next round.
                    if step == Step::Look {
                        driver.leave_queue();
                    }
                    self.reads.push((reader, driver));
                }
            }
        }
        loads
    }

    async fn commit(&mut self, loads: Vec<Box<Load<K, V>>>, mut answers: HashMap<K, V>) {
        let (engine, mut savings) = (self.engine, Vec::new());
        let mut mendings = Vec::new();
        for mut load in loads {
            if load.is_check() {
                let key = load.key().clone();
                load = match load.judge(answers.get(&key), true) {
                    Verdict::Overtaken(load) => load,
                    Verdict::Same(hit) => {
                        self.values.insert(key, hit.value);
                        continue;
                    }
                    Verdict::Differs(mending) => {
                        self.values.extend(answers.remove_entry(&key));
                        mendings.push(mending);
                        continue;
                    }
                };
            }
            let Some((key, value)) = answers.remove_entry(load.key()) else {
                engine.record(engine.outcome_of_own_call());
                match engine.has_store() {
                    true => savings.push((load.save_absence(), None)),
                    false => load.end_without_value(),
                }
                continue;
            };
            let (_, candidate) = load.accept(&value, &Stated::NOTHING);
            match &engine.tier {
                Some(tier) => savings.push((
                    load.save_value(tier, Some(&value), candidate),
                    Some((key, value)),
                )),
                None => {
                    load.end_with(&value, candidate);
                    self.values.insert(key, value);
                }
            }
        }
        let mut savings = savings.into_iter();
        while let Some(tier) = engine.tier.as_ref().filter(|_| savings.len() > 0) {
            let mut batch = Vec::from_iter(savings.by_ref().take(BATCH));
            let commits = Vec::from_iter(batch.iter_mut().map(|(saving, _)| saving.commit.take()));
            let is_sent = Vec::from_iter(commits.iter().map(Option::is_some));
            let commits = commits.into_iter().flatten().collect();
            let mut results = tier.backing.commit_many(commits).await.into_iter();
            for ((saving, answer), is_sent) in batch.into_iter().zip(is_sent) {
                let committed = is_sent.then(|| results.next()).flatten();
                let value = answer.as_ref().map(|(_, value)| value);
                // A failure has been counted and logged, and the reader has its value.
                _ = (saving.finish(tier, value, committed.unwrap_or(Ok(false)))).await;
                self.values.extend(answer);
            }
        }
        join_all(mendings).await;
    }

    /// Fails every load. `Some` if stale values stand in for them all.
    fn fail(&mut self, loads: Vec<Box<Load<K, V>>>, covered: bool) -> Option<()> {
        let mut all_covered = Some(());
        for load in loads {
            let key = load.key().clone();
            match load.fail_read(covered, None) {
                Some(found) => drop(self.values.insert(key, found.value)),
                None => all_covered = None,
            }
        }
        all_covered
    }
}
