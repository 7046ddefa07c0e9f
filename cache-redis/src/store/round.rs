//! One round trip: the requests of a call that do not depend on each other, sent together.

use std::sync::Arc;

use redis::{ErrorKind, FromRedisValue, RedisResult, Value};
use smallvec::SmallVec;

use super::Backend;
use super::lanes::Lane;
use super::script::with_sources;
use crate::link::{Reply, Request, ServerId};

/// The reply to a request's last command.
pub(super) struct Response<T> {
    pub value: T,
    /// Whether changes to the keys that it read will be reported.
    pub tracked: bool,
    pub server: ServerId,
}

impl<T> Response<Option<T>> {
    pub fn transpose(self) -> Option<Response<T>> {
        Some(Response {
            value: self.value?,
            tracked: self.tracked,
            server: self.server,
        })
    }
}

/// Claims a reply, once its round has been sent and until the next is.
pub(super) struct Ticket(usize);

/// Collects the next round's requests, and holds the last one's replies.
pub(super) struct Round<'a> {
    pub backend: &'a Arc<Backend>,
    lane: Lane,
    requests: Vec<Request>,
    replies: Vec<Option<RedisResult<Response<Value>>>>,
    /// Whether the last round's requests ran in the order in which they were added.
    pub ran_in_order: bool,
}

impl<'a> Round<'a> {
    pub fn new(backend: &'a Arc<Backend>, lane: Lane) -> Self {
        Self {
            backend,
            lane,
            requests: Vec::new(),
            replies: Vec::new(),
            ran_in_order: false,
        }
    }

    pub fn add(&mut self, request: Request) -> Ticket {
        self.requests.push(request);
        Ticket(self.requests.len() - 1)
    }

    /// Sends the requests that the circuit breaker lets through, and tells it how they fared.
    pub async fn send(&mut self) {
        if self.requests.is_empty() {
            self.ran_in_order = true;
            return;
        }
        let (backend, requests) = (self.backend, std::mem::take(&mut self.requests));
        let refusal = |it: &Request| backend.admit(self.lane, it.slot).err().map(Err);
        self.replies = requests.iter().map(refusal).collect();
        let admitted = Vec::from_iter((0..requests.len()).filter(|&at| self.replies[at].is_none()));
        self.ran_in_order = self
            .exchange(&admitted, admitted.iter().map(|&at| &requests[at]))
            .await;

        let is_unknown = |&at: &usize| self.error(at).and_then(|it| it.code()) == Some("NOSCRIPT");
        let unknown = Vec::from_iter(admitted.iter().copied().filter(is_unknown));
        if !unknown.is_empty() {
            let again = Vec::from_iter(unknown.iter().map(|&at| with_sources(&requests[at])));
            Box::pin(self.exchange(&unknown, again.iter())).await;
            self.ran_in_order = false;
        }
        let outcomes = admitted
            .iter()
            .map(|&at| (requests[at].slot, self.error(at)));
        backend.count(self.lane, outcomes);

        // A request that waited for a connection may have reached a server that is owed a change.
        if self.lane == Lane::Read {
            for (request, reply) in requests.iter().zip(&mut self.replies) {
                if let Err(error) = backend.breaker.state().check_owed(request.slot) {
                    *reply = Some(Err(error));
                }
            }
        }
    }

    pub fn take<T: FromRedisValue>(&mut self, ticket: Ticket) -> RedisResult<Response<T>> {
        let reply = self.replies[ticket.0].take();
        let reply = reply.expect("a ticket is used once, after its round")?;
        Ok(Response {
            value: parse(reply.value)?,
            tracked: reply.tracked,
            server: reply.server,
        })
    }

    /// Puts the replies in their `places`. Returns whether the requests ran in order.
    async fn exchange(
        &mut self,
        places: &[usize],
        requests: impl Iterator<Item = &Request>,
    ) -> bool {
        let link = match self.backend.link() {
            Ok(link) if !places.is_empty() => link,
            Ok(_) => return true,
            Err(error) => {
                (places.iter()).for_each(|&at| self.replies[at] = Some(Err(error.clone())));
                return true;
            }
        };
        let requests = SmallVec::<[_; 1]>::from_iter(requests);
        if let ([request], &[at]) = (&requests[..], places) {
            self.replies[at] = Some(link.send(request).await.and_then(last));
            return link.is_ordered();
        }
        let batch = Box::pin(link.send_all(&requests)).await;
        for (&at, reply) in places.iter().zip(batch.replies) {
            self.replies[at] = Some(reply.and_then(last));
        }
        batch.in_one_piece && link.is_ordered()
    }

    fn error(&self, at: usize) -> Option<&redis::RedisError> {
        self.replies[at].as_ref()?.as_ref().err()
    }
}

/// The parser's own error would quote the reply.
pub(super) fn parse<T: FromRedisValue>(value: Value) -> RedisResult<T> {
    const UNEXPECTED: &str = "a key of the store holds something unexpected";
    T::from_redis_value(value).map_err(|_| (ErrorKind::Parse, UNEXPECTED).into())
}

/// Fails if any command was refused.
fn last(reply: Reply) -> RedisResult<Response<Value>> {
    let mut value = Value::Nil;
    for next in reply.values {
        value = match next {
            Value::ServerError(error) => return Err(error.into()),
            next => next,
        };
    }
    Ok(Response {
        value,
        tracked: reply.tracked,
        server: reply.server,
    })
}

impl Backend {
    /// A round of one request.
    pub(super) async fn call<T: FromRedisValue>(
        self: &Arc<Self>,
        lane: Lane,
        request: Request,
    ) -> RedisResult<Response<T>> {
        let mut round = Round::new(self, lane);
        let ticket = round.add(request);
        round.send().await;
        round.take(ticket)
    }
}
