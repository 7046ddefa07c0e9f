//! Writes and tags invalidate, and win every race with a load.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::get;
use cache_core::{MockClock, Sandbox, cached};
use cache_tower::{CacheLayer, Tags};

use crate::rig::*;

fn with_tag(tag: &str, mut response: Response) -> Response {
    response.extensions_mut().insert(Tags::new([tag]));
    response
}

#[tokio::test]
async fn a_write_drops_its_exact_url_in_every_variant_and_partition() {
    let readers = ["x-theme: dark", "x-theme: light", "x-user: ann"];
    for method in ["POST", "PUT", "PATCH", "DELETE", "PURGE"] {
        let rig = Rig::new(|cache| {
            cache.partition(|request| request.headers.get("x-user").map(|_| "ann".into()))
        })
        .await;
        for reader in readers {
            rig.miss(
                &format!("GET /a?x=1&y=2\n{reader}"),
                ok(&format!("{CACHEABLE}\nvary: x-theme"), ""),
            )
            .await;
        }
        let others = [
            "GET /a",
            "GET /a/b?x=1&y=2",
            "GET /a?x=1&y=2/3",
            "GET /a?x=1&y=2\nhost: other.test",
        ];
        for other in others {
            rig.miss(other, ok(CACHEABLE, "")).await;
        }
        rig.miss(
            &format!("{method} /a?y=2&x=1\ncookie: id=bob"),
            response(204, "", ""),
        )
        .await;
        assert_eq!(rig.layer.stats().entries(), others.len() as u64);
        for reader in readers {
            rig.assert_miss(&format!("GET /a?x=1&y=2\n{reader}")).await;
        }
        for other in others {
            rig.hit(other).await;
        }
    }
}

#[tokio::test]
async fn a_failed_write_drops_nothing() {
    let rig = Rig::plain().await;
    rig.miss("GET /a", ok(CACHEABLE, "text")).await;
    for status in [401, 500] {
        rig.miss("DELETE /a", response(status, "", "")).await;
        assert_eq!(rig.hit("GET /a").await.body, "text");
    }
}

#[tokio::test]
async fn locations_are_dropped_within_the_origin_only() {
    let rig = Rig::plain().await;
    let get = |host, path| format!("GET {path}\nhost: {host}.test");
    for asked in [
        get("shop", "/list"),
        get("shop", "/list/7"),
        get("bank", "/list"),
    ] {
        rig.miss(&asked, ok(CACHEABLE, "")).await;
    }
    let write = "POST /list/new\nhost: shop.test";
    rig.miss(write, response(303, "location: http://bank.test/list", ""))
        .await;
    assert_eq!(rig.layer.stats().entries(), 3);
    rig.miss(
        write,
        response(
            201,
            "location: 7\ncontent-location: https://shop.test/list",
            "",
        ),
    )
    .await;
    assert_eq!(rig.layer.stats().entries(), 1);
    rig.hit(&get("bank", "/list")).await;
}

#[tokio::test]
async fn groups_match_exactly_within_one_origin_and_cannot_name_tags() {
    let rig = Rig::plain().await;
    let grouped = |group| {
        ok(
            &format!("{CACHEABLE}\ncache-groups: \"all\", \"{group}\""),
            "",
        )
    };
    rig.miss("GET /member", grouped("news")).await;
    let others = [
        "GET /below",
        "GET /upper",
        "GET /member\nhost: other.test",
        "GET /tagged",
        "GET /news",
    ];
    let responses = [
        grouped("news/x"),
        grouped("NEWS"),
        grouped("news"),
        with_tag("news", grouped("")),
        grouped(""),
    ];
    for (other, response) in others.into_iter().zip(responses) {
        rig.miss(other, response).await;
    }
    let invalidation = "cache-group-invalidation: \"news\", \"/news\"";
    rig.miss("GET /safe", ok(invalidation, "")).await;
    rig.layer.tagged("all").invalidate().await.unwrap();
    rig.hit("GET /member").await;

    rig.miss("POST /publish", ok(invalidation, "")).await;
    rig.assert_miss("GET /member").await;
    for other in others {
        rig.hit(other).await;
    }
}

#[tokio::test]
async fn a_response_that_was_loading_during_a_write_is_not_stored() {
    for (vary, stream) in [
        ("", false),
        ("", true),
        ("vary: x", false),
        ("vary: x", true),
    ] {
        let rig = Rig::plain().await;
        let (early, old_call) = (rig.send("GET /a").await, rig.call().await);
        rig.miss("PUT /a", response(204, "", "")).await;
        // A reader after the write does not join the old load.
        rig.assert_miss("GET /a").await;
        let body = if stream {
            streamed("old")
        } else {
            "old".into()
        };
        old_call.reply(ok(&format!("{CACHEABLE}\n{vary}"), body));
        assert_eq!(early.got().await.body, "old");
        rig.assert_miss("GET /a").await;
    }
}

