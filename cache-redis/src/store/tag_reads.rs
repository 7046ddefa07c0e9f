//! The tags that one call reads: each once, however many of its keys have it.

use std::iter;
use std::time::Duration;

use cache_core::store::Digest;
use foldhash::{HashMap, HashSet};
use redis::RedisResult;

use super::layout::{ROOT, Stamp, millis};
use super::log::Position;
use super::round::{Round, Ticket};
use super::tag_cache::Reservation;
use super::tags::{Action, TagState, TagStates};
use super::{Backend, slot_of};
use crate::link::Request;

#[derive(Default)]
struct Wanted {
    /// `None` to read nothing.
    action: Option<Action>,
    life: Duration,
    entries: Vec<(String, u64)>,
    after_pushes: bool,
}

pub(super) struct TagReads<'a> {
    backend: &'a Backend,
    states: HashMap<Digest, RedisResult<TagState>>,
    position: Option<RedisResult<Position>>,
    wanted: HashMap<Digest, Wanted>,
    prefetched: HashSet<Digest>,
    wants_position: bool,
    /// Until the call has had a reply, a push that was sent before it began may be on its way.
    has_reply: bool,
}

impl<'a> TagReads<'a> {
    pub fn new(backend: &'a Backend) -> Self {
        backend.tag_cache.make_room();
        Self {
            backend,
            states: HashMap::default(),
            position: None,
            wanted: HashMap::default(),
            prefetched: HashSet::default(),
            wants_position: false,
            has_reply: false,
        }
    }

    /// The tags' states, or else `None`, and the next round reads those that are missing. Before
    /// the first round they may be out of date.
    pub fn get(
        &mut self,
        tags: impl Iterator<Item = Digest>,
        (action, life): (Action, Duration),
    ) -> RedisResult<Option<TagStates>> {
        let mut found = Some(TagStates::new());
        for tag in tags {
            match self.find(tag)? {
                Some(state) if state.exists || action == Action::Check => {
                    if let Some(found) = &mut found {
                        found.push(state);
                    }
                }
                _ => {
                    self.want(tag, (action, life));
                    found = None;
                }
            }
        }
        Ok(found)
    }

    /// Makes the next round read those of the tags that [`get`](Self::get) would miss.
    pub fn prefetch(
        &mut self,
        tags: impl Iterator<Item = Digest>,
        how: (Action, Duration),
    ) -> RedisResult<()> {
        for tag in tags {
            if self.prefetched.insert(tag) {
                self.get(iter::once(tag), how)?;
            }
        }
        Ok(())
    }

    /// [`get`](Self::get) for the position in the log. Only some commits need it, so its error is
    /// left to them.
    pub fn position(&mut self) -> Option<RedisResult<Position>> {
        let cached = || self.backend.tag_cache.position().map(Ok);
        let position = self.position.clone().or_else(cached);
        self.wants_position |= position.is_none();
        position
    }

    /// Makes the next round read `tag`, whatever is known of it.
    pub fn want(&mut self, tag: Digest, (action, life): (Action, Duration)) {
        let wanted = self.wanted.entry(tag).or_default();
        (wanted.action, wanted.life) = (wanted.action.max(Some(action)), wanted.life.max(life));
    }

    /// Makes the next round add `key` to the index of `tag`. Only a state of the tag from
    /// after that shows that no erase has missed the key.
    pub fn index(&mut self, tag: Digest, key: Digest, life: Duration) {
        if tag != ROOT {
            let entries = &mut self.wanted.entry(tag).or_default().entries;
            entries.push((key.to_string(), millis(life)));
        }
    }

    /// Makes the next round wait for the pushes that the tag's node has sent so far.
    pub fn await_pushes(&mut self, tag: Digest) {
        self.wanted.entry(tag).or_default().after_pushes = true;
    }

    /// Whether the next reply will show the tag's state, unless a push comes first.
    pub fn is_cached(&self, tag: Digest) -> bool {
        self.backend.tag_cache.get(tag).is_some()
    }

    pub fn is_wanted(&self, tag: Digest) -> bool {
        self.wanted.contains_key(&tag)
    }

    /// Whether this call has found the tag with another token.
    pub fn contradicts(&self, stamp: &Stamp) -> bool {
        matches!(self.states.get(&stamp.tag), Some(Ok(now)) if now.stamp.token != stamp.token)
    }

    pub fn forget(&mut self, tag: Digest) {
        self.states.remove(&tag);
    }

    /// Sends `round`, with the wanted tags after its other requests.
    pub async fn send(&mut self, round: &mut Round<'_>) {
        let sent = self.add_to(round);
        round.send().await;
        self.receive(sent, round);
    }

    pub fn add_to(&mut self, round: &mut Round<'_>) -> Sent {
        let (backend, caches) = (self.backend, self.backend.is_ordered());
        let (cache, mut sent) = (&backend.tag_cache, Sent::default());
        for (tag, wanted) in self.wanted.drain() {
            let mut request = match (wanted.action, &*wanted.entries) {
                (Some(action), entries) => backend.tag_request(tag, (action, wanted.life), entries),
                (None, []) => Request::new(slot_of(tag), []),
                (None, entries) => backend.index_request(tag, entries),
            };
            if wanted.after_pushes {
                request = request.after_pushes();
            }
            let ticket = round.add(request.repeatable());
            match wanted.action {
                Some(_) => (sent.tags).push((tag, ticket, caches.then(|| cache.reserve(tag)))),
                None => sent.unread.push((tag, ticket)),
            }
        }
        if std::mem::take(&mut self.wants_position) {
            let reservation = caches.then(|| cache.reserve_position());
            sent.position = Some((round.add(backend.position_request()), reservation));
        }
        sent
    }

    pub fn receive(&mut self, sent: Sent, round: &mut Round<'_>) {
        let cache = &self.backend.tag_cache;
        self.has_reply = true;
        for (tag, ticket, reservation) in sent.tags {
            let state = round.take(ticket).map(|reply| TagState::new(tag, reply));
            // An insertion reads even a tag whose invalidation is still queued.
            let is_owed = (self.backend.breaker.state().check_owed(slot_of(tag))).is_err();
            match (&state, reservation.filter(|_| !is_owed)) {
                (Ok(state), Some(reservation)) if state.exists => cache.fill(reservation, state),
                _ => cache.forget(tag),
            }
            self.states.insert(tag, state);
        }
        for (tag, ticket) in sent.unread {
            if let Err(error) = round.take::<()>(ticket) {
                self.states.insert(tag, Err(error));
            }
        }
        if let Some((ticket, reservation)) = sent.position {
            let position = round.take(ticket).map(Position::new);
            if let (Ok(position), Some(reservation)) = (&position, reservation) {
                cache.fill_position(reservation, position);
            }
            self.position = Some(position);
        }
    }

    fn find(&mut self, tag: Digest) -> RedisResult<Option<TagState>> {
        if let Some(state) = self.states.get(&tag) {
            return state.clone().map(Some);
        }
        let cached = self.backend.tag_cache.get(tag);
        if let Some(state) = cached.as_ref().filter(|_| self.has_reply) {
            self.states.insert(tag, Ok(state.clone()));
        }
        Ok(cached)
    }
}

/// What a round has been asked.
#[derive(Default)]
pub(super) struct Sent {
    tags: Vec<(Digest, Ticket, Option<Reservation>)>,
    unread: Vec<(Digest, Ticket)>,
    position: Option<(Ticket, Option<Reservation>)>,
}
