//! The supervisor that keeps one node connected.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::{RedisError, RedisResult};
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::queue::{Deadline, Queue};
use super::request::Values;
use super::sentinel::{Sentinels, not_primary};
use super::session::Session;
use super::supply::Supply;
use super::{Address, Context, Request, ServerId, closed, timed_out};

/// The least time between two attempts to connect, however many requests wait.
const MIN_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

/// Names a node for as long as it is known. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(pub u64);

enum State {
    Connecting,
    Up(Arc<Session>),
    Failed(RedisError),
}

pub(super) struct Node {
    pub id: NodeId,
    pub address: Address,
    pub supply: Arc<Supply>,
    queue: Queue,
    state: watch::Receiver<State>,
    retry_now: Arc<Notify>,
    supervisor: AbortHandle,
}

impl Node {
    pub fn start(context: &Arc<Context>, address: Address) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NodeId(NEXT.fetch_add(1, Relaxed));
        let (publish, state) = watch::channel(State::Connecting);
        let retry_now = Arc::new(Notify::new());
        let supply = Arc::new(Supply::new(context.clone(), id));
        let supervisor = Supervisor {
            context: context.clone(),
            id,
            address: address.clone(),
            state: publish,
            supply: supply.clone(),
            retry_now: retry_now.clone(),
        };
        let supervisor = context.runtime.spawn(supervisor.run()).abort_handle();
        Self {
            id,
            address,
            supply,
            queue: Queue::new(),
            state,
            retry_now,
            supervisor,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(*self.state.borrow(), State::Up(_))
    }

    /// The current session, or else the outcome of the next attempt to open one.
    pub async fn session(&self) -> RedisResult<Arc<Session>> {
        let mut state = self.state.clone();
        let mut waited = false;
        loop {
            match &*state.borrow_and_update() {
                State::Up(session) => return Ok(session.clone()),
                State::Failed(error) if waited => return Err(error.clone()),
                State::Failed(_) => self.retry_now.notify_one(),
                State::Connecting => {}
            }
            state.changed().await.map_err(|_| closed())?;
            waited = true;
        }
    }

    /// Sends the requests in one piece, and once more if the connection breaks and all allow that.
    /// Returns the replies of each, and the session that gave them.
    pub async fn send(
        &self,
        requests: &[&Request],
        importing_from: Option<ServerId>,
        deadline: &mut Deadline,
        mut before_send: impl FnMut(NodeId),
    ) -> RedisResult<(Vec<Values>, Arc<Session>)> {
        let mut may_repeat = requests.iter().all(|request| request.repeatable);
        loop {
            let permit = self.queue.enter(requests, deadline).await?;
            let session = deadline.run(self.session()).await??;
            before_send(self.id);
            self.supply.note(requests);
            match deadline.run(session.send(requests, importing_from)).await? {
                Ok(values) => {
                    permit.answered();
                    return Ok((values, session));
                }
                Err(error) if error.is_io_error() && std::mem::take(&mut may_repeat) => {
                    deadline.run(self.wait_until_closed(&session)).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Waits until the supervisor has closed `session`.
    async fn wait_until_closed(&self, session: &Arc<Session>) {
        let gone = |state: &State| !matches!(state, State::Up(up) if Arc::ptr_eq(up, session));
        _ = self.state.clone().wait_for(gone).await;
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.supervisor.abort();
    }
}

struct Supervisor {
    context: Arc<Context>,
    id: NodeId,
    address: Address,
    state: watch::Sender<State>,
    supply: Arc<Supply>,
    retry_now: Arc<Notify>,
}

impl Supervisor {
    async fn run(self) {
        let settings = &self.context.settings;
        let mut backoff = MIN_BACKOFF;
        let mut sentinels = Sentinels::of(&self.context);
        loop {
            let mut drivers = JoinSet::new();
            let began = Instant::now();
            match self.open(sentinels.as_mut(), &mut drivers).await {
                Ok((session, address)) => {
                    tracing::debug!(node = %address, "tracking is on");
                    let session = Arc::new(session);
                    self.supply.heard(began);
                    self.context.listener.connected(self.id, session.server);
                    self.state.send_replace(State::Up(session.clone()));
                    let replaced = async { Some(sentinels.as_mut()?.replacement(&address).await) };
                    let error = tokio::select! {
                        error = session.failure(settings, &self.supply, &mut drivers) => error,
                        Some(error) = replaced => error,
                    };
                    // Closed first, so that no reply can arrive after the loss is reported.
                    drivers.shutdown().await;
                    tracing::warn!(node = %address, %error, "lost the connection to Redis");
                    self.mark_down(Some(error).filter(RedisError::is_timeout));
                    backoff = MIN_BACKOFF;
                }
                Err(error) => {
                    drop(drivers);
                    tracing::debug!(node = %self.address, %error, "cannot connect to Redis");
                    self.state.send_replace(State::Failed(error));
                    // Jitter keeps a fleet from reconnecting all at once.
                    let jittered = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
                    _ = timeout(jittered, self.retry_now.notified()).await;
                    backoff = (backoff * 2).min(MAX_BACKOFF);
                }
            }
            sleep(MIN_BACKOFF).await;
        }
    }

    async fn open(
        &self,
        sentinels: Option<&mut Sentinels>,
        drivers: &mut JoinSet<()>,
    ) -> RedisResult<(Session, Address)> {
        let must_be_primary = sentinels.is_some();
        let address = match sentinels {
            Some(sentinels) => sentinels.primary().await?,
            None => self.address.clone(),
        };
        let settings = &self.context.settings;
        let limit = match must_be_primary {
            // The Sentinels may soon name another.
            true => settings.connect_timeout.min(settings.heartbeat_timeout),
            false => settings.connect_timeout,
        };
        let opening = Session::open(&self.context, &address, self.id, drivers);
        let message = || format!("cannot connect to Redis at {address} within {limit:?}");
        let opened = timeout(limit, opening).await;
        let session = opened.map_err(|_| timed_out(message()))??;
        if must_be_primary && session.is_replica {
            return Err(not_primary(&address));
        }
        Ok((session, address))
    }

    fn mark_down(&self, timeout: Option<RedisError>) {
        self.state.send_replace(State::Connecting);
        self.supply.interrupt(timeout);
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.mark_down(None);
    }
}
