//! One generation of connections to a node. If one fails all are closed, because the server stops
//! tracking a closed connection's keys and sends no push about it.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use redis::aio::{MultiplexedConnection, SendError};
use redis::{AsyncConnectionConfig, PushInfo, PushKind, RedisError, RedisResult, Value};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::identity::identify;
use super::redirect::Redirect;
use super::request::{self, Framing, Values, check_pong};
use super::socket::{dial, login_failed, tracking_refused};
use super::supply::Supply;
use super::{Address, Context, NodeId, Request, ServerId, Settings, closed, io_error, timed_out};
use crate::error::invalid;

/// More than the requests that can be in flight. If the buffer filled, the heartbeat would wait
/// behind callers whose runtime is busy.
const SEND_BUFFER: usize = 8192;

const IS_SENTINEL: &str = "this is a Sentinel: name the primary with Endpoint::sentinel";

pub(super) struct Session {
    pool: Vec<MultiplexedConnection>,
    redirect: Option<Redirect>,
    broken: Arc<Notify>,
    pub clustered: bool,
    pub is_replica: bool,
    pub server: ServerId,
}

impl Session {
    /// Connects and turns tracking on. The connections last as long as the tasks in `drivers`.
    pub async fn open(
        context: &Context,
        address: &Address,
        node: NodeId,
        drivers: &mut JoinSet<()>,
    ) -> RedisResult<Self> {
        let settings = &context.settings;
        let resp3 = settings.login.protocol().supports_resp3();
        let listener = context.listener.clone();
        let invalidated = move |keys: &Value| match keys {
            Value::Array(keys) => keys.iter().for_each(|key| match key {
                Value::BulkString(key) => listener.changed(key),
                _ => listener.lost(node),
            }),
            // Null stands for `FLUSHALL` and `FLUSHDB`.
            _ => listener.lost(node),
        };

        let mut tracking = redis::cmd("CLIENT");
        tracking.arg("TRACKING").arg("ON");
        let mut redirect = None;
        if settings.tracks && (!resp3 || settings.pool > 1) {
            let opened = Redirect::open(address, settings, drivers, invalidated.clone()).await?;
            tracking.arg("REDIRECT").arg(opened.id);
            redirect = Some(opened);
        }
        tracking.arg(&settings.tracking);

        let broken = Arc::new(Notify::new());
        let mut config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_pipeline_buffer_size(SEND_BUFFER);
        if resp3 {
            let broken = broken.clone();
            config = config.set_push_sender(move |push: PushInfo| {
                match push.kind {
                    PushKind::Invalidate => invalidated(push.data.first().unwrap_or(&Value::Nil)),
                    PushKind::Other(kind) if kind == "tracking-redir-broken" => broken.notify_one(),
                    _ => {}
                }
                Ok::<_, SendError>(())
            });
        }

        let mut pool = Vec::new();
        let (mut clustered, mut is_replica) = (false, false);
        for _ in 0..settings.pool {
            let socket = dial(address, settings).await?;
            let (mut connection, driver) =
                MultiplexedConnection::new_with_config(&settings.login, socket, config.clone())
                    .await
                    .map_err(|error| login_failed(address, error))?;
            drivers.spawn(driver);
            // Unlike `INFO`, no ACL can forbid `HELLO`.
            let hello: HashMap<String, Value> = redis::cmd("HELLO")
                .query_async(&mut connection)
                .await
                .map_err(|error| login_failed(address, error))?;
            let says =
                |field, text: &str| hello.get(field) == Some(&Value::BulkString(text.into()));
            if says("mode", "sentinel") {
                return Err(invalid(IS_SENTINEL));
            }
            is_replica = says("role", "replica");
            clustered = matches!(hello.get("mode"), Some(Value::BulkString(m)) if m == b"cluster");
            if settings.tracks {
                let tracks = tracking.exec_async(&mut connection).await;
                tracks.map_err(|error| tracking_refused(error, redirect.is_some()))?;
            }
            pool.push(connection);
        }
        let server = match settings.identifies {
            true => identify(pool[0].clone()).await?,
            false => ServerId::UNKNOWN,
        };
        let session = Self {
            pool,
            redirect,
            broken,
            clustered,
            is_replica,
            server,
        };
        // A user who may not send the heartbeat should learn it now.
        session.ping().await?;
        Ok(session)
    }

