//! A cacheable read that the quick look in memory did not answer.

use std::time::Duration;

use cache_core::__engine::{Claim, Load, SharedError, Tags, Terms, Woken};
use cache_core::Outcome;
use redis::{Cmd, RedisError, RedisResult, Value};

use super::Shared;
use super::key::CommandKey;
use super::replies::Replies;
use crate::command::Keys;
use crate::hash_slot::slot;
use crate::link::Request;

impl Shared {
    /// Fetches the reply, or shares that of an identical read.
    pub(super) async fn read(&self, command: &Cmd, keys: Keys) -> RedisResult<Value> {
        let engine = self.replies.engine();
        let key = CommandKey::new(command);
        // A long command, or part of a split one, has not been looked for yet.
        if let Some(found) = engine.hit(&key.by_ref()) {
            return Ok(found.value);
        }
        let mut _place = None;
        let (outcome, reply) = loop {
            match engine.claim(&key.by_ref(), |_, standing| standing.phase.is_fresh()) {
                Claim::Found(held) => break (Outcome::Hit, Ok(held.value)),
                Claim::Lead(load) => break (Outcome::Miss, self.fetch(load, command, keys).await),
                Claim::Wait(waiter) => match _place.insert(waiter).wait().await {
                    Woken::Loaded(value, _) => break (Outcome::Coalesced, Ok(value)),
                    Woken::Failed(error) if let Some(error) = error.get::<RedisError>() => {
                        break (Outcome::Coalesced, Err(error));
                    }
                    _ => {}
                },
            }
        };
        engine.record(outcome);
        reply
    }

    async fn fetch(
        &self,
        mut load: Load<CommandKey, Value>,
        command: &Cmd,
        keys: Keys,
    ) -> RedisResult<Value> {
        let keys: Vec<_> = keys.of(command).collect();
        load.tag(Tags::new(keys.iter().map(|key| self.replies.key_tag(key))));

        // No `MULTI`, which a full server refuses. Instead `PTTL` goes first and is tracked too, so
        // a change between the two revokes the load, and an expiry leaves it no time to live.
        let lives = keys.iter().map(|key| redis::cmd("PTTL").arg(key).take());
        let reads = lives
            .chain([command.clone()])
            .flat_map(|read| self.mode.announce(read, true));
        let request = Request::new(keys.first().map_or(0, |key| slot(key)), reads).repeatable();

        let clock = self.replies.engine().clock();
        let sent = clock.now();
        let asks = |node| load.tag(Tags::new([Replies::node_tag(node)]));
        let mut reply = match self.link.send_noting(&request, asks).await {
            Ok(reply) => reply,
            Err(error) => {
                load.fail_sharing(false, Some(SharedError::new(&error)));
                return Err(error);
            }
        };
        let refused = reply
            .values
            .iter()
            .any(|value| matches!(value, Value::ServerError(_)));
        let value = reply.values.pop().unwrap_or_default();
        let lives = reply.values.iter().filter_map(|value| match value {
            // Negative for a key that is missing or does not expire.
            Value::Int(millis) => u64::try_from(*millis).ok().map(Duration::from_millis),
            _ => None,
        });
        let terms = Terms {
            ttl: match reply.tracked && !refused {
                true => lives.fold(self.max_ttl, Duration::min),
                false => Duration::ZERO,
            },
            age: clock.now().saturating_sub(sent),
            ..Terms::default()
        };
        load.store(value.clone(), terms);
        Ok(value)
    }
}
