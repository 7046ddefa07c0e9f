use cache_core::Outcome::{Coalesced, Hit, Miss, Stale};
use cache_core::{Cache, MockClock};
use tests::{Origin, Rig, secs};

#[tokio::test]
async fn the_station_timeline_takes_five_requests() {
    let clock = MockClock::new();
    let cache = Cache::builder()
        .ttl(secs(30))
        .stale_while_revalidate(secs(90))
        .tags(|key: &String| [key.clone()])
        .clock(clock.clone())
        .build();
    let rig = Rig {
        clock,
        cache,
        origin: Origin::default(),
    };
    let mut now = 0;
    let mut at = async |time: u64| rig.advance(time - std::mem::replace(&mut now, time)).await;
    let read = async |key| {
        let found = rig.read_detached(key).await.result().await.unwrap();
        (
            found.outcome,
            found.age.as_secs(),
            found.value,
            rig.origin.calls(),
        )
    };

    let first = rig.read_detached("station/list").await;
    at(1).await;
    let second = rig.read_detached("station/list").await;
    assert!(first.is_waiting() && second.is_waiting());
    at(3).await;
    rig.origin.answer(1, Ok(1)).await;
    assert_eq!(
        (first.found().await, second.found().await),
        ((1, Miss), (1, Coalesced))
    );
    at(5).await;
    assert_eq!(read("station/list").await, (Hit, 2, 1, 1));
    at(40).await;
    assert_eq!(read("station/list").await, (Stale, 37, 1, 2));
    at(42).await;
    rig.origin.answer(2, Ok(2)).await;
    at(45).await;
    let north = rig.read_detached("station/north").await;
    at(47).await;
    rig.origin.answer(3, Ok(3)).await;
    assert_eq!(north.found().await, (3, Miss));
    at(50).await;
    rig.cache.tagged("station/").mark_stale().await.unwrap();
    assert_eq!(rig.cache.get("station/north").await, None);
    assert_eq!(rig.cache.len(), 2);
    at(51).await;
    assert_eq!(read("station/list").await, (Stale, 9, 2, 4));
    at(53).await;
    rig.origin.answer(4, Ok(4)).await;
    at(200).await;
    assert!(rig.cache.is_empty());
    let north = rig.read_detached("station/north").await;
    rig.origin.answer(5, Ok(5)).await;
    assert_eq!((north.found().await, rig.origin.calls()), ((5, Miss), 5));
}