    /// `importing_from` is the owner of a slot that this node is importing.
    pub async fn send(
        &self,
        requests: &[&Request],
        importing_from: Option<ServerId>,
    ) -> RedisResult<Vec<Values>> {
        let after_pushes = requests.iter().any(|request| request.after_pushes);
        let framing = Framing {
            server: importing_from.unwrap_or(self.server),
            asking: importing_from.is_some(),
            // On one connection, pushes come before the reply to the next command.
            ping: after_pushes && self.redirect.is_none(),
        };
        let values = match &self.pool[..] {
            [only] => request::send(requests, only.clone(), framing).await?,
            _ => Box::pin(self.spread(requests, framing)).await?,
        };
        if after_pushes && let Some(redirect) = &self.redirect {
            redirect.wait_for_pushes().await?;
        }
        Ok(values)
    }

    /// One slot always gets the same connection, which keeps a key's commands in order even when
    /// their caller has given up on the reply.
    async fn spread(&self, requests: &[&Request], framing: Framing) -> RedisResult<Vec<Values>> {
        let place = |request: &Request| usize::from(request.slot) % self.pool.len();
        let shares = self
            .pool
            .iter()
            .enumerate()
            .map(|(at, connection)| async move {
                let share = Vec::from_iter(requests.iter().copied().filter(|it| place(it) == at));
                let values = request::send(&share, connection.clone(), framing).await;
                values.map(Vec::into_iter)
            });
        let mut shares = try_join_all(shares).await?;
        let values = requests.iter().filter_map(|it| shares[place(it)].next());
        Ok(values.collect())
    }

    /// A connection for commands that read no key.
    pub fn control(&self) -> MultiplexedConnection {
        self.pool[0].clone()
    }

    /// Asks the supervisor for new connections.
    pub fn reconnect(&self) {
        self.broken.notify_one();
    }

    /// Returns, with the reason, once invalidations may have been missed.
    pub async fn failure(
        &self,
        settings: &Settings,
        supply: &Supply,
        drivers: &mut JoinSet<()>,
    ) -> RedisError {
        tokio::select! {
            _ = drivers.join_next() => closed(),
            () = self.broken.notified() => closed(),
            error = self.heartbeat(settings, supply) => error,
        }
    }

    async fn heartbeat(&self, settings: &Settings, supply: &Supply) -> RedisError {
        // A reply proves only that the pushes from before its `PING` was sent have arrived.
        let mut confirmed = Instant::now();
        loop {
            let due = confirmed + settings.heartbeat_interval;
            sleep_until(due).await;
            let sent = Instant::now();
            let beat = async { tokio::try_join!(self.ping(), self.check_identity()) };
            match timeout_at(due + settings.heartbeat_timeout, beat).await {
                Ok(Ok(_)) => {
                    confirmed = sent;
                    supply.heard(sent);
                }
                Ok(Err(error)) => return error,
                Err(_) => return timed_out("Redis did not answer PING"),
            }
        }
    }

    /// A promotion need not close any connection.
    async fn check_identity(&self) -> RedisResult<()> {
        if self.server == ServerId::UNKNOWN || identify(self.control()).await? == self.server {
            return Ok(());
        }
        let message = "the server's role or replication ID has changed";
        Err(io_error(std::io::ErrorKind::ConnectionReset, message))
    }

    async fn ping(&self) -> RedisResult<()> {
        let ping = redis::cmd("PING");
        let pool = self
            .pool
            .iter()
            .map(async |to| check_pong(ping.exec_async(&mut to.clone()).await));
        let redirect = async {
            match &self.redirect {
                Some(redirect) => redirect.wait_for_pushes().await,
                None => Ok(()),
            }
        };
        tokio::try_join!(try_join_all(pool), redirect).map(drop)
    }
}
