//! The thread that owns the connection.
//!
//! Invariants:
//! - Jobs run in the order sent, and run though their caller has gone.
//! - A request that waits for a lease, or an erasure that waits for a reader, is set aside, so keys
//!   never wait for each other.
//! - Every lease that is granted is inside a [`Guard`] before anything can fail.
//! - No job holds the [`Handle`], so the last store to be dropped stops the thread.

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cache_core::store::{Acquire, Acquired, Digest, Lease, Subscribers};
use tokio::sync::oneshot;

use crate::config::Config;
use crate::error::{Error, Fault, Result};
use crate::session::{Answer, Session};
use crate::tables::changes::Change;
use crate::tables::leases::Grant;

/// How soon what was set aside is tried again.
const RECHECK: Duration = Duration::from_millis(10);

type Reply<T> = oneshot::Sender<Result<T>>;

enum Job {
    Call(Box<dyn FnOnce(&mut Session) + Send>),
    Acquire(Acquire, Reply<Acquired>, Instant),
    Erase(Digest, Reply<()>, Instant),
    Release(Grant),
    Stop,
}

enum Waiting {
    ForLease(Acquire, Reply<Acquired>),
    /// Its patience counts from the instant.
    ToScrub(Reply<()>, Instant),
}

pub(crate) struct Handle {
    path: PathBuf,
    jobs: Sender<Job>,
    thread: Option<JoinHandle<()>>,
}

impl Handle {
    pub(crate) fn spawn(config: Config, subscribers: Subscribers) -> Self {
        let (jobs, queue) = mpsc::channel();
        let path = config.path.clone();
        let worker = Worker {
            session: Session::new(config, subscribers),
            jobs: jobs.clone(),
            waiting: Vec::new(),
            recheck_at: Instant::now(),
        };
        let thread = thread::Builder::new()
            .name("cache-sqlite".into())
            .spawn(move || worker.run(&queue))
            .inspect_err(|error| tracing::error!(%error, "the store's thread did not start"))
            .ok();
        Self { path, jobs, thread }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Takes on `change`, if any, then runs `work` until it gets past other connections' locks.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        change: Option<Change>,
        work: impl FnMut(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let asked = Instant::now();
        self.ask(|reply| {
            Job::Call(Box::new(move |session| {
                if let Some(change) = change {
                    session.owe(change);
                }
                let _ = reply.send(session.patiently(asked, work));
            }))
        })
        .await
    }

    pub(crate) async fn acquire(&self, request: Acquire) -> Result<Acquired, Error> {
        self.ask(|reply| Job::Acquire(request, reply, Instant::now()))
            .await
    }

    pub(crate) async fn erase(&self, tag: Digest) -> Result<(), Error> {
        self.ask(|reply| Job::Erase(tag, reply, Instant::now()))
            .await
    }

    async fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        // A job that cannot be sent drops its `reply`.
        let _ = self.jobs.send(job(reply));
        let answer = answer.await.unwrap_or(Err(Fault::Stopped));
        answer.map_err(|fault| fault.at(&self.path))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
        // A program that is about to exit would otherwise leave leases for its next run to wait
        // out. The thread itself gets here when a report held the last reference to a cache.
        if let Some(thread) = self.thread.take()
            && thread.thread().id() != thread::current().id()
        {
            let _ = thread.join();
        }
    }
}

/// Releases a lease when dropped.
pub(crate) struct Guard {
    grant: Grant,
    jobs: Sender<Job>,
}

impl Guard {
    pub(crate) fn grant(&self) -> Grant {
        self.grant
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Release(self.grant));
    }
}

struct Worker {
    session: Session,
    jobs: Sender<Job>,
    waiting: Vec<Waiting>,
    recheck_at: Instant,
}

impl Worker {
    fn run(mut self, queue: &Receiver<Job>) {
        loop {
            let recheck_at = (!self.waiting.is_empty()).then_some(self.recheck_at);
            let due = self.session.next_duty().into_iter().chain(recheck_at).min();
            let idle = due.map_or(Duration::MAX, |due| {
                due.saturating_duration_since(Instant::now())
            });
            match queue.recv_timeout(idle) {
                Ok(Job::Call(call)) => call(&mut self.session),
                Ok(Job::Acquire(request, reply, asked)) => {
                    if request.steals() {
                        self.session.owe(Change::Key(request.key()));
                    }
                    self.acquire(request, reply, asked);
                }
                Ok(Job::Erase(tag, reply, asked)) => {
                    self.session.owe(Change::Invalidated(tag));
                    self.scrub(reply, self.session.waiting_since(asked));
                }
                Ok(Job::Release(grant)) => self.session.release(grant),
                Ok(Job::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.session.do_duties();
            self.recheck();
        }
        self.session.close();
    }

    fn acquire(&mut self, request: Acquire, reply: Reply<Acquired>, asked: Instant) {
        if reply.is_closed() {
            return;
        }
        let answer = (self.session).patiently(asked, |session| session.acquire(&request));
        let acquired = match answer {
            Ok(Answer::Taken) if request.waits() => {
                return self.waiting.push(Waiting::ForLease(request, reply));
            }
            Ok(Answer::Taken) => Ok(Acquired::Busy),
            Ok(Answer::Found(record)) => Ok(Acquired::Hit(record)),
            Ok(Answer::Granted(grant)) => {
                let jobs = self.jobs.clone();
                Ok(Acquired::Lead(Lease::new(Guard { grant, jobs })))
            }
            Err(fault) => Err(fault),
        };
        let _ = reply.send(acquired);
    }

    fn scrub(&mut self, reply: Reply<()>, since: Instant) {
        match self.session.scrub() {
            Err(fault) if self.session.may_retry(&fault, since) => {
                self.waiting.push(Waiting::ToScrub(reply, since));
            }
            outcome => drop(reply.send(outcome)),
        }
    }

    fn recheck(&mut self) {
        let start = Instant::now();
        if self.waiting.is_empty() || start < self.recheck_at {
            return;
        }
        for waiting in mem::take(&mut self.waiting) {
            match waiting {
                Waiting::ForLease(request, reply) => self.acquire(request, reply, start),
                Waiting::ToScrub(reply, since) => self.scrub(reply, since),
            }
            self.session.poll_if_due();
        }
        // However many wait, they get at most half of the thread's time.
        self.recheck_at = Instant::now() + RECHECK.max(start.elapsed());
    }
}
