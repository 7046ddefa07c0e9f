//! Reading an entry, and checking it against its tags.

use std::sync::Arc;
use std::time::Duration;

use cache_core::store::{Digest, Record};
use redis::{RedisResult, Value};

use super::Backend;
use super::lanes::Lane;
use super::layout::{ROOT, Stamp, decode};
use super::pushes::Subscription;
use super::round::{Round, Ticket};
use super::tag_reads::TagReads;
use super::tags::{Action, validate};
use crate::hash_slot::slot;
use crate::link::{Request, ServerId};

/// An entry as Redis has it.
pub(super) struct Entry {
    pub id: u64,
    value: Vec<u8>,
    /// `None` if they do not decode.
    stamps: Option<Vec<Stamp>>,
    /// Whether it has come from another server, which may have removed it since.
    is_inherited: bool,
    tracked: bool,
}

pub(super) enum Validity {
    /// Until the next round has read its tags.
    Unknown,
    Invalid,
    Valid {
        record: Record,
        tracked: bool,
    },
}

impl Entry {
    /// From the fields `id`, `value`, `stamps` and `server`.
    pub fn new([id, value, stamps, mark]: [Vec<u8>; 4], tracked: bool, server: ServerId) -> Self {
        // As in acquire.lua, any other id counts as zero.
        let is_plain = id.len() == 16 && !id.iter().any(u8::is_ascii_uppercase);
        let id = hex::decode_to_array(id).ok().filter(|_| is_plain);
        Self {
            id: id.map_or(0, u64::from_be_bytes),
            value,
            stamps: decode(&stamps),
            is_inherited: server.disowns(&mark),
            tracked,
        }
    }

    pub fn stamps(&self) -> &[Stamp] {
        self.stamps.as_deref().unwrap_or_default()
    }

    pub fn request(backend: &Backend, key: Digest) -> Request {
        let (name, mut command) = (backend.names.entry(key), redis::Cmd::with_capacity(6, 128));
        command
            .arg("HMGET")
            .arg(&name)
            .arg(&["id", "value", "stamps", "server"]);
        Request::new(slot(name.as_bytes()), [command]).repeatable()
    }

    /// The reply to a [`request`](Self::request).
    pub fn receive(ticket: Ticket, round: &mut Round<'_>) -> RedisResult<Option<Self>> {
        match round.take::<(Value, Value, Value, Value)>(ticket) {
            Ok(reply) if reply.value == Default::default() => Ok(None),
            Ok(reply) => {
                let fields = <[Value; 4]>::from(reply.value).map(|field| match field {
                    Value::BulkString(bytes) => bytes,
                    _ => Vec::new(),
                });
                Ok(Some(Self::new(fields, reply.tracked, reply.server)))
            }
            Err(error) if error.code() == Some("WRONGTYPE") => {
                Ok(Some(Self::new(Default::default(), true, ServerId::UNKNOWN)))
            }
            Err(error) => Err(error),
        }
    }

    /// Gives its value to the record, if it is valid.
    pub fn validate(
        &mut self,
        backend: &Backend,
        reads: &mut TagReads<'_>,
    ) -> RedisResult<Validity> {
        if self.is_inherited {
            return Ok(Validity::Invalid);
        }
        let Some(stamps) = &self.stamps else {
            // The cache counts this as a record that does not decode, and then replaces it.
            let (record, tracked) = (Record::new(self.id, Vec::new(), Vec::new()), self.tracked);
            return Ok(Validity::Valid { record, tracked });
        };
        let tags = stamps.iter().map(|stamp| stamp.tag);
        let Some(states) = reads.get(tags.clone(), (Action::Check, Duration::ZERO))? else {
            return Ok(match stamps.iter().any(|stamp| reads.contradicts(stamp)) {
                true => Validity::Invalid,
                false => Validity::Unknown,
            });
        };
        backend.note_stamps(&states);
        let Some(marked_stale) = validate(stamps, &states) else {
            return Ok(Validity::Invalid);
        };
        let tags = tags.filter(|tag| *tag != ROOT).collect();
        let record = Record::new(self.id, std::mem::take(&mut self.value), tags);
        Ok(Validity::Valid {
            record: record.with_marked_stale(marked_stale),
            tracked: self.tracked && states.iter().all(|state| state.tracked),
        })
    }
}

impl Backend {
    pub(super) async fn read(
        self: &Arc<Self>,
        mut subscription: Subscription,
    ) -> RedisResult<Option<Record>> {
        let (mut round, mut reads) = (Round::new(self, Lane::Read), TagReads::new(self));
        let key = subscription.key;
        subscription.reset();
        let ticket = round.add(Entry::request(self, key));
        reads.send(&mut round).await;
        if let Some(mut entry) = Entry::receive(ticket, &mut round)? {
            loop {
                match entry.validate(self, &mut reads)? {
                    Validity::Unknown => reads.send(&mut round).await,
                    Validity::Invalid => break,
                    Validity::Valid { record, tracked } => {
                        subscription.deliver(tracked);
                        record.hold_until_placed(subscription);
                        return Ok(Some(record));
                    }
                }
            }
        }
        if let Some(request) = self.track_absence(key) {
            self.call::<()>(Lane::Read, request).await?;
        }
        Ok(None)
    }
}
