//! Watches keep a key current.

use cache_core::Outcome::{self, Coalesced, Hit, Miss, Stale};
use cache_core::{Watch, WatchBuilder};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tests::{Answer, Rig, secs, settle};

type Loader = Box<dyn Fn() -> BoxFuture<'static, Answer> + Send>;
type Builder = WatchBuilder<String, u32, Loader, &'static str>;

pub fn rig() -> Rig {
    Rig::new(|b| b.ttl(secs(60)).stale_while_revalidate(secs(600)))
}

pub async fn start(
    rig: &Rig,
    configure: impl FnOnce(Builder) -> Builder,
) -> Watch<u32, &'static str> {
    let origin = rig.origin.clone();
    let load: Loader = Box::new(move || origin.call().boxed());
    let watch = configure(rig.cache.watch("k".into(), load)).start();
    settle().await;
    watch
}

/// All that the watch has to yield now.
pub async fn drain(watch: &mut Watch<u32, &'static str>) -> Vec<(u32, Outcome)> {
    settle().await;
    let items = std::iter::from_fn(|| watch.next().now_or_never().flatten());
    items
        .map(|item| item.map(|found| (found.value, found.outcome)).unwrap())
        .collect()
}

#[tokio::test]
async fn a_watch_yields_what_is_cached_even_if_stale_and_then_each_new_value() {
    let rig = rig();
    rig.put("k", 0).await;
    rig.advance(60).await;
    let mut watch = start(&rig, |b| b).await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(drain(&mut watch).await, [(0, Stale), (1, Miss)]);
    rig.put("k", 2).await;
    assert_eq!(drain(&mut watch).await, [(2, Hit)]);
    rig.advance(60).await;
    let _reader = rig.read("k").await;
    rig.origin.answer(2, Ok(3)).await;
    assert_eq!(
        (drain(&mut watch).await, rig.origin.calls()),
        (vec![(3, Hit)], 2)
    );
}

#[tokio::test]
async fn a_slow_reader_gets_the_latest_and_nothing_invalidated() {
    let rig = rig();
    rig.put("k", 0).await;
    let mut watch = start(&rig, |b| b).await;
    for value in 1..=5 {
        rig.put("k", value).await;
        settle().await;
    }
    assert_eq!(drain(&mut watch).await, [(5, Hit)]);
    rig.put("k", 6).await;
    settle().await;
    rig.cache.invalidate_local("k");
    assert!(watch.next().now_or_never().is_none());
}

#[tokio::test]
async fn a_watched_key_reloads_at_once_and_an_unwatched_one_does_not() {
    for way in [
        "key",
        "key tag",
        "value tag",
        "mark_stale",
        "all",
        "tag of an expired value",
    ] {
        let rig = rig();
        rig.put("k", 0).await;
        rig.put("unwatched", 0).await;
        let mut watch = start(&rig, |b| b).await;
        assert_eq!(drain(&mut watch).await, [(0, Hit)]);
        match way {
            "key" => rig.cache.invalidate_local("k"),
            "key tag" => rig.cache.tagged("key").invalidate_local(),
            "value tag" => rig.cache.tagged("value/0").invalidate_local(),
            "mark_stale" => rig.cache.tagged("key").mark_stale().await.unwrap(),
            "all" => rig.cache.all().invalidate_local(),
            _ => {
                rig.advance(1_000).await;
                rig.cache.tagged("value/0").invalidate_local();
            }
        }
        settle().await;
        assert_eq!(rig.origin.answer_all(Ok(1)).await, 1, "{way}");
        assert_eq!(drain(&mut watch).await, [(1, Miss)], "{way}");
    }
}

#[tokio::test]
async fn a_load_that_was_invalidated_is_never_shown() {
    for tag in ["key/k", "value/1"] {
        let rig = rig();
        let mut watch = start(&rig, |b| b).await;
        rig.cache.tagged(tag).invalidate_local();
        settle().await;
        rig.origin.answer(1, Ok(1)).await;
        assert_eq!(drain(&mut watch).await, [], "{tag}");
        rig.origin.answer(2, Ok(2)).await;
        assert_eq!(drain(&mut watch).await, [(2, Miss)], "{tag}");
    }
}

#[tokio::test]
async fn watchers_and_readers_share_one_load() {
    let rig = rig();
    let (mut first, mut second) = (start(&rig, |b| b).await, start(&rig, |b| b).await);
    let reader = rig.read("k").await;
    assert_eq!(rig.origin.answer_all(Ok(1)).await, 1);
    assert_eq!(
        (drain(&mut first).await, drain(&mut second).await),
        (vec![(1, Miss)], vec![(1, Coalesced)])
    );
    assert_eq!(reader.found().await, (1, Coalesced));
}

