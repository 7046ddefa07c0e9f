//! A cache with a clock and an origin that a test drives step by step, on one thread.

use std::future::Future;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cache_core::{Cache, CacheBuilder, Lookup, MockClock, Outcome};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, yield_now};

pub type Answer = Result<u32, &'static str>;
type Read = Pending<Result<Lookup<u32>, &'static str>>;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Lets the other tasks of a current-thread runtime run until all of them wait.
pub async fn settle() {
    for _ in 0..200 {
        yield_now().await;
    }
}

/// An origin whose calls end when the test answers them.
#[derive(Clone, Default)]
pub struct Origin(Arc<Mutex<Vec<Option<oneshot::Sender<Answer>>>>>);

impl Origin {
    pub fn call(&self) -> impl Future<Output = Answer> + Send + use<> {
        let (answer, answered) = oneshot::channel();
        self.0.lock().unwrap().push(Some(answer));
        async { answered.await.expect("the origin was told to panic") }
    }

    pub fn calls(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Answers call number `call`, counted from 1.
    pub async fn answer(&self, call: usize, answer: Answer) {
        self.take(call).send(answer).expect("the load is gone");
        settle().await;
    }

    pub async fn panic(&self, call: usize) {
        drop(self.take(call));
        settle().await;
    }

    /// Answers the calls in progress, and says how many there were.
    pub async fn answer_all(&self, answer: Answer) -> usize {
        self.answer_through(usize::MAX, answer).await
    }

    /// [`answer_all`](Self::answer_all) up to call number `last`.
    pub async fn answer_through(&self, last: usize, answer: Answer) -> usize {
        let open = Vec::from_iter(
            self.0
                .lock()
                .unwrap()
                .iter_mut()
                .take(last)
                .filter_map(Option::take),
        );
        let count = open
            .into_iter()
            .filter_map(|call| call.send(answer).ok())
            .count();
        settle().await;
        count
    }

    fn take(&self, call: usize) -> oneshot::Sender<Answer> {
        let mut calls = self.0.lock().unwrap();
        let open = calls.get_mut(call - 1).and_then(Option::take);
        open.expect("no such call is in progress")
    }
}

/// A task that has run as far as it can. Asking for its result never waits, so a hang fails.
pub struct Pending<T>(pub JoinHandle<T>);

impl<T: Send + 'static> Pending<T> {
    pub async fn start(work: impl Future<Output = T> + Send + 'static) -> Self {
        let task = tokio::spawn(work);
        settle().await;
        Self(task)
    }

    pub fn is_waiting(&self) -> bool {
        !self.0.is_finished()
    }

    pub async fn result(self) -> T {
        settle().await;
        assert!(!self.is_waiting(), "the task is still waiting");
        self.0.await.unwrap()
    }

    pub async fn cancel(self) {
        self.0.abort();
        settle().await;
    }
}

impl Read {
    pub async fn found(self) -> (u32, Outcome) {
        let found = self.result().await.unwrap();
        (found.value, found.outcome)
    }
}

/// Entries are tagged `key/<key>` before the load and `value/<value>` after it.
#[derive(Clone)]
pub struct Rig {
    pub clock: MockClock,
    pub cache: Cache<String, u32>,
    pub origin: Origin,
}

impl Rig {
    pub fn new(
        configure: impl FnOnce(CacheBuilder<String, u32>) -> CacheBuilder<String, u32>,
    ) -> Self {
        Self::on(&MockClock::new(), configure)
    }

    pub fn on(
        clock: &MockClock,
        configure: impl FnOnce(CacheBuilder<String, u32>) -> CacheBuilder<String, u32>,
    ) -> Self {
        let builder = Cache::builder()
            .clock(clock.clone())
            .tags(|key| [format!("key/{key}")])
            .value_tags(|_, value| [format!("value/{value}")]);
        Self {
            clock: clock.clone(),
            cache: configure(builder).build(),
            origin: Origin::default(),
        }
    }

    /// A read with a borrowed loader. It does nothing until it is polled.
    pub fn reading(
        &self,
        key: &str,
    ) -> impl Future<Output = Result<Lookup<u32>, &'static str>> + use<> {
        let (rig, key) = (self.clone(), key.to_owned());
        async move { rig.cache.entry(&key).or_load(|| rig.origin.call()).await }
    }

    pub async fn read(&self, key: &str) -> Read {
        Pending::start(self.reading(key)).await
    }

    pub async fn read_detached(&self, key: &str) -> Read {
        let (Self { cache, origin, .. }, key) = (self.clone(), key.to_owned());
        let load = move || async move { origin.call().await };
        Pending::start(async move { cache.entry(&key).or_spawn(load).await }).await
    }

    pub async fn put(&self, key: &str, value: u32) {
        self.cache.insert(key.into(), value).await.unwrap();
    }

    pub async fn advance(&self, seconds: u64) {
        self.clock.advance(secs(seconds));
        settle().await;
    }
}
