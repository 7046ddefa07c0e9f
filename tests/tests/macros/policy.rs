//! Each option reaches the engine.

use std::time::Duration;

use cache_core::cached;

use crate::support::{Origin, sandbox, secs};

#[tokio::test]
async fn a_duration_is_a_string_whole_seconds_or_an_expression() {
    #[cached(ttl = "1m 30s", skip(origin))]
    async fn text(origin: &Origin) -> u32 {
        origin.call()
    }

    #[cached(ttl = 90, skip(origin))]
    async fn seconds(origin: &Origin) -> u32 {
        origin.call()
    }

    #[cached(ttl = secs(45) * 2, skip(origin))]
    async fn expression(origin: &Origin) -> u32 {
        origin.call()
    }
    let ((clock, _sandbox), origin) = (sandbox(), Origin::default());
    let all = async || {
        [
            text(&origin).await,
            seconds(&origin).await,
            expression(&origin).await,
        ]
    };
    assert_eq!(all().await, [1, 2, 3]);
    clock.advance(Duration::from_millis(89_999));
    assert_eq!(all().await, [1, 2, 3]);
    clock.advance(Duration::from_millis(1));
    assert_eq!(all().await, [4, 5, 6]);
}

#[tokio::test]
async fn zero_and_the_longest_duration_are_valid() {
    #[cached(ttl = 0, skip(origin))]
    async fn never(origin: &Origin) -> u32 {
        origin.call()
    }

    #[cached(ttl = Duration::MAX, stale_if_error = Duration::MAX, skip(origin))]
    async fn always(origin: &Origin) -> Result<u32, ()> {
        Ok(origin.call())
    }
    let ((clock, _sandbox), origin) = (sandbox(), Origin::default());
    assert_eq!([never(&origin).await, never(&origin).await], [1, 2]);
    assert_eq!(always(&origin).await, Ok(3));
    clock.advance(secs(1_000_000_000));
    assert_eq!(always(&origin).await, Ok(3));
}

#[tokio::test]
async fn none_is_stored_only_with_negative_ttl() {
    #[cached(ttl = 60, skip(origin))]
    async fn forgetful(origin: &Origin) -> Option<u32> {
        Some(origin.call()).filter(|call| *call > 1)
    }

    #[cached(ttl = 60, negative_ttl = "5s", skip(origin))]
    async fn mindful(origin: &Origin) -> Result<Option<u32>, ()> {
        Ok(Some(origin.call()).filter(|call| *call > 1))
    }
    let ((clock, _sandbox), origin) = (sandbox(), Origin::default());
    assert_eq!(forgetful(&origin).await, None);
    assert_eq!(forgetful(&origin).await, Some(2));

    let origin = Origin::default();
    assert_eq!(
        [mindful(&origin).await, mindful(&origin).await],
        [Ok(None); 2]
    );
    clock.advance(secs(5));
    assert_eq!(mindful(&origin).await, Ok(Some(2)));
    clock.advance(secs(59));
    assert_eq!(mindful(&origin).await, Ok(Some(2)));
}

#[tokio::test]
async fn negative_if_says_what_is_negative() {
    #[cached(ttl = 60, negative_if = |v| v.is_empty(), key = length)]
    async fn forgetful(origin: &Origin, length: usize) -> Vec<u32> {
        vec![origin.call(); length]
    }

    #[cached(ttl = 60, negative_ttl = 5, negative_if = Vec::is_empty, skip(origin))]
    async fn mindful(origin: &Origin) -> Vec<u32> {
        (1..origin.call()).collect()
    }
    let ((clock, _sandbox), origin) = (sandbox(), Origin::default());
    for length in [0, 0, 1, 1] {
        forgetful(&origin, length).await;
    }
    assert_eq!(origin.calls(), 3);

    let origin = Origin::default();
    assert_eq!([mindful(&origin).await, mindful(&origin).await], [[]; 2]);
    clock.advance(secs(5));
    assert_eq!(mindful(&origin).await, [1]);
}

#[tokio::test]
async fn store_if_chooses_the_values_and_none_is_still_not_stored() {
    #[cached(ttl = 60, store_if = |v| *v != Some(2), skip(origin))]
    async fn load(origin: &Origin) -> Option<u32> {
        Some(origin.call()).filter(|call| *call > 1)
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for expected in [None, Some(2), Some(3), Some(3)] {
        assert_eq!(load(&origin).await, expected);
    }
}

#[tokio::test]
async fn stale_if_chooses_the_errors_that_a_stale_value_covers() {
    type Answer = Result<u8, String>;

    #[cached(ttl = 10, stale_if_error = "1m", stale_if = |e| e.starts_with("time"), key = ())]
    async fn load(answer: Answer) -> Answer {
        answer
    }
    let (clock, _sandbox) = sandbox();
    assert_eq!(load(Ok(1)).await, Ok(1));
    clock.advance(secs(10));
    assert_eq!(load(Err("timeout".into())).await, Ok(1));
    clock.advance(secs(2));
    assert_eq!(load(Err("forbidden".into())).await, Err("forbidden".into()));
    clock.advance(secs(58));
    assert_eq!(load(Err("timeout".into())).await, Err("timeout".into()));
}

#[tokio::test]
async fn capacity_name_and_configure_reach_the_builder() {
    #[cached(ttl = 60, capacity = 8, name = "small", version = 2, handle = small)]
    async fn bounded(id: u32) -> u32 {
        id
    }

    #[cached(ttl = 60, skip(origin), configure = |builder| builder.max_retention(secs(5)))]
    async fn configured(origin: &Origin) -> u32 {
        origin.call()
    }
    let ((clock, _sandbox), origin) = (sandbox(), Origin::default());
    for id in 0..100 {
        bounded(id).await;
    }
    assert!((1..=8).contains(&small().len()));
    assert_eq!(small().stats().name(), "small");

    assert_eq!(
        [configured(&origin).await, configured(&origin).await],
        [1, 1]
    );
    clock.advance(secs(5));
    assert_eq!(configured(&origin).await, 2);
}

#[tokio::test]
async fn tags_may_name_any_argument_and_are_made_only_for_a_load() {
    fn teams(tagging: &Origin) -> Vec<String> {
        tagging.call();
        vec!["team/red".into()]
    }

    #[cached(ttl = 60, key = id, tags = ["users", group, format!("user/{id}")])]
    async fn user(origin: &Origin, group: String, id: u8) -> u32 {
        drop(group);
        origin.call()
    }

    #[cached(ttl = 60, key = (), tags = teams(tagging))]
    async fn team(origin: &Origin, tagging: &Origin) -> u32 {
        origin.call()
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for (call, tag) in (1..).zip(["users", "admins", "user/7"]) {
        assert_eq!(user(&origin, "admins".into(), 7).await, call);
        assert_eq!(user(&origin, "admins".into(), 7).await, call);
        cache_core::tagged(tag).invalidate().await.unwrap();
    }

    let tagging = Origin::default();
    assert_eq!(
        [team(&origin, &tagging).await, team(&origin, &tagging).await],
        [4, 4]
    );
    assert_eq!(tagging.calls(), 1);
    cache_core::tagged("team").invalidate().await.unwrap();
    assert_eq!(team(&origin, &tagging).await, 5);
}