#[tokio::test]
async fn reloading_on_invalidation_can_be_turned_off() {
    let rig = rig();
    rig.put("k", 0).await;
    let _watch = start(&rig, |b| b.refetch_on_invalidation(false)).await;
    rig.cache.invalidate_local("k");
    settle().await;
    assert_eq!(rig.origin.calls(), 0);
}

#[tokio::test]
async fn an_error_is_yielded_and_a_hung_load_is_replaced() {
    let rig = rig();
    let mut watch = start(&rig, |b| b.every(secs(10))).await;
    rig.origin.answer(1, Err("down")).await;
    assert_eq!(watch.next().now_or_never(), Some(Some(Err("down"))));
    rig.advance(10).await;
    rig.advance(30).await;
    rig.origin.answer(3, Ok(3)).await;
    assert_eq!(drain(&mut watch).await, [(3, Miss)]);
}

#[tokio::test]
async fn a_value_that_is_never_stored_is_loaded_once() {
    let rig = Rig::new(|b| b.store_if(|_| false));
    let mut watch = start(&rig, |b| b).await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(
        (drain(&mut watch).await, rig.origin.calls()),
        (vec![(1, Miss)], 1)
    );
}

#[tokio::test]
#[should_panic(expected = "the origin was told to panic")]
async fn a_panic_of_the_loader_reaches_the_reader() {
    let rig = rig();
    let mut watch = start(&rig, |b| b).await;
    rig.origin.panic(1).await;
    drain(&mut watch).await;
}

#[tokio::test]
async fn the_tags_of_a_value_that_was_not_stored_are_watched_too() {
    let rig = Rig::new(|b| b.store_if(|_| false));
    let mut watch = start(&rig, |b| b).await;
    rig.origin.answer(1, Ok(1)).await;
    rig.cache.tagged("value/1").erase().await.unwrap();
    assert_eq!((drain(&mut watch).await, rig.origin.calls()), (vec![], 2));
}

#[tokio::test]
async fn erasing_drops_a_value_that_the_reader_has_yet_to_take() {
    let (cache, value) = (
        cache_core::Cache::builder().build(),
        std::sync::Arc::new(()),
    );
    cache.insert(1, value.clone()).await.unwrap();
    let _watch = cache
        .watch(1, std::future::pending::<Result<_, ()>>)
        .start();
    cache.all().erase().await.unwrap();
    assert_eq!(std::sync::Arc::strong_count(&value), 1);
}

#[tokio::test]
async fn two_watches_do_not_reload_each_others_stale_arrivals() {
    let rig = Rig::new(|b| b.ttl(secs(0)).stale_while_revalidate(secs(600)));
    let mut first = start(&rig, |b| b).await;
    rig.origin.answer(1, Ok(1)).await;
    let _second = start(&rig, |b| b).await;
    rig.origin.answer(2, Ok(2)).await;
    assert_eq!(
        (drain(&mut first).await, rig.origin.calls()),
        (vec![(2, Stale)], 2)
    );
}

#[tokio::test]
async fn an_origin_slower_than_the_takeover_is_still_heard() {
    let rig = rig();
    let mut watch = start(&rig, |b| b).await;
    rig.advance(30).await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(
        (drain(&mut watch).await, rig.origin.calls()),
        (vec![(1, Miss)], 2)
    );
}

#[tokio::test]
async fn stale_if_chooses_the_errors_to_cover() {
    let rig = rig();
    rig.put("k", 0).await;
    let mut watch = start(&rig, |b| b.stale_if(|e| *e == "timeout")).await;
    drain(&mut watch).await;
    rig.cache.all().mark_stale().await.unwrap();
    settle().await;
    rig.origin.answer(1, Err("forbidden")).await;
    assert_eq!(watch.next().now_or_never(), Some(Some(Err("forbidden"))));
}

#[tokio::test]
async fn a_value_kept_for_errors_is_shown_only_after_one() {
    let rig = Rig::new(|b| b.ttl(secs(60)).stale_if_error(secs(60)));
    rig.put("k", 0).await;
    rig.advance(60).await;
    let mut watch = start(&rig, |b| b).await;
    assert_eq!(drain(&mut watch).await, []);
    rig.origin.answer(1, Err("down")).await;
    let mut later = start(&rig, |b| b).await;
    for watch in [&mut watch, &mut later] {
        assert_eq!(drain(watch).await, [(0, Outcome::StaleOnError)]);
    }
    assert_eq!(rig.origin.calls(), 1);
}
