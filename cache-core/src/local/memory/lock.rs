//! A reader-biased lock: cheap to write, and with no shared cache line for readers while nobody writes.
//!
//! A lock with a part for each reader would make every miss take all the parts. This one is a plain
//! read-write lock until it has had 32 reads without a write. Each reader then puts an `Arc` of the
//! value in a slot of its own, and reads through that. A writer empties only the slots in use.
//!
//! Invariants:
//! - A slot has the value only while its bit in `slots_in_use` is set, or a writer is emptying it.
//! - Slots are filled under the read lock and emptied under the write lock. So a writer has the only
//!   `Arc`, and a slot never shows a value that has since been changed.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::{Backoff, CachePadded};

use crate::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{
    Locked, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLock, global, sleep, thread_local,
};

/// With fewer reads between writes, filling and emptying a slot costs more than it saves.
const READS_BEFORE_BIAS: u32 = 32;

/// How long a writer sleeps behind a reader that has lost its core, or clones a huge value.
const WRITER_SLEEP: Duration = Duration::from_micros(50);

thread_local! {
    /// Chooses this thread's slot in every lock.
    static SLOT_NUMBER: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct BiasedLock<T> {
    central: CachePadded<RwLock<Central<T>>>,
    /// A bit for each slot.
    slots_in_use: AtomicU64,
    slots: Box<[CachePadded<ReaderSlot<T>>]>,
}

struct ReaderSlot<T> {
    /// A `TryLock` is unlocked with a plain store, so a hit has one locked instruction and not two.
    value: TryLock<Option<Arc<T>>>,
    /// A hint, which saves locking an empty slot.
    is_filled: std::sync::atomic::AtomicBool,
    /// Written only by the thread that has locked `value`.
    hits: AtomicU64,
}

struct Central<T> {
    value: Arc<T>,
    /// Since the last write. Racing readers may count as one.
    reads: AtomicU32,
}

/// Shared access. It keeps writers out.
pub(crate) struct ReadGuard<'a, T>(Guard<'a, T>);

enum Guard<'a, T> {
    Slot(SlotGuard<'a, T>),
    Central(RwLockReadGuard<'a, Central<T>>),
}

/// Shared access through this thread's slot.
pub(crate) struct SlotGuard<'a, T>(Locked<'a, Option<Arc<T>>>, &'a AtomicU64);

/// Exclusive access.
pub(super) struct WriteGuard<'a, T>(RwLockWriteGuard<'a, Central<T>>);

impl<T> WriteGuard<'_, T> {
    /// Each call takes a locked instruction.
    #[inline]
    pub(super) fn get_mut(&mut self) -> &mut T {
        Arc::get_mut(&mut self.0.value).expect("every slot is empty")
    }
}

impl<T> BiasedLock<T> {
    pub(super) fn new(value: T, cores: usize) -> Self {
        let slots = (2 * cores).next_power_of_two().min(u64::BITS as usize);
        let (value, reads) = (Arc::new(value), AtomicU32::new(0));
        let slot = |_: usize| {
            CachePadded::new(ReaderSlot {
                value: TryLock::new(None),
                is_filled: false.into(),
                hits: AtomicU64::new(0),
            })
        };
        Self {
            central: RwLock::new(Central { value, reads }).into(),
            slots_in_use: AtomicU64::new(0),
            slots: (0..slots).map(slot).collect(),
        }
    }

