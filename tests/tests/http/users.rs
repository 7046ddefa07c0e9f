//! No answer crosses users.

use axum::extract::Request;
use axum::middleware::map_request;
use cache_tower::CacheLayerBuilder;

use crate::rig::*;

const USERS: [[&str; 2]; 7] = [
    ["cookie: id=ann", "cookie: id=bob"],
    ["authorization: Bearer ann", "authorization: Bearer bob"],
    ["X-API-Key: ann", "X-API-Key: bob"],
    ["x-auth-user: ann", "x-auth-user: bob"],
    ["private-token: ann", "private-token: bob"],
    ["x-session-id: ann", "x-session-id: bob"],
    ["x-tenant: ann", "x-tenant: bob"],
];

async fn with_default_ttl() -> Rig {
    Rig::new(|cache| cache.default_ttl(secs(60)).credential_headers(["X-Tenant"])).await
}

fn by_user(cache: CacheLayerBuilder) -> CacheLayerBuilder {
    cache.partition(|request| Some(request.headers.get("x-user")?.to_str().ok()?.to_owned()))
}

#[tokio::test]
async fn users_in_turn_get_their_own_answers() {
    for [ann, bob] in USERS {
        for said in ["", CACHEABLE, "cache-control: max-age=60, must-revalidate"] {
            let rig = with_default_ttl().await;
            let got = rig.miss(&format!("GET /me\n{ann}"), ok(said, "ann")).await;
            assert_eq!(got.detail(), "credentials");
            assert_eq!(
                rig.miss(&format!("GET /me\n{bob}"), ok(said, "bob"))
                    .await
                    .body,
                "bob"
            );
            rig.assert_miss("GET /me").await;
        }
    }
}

#[tokio::test]
async fn users_at_once_get_their_own_answers() {
    for [ann, bob] in USERS {
        let rig = with_default_ttl().await;
        let first = rig.send(&format!("GET /me\n{ann}")).await;
        let second = rig.send(&format!("GET /me\n{bob}")).await;
        let anonymous = rig.send("GET /me").await;
        rig.call().await.reply(ok(CACHEABLE, "ann"));
        for call in rig.calls(2).await {
            let is_bob = call.header(bob.split(':').next().unwrap()).ends_with("bob");
            call.reply(ok(CACHEABLE, if is_bob { "bob" } else { "nobody" }));
        }
        assert_eq!(first.got().await.body, "ann");
        assert_eq!(second.got().await.body, "bob");
        assert_eq!(anonymous.got().await.body, "nobody");
    }
}

#[tokio::test]
async fn a_user_neither_gets_nor_disturbs_the_anonymous_page() {
    for said in ["", "cache-control: public", TAGGED] {
        let rig = with_default_ttl().await;
        let anonymous = rig.send("GET /me").await;
        let waiting = rig.send("GET /me\ncookie: id=ann").await;
        rig.call().await.reply(ok(said, "please log in"));
        anonymous.got().await;
        let call = rig.call().await;
        assert_eq!(call.header("if-none-match"), "");
        call.reply(ok("", "ann"));
        assert_eq!(waiting.got().await.body, "ann");
        assert_eq!(rig.hit("GET /me").await.body, "please log in");
    }
}

#[tokio::test]
async fn a_stale_anonymous_page_does_not_cover_a_users_error() {
    let rig = Rig::new(|cache| cache.stale_if_error(secs(600))).await;
    rig.miss("GET /me", ok(CACHEABLE, "please log in")).await;
    rig.advance(60);
    assert_eq!(
        rig.miss("GET /me\ncookie: id=ann", response(503, "", ""))
            .await
            .status,
        503
    );
}

#[tokio::test]
async fn what_is_marked_as_shared_is_shared() {
    for said in [
        "cache-control: public, max-age=60",
        "cache-control: s-maxage=60",
    ] {
        let rig = Rig::plain().await;
        rig.miss("GET /logo\ncookie: id=ann", ok(said, "logo"))
            .await;
        assert_eq!(
            rig.hit("GET /logo\nauthorization: Bearer bob").await.body,
            "logo"
        );
        assert_eq!(rig.hit("GET /logo").await.body, "logo");
    }
}

#[tokio::test]
async fn a_sensitive_value_is_a_credential() {
    let mark = map_request(async |mut request: Request| {
        request
            .headers_mut()
            .get_mut("x-who")
            .unwrap()
            .set_sensitive(true);
        request
    });
    let rig = Rig::mounted(|cache| cache, |app, cache| app.layer(cache).layer(mark)).await;
    assert_eq!(
        rig.miss("GET /me\nx-who: ann", ok(CACHEABLE, "ann"))
            .await
            .detail(),
        "credentials"
    );
    rig.assert_miss("GET /me\nx-who: bob").await;
}

