//! The steps of an [attempt](super::attempt) that ask for the lease.

use std::time::Duration;

use cache_core::store::Digest;
use redis::{RedisResult, Value};

use super::acquire::Acquisition;
use super::attempt::{Outcome, Step};
use super::commit::Snapshot;
use super::layout::{ROOT, Stamp, decode, encode, hex, millis};
use super::read::Entry;
use super::round::{Round, Ticket, parse};
use super::script::ACQUIRE;
use super::tag_reads::TagReads;
use super::tags::{Action, TagState, TagStates};

impl Acquisition {
    /// Waits for the entry's tags. If one of them was pushed lately, the lease is asked for
    /// meanwhile, which saves the likely miss a round trip.
    pub(super) fn doubt(
        &mut self,
        entry: Entry,
        round: &mut Round<'_>,
        reads: &mut TagReads<'_>,
    ) -> RedisResult<Step> {
        let reported = &round.backend.pushes.tags;
        let is_suspect =
            |it: &Stamp| reads.is_wanted(it.tag) && reported.reported().contains(it.tag);
        // Asking would forget a push for the entry.
        if !entry.stamps().iter().any(is_suspect)
            || self.subscription.record_pushes() > 0
            || self.own_tags(reads)?.is_none()
        {
            return Ok(Step::Validate(entry));
        }
        self.rejected = Some(entry.id);
        Ok(match self.ask(String::new(), round, reads)? {
            Step::Asking(ticket, stamps) => Step::Doubting(entry, ticket, stamps),
            step => step,
        })
    }

    pub(super) fn ask(
        &mut self,
        obsolete: String,
        round: &mut Round<'_>,
        reads: &mut TagReads<'_>,
    ) -> RedisResult<Step> {
        let (backend, request) = (round.backend, &self.request);
        let stamps = match self.own_tags(reads)? {
            Some(states) => stamps_of(&states),
            // An insertion removes the old value even if its tags cannot be read.
            None if request.steals() => Vec::new(),
            None => return Ok(Step::Ask(obsolete)),
        };
        reads.position();
        if !backend.is_ordered() {
            // The load could otherwise put a new token on an old value from another cache's memory.
            self.tags().for_each(|tag| reads.await_pushes(tag));
        }
        self.subscription.reset();
        let names = [
            backend.names.entry(request.key()),
            backend.names.lease(request.key()),
        ];
        let terms = (millis(backend.lease_timeout), millis(request.hold_for()));
        let rejected = self.rejected.map(hex).unwrap_or_default();
        let args = (
            self.lease.arm(),
            terms,
            rejected,
            obsolete,
            request.steals(),
            encode(&stamps),
        );
        let ask = ACQUIRE.call(&[&names[0], &names[1]], args);
        Ok(Step::Asking(
            round.add(ask.repeatable().after_pushes()),
            stamps,
        ))
    }

    pub(super) fn answered(
        &mut self,
        ticket: Ticket,
        sent: Vec<Stamp>,
        round: &mut Round<'_>,
    ) -> RedisResult<Step> {
        let reply = round.take::<Value>(ticket)?;
        // Only a grant has two fields.
        if let Some([_, _]) = reply.value.as_sequence() {
            let (series, own_pushes): (String, u64) = parse(reply.value)?;
            (self.lease.series, self.lease.granted_by) = (series, reply.server);
            self.lease.is_first = own_pushes == 0;
            self.lease.start_renewing();
            return Ok(Step::Lead(
                (self.subscription.lease_pushes() == own_pushes).then_some(sent),
            ));
        }
        let (status, left, id, value, stamps, mark): (String, u64, String, _, Vec<u8>, _) =
            parse(reply.value)?;
        self.lease.disarm();
        if status == "hit" {
            let fields = [id.into_bytes(), value, stamps, mark];
            return Ok(Step::Validate(Entry::new(
                fields,
                reply.tracked,
                reply.server,
            )));
        }
        Ok(Step::Judge {
            holder: id,
            left: Duration::from_millis(left),
            // A lease may have none yet. Its waiters are pushed when it gets them.
            stamps: decode(&stamps).unwrap_or_default(),
            has_reread: false,
        })
    }

    /// Records the state that a new lease's commit is compared with.
    pub(super) fn lead(
        &self,
        in_lease: Option<Vec<Stamp>>,
        round: &mut Round<'_>,
        reads: &mut TagReads<'_>,
    ) -> RedisResult<Step> {
        let (Some(states), Some(position)) = (self.own_tags(reads)?, reads.position()) else {
            return Ok(Step::Lead(in_lease));
        };
        round.backend.note_stamps(&states);
        let snapshot = Snapshot {
            stamps: stamps_of(&states),
            position,
            reports: 0,
        };
        if in_lease.as_ref() == Some(&snapshot.stamps) {
            return Ok(Step::Done(Outcome::Lead(snapshot)));
        }
        let ticket = round.add(self.lease.write_stamps(&snapshot.stamps));
        Ok(Step::Restamping(ticket, snapshot))
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = Digest> {
        self.request.tags().iter().copied().chain([ROOT])
    }

    /// Creating them costs a hit nothing, because a valid record's tags exist.
    pub(super) fn own_tags(&self, reads: &mut TagReads<'_>) -> RedisResult<Option<TagStates>> {
        reads.get(self.tags(), (Action::Take, self.request.life()))
    }
}

pub(super) fn stamps_of(states: &[TagState]) -> Vec<Stamp> {
    states.iter().map(|state| state.stamp).collect()
}
