//! Callers that overlap.

use std::sync::Barrier;
use std::thread;

use cache_core::cached;
use futures_util::future::join_all;
use futures_util::poll;
use tokio::runtime::Builder;

use crate::support::{Gate, Origin, sandbox, secs};

#[cached(ttl = 60, key = id, tags = [format!("item/{id}")])]
async fn item(gate: &Gate, id: u8) -> u32 {
    gate.call().await
}

#[tokio::test]
async fn concurrent_misses_make_one_call() {
    let (_sandbox, gate) = (sandbox(), Gate::new());
    let mut callers = Box::pin(join_all((0..20).map(|_| item(&gate, 1))));
    assert!(poll!(&mut callers).is_pending());
    gate.open(20);
    assert_eq!(callers.await, [1; 20]);
}

#[tokio::test]
async fn a_waiter_takes_over_from_a_cancelled_leader() {
    let (_sandbox, gate) = (sandbox(), Gate::new());
    let (mut leader, mut waiter) = (Box::pin(item(&gate, 1)), Box::pin(item(&gate, 1)));
    assert!(poll!(&mut leader).is_pending() && poll!(&mut waiter).is_pending());
    assert_eq!(gate.calls(), 1);
    drop(leader);
    gate.open(1);
    assert_eq!(waiter.await, 2);
}

#[tokio::test]
async fn invalidating_a_tag_during_a_load_keeps_its_value_out() {
    let (_sandbox, gate) = (sandbox(), Gate::new());
    let mut early = Box::pin(item(&gate, 1));
    assert!(poll!(&mut early).is_pending());
    cache_core::tagged("item/1").invalidate().await.unwrap();
    gate.open(2);
    assert_eq!(early.await, 1);
    assert_eq!(item(&gate, 1).await, 2);
}

#[tokio::test]
async fn waiters_get_the_leaders_error_only_with_share_errors() {
    #[cached(ttl = 60, skip(gate), share_errors)]
    async fn shared(gate: &Gate) -> Result<(), u32> {
        Err(gate.call().await)
    }

    #[cached(ttl = 60, skip(gate))]
    async fn separate(gate: &Gate) -> Result<(), u32> {
        Err(gate.call().await)
    }
    let (_sandbox, gate) = (sandbox(), Gate::new());
    let mut callers = Box::pin(join_all((0..3).map(|_| shared(&gate))));
    assert!(poll!(&mut callers).is_pending());
    gate.open(3);
    assert_eq!(callers.await, [Err(1); 3]);

    let gate = Gate::new();
    let mut callers = Box::pin(join_all((0..3).map(|_| separate(&gate))));
    assert!(poll!(&mut callers).is_pending());
    gate.open(3);
    assert!(callers.await.iter().all(Result::is_err));
    assert_eq!(gate.calls(), 3);
}

#[test]
fn parallel_tests_of_one_function_each_have_their_own_cache_and_clock() {
    #[cached(ttl = 60, key = ())]
    async fn load(origin: &Origin, test: char) -> (char, u32) {
        (test, origin.call())
    }

    // The barrier puts both sandboxes in use at once. Nothing is asserted until both are past it.
    let step = Barrier::new(2);
    let test = |name, wait| {
        let runtime = Builder::new_current_thread().build().unwrap();
        runtime.block_on(async {
            let ((clock, _sandbox), origin) = (sandbox(), Origin::default());
            step.wait();
            let first = load(&origin, name).await;
            step.wait();
            clock.advance(secs(wait));
            step.wait();
            [first, load(&origin, name).await]
        })
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| test('a', 60));
        assert_eq!(test('b', 59), [('b', 1), ('b', 1)]);
        assert_eq!(other.join().unwrap(), [('a', 1), ('a', 2)]);
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sandbox_covers_spawned_tasks_and_starts_empty() {
    #[cached(ttl = 60, skip(origin))]
    async fn load(origin: Origin) -> u32 {
        origin.call()
    }
    let origin = Origin::default();
    assert_eq!(load(origin.clone()).await, 1);
    for call in [2, 3] {
        let _sandbox = sandbox();
        assert_eq!(tokio::spawn(load(origin.clone())).await.unwrap(), call);
        assert_eq!(load(origin.clone()).await, call);
    }
    assert_eq!(load(origin).await, 1);
}