    /// For a hit. It may fill this thread's slot.
    #[inline]
    pub(super) fn read_biased(&self) -> ReadGuard<'_, T> {
        match self.read_own_slot() {
            Some(slot) => ReadGuard(Guard::Slot(slot)),
            None => self.read_and_count(),
        }
    }

    #[inline(always)]
    pub(super) fn read_own_slot(&self) -> Option<SlotGuard<'_, T>> {
        let ReaderSlot {
            value,
            is_filled,
            hits,
        } = &**self.slots.get(self.own_slot())?;
        if !is_filled.load(Relaxed) {
            return None;
        }
        let Some(value) = value.try_lock() else {
            change_slot();
            return None;
        };
        value.is_some().then(|| SlotGuard(value, hits))
    }

    #[inline(always)]
    fn own_slot(&self) -> usize {
        SLOT_NUMBER.with(Cell::get) & self.slots.len().wrapping_sub(1)
    }

    /// For a hit that has found its slot empty.
    #[inline(never)]
    fn read_and_count(&self) -> ReadGuard<'_, T> {
        let central = self.central.read();
        match central.reads.load(Relaxed) {
            READS_BEFORE_BIAS => self.fill_slot(&central, self.own_slot()),
            reads => central.reads.store(reads + 1, Relaxed),
        }
        ReadGuard(Guard::Central(central))
    }

    #[inline]
    pub(super) fn read(&self) -> ReadGuard<'_, T> {
        ReadGuard(Guard::Central(self.central.read()))
    }

    #[inline]
    pub(super) fn write(&self) -> WriteGuard<'_, T> {
        let mut central = self.central.write();
        *central.reads.get_mut() = 0;
        if self.slots_in_use.load(Relaxed) != 0 {
            self.empty_slots();
        }
        WriteGuard(central)
    }

    /// The sum of what [`SlotGuard::count_hit`] has counted.
    pub(super) fn hits(&self) -> u64 {
        self.slots.iter().map(|slot| slot.hits.load(Relaxed)).sum()
    }

    #[cold]
    fn fill_slot(&self, central: &Central<T>, slot: usize) {
        if let Some(mut value) = self.slots[slot].value.try_lock() {
            *value = Some(Arc::clone(&central.value));
            self.slots[slot].is_filled.store(true, Relaxed);
            self.slots_in_use.fetch_or(1 << slot, Relaxed);
        }
    }

    #[cold]
    fn empty_slots(&self) {
        let mut left = self.slots_in_use.swap(0, Relaxed);
        let backoff = Backoff::new();
        while left != 0 {
            let slot = &self.slots[left.trailing_zeros() as usize];
            slot.is_filled.store(false, Relaxed);
            match slot.value.try_lock() {
                Some(mut value) => (*value, left) = (None, left & (left - 1)),
                None if backoff.is_completed() => sleep(WRITER_SLEEP),
                None => backoff.snooze(),
            }
        }
    }
}

/// All threads start at one slot, and a thread that finds its slot locked moves to another.
#[cold]
fn change_slot() {
    global! { static NEXT: AtomicUsize = AtomicUsize::new(1); }
    let next = NEXT.fetch_add(1, Relaxed);
    SLOT_NUMBER.with(|number| number.set(next));
}

impl<T> SlotGuard<'_, T> {
    /// Ends the read, and counts it in its slot, which is the cheapest place.
    #[inline]
    pub(crate) fn count_hit(self) {
        self.1.store(self.1.load(Relaxed) + 1, Relaxed);
    }
}

impl<T> Deref for SlotGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("an empty slot is not read")
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match &self.0 {
            Guard::Slot(slot) => slot,
            Guard::Central(central) => &central.value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interleavings::alone;

    #[test]
    fn readers_at_once_spread_over_the_slots_and_a_write_empties_them_all() {
        alone(|| {
            let lock = BiasedLock::new(0, 2);
            let in_a_slot = || {
                let read = |_| match lock.read_biased().0 {
                    Guard::Slot(slot) => Some(slot),
                    Guard::Central(_) => None,
                };
                (0..READS_BEFORE_BIAS + 8).find_map(read).unwrap()
            };
            for round in 0..3 {
                for guard in [(); 4].map(|()| in_a_slot()) {
                    assert_eq!(*guard, round);
                    guard.count_hit();
                }
                *lock.write().get_mut() += 1;
            }
            assert_eq!(lock.hits(), 12);
        });
    }
}
