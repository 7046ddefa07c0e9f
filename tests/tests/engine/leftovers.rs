//! What has ended leaves no memory behind.

use cache_core::{MockClock, Sandbox};
use futures_util::future::join_all;
use futures_util::{FutureExt, poll};
use tests::{MemoryStore, Rig, secs};
use tokio::task::yield_now;

/// The bytes left by rounds 2 to `rounds`. The first makes the structures that are reused.
fn left_by(rounds: usize, round: impl AsyncFn(&Rig, usize)) -> i64 {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let _sandbox = runtime.block_on(async { Sandbox::enter(MockClock::new()) });
    let rig = Rig::new(|b| b.ttl(secs(60)).capacity(1000));
    runtime.block_on(round(&rig, 0));
    let rest = || (1..rounds).for_each(|number| runtime.block_on(round(&rig, number)));
    allocation_counter::measure(rest).bytes_current
}

/// A read whose load never ends.
fn hang(rig: &Rig, key: String) -> impl Future + Unpin {
    let load = || std::future::pending::<u32>();
    Box::pin(async move { rig.cache.get_or_insert_with(&key, load).await })
}

#[test]
fn cancelled_loads_and_their_waiters() {
    let left = left_by(100, async |rig, number| {
        let mut reads = join_all([(); 2].map(|()| hang(rig, format!("{number:03}"))));
        assert!(poll!(&mut reads).is_pending());
    });
    assert!(left < 500, "{left}");
}

#[test]
fn a_burst_of_loads() {
    let left = left_by(2, async |rig, number| {
        let mut reads = Vec::from_iter((0..=300 * number).map(|key| hang(rig, key.to_string())));
        reads
            .iter_mut()
            .for_each(|read| assert!(read.now_or_never().is_none()));
    });
    assert!(left < 500, "{left}");
}

#[test]
fn a_table_that_was_large() {
    let left = left_by(2, async |rig, number| {
        for key in 0..=300 * number {
            rig.put(&key.to_string(), 0).await;
        }
        rig.clock.advance(secs(60));
    });
    assert!(left < 500, "{left}");
}

#[test]
fn dropped_watches() {
    let left = left_by(100, async |rig, _| {
        rig.put("k", 0).await;
        drop(rig.cache.watch("k".into(), async || Err(())).start());
        yield_now().await;
    });
    assert!(left < 500, "{left}");
}

#[test]
fn dropped_caches_and_stores() {
    let left = left_by(100, async |_, _| {
        drop((Rig::new(|b| b), MemoryStore::default()))
    });
    assert!(left < 500, "{left}");
}
