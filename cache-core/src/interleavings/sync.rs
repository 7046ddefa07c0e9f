//! `sync.rs` on shuttle: another thread may run at each of these operations.

use std::sync::LockResult;
use std::time::Duration;

pub(crate) use foldhash::fast::FixedState as RandomState;
use shuttle::sync::{MutexGuard, RwLockWriteGuard};
pub(crate) use shuttle::sync::{RwLockReadGuard, atomic};
pub(crate) use shuttle::thread_local;
pub(crate) use try_lock::Locked;

macro_rules! global {
    (static $name:ident: $type:ty = $value:expr;) => {
        shuttle::lazy_static! { static ref $name: $type = $value; }
    };
}
pub(crate) use global;

/// Lets another thread run, or not.
pub(crate) fn switch() {
    shuttle::thread::sleep(Duration::ZERO);
}

/// The sleeper waits for another thread, which has to get its turn.
pub(crate) fn sleep(_: Duration) {
    shuttle::thread::yield_now();
}

fn unpoisoned<T>(guard: LockResult<T>) -> T {
    guard.unwrap_or_else(|poisoned| poisoned.into_inner())
}

#[derive(Default)]
pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        unpoisoned(self.0.lock())
    }
}

pub(crate) struct RwLock<T>(shuttle::sync::RwLock<T>);

impl<T> RwLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(shuttle::sync::RwLock::new(value))
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
        unpoisoned(self.0.read())
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
        unpoisoned(self.0.write())
    }
}

pub(crate) struct TryLock<T>(try_lock::TryLock<T>);

impl<T> TryLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(try_lock::TryLock::new(value))
    }

    pub(crate) fn try_lock(&self) -> Option<Locked<'_, T>> {
        switch();
        self.0.try_lock().inspect(|_| switch())
    }
}
