//! What a selection covers, and what `mark_stale` does to it.

use cache_core::Outcome::{Miss, Stale};
use cache_core::{Cache, Key};
use tests::{Rig, secs};

const PATHS: [&str; 8] = [
    "station",
    "station/",
    "station/list",
    "station/7/readings",
    "stations",
    "station-7",
    "station0",
    "/station",
];

async fn selected_by(tag: &str) -> Vec<&'static str> {
    let cache = Cache::builder().tags(|key: &String| [key.clone()]).build();
    for path in PATHS {
        cache.insert(path.into(), ()).await.unwrap();
    }
    cache.tagged(tag).invalidate().await.unwrap();
    let mut gone = Vec::new();
    for path in PATHS {
        gone.extend(cache.get(path).await.is_none().then_some(path));
    }
    gone
}

#[tokio::test]
async fn a_tag_covers_the_paths_below_it_and_no_look_alikes() {
    assert_eq!(selected_by("station").await, PATHS[..4]);
    assert_eq!(selected_by("station/").await, PATHS[..4]);
    assert_eq!(selected_by("station/7").await, ["station/7/readings"]);
    assert_eq!(selected_by("/").await, ["/station"]);
    assert!(selected_by("stat").await.is_empty());
}

#[tokio::test]
async fn a_replaced_value_takes_its_tags_with_it() {
    let rig = Rig::new(|b| b);
    rig.put("k", 1).await;
    rig.put("k", 2).await;
    rig.cache.tagged("value/1").invalidate().await.unwrap();
    assert_eq!(rig.cache.get("k").await, Some(2));
    rig.cache.tagged("value/2").invalidate().await.unwrap();
    assert_eq!(rig.cache.get("k").await, None);
}

#[tokio::test]
async fn a_caches_own_selection_leaves_other_caches_alone() {
    let (one, other) = (Rig::new(|b| b), Rig::new(|b| b));
    other.put("k", 1).await;
    one.cache.tagged("key").invalidate().await.unwrap();
    one.cache.all().invalidate().await.unwrap();
    assert_eq!(other.cache.get("k").await, Some(1));
}

#[tokio::test]
async fn a_large_selection_takes_every_entry_in_every_shard() {
    let cache = Cache::builder()
        .capacity(50_000)
        .tags(|n: &u32| [format!("{}/{n}", n % 2)])
        .build();
    for n in 0..20_000 {
        cache.insert(n, n).await.unwrap();
    }
    cache.tagged("1").invalidate().await.unwrap();
    assert_eq!(
        (cache.len(), cache.get(&2).await, cache.get(&3).await),
        (10_000, Some(2), None)
    );
    cache.all().erase().await.unwrap();
    assert!(cache.is_empty());
}

#[tokio::test]
async fn a_new_version_leaves_the_old_entries_behind() {
    let cache = Cache::builder()
        .tags(|key: &Key| [key.path().to_owned()])
        .build();
    let key = |version| Key::builder("station/list").version(version).build();
    cache.insert(key(1), "old").await.unwrap();
    assert_eq!(
        cache.get_or_insert_with(&key(2), || async { "new" }).await,
        "new"
    );
    cache.tagged("station").invalidate().await.unwrap();
    assert!(cache.is_empty());
}

#[tokio::test]
async fn marking_stale_starts_the_windows_and_lengthens_no_life() {
    let rig = Rig::new(|b| b.ttl(secs(100)).stale_while_revalidate(secs(10)));
    rig.put("early", 1).await;
    rig.advance(105).await;
    rig.put("late", 2).await;
    rig.cache.all().mark_stale().await.unwrap();
    rig.advance(5).await;
    assert_eq!(rig.cache.len(), 1);
    assert_eq!(rig.read_detached("late").await.found().await, (2, Stale));
    rig.advance(5).await;
    assert!(rig.cache.is_empty());
}

#[tokio::test]
async fn without_windows_a_value_marked_stale_is_gone() {
    let rig = Rig::new(|b| b);
    rig.put("k", 1).await;
    rig.cache.all().mark_stale().await.unwrap();
    assert!(rig.read("k").await.is_waiting());
    assert!(rig.cache.is_empty());
}

#[tokio::test]
async fn a_load_that_overlaps_a_mark_is_stored_already_stale() {
    for tag in ["key/k", "value/1"] {
        let rig = Rig::new(|b| b.ttl(secs(100)).stale_while_revalidate(secs(10)));
        let leader = rig.read("k").await;
        rig.cache.tagged(tag).mark_stale().await.unwrap();
        let late = rig.read_detached("k").await;
        rig.origin.answer(1, Ok(1)).await;
        assert_eq!(
            (leader.found().await, late.found().await),
            ((1, Miss), (1, Stale)),
            "{tag}"
        );
        rig.origin.answer(2, Ok(2)).await;
        assert_eq!(rig.cache.get("k").await, Some(2), "{tag}");
    }
}
