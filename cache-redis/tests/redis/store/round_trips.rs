//! The manual's table of round trips, counted by a relay.

use std::ops::Range;

use cache_core::{Cache, CacheBuilder, Outcome};

use super::{HOUR, store};
use crate::support::{Cluster, Hold, Relay, Server, endpoint, proxies};

type Numbers = Cache<u32, u32>;
type Tagging = fn(CacheBuilder<u32, u32>) -> CacheBuilder<u32, u32>;

const BY_KEY: Tagging = |cache| cache.tags(|key| [format!("key/{key}")]);
const BY_VALUE: Tagging = |cache| cache.value_tags(|_, value| [format!("value/{value}")]);
const TAGGINGS: [Tagging; 3] = [|cache| cache, BY_KEY, |cache| BY_VALUE(BY_KEY(cache))];

/// No heartbeat, so that every round trip is the test's.
async fn numbers(url: &str, tagging: Tagging) -> Numbers {
    let store = store(endpoint(url).heartbeat(HOUR, HOUR)).await;
    let cache = Cache::builder().name("numbers").ttl(HOUR).capacity(10_000);
    tagging(cache.takeover_after(HOUR)).store(store).build()
}

/// A server that knows the scripts, and a process that reads it directly.
async fn warm(tagging: Tagging) -> (Server, Numbers) {
    let server = Server::start();
    let other = numbers(&server.url(), tagging).await;
    read(&other, u32::MAX, Outcome::Miss).await;
    read_many(&other, u32::MAX - 2..u32::MAX, Outcome::Miss).await;
    (server, other)
}

async fn read(cache: &Numbers, key: u32, outcome: Outcome) {
    let found = cache.entry(&key).or_insert_with(|| async { key }).await;
    assert_eq!((found.value, found.outcome), (key, outcome));
}

