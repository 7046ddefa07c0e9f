//! The keys, cancellations and faults that every workload has.

use std::panic::{self, AssertUnwindSafe};

use futures_util::FutureExt;
use tokio::task::yield_now;

struct Planned;

pub fn silence_planned_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !info.payload().is::<Planned>() {
            // One in a detached task would otherwise go unnoticed.
            report(info);
            std::process::exit(1);
        }
    }));
}

/// A few hot keys, on which loads collide; `many` others; and keys that never come again.
pub fn key(many: usize) -> u64 {
    match fastrand::u8(..10) {
        0..3 => fastrand::u64(..16),
        3..8 => fastrand::u64(..many as u64),
        _ => fastrand::u64(..),
    }
}

async fn dawdle() {
    for _ in 0..fastrand::u8(..4) {
        yield_now().await;
    }
}

/// An origin's call: one in ten fails, and one in a thousand panics.
pub async fn origin() -> Result<(), ()> {
    dawdle().await;
    match fastrand::u16(..1000) {
        0 => panic::panic_any(Planned),
        1..=100 => Err(()),
        _ => Ok(()),
    }
}

/// Runs an operation. One in eight is dropped midway, unless it ends first.
pub async fn interfere(operation: impl Future<Output = ()>) {
    let cancels = fastrand::u8(..8) == 0;
    tokio::select! {
        biased;
        _ = AssertUnwindSafe(operation).catch_unwind() => {}
        () = dawdle(), if cancels => {}
    }
}
