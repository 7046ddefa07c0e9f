//! HEAD and ranges: parts of a stored GET.

use crate::rig::*;

#[tokio::test]
async fn head_is_answered_from_get_and_never_the_reverse() {
    let rig = Rig::plain().await;
    assert_eq!(
        rig.miss("HEAD /a", ok(CACHEABLE, "")).await.detail(),
        "head"
    );
    assert_eq!(
        rig.miss("GET /a", ok(CACHEABLE, streamed("text")))
            .await
            .body,
        "text"
    );
    let head = rig.hit("HEAD /a").await;
    assert_eq!((&*head.body, head.header("content-length")), ("", "4"));
    assert_eq!(rig.hit("GET /a").await.body, "text");
}

#[tokio::test]
async fn a_head_that_shows_a_change_drops_the_entry() {
    let rig = Rig::plain().await;
    rig.miss("GET /a", ok(TAGGED, "text")).await;
    rig.miss(
        "HEAD /a\ncache-control: no-cache",
        ok("etag: \"v1\"", "text"),
    )
    .await;
    rig.hit("GET /a").await;
    rig.miss(
        "HEAD /a\ncache-control: no-cache",
        ok("etag: \"v2\"", "next"),
    )
    .await;
    rig.assert_miss("GET /a").await;
}

#[tokio::test]
async fn single_ranges_are_cut_from_whole_entries() {
    let rig = Rig::plain().await;
    let partial = response(206, &format!("{TAGGED}\ncontent-range: bytes 0-1/10"), "01");
    assert_eq!(
        rig.miss("GET /a\nrange: bytes=0-1", partial).await.detail(),
        "partial"
    );
    rig.miss("GET /a", ok(TAGGED, "0123456789")).await;
    for (asked, expected) in [
        ("range: bytes=2-4", (206, "bytes 2-4/10", "234")),
        (
            "range: bytes=-2\nif-range: \"v1\"",
            (206, "bytes 8-9/10", "89"),
        ),
        ("range: bytes=-2\nif-range: \"v0\"", (200, "", "0123456789")),
        ("range: bytes=0-0,5-5", (200, "", "0123456789")),
        ("range: bytes=10-", (416, "bytes */10", "")),
    ] {
        let got = rig.hit(&format!("GET /a\n{asked}")).await;
        assert_eq!(
            (got.status, got.header("content-range"), &*got.body),
            expected
        );
    }
}

#[tokio::test]
async fn odd_ranges_get_an_answer() {
    for body in ["", "a"] {
        let rig = Rig::plain().await;
        rig.miss("GET /a", ok(TAGGED, body)).await;
        let huge = u64::MAX;
        for range in ["0-", "-0", "-1", &format!("0-{huge}"), &format!("-{huge}0")] {
            let got = rig.hit(&format!("GET /a\nrange: bytes={range}")).await;
            assert!(got.status == 416 || got.body == body, "{range}: {got:?}");
        }
    }
}
