//! A response read from a store has its tags only as digests.

use axum::response::Response;
use cache_tower::{CacheLayer, Tags};

use super::*;

fn about_the_user(said: &str, body: &'static str) -> Response {
    let mut response = ok(said, body);
    response.extensions_mut().insert(Tags::new(["user/42"]));
    response
}

#[tokio::test]
async fn tags_outlast_a_restart_and_a_revalidation() {
    for said in [TAGGED.to_owned(), format!("{TAGGED}\nvary: x-theme")] {
        let fleet = Fleet::default();
        let response = about_the_user(&said, "ann");
        fleet.start().await.miss(GET, response).await;
        fleet.clock.advance(secs(60));

        let rig = fleet.start().await;
        assert_eq!(rig.miss(GET, not_modified("")).await.body, "ann");
        assert_eq!(fleet.start().await.hit(GET).await.body, "ann");
        rig.layer.tagged("user").erase().await.unwrap();
        assert!(!fleet.holds("ann"));
        rig.assert_miss(GET).await;
    }
}

#[tokio::test]
async fn a_304_does_not_move_a_response_whose_tags_are_unknown() {
    let fleet = Fleet::default();
    let response = about_the_user(TAGGED, "ann");
    fleet.start().await.miss(GET, response).await;
    fleet.clock.advance(secs(60));

    let rig = fleet.start().await;
    let got = rig.miss(GET, not_modified("vary: x-theme")).await;
    assert_eq!((&*got.body, got.detail()), ("ann", "tags-unknown"));
    assert!(!fleet.holds("ann"));
}

#[tokio::test]
async fn an_outer_layer_stores_only_what_it_can_invalidate() {
    let fleet = Fleet::default();
    let first = fleet.start().await;
    first.miss(GET, about_the_user(CACHEABLE, "ann")).await;
    first.miss("GET /b\nhost: api", ok(CACHEABLE, "b")).await;

    let inner = CacheLayer::builder().name("cache-tower");
    let inner = inner.clock(fleet.clock.clone());
    let inner = inner.store(fleet.store.another_process()).build();
    let rig = Rig::mounted(
        |outer| outer.name("outer"),
        |handler, outer| handler.layer(inner.clone()).layer(outer),
    )
    .await;
    assert_eq!(rig.hit(GET).await.body, "ann");
    assert_eq!(rig.layer.stats().entries(), 0);
    assert_eq!(rig.hit("GET /b\nhost: api").await.body, "b");
    assert_eq!(rig.layer.stats().entries(), 1);

    inner.tagged("user/42").invalidate().await.unwrap();
    rig.assert_miss(GET).await;
}

fn not_modified(said: &str) -> Response {
    response(304, said, "")
}
