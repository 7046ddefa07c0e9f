//! The layer around an HTTP client: hyper-util's directly, and reqwest's through the adapter.

use axum::response::Response;
use cache_tower::{CacheLayerBuilder, Outcome};
use tower::{Layer, ServiceExt};

use crate::rig::*;

/// An origin with no cache of its own. Its layer is for the client.
async fn origin(configure: impl FnOnce(CacheLayerBuilder) -> CacheLayerBuilder) -> Rig {
    Rig::mounted(configure, |app, _| app).await
}

async fn get(rig: &Rig, with_reqwest: bool, text: &str) -> (Outcome, String) {
    let request = request(rig.address, text);
    if with_reqwest {
        let client = reqwest(&rig.layer);
        let url = request.uri().to_string();
        let built = client
            .get_ref()
            .get(&url)
            .headers(request.headers().clone())
            .build();
        let response = client.oneshot(built.unwrap()).await.unwrap();
        assert_eq!(response.url().as_str(), url);
        (
            *response.extensions().get().unwrap(),
            response.text().await.unwrap(),
        )
    } else {
        let response = rig.layer.layer(client()).oneshot(request).await.unwrap();
        (
            *response.extensions().get().unwrap(),
            Got::read(response).await.body,
        )
    }
}

/// A request that the origin answers with `response`, after checking one of its headers.
async fn ask(
    rig: &Rig,
    with_reqwest: bool,
    text: &str,
    expected: (&str, &str),
    response: Response,
) -> (Outcome, String) {
    let answer = async {
        let call = rig.call().await;
        assert_eq!(call.header(expected.0), expected.1);
        call.reply(response);
    };
    tokio::join!(get(rig, with_reqwest, text), answer).0
}

const UNCONDITIONAL: (&str, &str) = ("if-none-match", "");

#[tokio::test]
async fn outcomes_tell_fresh_revalidated_and_downloaded_apart() {
    let date = "Sun, 09 Sep 2001 01:46:40 GMT";
    for (validator, condition) in [
        ("etag", ("if-none-match", "\"v1\"")),
        ("last-modified", ("if-modified-since", date)),
    ] {
        for with in [false, true] {
            let rig = origin(CacheLayerBuilder::private).await;
            let said = format!("{CACHEABLE}\n{validator}: {}", condition.1);
            let got = ask(&rig, with, "GET /a", UNCONDITIONAL, ok(&said, "one")).await;
            assert_eq!(got, (Outcome::Miss, "one".into()));
            assert_eq!(
                get(&rig, with, "GET /a").await,
                (Outcome::Hit, "one".into())
            );

            rig.advance(60);
            let got = ask(&rig, with, "GET /a", condition, response(304, "", "")).await;
            assert_eq!(got, (Outcome::Revalidated, "one".into()));
            assert_eq!(
                get(&rig, with, "GET /a").await,
                (Outcome::Hit, "one".into())
            );

            rig.advance(60);
            let got = ask(&rig, with, "GET /a", condition, ok(&said, streamed("two"))).await;
            assert_eq!(got, (Outcome::Miss, "two".into()));
            assert_eq!(
                get(&rig, with, "GET /a").await,
                (Outcome::Hit, "two".into())
            );
        }
    }
}

#[tokio::test]
async fn private_is_stored_only_by_a_private_cache_and_no_store_by_none() {
    for (private, said, entries) in [
        (true, "private, max-age=60", 1),
        (false, "private, max-age=60", 0),
        (true, "no-store, max-age=60", 0),
    ] {
        for with in [false, true] {
            let rig = origin(|cache| if private { cache.private() } else { cache }).await;
            let response = ok(&format!("cache-control: {said}"), "mine");
            ask(
                &rig,
                with,
                "GET /me\nauthorization: Bearer ann",
                UNCONDITIONAL,
                response,
            )
            .await;
            assert_eq!(rig.layer.stats().entries(), entries);
        }
    }
}

#[tokio::test]
async fn a_failed_call_is_the_clients_own_error_unless_a_stale_response_covers_it() {
    let modes: [(Mode, bool); 3] = [
        (|cache| cache, false),
        (|cache| cache.stale_if_error(secs(9)), true),
        (CacheLayerBuilder::rfc9111, true),
    ];
    for (mode, covered) in modes {
        let rig = origin(mode).await;
        ask(&rig, false, "GET /a", UNCONDITIONAL, ok(TAGGED, "old")).await;
        rig.advance(60);
        // hyper closes the connection when a response's body fails before anything is sent.
        let (feed, body) = Feed::new();
        feed.fail();
        let asked = rig
            .layer
            .layer(client())
            .oneshot(request(rig.address, "GET /a"));
        let (result, ()) = tokio::join!(asked, async { rig.call().await.reply(ok("", body)) });
        let result: Result<_, hyper_util::client::legacy::Error> = result;
        let outcome = result
            .ok()
            .map(|response| *response.extensions().get::<Outcome>().unwrap());
        assert_eq!(outcome, covered.then_some(Outcome::StaleOnError));
    }
}

#[tokio::test]
async fn what_reqwest_reached_by_a_redirect_is_not_stored_under_the_first_url() {
    let rig = origin(CacheLayerBuilder::private).await;
    let client = reqwest(&rig.layer);
    let redirect = async {
        rig.call().await.reply(response(302, "location: /v7", ""));
        rig.call().await.reply(ok(CACHEABLE, "seven"));
    };
    let (got, ()) = tokio::join!(
        client.get(format!("http://{}/latest", rig.address)),
        redirect
    );
    let got = got.unwrap();
    assert_eq!(got.url().path(), "/v7");
    assert_eq!(got.text().await.unwrap(), "seven");
    assert_eq!(rig.layer.stats().entries(), 0);
}

#[tokio::test]
async fn a_write_whose_redirect_reqwest_follows_drops_both_urls() {
    let rig = origin(CacheLayerBuilder::private).await;
    for text in ["GET /form", "GET /list"] {
        ask(&rig, true, text, UNCONDITIONAL, ok(CACHEABLE, "old")).await;
    }
    let client = reqwest(&rig.layer);
    let post = client
        .get_ref()
        .post(format!("http://{}/form", rig.address));
    let redirect = async {
        rig.call().await.reply(response(303, "location: /list", ""));
        rig.call().await.reply(response(404, "", ""));
    };
    assert_eq!(rig.layer.stats().entries(), 2);
    tokio::join!(client.execute(post.build().unwrap()), redirect)
        .0
        .unwrap();
    assert_eq!(rig.layer.stats().entries(), 0);
}
