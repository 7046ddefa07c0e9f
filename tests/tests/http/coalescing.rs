//! Misses share one load, and uncacheable traffic does not queue.

use cache_tower::Outcome;

use crate::rig::*;

#[tokio::test]
async fn twenty_requests_make_one_call() {
    let rig = Rig::plain().await;
    let sent = rig.send_many("GET /a", 20).await;
    let call = rig.call().await;
    rig.assert_no_call().await;
    call.reply(ok(CACHEABLE, streamed("one")));
    for (place, sent) in sent.into_iter().enumerate() {
        let got = sent.got().await;
        assert_eq!(got.body, "one");
        assert_eq!(got.how().starts_with("fwd=uri-miss; collapsed"), place > 0);
    }
    let stats = rig.layer.stats();
    assert_eq!(
        (stats.count(Outcome::Miss), stats.count(Outcome::Coalesced)),
        (1, 19)
    );
}

#[tokio::test]
async fn headers_that_forbid_reuse_release_every_waiter() {
    for said in [
        "",
        "cache-control: private",
        "vary: *\ncache-control: max-age=9",
        "cache-control: no-cache\netag: \"a\"",
    ] {
        let rig = Rig::plain().await;
        let _sent = rig.send_many("GET /a", 6).await;
        let (_unfinished, body) = Feed::new();
        rig.call().await.reply(ok(said, body));
        let _all_at_once = rig.calls(5).await;

        // The key is remembered, so the next requests do not wait at all.
        let _more = rig.send_many("GET /a", 2).await;
        assert_eq!(rig.calls(2).await.len(), 2);
    }
}

#[tokio::test]
async fn a_key_coalesces_again_once_it_is_cacheable_or_forgotten() {
    for becomes_cacheable in [true, false] {
        let rig = Rig::plain().await;
        rig.miss("GET /a", response(500, "", "")).await;
        if becomes_cacheable {
            rig.miss("GET /a", ok(CACHEABLE, "good")).await;
            assert_eq!(rig.hit("GET /a").await.body, "good");
        }
        rig.advance(if becomes_cacheable { 60 } else { 120 });
        let _sent = rig.send_many("GET /a", 3).await;
        let _only = rig.call().await;
        rig.assert_no_call().await;
    }
}

#[tokio::test]
async fn a_key_that_is_never_cacheable_loses_one_response_when_that_changes() {
    for (status, said, refusals, lost) in [
        (200, "cache-control: no-store", 15, false),
        (200, "cache-control: no-store", 20, true),
        (
            200,
            "set-cookie: id=ann\ncache-control: max-age=60",
            20,
            true,
        ),
        (500, "", 20, false),
    ] {
        let rig = Rig::plain().await;
        let first = rig.miss("GET /a", response(status, said, "")).await;
        for _ in 1..refusals {
            let got = rig.miss("GET /a", response(status, said, "own")).await;
            assert_eq!((got.how(), &*got.body), (first.how(), "own"));
        }
        assert_eq!(rig.layer.stats().count(Outcome::Miss), refusals);
        if lost {
            let (early, call) = (rig.send("GET /a").await, rig.call().await);
            rig.miss("PUT /a", response(204, "", "")).await;
            call.reply(ok(CACHEABLE, "old"));
            assert_eq!(early.got().await.detail(), "was-uncacheable");
        }
        rig.miss("GET /a", ok(CACHEABLE, "new")).await;
        assert_eq!(rig.hit("GET /a").await.body, "new");
    }
}

#[tokio::test]
async fn users_whose_pages_are_never_cacheable_still_get_a_public_one() {
    let rig = Rig::plain().await;
    let ann = "GET /a\ncookie: id=ann";
    rig.miss("GET /a", ok(CACHEABLE, "anonymous")).await;
    for _ in 0..20 {
        let got = rig.miss(ann, ok(CACHEABLE, "ann")).await;
        assert_eq!(got.how(), "fwd=miss; detail=credentials");
    }
    assert_eq!(rig.hit("GET /a").await.body, "anonymous");
    rig.advance(60);
    rig.miss("GET /a", ok("cache-control: s-maxage=60", "public"))
        .await;
    assert_eq!(rig.hit(ann).await.body, "public");
}

#[tokio::test]
async fn users_do_not_turn_coalescing_off_for_everyone() {
    let rig = Rig::plain().await;
    rig.miss("GET /a\ncookie: id=ann", ok(CACHEABLE, "")).await;
    let _sent = rig.send_many("GET /a", 3).await;
    let _only = rig.call().await;
    rig.assert_no_call().await;
}

#[tokio::test]
async fn waiters_for_another_variant_share_a_load_of_their_own() {
    let rig = Rig::plain().await;
    let said = "cache-control: max-age=60\nvary: accept-language";
    let english = rig.send_many("GET /a\naccept-language: en", 2).await;
    let dutch = rig.send_many("GET /a\naccept-language: nl", 3).await;
    rig.call().await.reply(ok(said, "hello"));
    for sent in english {
        assert_eq!(sent.got().await.body, "hello");
    }
    rig.call().await.reply(ok(said, "hallo"));
    for sent in dutch {
        assert_eq!(sent.got().await.body, "hallo");
    }
    rig.assert_no_call().await;
}

#[tokio::test]
async fn a_waiter_takes_over_from_a_client_that_leaves_before_the_headers() {
    let rig = Rig::plain().await;
    let leader = rig.send("GET /a").await;
    let waiters = rig.send_many("GET /a", 3).await;
    let _abandoned = rig.call().await;
    leader.hang_up();
    rig.call().await.reply(ok(CACHEABLE, "second"));
    for sent in waiters {
        assert_eq!(sent.got().await.body, "second");
    }
    rig.assert_no_call().await;
}

#[tokio::test]
async fn a_waiter_takes_over_from_a_hung_handler() {
    let rig = Rig::new(|cache| cache.takeover_after(secs(5))).await;
    let mut sent = rig.send_many("GET /a", 2).await;
    let _hung = rig.call().await;
    rig.advance(5);
    rig.call().await.reply(ok(CACHEABLE, "second"));
    assert_eq!(sent.remove(1).got().await.body, "second");
}

#[tokio::test]
async fn a_url_that_is_invalidated_all_the_time_does_not_serve_one_by_one() {
    for vary in ["", "vary: x"] {
        let rig = Rig::plain().await;
        let _sent = rig.send_many("GET /a", 16).await;
        for _ in 0..6 {
            let call = rig.call().await;
            rig.layer.tagged("/a").invalidate().await.unwrap();
            call.reply(ok(&format!("{CACHEABLE}\n{vary}"), ""));
        }
        assert_eq!(rig.calls(10).await.len(), 10);
    }
}