#[tokio::test]
async fn a_coalesced_response_that_sets_a_cookie_goes_to_one_client() {
    let rig = with_default_ttl().await;
    let sent = rig.send_many("GET /welcome", 4).await;
    let said = |id| format!("cache-control: public, max-age=60\nset-cookie: id={id}");
    rig.call().await.reply(ok(&said(0), ""));
    for (call, id) in rig.calls(3).await.into_iter().zip(1..) {
        call.reply(ok(&said(id), ""));
    }
    let mut cookies = Vec::new();
    for sent in sent {
        cookies.push(sent.got().await.header("set-cookie").to_owned());
    }
    cookies.sort();
    assert_eq!(cookies, ["id=0", "id=1", "id=2", "id=3"]);
    assert_eq!(rig.layer.stats().entries(), 0);
}

#[tokio::test]
async fn each_partition_has_its_own_entries() {
    let rig = Rig::new(by_user).await;
    let private = "cache-control: private, max-age=60";
    let ann = rig.send("GET /me\nx-user: ann\ncookie: a").await;
    let bob = rig.send("GET /me\nx-user: bob\ncookie: b").await;
    for call in rig.calls(2).await {
        let user = call.header("x-user").to_owned();
        call.reply(ok(private, user));
    }
    assert_eq!([ann.got().await.body, bob.got().await.body], ["ann", "bob"]);
    assert_eq!(rig.hit("GET /me\nx-user: ann\ncookie: a").await.body, "ann");
    assert_eq!(rig.hit("GET /me\nx-user: bob\ncookie: b").await.body, "bob");

    // An empty identity is not the same as none, where the shared rules apply.
    rig.miss("GET /me\nx-user: ", ok(private, "empty")).await;
    assert_eq!(
        rig.miss("GET /me", ok(private, "nobody")).await.detail(),
        "private"
    );
    assert_eq!(
        rig.miss("GET /me\ncookie: a", ok(CACHEABLE, ""))
            .await
            .detail(),
        "credentials"
    );
}

#[tokio::test]
async fn no_store_is_obeyed_everywhere() {
    let modes: [Mode; 4] = [
        |cache| cache,
        by_user,
        CacheLayerBuilder::private,
        CacheLayerBuilder::rfc9111,
    ];
    for mode in modes {
        let rig = Rig::new(|cache| mode(cache).default_ttl(secs(60))).await;
        let said = "cache-control: max-age=60\ncache-control: No-Store\netag: \"a\"";
        assert_eq!(
            rig.miss("GET /a\nx-user: ann", ok(said, "")).await.detail(),
            "no-store"
        );
        let got = rig
            .miss(
                "GET /a\nx-user: ann\ncache-control: no-store",
                ok(TAGGED, ""),
            )
            .await;
        assert_eq!(got.detail(), "request-no-store");
        assert_eq!(rig.layer.stats().entries(), 0);
    }
}

#[tokio::test]
async fn a_response_that_says_nothing_is_kept_only_in_a_partition() {
    let rig = Rig::new(by_user).await;
    assert_eq!(
        rig.miss("GET /a", ok("etag: \"a\"", "")).await.detail(),
        "no-freshness"
    );
    rig.miss("GET /a\nx-user: ann", ok("etag: \"a\"", "ann"))
        .await;
    assert_eq!(
        rig.miss("GET /a\nx-user: ann", response(304, "", ""))
            .await
            .body,
        "ann"
    );
}

#[tokio::test]
async fn a_304_that_makes_a_response_personal_takes_it_out_of_the_cache() {
    for (added, detail) in [
        ("cache-control: private, max-age=60", "private"),
        ("cache-control: no-store", "no-store"),
        ("set-cookie: id=ann", "set-cookie"),
    ] {
        let rig = Rig::new(|cache| cache.stale_if_error(secs(600))).await;
        rig.miss("GET /a", ok(TAGGED, "old")).await;
        rig.advance(60);
        let (first, second) = (rig.send("GET /a").await, rig.send("GET /a").await);
        rig.call().await.reply(response(304, added, ""));
        let first = first.got().await;
        assert_eq!(
            (first.status, &*first.body, first.detail()),
            (200, "old", detail)
        );

        let call = rig.call().await;
        assert_eq!(call.header("if-none-match"), "");
        call.reply(response(503, "", ""));
        let second = second.got().await;
        assert_eq!((second.status, second.header("set-cookie")), (503, ""));
    }
}

#[tokio::test]
async fn a_304_that_withdraws_public_is_not_stored_for_a_user() {
    let rig = Rig::plain().await;
    rig.miss(
        "GET /a",
        ok("cache-control: public, max-age=60\netag: \"a\"", ""),
    )
    .await;
    rig.advance(60);
    let said = "cache-control: max-age=60\nx-hello: ann";
    let got = rig
        .miss("GET /a\ncookie: id=ann", response(304, said, ""))
        .await;
    assert_eq!(got.detail(), "credentials");
    rig.assert_miss("GET /a").await;
}
