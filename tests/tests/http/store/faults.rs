//! A store that fails or falls silent.

use tests::Op;

use super::*;

#[tokio::test]
async fn a_failing_store_is_a_miss_and_caching_resumes_after_it() {
    for op in [Op::Acquire, Op::Commit] {
        let fleet = Fleet::default();
        let (rig, store) = fleet.start_with(|cache| cache).await;
        store.fail(&[op, Op::Change]);
        let got = rig.miss(GET, ok(VARIES, "one")).await;
        assert_eq!((&*got.body, got.detail()), ("one", "store-unavailable"));
        assert_eq!(
            rig.miss(GET, ok(CACHEABLE, streamed("two"))).await.body,
            "two"
        );
        assert_eq!(rig.miss(PUT, response(204, "", "")).await.status, 204);
        assert_eq!(rig.layer.stats().store_errors(), 3);

        store.fail(&[]);
        rig.miss(GET, ok(CACHEABLE, "three")).await;
        assert_eq!(rig.hit(GET).await.body, "three");
    }
}

#[tokio::test]
async fn requests_do_not_take_turns_while_nothing_can_be_stored() {
    for op in [Op::Acquire, Op::Commit] {
        let (rig, store) = Fleet::default().start_with(|cache| cache).await;
        store.fail(&[op]);
        let sent = rig.send_many(GET, 5).await;
        let mut left = 5;
        if op == Op::Commit {
            rig.call().await.reply(ok(CACHEABLE, "one"));
            left -= 1;
        }
        for call in rig.calls(left).await {
            call.reply(ok(CACHEABLE, "one"));
        }
        for sent in sent {
            assert_eq!(sent.got().await.body, "one");
        }
    }
}

#[tokio::test]
async fn a_silent_store_delays_a_read_by_the_timeout_and_no_more() {
    for op in [Op::Acquire, Op::Commit] {
        let (rig, store) = Fleet::default().start_with(|cache| cache).await;
        let _gate = store.hold_request(op);
        let sent = rig.send(GET).await;
        if op == Op::Acquire {
            rig.assert_no_call().await;
            rig.advance(2);
        }
        rig.call().await.reply(ok(CACHEABLE, "one"));
        settle().await;
        rig.advance(2);
        let got = sent.got().await;
        assert_eq!((&*got.body, got.detail()), ("one", "store-unavailable"));
    }
}

#[tokio::test]
async fn a_write_that_outwaits_the_store_is_still_read_back() {
    let fleet = Fleet::default();
    let (rig, store) = fleet.start_with(|cache| cache).await;
    rig.miss(GET, ok(CACHEABLE, "old")).await;
    let gate = store.hold_request(Op::Change);
    let (sent, call) = (rig.send(PUT).await, rig.call().await);
    call.reply(response(204, "", ""));
    settle().await;
    rig.advance(2);
    assert_eq!(sent.got().await.status, 204);
    assert!(fleet.holds("old"));
    assert_eq!(rig.miss(GET, ok(CACHEABLE, "new")).await.body, "new");

    drop(gate);
    settle().await;
    rig.miss(GET, ok(CACHEABLE, "newer")).await;
    assert_eq!(fleet.start().await.hit(GET).await.body, "newer");
}

#[tokio::test]
async fn another_process_that_hangs_is_waited_for_until_takeover() {
    let fleet = Fleet::default();
    let (a, b) = (fleet.start().await, fleet.start().await);
    let _hung = (a.send(GET).await, a.call().await);
    let sent = b.send(GET).await;
    b.advance(29);
    settle().await;
    b.assert_no_call().await;
    b.advance(3);
    b.call().await.reply(ok(CACHEABLE, "one"));
    assert_eq!(sent.got().await.body, "one");
    assert_eq!(b.layer.stats().store_errors(), 0);
}
