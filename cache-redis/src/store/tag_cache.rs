//! The tags and the log as last read, for as long as Redis would push a change to them.
//!
//! # Invariants
//!
//! - It is filled only on an [ordered](crate::link::Link::is_ordered) link. So right after any
//!   reply, what it holds is what the server held when it gave that reply.
//! - A place is reserved before its read is sent, and a push removes it. So a push that overtakes
//!   the reply is not lost.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cache_core::store::Digest;
use foldhash::HashMap;
use tokio::time::Instant;

use super::log::Position;
use super::tags::TagState;

const CAPACITY: usize = 8192;
/// Reading the log keeps it from expiring.
const POSITION_TTL: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct TagCache(Mutex<State>);

#[derive(Default)]
struct State {
    tags: HashMap<Digest, Place<TagState>>,
    position: Option<Place<(Position, Instant)>>,
    /// Counts reservations and reads.
    clock: u64,
}

struct Place<T> {
    reservation: Reservation,
    value: Option<T>,
    last_used: u64,
}

/// Tells a place from those that pushes have removed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reservation(u64);

impl State {
    fn new_place<T>(&mut self) -> Place<T> {
        self.clock += 1;
        Place {
            reservation: Reservation(self.clock),
            value: None,
            last_used: self.clock,
        }
    }
}

impl<T> Place<T> {
    fn fill(&mut self, reservation: Reservation, value: T) {
        if self.reservation == reservation {
            self.value = Some(value);
        }
    }
}

impl TagCache {
    pub fn get(&self, tag: Digest) -> Option<TagState> {
        let State { tags, clock, .. } = &mut *self.state();
        let place = tags.get_mut(&tag)?;
        *clock += 1;
        place.last_used = *clock;
        // The push for an expired key can come many seconds late.
        (place.value.clone()).filter(|state| state.expires > Instant::now())
    }

    /// Call before a call's first round. Later, it could drop a tag that the call relies on.
    pub fn make_room(&self) {
        let tags = &mut self.state().tags;
        if tags.len() >= CAPACITY {
            // Other calls may be under way, and rely on the tags that were used last.
            let mut times = Vec::from_iter(tags.values().map(|place| place.last_used));
            let (_, &mut oldest_kept, _) = times.select_nth_unstable(tags.len() - CAPACITY * 3 / 4);
            tags.retain(|_, place| place.last_used >= oldest_kept);
        }
    }

    pub fn reserve(&self, tag: Digest) -> Reservation {
        let mut state = self.state();
        let place = state.new_place();
        state.tags.entry(tag).or_insert(place).reservation
    }

    pub fn fill(&self, reservation: Reservation, read: &TagState) {
        if let Some(place) = self.state().tags.get_mut(&read.stamp.tag) {
            place.fill(reservation, read.clone());
        }
    }

    pub fn forget(&self, tag: Digest) {
        self.state().tags.remove(&tag);
    }

    pub fn position(&self) -> Option<Position> {
        let (position, read) = self.state().position.as_ref()?.value.clone()?;
        (read.elapsed() < POSITION_TTL).then_some(position)
    }

    pub fn reserve_position(&self) -> Reservation {
        let mut state = self.state();
        let place = state.new_place();
        state.position.get_or_insert(place).reservation
    }

    pub fn fill_position(&self, reservation: Reservation, read: &Position) {
        if let Some(place) = &mut self.state().position {
            place.fill(reservation, (read.clone(), Instant::now()));
        }
    }

    pub fn forget_position(&self) {
        self.state().position = None;
    }

    pub fn clear(&self) {
        let mut state = self.state();
        (state.tags, state.position) = (HashMap::default(), None);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