#[tokio::test]
async fn a_handlers_tag_wins_against_a_load_that_does_not_have_it_yet() {
    for vary in ["", "vary: x"] {
        let rig = Rig::plain().await;
        let (early, call) = (rig.send("GET /a").await, rig.call().await);
        rig.layer.tagged("user").invalidate().await.unwrap();
        let late = rig.send("GET /a").await;
        call.reply(with_tag(
            "user/42",
            ok(&format!("{CACHEABLE}\n{vary}"), "old"),
        ));
        assert_eq!(early.got().await.detail(), "invalidated");
        rig.call().await.reply(ok(CACHEABLE, "new"));
        assert_eq!(late.got().await.body, "new");
    }
}

#[tokio::test]
async fn a_304_keeps_the_tags_and_does_not_undo_an_invalidation() {
    let rig = Rig::plain().await;
    rig.miss("GET /a", with_tag("user/42", ok(TAGGED, "old")))
        .await;
    rig.advance(60);
    rig.miss("GET /a", response(304, "", "")).await;
    rig.advance(60);
    let (sent, call) = (rig.send("GET /a").await, rig.call().await);
    rig.layer.tagged("user/42").invalidate().await.unwrap();
    call.reply(response(304, "", ""));
    sent.got().await;
    rig.assert_miss("GET /a").await;
}

#[tokio::test]
async fn one_tag_clears_a_function_and_the_responses_made_from_it() {
    #[cached(ttl = "1h", key = id, tags = [format!("user/{id}")])]
    async fn name(queries: &AtomicU32, id: u64) -> String {
        format!("{id} from query {}", queries.fetch_add(1, SeqCst))
    }
    let _sandbox = Sandbox::enter(MockClock::new());
    let page = async |State(queries): State<Arc<AtomicU32>>, Path(id): Path<u64>| {
        with_tag(
            &format!("user/{id}"),
            ok(CACHEABLE, name(&queries, id).await),
        )
    };
    let app = Router::new()
        .route("/{id}", get(page))
        .layer(CacheLayer::new());
    let address = serve(app.with_state(Arc::default())).await;
    assert_eq!(fetch(address, "GET /42").await.body, "42 from query 0");
    assert_eq!(fetch(address, "GET /7").await.body, "7 from query 1");

    cache_core::tagged("user/42").invalidate().await.unwrap();
    assert_eq!(fetch(address, "GET /42").await.body, "42 from query 2");
    assert_eq!(fetch(address, "GET /7").await.how(), "hit; ttl=60");
}

#[tokio::test]
async fn a_tag_reaches_a_cache_that_was_filled_from_another() {
    let _sandbox = Sandbox::enter(MockClock::new());
    let outer = CacheLayer::new();
    let rig = Rig::mounted(
        |cache| cache,
        |app, inner| app.layer(inner).layer(outer.clone()),
    )
    .await;
    rig.miss("GET /a", with_tag("user/42", ok(CACHEABLE, "old")))
        .await;
    outer.all().invalidate().await.unwrap();
    rig.hit("GET /a").await;
    cache_core::tagged("user/42").invalidate().await.unwrap();
    rig.assert_miss("GET /a").await;
}

#[tokio::test]
async fn erasing_a_user_leaves_nothing_in_the_partition() {
    let rig = Rig::new(|cache| cache.partition(|_| Some("42".into()))).await;
    let varying = ok(&format!("{CACHEABLE}\nvary: x"), "");
    rig.miss("GET /me", with_tag("user/42", varying)).await;
    rig.hit("GET /me").await;
    rig.layer.tagged("user/42").erase().await.unwrap();
    assert_eq!(rig.layer.stats().entries(), 0);
}

#[tokio::test]
async fn a_post_may_answer_later_gets_unless_another_write_overlapped_it() {
    let rig = Rig::new(|cache| cache.rfc9111()).await;
    let said = "cache-control: max-age=60\ncontent-location: /a";
    rig.miss("POST /a", ok(said, "first")).await;
    assert_eq!(rig.hit("GET /a").await.body, "first");

    let (slow, call) = (rig.send("POST /a").await, rig.call().await);
    rig.miss("POST /a", ok(said, "third")).await;
    call.reply(ok(said, "second"));
    slow.got().await;
    rig.assert_miss("GET /a").await;
}

#[tokio::test]
async fn a_posts_answer_is_not_stored_if_its_tag_was_invalidated_meanwhile() {
    let rig = Rig::new(|cache| cache.rfc9111()).await;
    let (sent, call) = (rig.send("POST /a").await, rig.call().await);
    rig.layer.tagged("user/7").invalidate().await.unwrap();
    let mut answer = ok("cache-control: max-age=60\ncontent-location: /a", "old");
    let tags = cache_tower::Tags::new(["user/7"]);
    answer.extensions_mut().insert(tags);
    call.reply(answer);
    assert_eq!(sent.got().await.detail(), "invalidated");
    rig.assert_miss("GET /a").await;
}
