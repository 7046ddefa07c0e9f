//! A stale response is served only inside its windows.

use cache_tower::Outcome;

use crate::rig::*;

#[tokio::test]
async fn stale_while_revalidate_answers_at_once_and_refreshes_once() {
    let rig = Rig::plain().await;
    let said = "cache-control: max-age=60, stale-while-revalidate=30";
    rig.miss("GET /a", ok(said, "old")).await;
    rig.advance(70);
    let first = rig
        .send("GET /a\nrange: bytes=0-0\nif-none-match: \"x\"")
        .await
        .got()
        .await;
    assert_eq!((&*first.body, first.how()), ("o", "hit; ttl=-10"));
    let refresh = rig.call().await;
    assert_eq!(
        (refresh.header("range"), refresh.header("if-none-match")),
        ("", "")
    );
    assert_eq!(rig.hit("GET /a").await.body, "old");

    let (feed, body) = Feed::new();
    feed.data("new");
    refresh.reply(ok(&format!("{said}\ncontent-length: 3"), body));
    // This one refuses anything stale, and so waits for the refresh.
    let waiting = rig.send("GET /a\ncache-control: max-age=5").await;
    drop(feed);
    assert_eq!(waiting.got().await.body, "new");
    rig.assert_no_call().await;
    assert_eq!(rig.layer.stats().count(Outcome::Stale), 2);

    rig.advance(90);
    rig.assert_miss("GET /a").await;
}

#[tokio::test]
async fn stale_if_error_covers_server_errors_and_never_a_4xx() {
    for (status, covered) in [
        (500, true),
        (502, true),
        (503, true),
        (504, true),
        (501, false),
        (403, false),
        (404, false),
    ] {
        let rig = Rig::new(|cache| cache.stale_if_error(secs(30))).await;
        rig.miss("GET /a", ok(CACHEABLE, "old")).await;
        rig.advance(89);
        let got = rig.miss("GET /a", response(status, "", "")).await;
        assert_eq!(got.status, if covered { 200 } else { status });
        rig.advance(1);
        assert_eq!(
            rig.miss("GET /a", response(status, "", "")).await.status,
            status
        );
    }
}

#[tokio::test]
async fn a_failing_origin_is_asked_once_a_second() {
    let rig = Rig::plain().await;
    rig.miss(
        "GET /a",
        ok("cache-control: max-age=60, stale-if-error=600", "old"),
    )
    .await;
    rig.advance(60);
    let sent = rig.send_many("GET /a", 5).await;
    rig.call().await.reply(response(503, "", ""));
    for sent in sent {
        assert_eq!(sent.got().await.body, "old");
    }
    assert_eq!(rig.hit("GET /a").await.body, "old");
    assert_eq!(rig.layer.stats().count(Outcome::StaleOnError), 6);
    rig.advance(1);
    assert_eq!(rig.miss("GET /a", ok(CACHEABLE, "new")).await.body, "new");
}

#[tokio::test]
async fn a_page_that_has_gone_does_not_come_back_during_an_outage() {
    let rig = Rig::new(|cache| cache.stale_if_error(secs(600))).await;
    rig.miss("GET /a", ok(CACHEABLE, "old")).await;
    rig.advance(60);
    rig.miss("GET /a", response(404, "", "")).await;
    assert_eq!(rig.miss("GET /a", response(503, "", "")).await.status, 503);
}

#[tokio::test]
async fn an_entry_invalidated_during_the_failing_call_is_not_served() {
    let rig = Rig::new(|cache| cache.stale_if_error(secs(600))).await;
    rig.miss("GET /a", ok(CACHEABLE, "old")).await;
    rig.advance(60);
    let sent = rig.send("GET /a").await;
    rig.layer.all().invalidate().await.unwrap();
    rig.call().await.reply(response(503, "", ""));
    assert_eq!(sent.got().await.status, 503);
}

#[tokio::test]
async fn must_revalidate_overrules_every_window() {
    let rig = Rig::new(|cache| {
        cache
            .stale_if_error(secs(600))
            .stale_while_revalidate(secs(600))
    })
    .await;
    rig.miss(
        "GET /a",
        ok(
            "cache-control: max-age=60, must-revalidate\netag: \"a\"",
            "",
        ),
    )
    .await;
    rig.advance(60);
    let asked = "GET /a\ncache-control: max-stale, stale-if-error=600";
    assert_eq!(rig.miss(asked, response(503, "", "")).await.status, 503);
}

#[tokio::test]
async fn mark_stale_makes_every_variant_revalidate() {
    let rig = Rig::plain().await;
    for theme in ["dark", "light"] {
        rig.miss(
            &format!("GET /a\nx-theme: {theme}"),
            ok(&format!("{TAGGED}\nvary: x-theme"), theme),
        )
        .await;
    }
    rig.layer.tagged("/a").mark_stale().await.unwrap();
    for theme in ["dark", "light"] {
        assert_eq!(
            rig.miss(&format!("GET /a\nx-theme: {theme}"), response(304, "", ""))
                .await
                .body,
            theme
        );
    }
}