async fn read_many(cache: &Numbers, keys: Range<u32>, outcome: Outcome) {
    let before = cache.stats().count(outcome);
    let load = |keys: Vec<u32>| async { Ok::<_, ()>(keys.into_iter().map(|key| (key, key))) };
    let values = cache.get_or_load_many(keys.clone(), load).await.unwrap();
    assert!(keys.clone().all(|key| values[&key] == key));
    assert_eq!(cache.stats().count(outcome) - before, keys.len() as u64);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_hit_takes_two_round_trips_and_one_if_its_tags_are_known() {
    for (tagging, first) in TAGGINGS.into_iter().zip([1, 1, 2]) {
        let (server, other) = warm(tagging).await;
        let relay = Relay::to(&server).await;
        let cache = numbers(&relay.url(), tagging).await;
        read(&other, 1, Outcome::Miss).await;
        assert_eq!(relay.count(read(&cache, 1, Outcome::StoreHit)).await, first);
        cache.invalidate_local(&1);
        assert_eq!(relay.count(read(&cache, 1, Outcome::StoreHit)).await, 1);
        cache.invalidate_local(&1);
        assert_eq!(relay.count(async { cache.get(&1).await.unwrap() }).await, 1);
        assert_eq!(relay.count(read(&cache, 1, Outcome::Hit)).await, 0);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_miss_with_its_commit_takes_at_most_four_round_trips_and_two_if_its_tags_are_known() {
    for (tagging, trips) in TAGGINGS.into_iter().zip([[3, 2, 2], [3, 3, 2], [4, 4, 3]]) {
        let (server, other) = warm(tagging).await;
        let [first, second, third] = match server.is_7_0() {
            true => [4, if trips[1] == 2 { 3 } else { 4 }, 3],
            false => trips,
        };
        let relay = Relay::to(&server).await;
        let cache = numbers(&relay.url(), tagging).await;
        assert_eq!(relay.count(read(&cache, 1, Outcome::Miss)).await, first);
        assert_eq!(relay.count(read(&cache, 2, Outcome::Miss)).await, second);
        // All its tags are known. Those of a value still have to be looked for in the log.
        cache.invalidate(&2).await.unwrap();
        assert_eq!(relay.count(read(&cache, 2, Outcome::Miss)).await, third);

        // Redis still has the entry, which a tag has invalidated.
        read(&other, 3, Outcome::Miss).await;
        cache.all().invalidate().await.unwrap();
        assert!(relay.count(read(&cache, 3, Outcome::Miss)).await <= 4);

        // Its tags have to be extended.
        for tag in server.query::<Vec<String>>("KEYS cache:tag:*") {
            server.run(&format!("EXPIRE {tag} 600"));
        }
        let cache = numbers(&relay.url(), tagging).await;
        assert_eq!(relay.count(read(&cache, 4, Outcome::Miss)).await, 4);
        read(&cache, 4, Outcome::Hit).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_miss_after_the_invalidation_of_a_value_tag_takes_four_round_trips() {
    let (server, other) = warm(BY_VALUE).await;
    let relay = Relay::to(&server).await;
    let cache = numbers(&relay.url(), BY_VALUE).await;
    read(&cache, 1, Outcome::Miss).await;
    for invalidator in [&cache, &other] {
        invalidator.tagged("value/1").invalidate().await.unwrap();
        crate::support::until("it is pushed", async || cache.is_empty()).await;
        assert_eq!(relay.count(read(&cache, 1, Outcome::Miss)).await, 4);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_bulk_read_of_a_thousand_keys_takes_the_round_trips_of_one() {
    for (tagging, warm_trips) in TAGGINGS.into_iter().zip([1, 1, 2]) {
        let (server, _) = warm(tagging).await;
        let relay = Relay::to(&server).await;
        for keys in [0..1, 1000..2000] {
            let cache = numbers(&relay.url(), tagging).await;
            let read = |cache, outcome| relay.count(read_many(cache, keys.clone(), outcome));
            let is_one_script = keys.len() == 1 && warm_trips == 1 && !server.is_7_0();
            let cold_trips = if is_one_script { 3 } else { 4 };
            assert_eq!(read(&cache, Outcome::Miss).await, cold_trips);
            assert_eq!(read(&cache, Outcome::Hit).await, 0);
            let other = numbers(&relay.url(), tagging).await;
            assert_eq!(read(&other, Outcome::StoreHit).await, warm_trips);
            other.all().invalidate_local();
            assert_eq!(read(&other, Outcome::StoreHit).await, 1);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn misses_take_no_more_round_trips_once_a_process_has_seen_more_tags_than_it_keeps() {
    let (server, _) = warm(BY_VALUE).await;
    let relay = Relay::to(&server).await;
    let cache = numbers(&relay.url(), BY_VALUE).await;
    for first in (0..10_000).step_by(1000) {
        let misses = read_many(&cache, first..first + 1000, Outcome::Miss);
        assert!(relay.count(misses).await <= 4, "from {first}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_invalidation_of_a_thousand_tags_takes_the_round_trips_of_one() {
    let (server, other) = warm(BY_KEY).await;
    let relay = Relay::to(&server).await;
    let store = store(endpoint(&relay.url()).heartbeat(HOUR, HOUR)).await;
    for keys in [0..1, 1000..2000] {
        read_many(&other, keys.clone(), Outcome::Miss).await;
        let tags = Vec::from_iter(
            keys.clone()
                .map(|key| super::tag(&store, &format!("key/{key}"))),
        );
        let invalidate = async {
            cache_core::Store::invalidate_many(&store, &tags)
                .await
                .unwrap()
        };
        assert_eq!(relay.count(invalidate).await, 2);
        let fresh = numbers(&server.url(), BY_KEY).await;
        read_many(&fresh, keys, Outcome::Miss).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_nodes_of_a_cluster_are_visited_side_by_side() {
    let cluster = Cluster::start().await;
    let proxies = proxies(&cluster).await;
    let cache = numbers(&proxies[0].url(), BY_KEY).await;
    read_many(&cache, 0..100, Outcome::Miss).await;
    cache.all().invalidate_local();

    proxies.iter().for_each(|it| it.hold(Hold::Everything));
    tokio::join!(read_many(&cache, 0..100, Outcome::StoreHit), async {
        for proxy in &proxies {
            proxy.holds("HMGET").await;
        }
        proxies.iter().for_each(|it| it.hold(Hold::Nothing));
    });
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_entry_that_is_doubted_in_vain_is_served_and_its_lease_given_back() {
    let (server, other) = warm(BY_VALUE).await;
    let cache = numbers(&server.url(), BY_VALUE).await;
    read(&cache, 1, Outcome::Miss).await;
    other.tagged("value/1").invalidate().await.unwrap();
    crate::support::until("it is pushed", async || cache.is_empty()).await;
    read(&other, 1, Outcome::Miss).await;
    read(&cache, 1, Outcome::StoreHit).await;
    let leases = || server.query::<Vec<String>>("KEYS cache:lease:*");
    crate::support::until("no lease is left", async || leases().is_empty()).await;
}
