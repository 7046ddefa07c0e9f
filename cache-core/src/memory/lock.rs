//! A read-write lock that is cheap to write, and whose readers share no cache line while nobody does.
//!
//! A lock with a part for each reader makes every miss take all the parts. Here, a value that has
//! been quiet for a while is lent to its readers' desks, and a writer recalls only what is out.
//!
//! Invariants:
//! - A desk has the value only while its bit in `lent` is set, or a writer is recalling it.
//! - A loan is made under the read lock and recalled under the write lock. So a writer has the only
//!   `Arc`, and a desk never shows a value that has since been changed.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::{Backoff, CachePadded};

use crate::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{Locked, RwLock, RwLockReadGuard, TryLock, global, sleep, thread_local};

/// The reads without a write that make a loan worth its recall.
const QUIET: u32 = 32;

/// How long a writer sleeps behind a reader that has lost its core, or clones a huge value.
const NAP: Duration = Duration::from_micros(50);

thread_local! {
    /// Chooses this thread's desk in every lock.
    static NUMBER: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct LendingLock<T> {
    home: CachePadded<RwLock<Home<T>>>,
    /// A bit for each desk.
    lent: AtomicU64,
    desks: Box<[CachePadded<Desk<T>>]>,
}

struct Desk<T> {
    /// A `TryLock` is left with a plain store, so a hit has one locked instruction and not two.
    loan: TryLock<Option<Arc<T>>>,
    /// Written only by whoever holds `loan`.
    tally: AtomicU64,
}

struct Home<T> {
    value: Arc<T>,
    /// Since the last write. Racing readers may count as one.
    reads: AtomicU32,
}

/// Shared access. It keeps writers out.
pub(crate) struct Reading<'a, T>(Place<'a, T>);

enum Place<'a, T> {
    Desk(Locked<'a, Option<Arc<T>>>, &'a AtomicU64),
    Home(RwLockReadGuard<'a, Home<T>>),
}

impl<T> LendingLock<T> {
    pub(super) fn new(value: T, cores: usize) -> Self {
        let desks = (2 * cores).next_power_of_two().min(u64::BITS as usize);
        let (value, reads) = (Arc::new(value), AtomicU32::new(0));
        let desk = |_: usize| {
            let (loan, tally) = (TryLock::new(None), AtomicU64::new(0));
            CachePadded::new(Desk { loan, tally })
        };
        Self {
            home: RwLock::new(Home { value, reads }).into(),
            lent: AtomicU64::new(0),
            desks: (0..desks).map(desk).collect(),
        }
    }

    /// For a hit. It may take out a loan.
    #[inline]
    pub(super) fn read_often(&self) -> Reading<'_, T> {
        let desk = NUMBER.with(Cell::get) & (self.desks.len() - 1);
        if self.lent.load(Relaxed) & (1 << desk) != 0 {
            let Desk { loan, tally } = &*self.desks[desk];
            match loan.try_lock() {
                Some(loan) if loan.is_some() => return Reading(Place::Desk(loan, tally)),
                Some(_) => {}
                None => change_desk(),
            }
        }
        Reading(Place::Home(self.read_at_home(desk)))
    }

    #[inline(never)]
    fn read_at_home(&self, desk: usize) -> RwLockReadGuard<'_, Home<T>> {
        let home = self.home.read();
        match home.reads.load(Relaxed) {
            QUIET => self.lend(&home, desk),
            reads => home.reads.store(reads + 1, Relaxed),
        }
        home
    }

    #[inline]
    pub(super) fn read(&self) -> Reading<'_, T> {
        Reading(Place::Home(self.home.read()))
    }

    #[inline]
    pub(super) fn write<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut home = self.home.write();
        *home.reads.get_mut() = 0;
        if self.lent.load(Relaxed) != 0 {
            self.recall();
        }
        change(Arc::get_mut(&mut home.value).expect("every loan has been recalled"))
    }

    /// The reads that [`Reading::tally`] has counted.
    pub(super) fn tally(&self) -> u64 {
        self.desks.iter().map(|desk| desk.tally.load(Relaxed)).sum()
    }

    #[cold]
    fn lend(&self, home: &Home<T>, desk: usize) {
        if let Some(mut loan) = self.desks[desk].loan.try_lock() {
            *loan = Some(Arc::clone(&home.value));
            self.lent.fetch_or(1 << desk, Relaxed);
        }
    }

    #[cold]
    fn recall(&self) {
        let mut lent = self.lent.swap(0, Relaxed);
        let backoff = Backoff::new();
        while lent != 0 {
            match self.desks[lent.trailing_zeros() as usize].loan.try_lock() {
                Some(mut loan) => (*loan, lent) = (None, lent & (lent - 1)),
                None if backoff.is_completed() => sleep(NAP),
                None => backoff.snooze(),
            }
        }
    }
}

/// All threads start at one desk, and a thread that finds its desk in use moves on.
#[cold]
fn change_desk() {
    global! { static NEXT: AtomicUsize = AtomicUsize::new(1); }
    let next = NEXT.fetch_add(1, Relaxed);
    NUMBER.with(|number| number.set(next));
}

impl<T> Reading<'_, T> {
    /// Ends the read, and counts it if it has a desk, where that is cheaper than anywhere else.
    #[inline]
    #[must_use]
    pub(crate) fn tally(self) -> bool {
        let Place::Desk(_, tally) = &self.0 else {
            return false;
        };
        tally.store(tally.load(Relaxed) + 1, Relaxed);
        true
    }
}

impl<T> Deref for Reading<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match &self.0 {
            Place::Desk(loan, _) => loan.as_ref().expect("an empty desk is not read"),
            Place::Home(home) => &home.value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interleavings::alone;

    #[test]
    fn readers_at_once_spread_over_the_desks_and_a_write_recalls_them_all() {
        alone(|| {
            let lock = LendingLock::new(0, 2);
            let at_a_desk = || {
                let mut reads = (0..QUIET + 8).map(|_| lock.read_often());
                reads
                    .find(|read| matches!(read.0, Place::Desk(..)))
                    .unwrap()
            };
            for round in 0..3 {
                for reading in [(); 4].map(|()| at_a_desk()) {
                    assert_eq!(*reading, round);
                    assert!(reading.tally());
                }
                lock.write(|value| *value += 1);
            }
            assert_eq!(lock.tally(), 12);
        });
    }
}
