//! Which requests share an entry.

use axum::Router;

use crate::rig::*;

#[tokio::test]
async fn long_urls_differ_to_their_last_byte() {
    let rig = Rig::plain().await;
    let urls = (190..290).step_by(3).chain([4000]);
    let urls = Vec::from_iter(urls.flat_map(|n| [1, 2].map(|end| format!("GET /a?{end:0n$}"))));
    for url in &urls {
        rig.miss(url, ok(CACHEABLE, url.clone())).await;
    }
    for url in &urls {
        assert_eq!(&rig.hit(url).await.body, url);
    }
}

#[tokio::test]
async fn different_requests_never_share_an_entry() {
    let rig = Rig::new(|cache| cache.key_headers(["x-a", "x-b"])).await;
    let requests = [
        "/a",
        "/A",
        "/a/",
        "/a?",
        "/a%3F",
        "/a?x=%FF",
        "/a?x=%FE",
        "/a?x=1&x=2",
        "/a?x=2&x=1",
        "/a?x=1%26x=2",
        "/a\nhost: other.test",
        "/a\nhost: other.test:81",
        "/a\nx-a: 1",
        "/a\nx-b: 1",
        "/a\nx-a: ",
        "/a\nx-a: 1\nx-a: 2",
        "/a\nx-a: 12",
    ];
    for asked in requests {
        rig.miss(&format!("GET {asked}"), ok(CACHEABLE, asked))
            .await;
    }
    for asked in requests {
        assert_eq!(rig.hit(&format!("GET {asked}")).await.body, asked);
    }
}

#[tokio::test]
async fn order_tracking_and_host_spelling_do_not_split_an_entry() {
    let rig = Rig::new(|cache| cache.ignore_tracking_params().ignore_params(["trace"])).await;
    let sent = rig
        .send("GET /a?y=2&utm_source=mail&x=1\nhost: shop.test")
        .await;
    let call = rig.call().await;
    assert_eq!(call.request.uri(), "/a?y=2&utm_source=mail&x=1");
    call.reply(ok(CACHEABLE, "text"));
    sent.got().await;
    assert_eq!(
        rig.hit("GET /a?gclid=9&x=1&y=2&trace\nhost: Shop.Test:80")
            .await
            .body,
        "text"
    );

    let as_sent = Rig::new(|cache| cache.rfc9111()).await;
    as_sent.miss("GET /a?y=2&x=1", ok(CACHEABLE, "")).await;
    as_sent.assert_miss("GET /a?x=1&y=2").await;
}

#[tokio::test]
async fn vary_reads_every_line_and_variants_expire_apart() {
    let rig = Rig::plain().await;
    let said = |seconds| format!("cache-control: max-age={seconds}\nvary: X-A\nvary: x-b");
    rig.miss("GET /a\nx-b: 1\nx-b: 2", ok(&said(100), "long"))
        .await;
    let got = rig
        .miss("GET /a\nx-b: 1\nx-b: 3", ok(&said(10), "short"))
        .await;
    assert_eq!(got.how(), "fwd=vary-miss; stored");
    assert_eq!(rig.hit("GET /a\nx-b: 1, 3").await.body, "short");
    rig.advance(99);
    assert_eq!(rig.hit("GET /a\nx-b: 1,2").await.body, "long");
    rig.assert_miss("GET /a\nx-b: 1, 3").await;
    rig.advance(1);
    assert_eq!(rig.layer.stats().entries(), 0);
}

#[tokio::test]
async fn one_layer_under_two_prefixes_keeps_them_apart() {
    let rig = Rig::mounted(
        |cache| cache,
        |app, cache| {
            let app = app.layer(cache);
            Router::new()
                .nest("/v1", app.clone())
                .nest_service("/v2", app)
        },
    )
    .await;
    rig.miss("GET /v1/a", ok(CACHEABLE, "one")).await;
    rig.miss("GET /v2/a", ok(CACHEABLE, "two")).await;
    assert_eq!(rig.hit("GET /v1/a").await.body, "one");

    rig.layer.tagged("/v1").invalidate().await.unwrap();
    rig.assert_miss("GET /v1/a").await;
    assert_eq!(rig.hit("GET /v2/a").await.body, "two");
    rig.miss("DELETE /v2/a", response(204, "", "")).await;
    rig.assert_miss("GET /v2/a").await;
}

#[tokio::test]
async fn bypassed_requests_neither_read_nor_fill() {
    let rig =
        Rig::new(|cache| cache.bypass(|request| request.headers.contains_key("x-preview"))).await;
    rig.miss("GET /a", ok(CACHEABLE, "published")).await;
    for (asked, how) in [
        (
            "GET /a\nx-preview: 1",
            "fwd=bypass; detail=bypass-predicate",
        ),
        (
            "GET /a\nif-match: \"v1\"",
            "fwd=bypass; detail=precondition",
        ),
        ("OPTIONS /a", "fwd=method; detail=method"),
    ] {
        assert_eq!(rig.miss(asked, ok(CACHEABLE, "draft")).await.how(), how);
    }
    assert_eq!(rig.hit("GET /a").await.body, "published");
}

#[tokio::test]
async fn an_ignored_parameter_cannot_hide_another_behind_a_semicolon() {
    let rig = Rig::new(|cache| cache.ignore_tracking_params()).await;
    rig.miss("GET /a?utm_term=x;page=2", ok(CACHEABLE, "page 2"))
        .await;
    rig.assert_miss("GET /a").await;
}
