//! One turn at Redis, for any number of keys. Each goes through these steps, and all that are due
//! share a round trip.
//!
//! ```text
//! Look ──entry──▶ Validate ──▶ Hit
//!   │               │  ▲
//!   │ none  invalid │  │ entry
//!   ▼               ▼  │
//!   └─────────────▶ Ask ──granted──▶ Lead
//!                   ▲ │
//!          obsolete │ ▼ another's
//!                   Judge ──▶ Held
//! ```
//!
//! `Look` is a plain read, which also fetches the request's tags. `Ask` is a script, which needs
//! their stamps for the lease.

use std::sync::Arc;
use std::time::Duration;

use cache_core::store::Record;
use redis::RedisResult;

use super::Backend;
use super::acquire::Acquisition;
use super::ask::stamps_of;
use super::commit::Snapshot;
use super::lanes::Lane;
use super::layout::Stamp;
use super::read::{Entry, Validity};
use super::round::{Round, Ticket};
use super::tag_reads::TagReads;
use super::tags::Action;

/// A record that is pushed during its read cannot be cached, so it is read again, this often.
const REREADS: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// Costs Redis least for each hit.
    Look,
    /// Saves a miss a round trip, if its tags are known.
    Ask,
}

pub(super) enum Outcome {
    Hit {
        record: Record,
        tracked: bool,
    },
    Lead(Snapshot),
    /// The request with the token `holder` has the lease, for `left` unless it is renewed.
    Held {
        holder: String,
        left: Duration,
    },
}

pub(super) enum Step {
    Start(Start),
    Looking(Ticket),
    Validate(Entry),
    /// With the token of a lease to ignore.
    Ask(String),
    Asking(Ticket, Vec<Stamp>),
    /// `Validate` and `Asking` at once, for an entry that is probably invalid.
    Doubting(Entry, Ticket, Vec<Stamp>),
    /// With the stamps in the lease, unless it may have changed since.
    Lead(Option<Vec<Stamp>>),
    Restamping(Ticket, Snapshot),
    Judge {
        holder: String,
        left: Duration,
        stamps: Vec<Stamp>,
        has_reread: bool,
    },
    Done(Outcome),
}

pub(super) async fn attempt(
    backend: &Arc<Backend>,
    lane: Lane,
    all: &mut [Acquisition],
    start: Start,
) -> Vec<RedisResult<Outcome>> {
    let (mut round, mut reads) = (Round::new(backend, lane), TagReads::new(backend));
    let mut steps = Vec::from_iter(all.iter().map(|_| (Ok(Step::Start(start)), REREADS)));
    loop {
        let advanced = steps
            .into_iter()
            .zip(&mut *all)
            .map(|((step, mut rereads), own)| {
                let step =
                    step.and_then(|step| own.advance(step, &mut rereads, &mut round, &mut reads));
                (step, rereads)
            });
        steps = advanced.collect();
        if (steps.iter()).all(|(step, _)| matches!(step, Ok(Step::Done(_)) | Err(_))) {
            break;
        }
        reads.send(&mut round).await;
    }

    let mut outcomes = Vec::with_capacity(steps.len());
    for ((mut step, _), own) in steps.into_iter().zip(all) {
        if let Ok(Step::Done(Outcome::Lead(snapshot))) = &mut step {
            let reports = &backend.pushes.tags;
            reports.wait_for_checks(&Vec::from_iter(own.tags())).await;
            snapshot.reports = reports.reported().count;
        }
        outcomes.push(step.map(|step| match step {
            Step::Done(outcome) => outcome,
            _ => unreachable!("every step is done"),
        }));
    }
    outcomes
}

impl Acquisition {
    /// Goes on until it is done, or has asked the next round for something.
    fn advance(
        &mut self,
        mut step: Step,
        rereads: &mut u32,
        round: &mut Round<'_>,
        reads: &mut TagReads<'_>,
    ) -> RedisResult<Step> {
        let backend = round.backend;
        loop {
            step = match step {
                Step::Start(_) if self.request.steals() => {
                    backend.pushes.forget_leases(self.request.key());
                    Step::Ask(String::new())
                }
                Step::Start(Start::Ask) if self.own_tags(reads)?.is_some() => {
                    Step::Ask(String::new())
                }
                Step::Start(_) => {
                    reads.prefetch(self.tags(), (Action::Take, self.request.life()))?;
                    self.subscription.reset();
                    let look = Entry::request(backend, self.request.key());
                    return Ok(Step::Looking(round.add(look)));
                }
                Step::Looking(ticket) => match Entry::receive(ticket, round)? {
                    Some(entry) if Some(entry.id) != self.rejected => Step::Validate(entry),
                    _ => Step::Ask(String::new()),
                },
                Step::Validate(mut entry) => match entry.validate(backend, reads)? {
                    Validity::Unknown => return self.doubt(entry, round, reads),
                    Validity::Invalid => {
                        self.rejected = Some(entry.id);
                        Step::Ask(String::new())
                    }
                    Validity::Valid { .. }
                        if *rereads > 0 && self.subscription.record_pushes() > 0 =>
                    {
                        *rereads -= 1;
                        Step::Start(Start::Look)
                    }
                    Validity::Valid { record, tracked } => {
                        Step::Done(Outcome::Hit { record, tracked })
                    }
                },
                Step::Doubting(mut entry, ticket, stamps) => {
                    match entry.validate(backend, reads)? {
                        // The lease is given back with the request.
                        Validity::Valid { record, tracked } => {
                            Step::Done(Outcome::Hit { record, tracked })
                        }
                        _ => Step::Asking(ticket, stamps),
                    }
                }
                Step::Ask(obsolete) => return self.ask(obsolete, round, reads),
                Step::Asking(ticket, stamps) => self.answered(ticket, stamps, round)?,
                Step::Lead(in_lease) => return self.lead(in_lease, round, reads),
                Step::Restamping(ticket, snapshot) => {
                    if !round.take::<bool>(ticket)?.value {
                        // Its push may have come before the renewal task started.
                        self.subscription.lease_lost(&self.lease.series);
                    }
                    Step::Done(Outcome::Lead(snapshot))
                }
                // Waiting is useless if the lease can no longer commit.
                Step::Judge {
                    holder,
                    left,
                    stamps,
                    has_reread,
                } => {
                    let tags = stamps.iter().map(|stamp| stamp.tag);
                    match reads.get(tags.clone(), (Action::Check, Duration::ZERO))? {
                        None => {
                            return Ok(Step::Judge {
                                holder,
                                left,
                                stamps,
                                has_reread,
                            });
                        }
                        Some(now) if stamps_of(&now) == stamps => {
                            Step::Done(Outcome::Held { holder, left })
                        }
                        Some(_) if has_reread => {
                            backend.pushes.forget_lease(self.request.key(), &holder);
                            Step::Ask(holder)
                        }
                        // The lease may be newer than what was read of its tags.
                        Some(_) => {
                            tags.for_each(|tag| reads.forget(tag));
                            Step::Judge {
                                holder,
                                left,
                                stamps,
                                has_reread: true,
                            }
                        }
                    }
                }
                done @ Step::Done(_) => return Ok(done),
            };
        }
    }
}
