//! What is sent to a node in one piece, and what comes back.

use redis::aio::MultiplexedConnection;
use redis::{Cmd, Pipeline, RedisError, RedisResult, ServerErrorKind, Value};
use smallvec::SmallVec;

use super::ServerId;
use crate::command::{args, is};

/// Commands for one slot. If any is redirected all are sent again, so they must be a single
/// command, a transaction, or safe to repeat.
pub(crate) struct Request {
    pub slot: u16,
    commands: SmallVec<[Cmd; 1]>,
    /// The size of their arguments.
    pub(super) bytes: usize,
    pub(super) repeatable: bool,
    pub(super) after_pushes: bool,
    pub(super) urgent: bool,
    pub(super) supplies: bool,
    identified: bool,
}

/// The replies to one request's commands.
pub(crate) type Values = SmallVec<[Value; 1]>;

pub(crate) struct Reply {
    /// One for each command. A refusal is a `Value::ServerError`.
    pub values: Values,
    /// Whether changes to what was read will be reported. Not after an `ASK`: the node that
    /// answered does not own the slot yet, and may never.
    pub tracked: bool,
    /// The owner of the request's slot, which after an `ASK` is not the server that answered.
    pub server: ServerId,
}

/// A reply that is about where or when to ask, not about the data.
pub(super) enum Redirection {
    Moved(Target),
    Ask(Target),
    /// The slot is half moved, or the cluster is electing a primary.
    Retry,
    /// The server has become a replica.
    Demoted,
}

/// Where a command belongs. The slot need not be the request's, which may be a guess.
pub(super) struct Target {
    pub slot: u16,
    pub host: String,
    pub port: u16,
}

impl Request {
    pub fn new(slot: u16, commands: impl IntoIterator<Item = Cmd>) -> Self {
        let commands = SmallVec::from_iter(commands);
        Self {
            slot,
            bytes: commands.iter().flat_map(args).map(<[u8]>::len).sum(),
            commands,
            repeatable: false,
            after_pushes: false,
            urgent: false,
            supplies: true,
            identified: false,
        }
    }

    /// Allows a second try when the connection breaks, though the first may have run.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Delays the reply until the listener has heard every push so far, including those that the
    /// request itself causes. Redis sends those after the reply.
    pub fn after_pushes(mut self) -> Self {
        self.after_pushes = true;
        self
    }

    /// Skips the node's queue. The caller must bound how many of these it has in flight.
    pub fn urgent(mut self) -> Self {
        self.urgent = true;
        self
    }

    /// For a request whose reply nothing in memory will rely on.
    pub fn uncached(mut self) -> Self {
        self.supplies = false;
        self
    }

    /// Gives each command the [`ServerId`] of its slot's owner as a last argument.
    pub fn identified(mut self) -> Self {
        self.identified = true;
        self
    }

    /// The same options for other commands.
    pub fn with_commands(&self, commands: impl IntoIterator<Item = Cmd>) -> Self {
        let Self {
            commands, bytes, ..
        } = Self::new(self.slot, commands);
        Self {
            commands,
            bytes,
            ..*self
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = &Cmd> {
        self.commands.iter()
    }
}

/// What is added to the requests that go out on one connection.
#[derive(Clone, Copy)]
pub(super) struct Framing {
    pub server: ServerId,
    pub asking: bool,
    pub ping: bool,
}

/// Sends the requests in one piece, and returns the replies of each to its own commands.
pub(super) async fn send(
    requests: &[&Request],
    mut to: MultiplexedConnection,
    framing: Framing,
) -> RedisResult<Vec<Values>> {
    let mut pipeline = Pipeline::with_capacity(requests.len() + 1);
    let mut is_added = Vec::with_capacity(requests.len());
    for request in requests {
        let mut in_transaction = false;
        for command in request.commands() {
            // `ASKING` covers one command or one transaction.
            if framing.asking && !in_transaction {
                pipeline.cmd("ASKING");
                is_added.push(true);
            }
            in_transaction |= framing.asking && is(command, "MULTI");
            pipeline.add_command(command.clone());
            if request.identified {
                pipeline.arg(framing.server.to_string());
            }
            is_added.push(false);
        }
    }
    if framing.ping {
        pipeline.cmd("PING");
    }
    let values = match pipeline.len() {
        0 => Vec::new(),
        count => to.send_packed_commands(&pipeline, 0, count).await?,
    };
    let mut values =
        (values.into_iter().zip(is_added)).filter_map(|(v, added)| (!added).then_some(v));
    let own = |request: &&Request| values.by_ref().take(request.commands.len()).collect();
    Ok(requests.iter().map(own).collect())
}

impl Reply {
    /// The reply to the last command, with a refusal as an error.
    pub fn last(mut self) -> RedisResult<Value> {
        self.values.pop().unwrap_or_default().extract_error()
    }
}

/// Checks the reply to a `PING`. After a failed save Redis refuses it with `MISCONF`, but still
/// serves reads and sends pushes, so that refusal counts as an answer.
pub(crate) fn check_pong<T>(reply: RedisResult<T>) -> RedisResult<()> {
    match reply {
        Err(error) if error.code() != Some("MISCONF") => Err(error),
        _ => Ok(()),
    }
}

pub(super) fn redirection(values: &[Value]) -> Option<Redirection> {
    values.iter().find_map(|value| {
        let Value::ServerError(error) = value else {
            return None;
        };
        let target = || {
            let error = RedisError::from(error.clone());
            let (address, slot) = error.redirect_node()?;
            let (host, port) = address.rsplit_once(':')?;
            let (host, port) = (host.to_owned(), port.parse().ok()?);
            Some(Target { slot, host, port })
        };
        match error.kind()? {
            ServerErrorKind::Moved => target().map(Redirection::Moved),
            ServerErrorKind::Ask => target().map(Redirection::Ask),
            ServerErrorKind::TryAgain | ServerErrorKind::ClusterDown => Some(Redirection::Retry),
            ServerErrorKind::ReadOnly => Some(Redirection::Demoted),
            _ => None,
        }
    })
}
