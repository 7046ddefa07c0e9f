//! The order of responses, saves and invalidations.

use std::convert::Infallible;
use std::pin::pin;

use cache_tower::Tags;
use futures_util::poll;
use http_body_util::BodyExt;
use tests::Op;
use tower::{Layer, ServiceExt};

use super::unheard::Unheard;
use super::*;

#[tokio::test]
async fn a_write_is_answered_once_every_process_has_dropped_the_url() {
    let fleet = Fleet::default();
    let ((a, store), b) = (fleet.start_with(|cache| cache).await, fleet.start().await);
    b.miss(&themed("dark"), ok(VARIES, "old")).await;

    let gate = store.hold_request(Op::Change);
    let (sent, call) = (a.send(PUT).await, a.call().await);
    call.reply(response(204, "", ""));
    let mut written = pin!(sent.head());
    // A whole request passes meanwhile.
    b.hit(&themed("dark")).await;
    settle().await;
    assert!(poll!(&mut written).is_pending());
    drop(gate);
    written.await;
    b.assert_miss(&themed("dark")).await;
}

#[tokio::test]
async fn an_invalidation_that_is_yet_to_be_reported_keeps_a_moved_response_out() {
    let (other, same) = ("cache-control: max-age=60\nvary: x-other", VARIES);
    for (listed, said) in [
        (false, same),
        (true, same),
        (true, other),
        (true, CACHEABLE),
    ] {
        for tag in ["/a", "user/42"] {
            let fleet = Fleet::default();
            let unheard = Unheard(fleet.store.another_process(), Default::default());
            let (a, _) = fleet.start_with(|cache| cache.store(unheard)).await;
            if listed {
                a.miss(&themed("light"), ok(VARIES, "light")).await;
            }
            let (sent, call) = (a.send(&themed("dark")).await, a.call().await);
            let b = fleet.start().await;
            b.layer.tagged(tag).invalidate().await.unwrap();
            let mut response = ok(said, "outdated");
            response.extensions_mut().insert(Tags::new(["user/42"]));
            call.reply(response);
            assert_eq!(sent.got().await.detail(), "invalidated");
            assert!(!fleet.holds("outdated"));
        }
    }
}

/// Starts a response in process, where no connection reads ahead of the test.
async fn begin(rig: &Rig, said: &str) -> (Feed, cache_tower::ResponseBody<axum::body::Body>) {
    let (feed, body) = Feed::new();
    let response = std::sync::Arc::new(std::sync::Mutex::new(Some(ok(said, body))));
    let origin = tower::service_fn(move |_| {
        std::future::ready(Ok::<_, Infallible>(
            response.lock().unwrap().take().unwrap(),
        ))
    });
    let request = http::Request::get("/a").header("host", "api");
    let request = request.body(axum::body::Body::empty()).unwrap();
    let response = rig.layer.layer(origin).oneshot(request).await.unwrap();
    (feed, response.into_body())
}

#[tokio::test]
async fn only_the_end_of_a_body_waits_for_the_store() {
    for sized in [false, true] {
        let fleet = Fleet::default();
        let (rig, store) = fleet.start_with(|cache| cache).await;
        let length = if sized { "content-length: 9" } else { "" };
        let (feed, mut body) = begin(&rig, &format!("{CACHEABLE}\n{length}")).await;
        let gate = store.hold_request(Op::Commit);
        feed.data("first");
        assert_eq!(next_data(&mut body).await, "first");
        feed.data("last");
        if !sized {
            assert_eq!(next_data(&mut body).await, "last");
            feed.trailers("x-sum: 9");
        }
        settle().await;
        assert!(poll!(body.frame()).is_pending());
        drop(gate);
        eventually("the end", body.frame()).await.unwrap().unwrap();
        assert!(fleet.holds("firstlast"));
        assert_eq!(fleet.holds("x-sum"), !sized);
    }
}

#[tokio::test]
async fn a_first_client_that_stalls_or_vanishes_holds_up_no_other_process() {
    let fleet = Fleet::default();
    let (a, b) = (fleet.start().await, fleet.start().await);
    let (feed, _unread) = begin(&a, CACHEABLE).await;
    let waiting = b.send(GET).await;
    feed.data("one");
    drop(feed);
    assert_eq!(waiting.got().await.body, "one");

    a.advance(60);
    let (feed, body) = begin(&a, CACHEABLE).await;
    let waiting = b.send(GET).await;
    drop(body);
    feed.abandoned().await;
    b.call().await.reply(ok(CACHEABLE, "two"));
    assert_eq!(waiting.got().await.body, "two");
}

#[tokio::test]
async fn a_body_that_breaks_or_outgrows_the_limit_arrives_as_it_is_and_is_not_stored() {
    let fleet = Fleet::default();
    let (rig, _) = fleet.start_with(|cache| cache.max_body(4)).await;
    let (feed, mut body) = begin(&rig, CACHEABLE).await;
    feed.data("abc");
    feed.fail();
    assert_eq!(next_data(&mut body).await, "abc");
    assert!(body.frame().await.unwrap().is_err());

    let (feed, body) = begin(&rig, CACHEABLE).await;
    for data in ["abc", "def", "ghi"] {
        feed.data(data);
    }
    drop(feed);
    assert_eq!(body.collect().await.unwrap().to_bytes(), "abcdefghi");
    assert!(fleet.store.records().is_empty());
}

#[tokio::test]
async fn a_slow_body_lets_other_processes_go_after_a_second_and_is_still_stored() {
    for said in [CACHEABLE, VARIES] {
        let fleet = Fleet::default();
        let (a, b) = (fleet.start().await, fleet.start().await);
        let (feed, body) = begin(&a, said).await;
        let waiting = b.send(GET).await;
        settle().await;
        b.assert_no_call().await;
        b.advance(1);
        b.call().await.reply(response(503, "", ""));
        assert_eq!(waiting.got().await.status, 503);

        b.advance(20);
        feed.data("slow");
        drop(feed);
        body.collect().await.unwrap();
        assert_eq!(b.hit(GET).await.body, "slow");
    }
}

#[tokio::test]
async fn a_slow_body_does_not_outlast_an_invalidation_before_or_after_that_second() {
    for (before, after) in [(0, 1), (1, 0)] {
        let fleet = Fleet::default();
        let unheard = Unheard(fleet.store.another_process(), Default::default());
        let (a, _) = fleet.start_with(|cache| cache.store(unheard)).await;
        let b = fleet.start().await;
        let (feed, body) = begin(&a, CACHEABLE).await;
        a.advance(before);
        settle().await;
        b.miss(PUT, response(204, "", "")).await;
        a.advance(after);
        settle().await;
        feed.data("outdated");
        drop(feed);
        assert_eq!(body.collect().await.unwrap().to_bytes(), "outdated");
        assert!(!fleet.holds("outdated"));
    }
}
