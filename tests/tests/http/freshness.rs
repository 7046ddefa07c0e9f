//! How long a response lives, however its headers are written.

use std::time::{Duration, UNIX_EPOCH};

use cache_core::MockClock;
use cache_tower::CacheLayerBuilder;

use crate::rig::*;

/// Checks that a response is fresh for exactly `seconds`.
async fn assert_lives(configure: Mode, status: u16, said: &str, seconds: u64) {
    // 01:46:40 on Sunday 9 September 2001.
    let clock = MockClock::starting_at(UNIX_EPOCH + secs(1_000_000_000));
    let rig = Rig::new(|cache| configure(cache).clock(clock.clone())).await;
    rig.miss("GET /a", response(status, said, "")).await;
    let asked = format!("GET /a\nx-case: {}", said.replace('\n', " | "));
    if seconds > 0 {
        clock.advance(secs(seconds - 1));
        assert_eq!(rig.hit(&asked).await.how(), "hit; ttl=1", "{said}");
        clock.advance(secs(1));
    }
    rig.assert_miss(&asked).await;
}

fn with_ttls(cache: CacheLayerBuilder) -> CacheLayerBuilder {
    cache.default_ttl(secs(300)).negative_ttl(secs(30))
}

#[tokio::test]
async fn untidy_headers_give_the_same_life_as_clean_ones() {
    for said in [
        "cache-control: max-age=60",
        "Cache-Control: MAX-AGE=60",
        "cache-control: ,  public ,max-age = 60",
        "cache-control: max-age=\"60\"",
        "cache-control: public\ncache-control: max-age=60\ncache-control: max-age=60",
        "cache-control: colour=\"red, no-store\", immutable, max-age=60",
        "cache-control: max-age=600, s-maxage=60",
        "cache-control: max-age=100\nage: 40",
        "cache-control: max-age=100\ndate: Sun, 09 Sep 2001 01:46:00 GMT",
        "expires: Sun, 09 Sep 2001 01:47:40 GMT",
        "expires: SUNDAY, 09-sep-01 01:47:40 gmt",
        "expires: Sun Sep  9 01:47:40 2001",
    ] {
        assert_lives(with_ttls, 200, said, 60).await;
    }
}

#[tokio::test]
async fn a_header_that_cannot_be_understood_gives_no_life() {
    for said in [
        "cache-control: max-age=-1",
        "cache-control: max-age=1h",
        "cache-control: max-age",
        "cache-control: max-age=60; private",
        "cache-control: max-age=60, x=\"unclosed, no-store",
        "cache-control: max-age=60\nage: old",
        "cache-control: max-age=60\nage: 99999999999999999999999",
        "cache-control: max-age=60\nvary: a b",
        "expires: 0",
        "expires: Mon, 01 Jan 1900 00:00:00 GMT",
        "expires: Sun, 09 Sep 2001 01:47:40 GMT\nexpires: Sun, 09 Sep 2001 09:00:00 GMT",
    ] {
        assert_lives(with_ttls, 200, said, 0).await;
    }
}

#[tokio::test]
async fn configured_ttls_cover_successes_and_absences_only() {
    for (status, seconds) in [
        (200, 300),
        (204, 300),
        (404, 30),
        (410, 30),
        (301, 0),
        (403, 0),
        (500, 0),
    ] {
        assert_lives(with_ttls, status, "", seconds).await;
    }
    assert_lives(|cache| cache, 200, "", 0).await;
}

#[tokio::test]
async fn rfc9111_drops_the_extra_caution() {
    for (said, cautious, standard) in [
        ("last-modified: Sun, 09 Sep 2001 01:30:00 GMT", 0, 100),
        ("cache-control: max-age=60\nset-cookie: a=b", 0, 60),
        (
            "cache-control: max-age=60\ncdn-cache-control: max-age=90",
            60,
            90,
        ),
    ] {
        assert_lives(|cache| cache, 200, said, cautious).await;
        assert_lives(CacheLayerBuilder::rfc9111, 200, said, standard).await;
    }
}

#[tokio::test]
async fn a_hit_tells_its_age_and_keeps_its_date() {
    let rig = Rig::plain().await;
    let sent = rig.send("GET /a").await;
    rig.advance(2);
    rig.call()
        .await
        .reply(ok("cache-control: max-age=60\nage: 10", ""));
    sent.got().await;
    let early = rig.hit("GET /a").await;
    rig.advance(5);
    let late = rig.hit("GET /a").await;
    assert_eq!((early.header("age"), late.header("age")), ("12", "17"));
    assert_eq!(late.header("date"), early.header("date"));
}

#[tokio::test]
async fn a_request_may_ask_for_more_or_less_freshness() {
    let rig = Rig::plain().await;
    let asking = |directive| format!("GET /a\ncache-control: {directive}");
    assert_eq!(rig.hit(&asking("only-if-cached")).await.status, 504);
    rig.miss("GET /a", ok(TAGGED, "text")).await;
    for directive in ["no-cache", "max-age=0", "max-age=29", "min-fresh=31"] {
        rig.advance(30);
        rig.hit(&asking("max-age=31, min-fresh=30")).await;
        let got = rig.miss(&asking(directive), response(304, "", "")).await;
        assert_eq!(got.how(), "fwd=request; fwd-status=304; stored");
    }
    rig.advance(70);
    assert_eq!(rig.hit(&asking("max-stale=10")).await.body, "text");
    rig.assert_miss(&asking("max-stale=9")).await;

    let deaf = Rig::new(CacheLayerBuilder::ignore_request_directives).await;
    deaf.miss("GET /a", ok(TAGGED, "text")).await;
    deaf.hit(&asking("no-cache, no-store")).await;
}

#[tokio::test]
async fn zero_and_endless_durations_are_valid() {
    for time in [Duration::ZERO, Duration::MAX] {
        let rig = Rig::new(|cache| {
            let cache = cache
                .default_ttl(time)
                .stale_if_error(time)
                .stale_while_revalidate(time);
            cache.keep_for_revalidation(time).max_retention(time)
        })
        .await;
        rig.miss("GET /a", ok("etag: \"a\"\nvary: x", "")).await;
        rig.advance(1 << 30);
        let status = rig
            .hit("GET /a\ncache-control: only-if-cached")
            .await
            .status;
        assert_eq!(status, if time.is_zero() { 504 } else { 200 });
    }
}
