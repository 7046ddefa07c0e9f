//! Streams stay streams.

use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::*;

#[tokio::test]
async fn the_first_byte_is_not_held_for_the_last() {
    for length in ["", "content-length: 6"] {
        let rig = Rig::plain().await;
        let (sent, (feed, body)) = (rig.send("GET /a").await, Feed::new());
        rig.call()
            .await
            .reply(ok(&format!("{CACHEABLE}\n{length}"), body));
        feed.data("one");
        let mut body = sent.head().await.into_body();
        assert_eq!(next_data(&mut body).await, "one");
        assert_eq!(rig.layer.stats().entries(), 0);

        feed.data("two");
        drop(feed);
        assert_eq!(body.collect().await.unwrap().to_bytes(), "two");
        assert_eq!(rig.hit("GET /a").await.body, "onetwo");
    }
}

#[tokio::test]
async fn endless_event_streams_flow_side_by_side() {
    let rig = Rig::new(|cache| cache.default_ttl(secs(60))).await;
    let mut open = Vec::new();
    for sent in rig.send_many("GET /events", 2).await {
        let (feed, body) = Feed::new();
        rig.call()
            .await
            .reply(ok("content-type: Text/Event-Stream; charset=utf-8", body));
        let head = sent.head().await;
        assert!(
            head.headers()["cache-status"]
                .to_str()
                .unwrap()
                .ends_with("event-stream")
        );
        open.push((feed, head.into_body()));
    }
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        for (feed, body) in &mut open {
            feed.data(event);
            assert_eq!(next_data(body).await, event);
        }
    }
}

#[tokio::test]
async fn an_upload_reaches_the_handler_as_it_is_sent() {
    let rig = Rig::plain().await;
    for start in ["PUT /a", "GET /a\ntransfer-encoding: chunked"] {
        let (feed, body) = Feed::new();
        feed.data("one");
        let sent = rig.send_body(start, body).await;
        let mut call = rig.call().await;
        assert_eq!(next_data(call.request.body_mut()).await, "one");
        feed.data("two");
        assert_eq!(next_data(call.request.body_mut()).await, "two");
        drop(feed);
        assert!(call.request.body_mut().frame().await.is_none());
        call.reply(ok(CACHEABLE, "depends on the upload"));
        sent.got().await;
        rig.assert_miss("GET /a").await;
    }
}

#[tokio::test]
async fn upgrades_and_tunnels_pass_untouched() {
    let rig = Rig::plain().await;
    rig.miss("GET /chat", ok(CACHEABLE, "a page")).await;
    let switch = "connection: upgrade\nupgrade: echo";
    for (start, answer) in [("GET", response(101, switch, "")), ("CONNECT", ok("", ""))] {
        let asked = if start == "GET" { switch } else { "" };
        let sent = rig.send(&format!("{start} /chat\n{asked}")).await;
        let mut call = rig.call().await;
        let server = hyper::upgrade::on(&mut call.request);
        call.reply(answer);
        let client = hyper::upgrade::on(sent.head().await);
        let [mut server, mut client] =
            [server.await, client.await].map(|io| hyper_util::rt::TokioIo::new(io.unwrap()));
        client.write_u8(7).await.unwrap();
        assert_eq!(server.read_u8().await.unwrap(), 7);
    }
    assert_eq!(rig.hit("GET /chat").await.body, "a page");
}

#[tokio::test]
async fn a_body_that_breaks_halfway_is_an_error_and_is_not_stored() {
    for (length, breaks) in [
        ("", true),
        ("content-length: 9", true),
        ("content-length: 9", false),
    ] {
        let rig = Rig::plain().await;
        let (first, second) = (rig.send("GET /a").await, rig.send("GET /a").await);
        let (feed, body) = Feed::new();
        rig.call()
            .await
            .reply(ok(&format!("{CACHEABLE}\n{length}"), body));
        feed.data("half");
        let mut body = first.head().await.into_body();
        assert_eq!(next_data(&mut body).await, "half");
        if breaks {
            feed.fail()
        } else {
            drop(feed)
        }
        assert!(body.collect().await.is_err());

        assert_eq!(rig.layer.stats().entries(), 0);
        rig.call().await.reply(ok(CACHEABLE, "whole"));
        assert_eq!(second.got().await.body, "whole");
    }
}

#[tokio::test]
async fn a_first_client_that_stalls_holds_the_others_for_one_second() {
    const SIZE: usize = 48 << 20;
    let rig = Rig::new(|cache| cache.max_body(SIZE)).await;
    let first = rig.send("GET /a").await;
    let _waiters = rig.send_many("GET /a", 3).await;
    // More than the sockets hold, so the server stops reading the body.
    let (feed, body) = Feed::new();
    let piece = bytes::Bytes::from(vec![b'x'; 1 << 16]);
    (0..SIZE >> 16).for_each(|_| feed.data(piece.clone()));
    drop(feed);
    rig.call().await.reply(ok(CACHEABLE, body));
    let unread = first.head().await;
    rig.hit("GET /other\ncache-control: only-if-cached").await;

    rig.advance(1);
    let _all_at_once = rig.calls(3).await;
    assert_eq!(
        unread.into_body().collect().await.unwrap().to_bytes().len(),
        SIZE
    );
    assert_eq!(rig.layer.stats().entries(), 1);
}

#[tokio::test]
async fn a_first_client_that_vanishes_leaves_nothing_behind() {
    let rig = Rig::plain().await;
    let (first, second) = (rig.send("GET /a").await, rig.send("GET /a").await);
    let (feed, body) = Feed::new();
    rig.call().await.reply(ok(CACHEABLE, body));
    feed.data("half");
    drop(first.head().await);
    feed.abandoned().await;
    rig.call().await.reply(ok(CACHEABLE, "whole"));
    assert_eq!(second.got().await.body, "whole");
}

#[tokio::test]
async fn trailers_survive() {
    let rig = Rig::plain().await;
    let (feed, body) = Feed::new();
    feed.data("text");
    feed.trailers("checksum: 7");
    let asked = "GET /a\nte: trailers";
    let first = rig
        .miss(asked, ok(&format!("{CACHEABLE}\ntrailer: checksum"), body))
        .await;
    for got in [first, rig.hit(asked).await] {
        assert_eq!(
            (&*got.body, got.trailers),
            ("text", Some(headers("checksum: 7")))
        );
    }
}

#[tokio::test]
async fn a_cookie_in_the_trailers_is_not_stored() {
    let rig = Rig::plain().await;
    let (feed, body) = Feed::new();
    feed.trailers("set-cookie: id=ann");
    rig.miss("GET /a", ok(CACHEABLE, body)).await;
    rig.assert_miss("GET /a").await;
}
