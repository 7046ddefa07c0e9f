//! Commands that are not answered from memory: writes, pipelines and transactions.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures_util::future::try_join_all;
use redis::{Cmd, ErrorKind, Pipeline, RedisError, RedisResult, Value};
use tokio::task::JoinSet;

use super::Shared;
use crate::command::{Kind, args, classify, is};
use crate::link::{Reply, Request};

impl Shared {
    pub(super) async fn command(self: &Arc<Self>, command: &Cmd, kind: Kind) -> RedisResult<Value> {
        check_allowed([command], false)?;
        let _invalidate = InvalidateOnDrop {
            shared: self,
            commands: vec![command],
        };
        if self.link.is_cluster() && is_for_every_primary(command, kind) {
            let sends = self.link.primaries().into_iter().map(async |slot| {
                self.send(Request::new(slot, [command.clone()]))
                    .await?
                    .last()
            });
            return Ok(try_join_all(sends).await?.pop().unwrap_or_default());
        }
        let slot = kind.slot(command).unwrap_or_default();
        let request = match kind {
            Kind::Cacheable(_) => {
                Request::new(slot, self.mode.announce(command.clone(), false)).repeatable()
            }
            _ => Request::new(slot, [command.clone()]),
        };
        Ok(self.send(request).await?.values.pop().unwrap_or_default())
    }

    /// Returns one reply for each command, those of `MULTI` and `EXEC` included.
    pub(super) async fn pipeline(self: &Arc<Self>, pipeline: &Pipeline) -> RedisResult<Vec<Value>> {
        let (multi, exec) = (redis::cmd("MULTI"), redis::cmd("EXEC"));
        let mut commands: Vec<_> = pipeline.cmd_iter().collect();
        check_allowed(commands.iter().copied(), pipeline.is_transaction())?;
        if pipeline.is_transaction() {
            commands.insert(0, &multi);
            commands.push(&exec);
        }
        let _invalidate = InvalidateOnDrop {
            shared: self,
            commands: commands.clone(),
        };
        if !self.link.is_cluster() {
            return Ok(self.send(request(&commands)).await?.values.into_vec());
        }

        // A command for every node has to keep its place among all the others.
        let is_local = |unit: &[&Cmd]| !is_for_every_primary(unit[0], classify(unit[0]));
        let units: Vec<_> = units(&commands).collect();
        let stages: Vec<_> = units.chunk_by(|a, b| is_local(a) && is_local(b)).collect();
        let mut replies = Vec::new();
        for stage in stages {
            replies.extend(self.send_by_slot(stage).await?);
        }
        Ok(replies)
    }

    /// Each command or transaction may be redirected, so each is sent separately: in order within
    /// a slot, and concurrently across slots.
    async fn send_by_slot(self: &Arc<Self>, units: &[&[&Cmd]]) -> RedisResult<Vec<Value>> {
        let mut by_slot = BTreeMap::<_, Vec<_>>::new();
        for (at, &unit) in units.iter().enumerate() {
            by_slot
                .entry(first_slot(unit))
                .or_default()
                .push((at, unit));
        }
        let sends = by_slot.into_values().map(async |units| {
            let mut replies = Vec::new();
            for (at, unit) in units {
                replies.push(match unit {
                    [command] => (at, vec![self.command(command, classify(command)).await?]),
                    _ => (at, self.send(request(unit)).await?.values.into_vec()),
                });
            }
            Ok::<_, RedisError>(replies)
        });
        let replies: BTreeMap<_, _> = try_join_all(sends).await?.into_iter().flatten().collect();
        Ok(replies.into_values().flatten().collect())
    }

    /// Under `NOLOOP` no push reports the client's own write. Its keys' replies are then dropped
    /// on the link's thread, because the caller may stall for any time.
    async fn send(self: &Arc<Self>, request: Request) -> RedisResult<Reply> {
        if !self.no_loop {
            return self.link.send(&request).await;
        }
        let shared = self.clone();
        let send = async move {
            let _invalidate = InvalidateOnDrop {
                shared: &shared,
                commands: request.commands().collect(),
            };
            shared.link.send(&request).await
        };
        // The task ends with its caller. Otherwise a cancelled write could be sent after a later one.
        let mut task = JoinSet::new();
        task.spawn_on(send, self.link.runtime());
        let sent = task.join_next().await.expect("a task was spawned");
        sent.map_err(io::Error::other)?
    }
}

/// Drops the replies that the commands may have changed, so that a client reads its own writes
/// before the push arrives. It is a guard, because a timed-out or cancelled write may still run.
struct InvalidateOnDrop<'a> {
    shared: &'a Shared,
    commands: Vec<&'a Cmd>,
}

impl Drop for InvalidateOnDrop<'_> {
    fn drop(&mut self) {
        let replies = &self.shared.replies;
        for command in &self.commands {
            match classify(command) {
                Kind::Flush => replies.forget_all(),
                // No push would report a key that the script did not declare.
                Kind::Script if self.shared.no_loop => replies.forget_all(),
                kind @ (Kind::Write(_) | Kind::Blocking(_) | Kind::Script) => {
                    kind.keys().of(command).for_each(|key| replies.forget(key));
                }
                _ => {}
            }
        }
    }
}

/// Refuses whatever would change or hold the connection for its other users.
fn check_allowed<'a>(commands: impl IntoIterator<Item = &'a Cmd>, atomic: bool) -> RedisResult<()> {
    const UNPAIRED: &str = "MULTI and EXEC must be sent together; use redis::pipe().atomic()";
    let refuse = |why: &str| {
        let what = "refused, because the connection is shared";
        Err((ErrorKind::Client, what, why.to_owned()).into())
    };
    let mut open = false;
    for command in commands {
        match classify(command) {
            // The server would not answer it, and every later reply would go to the wrong caller.
            _ if command.args_iter().len() == 0 => return refuse("the command is empty"),
            Kind::Refused(why) => return refuse(why),
            Kind::Blocking(_) if !atomic && !open => {
                return refuse("a blocking command needs a connection of its own");
            }
            Kind::Transaction(begins) if atomic || begins == open => return refuse(UNPAIRED),
            Kind::Transaction(begins) => open = begins,
            _ => {}
        }
    }
    if open { refuse(UNPAIRED) } else { Ok(()) }
}

/// Splits commands into transactions and single commands.
fn units<'a>(commands: &'a [&'a Cmd]) -> impl Iterator<Item = &'a [&'a Cmd]> {
    let mut open = false;
    commands.split_inclusive(move |command| {
        if let Kind::Transaction(begins) = classify(command) {
            open = begins;
        }
        !open
    })
}

fn first_slot(commands: &[&Cmd]) -> u16 {
    commands
        .iter()
        .find_map(|command| classify(command).slot(command))
        .unwrap_or_default()
}

fn request(commands: &[&Cmd]) -> Request {
    Request::new(first_slot(commands), commands.iter().copied().cloned())
}

fn is_for_every_primary(command: &Cmd, kind: Kind) -> bool {
    let changes = args(command).nth(1).is_some_and(|verb| {
        ["LOAD", "FLUSH", "DELETE"]
            .iter()
            .any(|v| verb.eq_ignore_ascii_case(v.as_bytes()))
    });
    kind == Kind::Flush || (changes && (is(command, "SCRIPT") || is(command, "FUNCTION")))
}
