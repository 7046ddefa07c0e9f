//! Bounds the requests in flight to a node, so that a burst delays neither the heartbeat nor an
//! urgent request, and cannot make a healthy server look slow.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::{RedisError, RedisResult};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::{Request, closed, timed_out};

/// How many small requests may be in flight.
const CAPACITY: usize = 1024;
/// A request counts once more for each time that it holds this many bytes.
const BYTES_PER_PERMIT: usize = 16 * 1024;
/// Requests that go out in one piece count once for each so many of them.
const REQUESTS_PER_PERMIT: usize = 8;

/// Whether so many requests, of so many bytes, can be in flight at once.
pub(super) fn fits(requests: usize, bytes: usize) -> bool {
    weight(requests, bytes) <= CAPACITY
}

fn weight(requests: usize, bytes: usize) -> usize {
    requests.div_ceil(REQUESTS_PER_PERMIT) + bytes / BYTES_PER_PERMIT
}

/// When a request times out.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    at: Instant,
    limit: Duration,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        let at = Instant::now() + limit;
        Self { at, limit }
    }

    pub async fn run<T>(&self, work: impl Future<Output = T>) -> RedisResult<T> {
        timeout_at(self.at, work).await.map_err(|_| self.error())
    }

    fn error(&self) -> RedisError {
        timed_out(format!("Redis did not answer within {:?}", self.limit))
    }
}

pub(super) struct Queue {
    permits: Semaphore,
    /// When the node last answered a request that came through this queue.
    last_reply: Mutex<Instant>,
}

/// One request's place among those in flight.
pub(super) struct Permit<'a> {
    queue: &'a Queue,
    permit: Option<SemaphorePermit<'a>>,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            permits: Semaphore::new(CAPACITY),
            last_reply: Mutex::new(Instant::now()),
        }
    }

    /// Waits for the request's turn. Meanwhile each reply to another request restarts `deadline`.
    /// So the wait is no timeout while the node answers, and all who wait fail once it stops.
    pub async fn enter(
        &self,
        requests: &[&Request],
        deadline: &mut Deadline,
    ) -> RedisResult<Permit<'_>> {
        let permit = match requests.iter().all(|request| request.urgent) {
            true => None,
            false => Some(self.acquire(requests, deadline).await?),
        };
        Ok(Permit {
            queue: self,
            permit,
        })
    }

    async fn acquire(
        &self,
        requests: &[&Request],
        deadline: &mut Deadline,
    ) -> RedisResult<SemaphorePermit<'_>> {
        let bytes = requests.iter().map(|request| request.bytes).sum();
        let weight = weight(requests.len(), bytes).min(CAPACITY) as u32;
        if let Ok(permit) = self.permits.try_acquire_many(weight) {
            return Ok(permit);
        }
        let mut turn = std::pin::pin!(self.permits.acquire_many(weight));
        loop {
            let permit = deadline.run(&mut turn).await;
            deadline.at = deadline.at.max(*self.last_reply() + deadline.limit);
            if deadline.at <= Instant::now() {
                return Err(deadline.error());
            }
            if let Ok(permit) = permit {
                return permit.map_err(|_| closed());
            }
        }
    }

    fn last_reply(&self) -> MutexGuard<'_, Instant> {
        self.last_reply
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit<'_> {
    pub fn answered(self) {
        // Urgent replies do not count, or a queue whose permits never come back would wait for ever.
        if self.permit.is_some() {
            *self.queue.last_reply() = Instant::now();
        }
    }
}
