use std::time::{Duration, SystemTime};

use cache_core::{MockClock, Outcome, Sandbox, Store};
use cache_redis::RedisStore;

use super::{HOUR, SlowLoad, builder, caches, expect, process, read, store, two_processes};
use crate::support::{Hold, Proxy, Server, calls, contains, endpoint, until};

/// Every key's name and contents.
fn everything(server: &Server) -> Vec<u8> {
    server.run("CONFIG SET rdbcompression no");
    let keys: Vec<String> = server.query("KEYS *");
    let dump = |key: &String| {
        [
            key.clone().into_bytes(),
            server.query(&format!("DUMP {key}")),
        ]
        .concat()
    };
    keys.iter().flat_map(dump).collect()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_prefix_reaches_the_entries_below_it_in_every_process() {
    let server = Server::start();
    let (one, other) = two_processes(&server).await;
    for key in ["station/list", "station/7/readings", "stations"] {
        caches(&one, key, "old").await;
        caches(&other, key, "old").await;
    }
    one.tagged("station/").invalidate().await.unwrap();
    until("the push has arrived", async || other.len() == 1).await;
    expect(&other, "stations", "new", "old", Outcome::Hit).await;
    expect(&other, "station/list", "new", "new", Outcome::Miss).await;
    expect(&one, "station/7/readings", "new", "new", Outcome::Miss).await;
    assert_eq!((calls(&server, "keys"), calls(&server, "scan")), (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_unrelated_invalidation_does_not_cost_a_load_its_commit() {
    let server = Server::start();
    let (one, other) = two_processes(&server).await;
    let load = SlowLoad::begin(&one, "k").await;
    other.tagged("value/unrelated").invalidate().await.unwrap();
    load.finish("v").await;
    expect(&other, "k", "unused", "v", Outcome::StoreHit).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_log_that_has_overflowed_counts_as_a_match() {
    let server = Server::start();
    let (one, other) = two_processes(&server).await;
    let load = SlowLoad::begin(&one, "k").await;
    other.tagged("value/old").invalidate().await.unwrap();
    let noise = (0..1024).map(|n| other.tagged(format!("noise/{n}")).invalidate());
    futures_util::future::try_join_all(noise).await.unwrap();
    load.finish("old").await;
    expect(&other, "k", "new", "new", Outcome::Miss).await;
    assert!(server.query::<u32>("HLEN cache:log") <= 1024 + 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn stale_windows_start_at_the_first_mark_in_every_process() {
    let server = Server::start();
    let clock = MockClock::new();
    let minute = Duration::from_secs(60);
    let connect = async || {
        let builder = builder(store(endpoint(&server.url())).await);
        builder
            .stale_if_error(3 * minute)
            .clock(clock.clone())
            .build()
    };
    let marker = connect().await;
    caches(&marker, "k", "old").await;
    for expected in [Ok(Outcome::StaleOnError), Err("down")] {
        marker.tagged("k").mark_stale().await.unwrap();
        clock.advance(2 * minute);
        for cache in [&marker, &connect().await] {
            let found = cache.entry("k").or_load(|| async { Err("down") }).await;
            assert_eq!(found.map(|found| found.outcome), expected);
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_earliest_mark_counts_though_it_is_replayed_after_a_later_one() {
    let server = Server::start();
    let store = store(endpoint(&server.url())).await;
    read(&builder(store.clone()).build(), "k", "v").await;
    let name = server.query::<Vec<String>>("KEYS cache:entry:*").remove(0);
    let key = name.split(['{', '}']).nth(1).unwrap().parse().unwrap();
    let record = async || store.read(key).await.unwrap().unwrap();

    let tag = record().await.tags()[0];
    let time = |hours| SystemTime::UNIX_EPOCH + hours * HOUR;
    for hours in [2, 1, 3] {
        store.mark_stale(tag, time(hours)).await.unwrap();
    }
    assert_eq!(record().await.marked_stale(), Some(time(1)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_read_takes_nothing_from_a_load_whose_value_was_invalidated_elsewhere_before_it() {
    let server = Server::start();
    let (here, other) = two_processes(&server).await;
    let early = SlowLoad::begin(&here, "k").await;
    other.tagged("value/old").invalidate().await.unwrap();
    let (joined, ()) = tokio::join!(biased; read(&here, "k", "new"), early.finish("old"));
    assert_eq!(joined.value, "new");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_process_with_no_cache_erases_the_bytes_and_no_others() {
    let server = Server::start();
    let cache = builder(store(endpoint(&server.url())).await).build();
    let reads = (0..600).map(async |n| read(&cache, &format!("user/42/{n}"), "Lovelace").await);
    futures_util::future::join_all(reads).await;
    read(&cache, "user/43", "Hopper").await;
    let late = SlowLoad::begin(&cache, "user/42/late").await;

    // The sandbox keeps `tagged` from the caches above, and from the other tests' stores.
    let url = server.url();
    let erase = move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(async {
            let _sandbox = Sandbox::enter(MockClock::new());
            let _store = RedisStore::lazy(endpoint(&url));
            cache_core::tagged("user/42").erase().await.unwrap();
        });
    };
    tokio::task::spawn_blocking(erase).await.unwrap();
    late.finish("Lovelace").await;

    let bytes = everything(&server);
    assert!(!contains(&bytes, b"Lovelace") && contains(&bytes, b"Hopper"));
    until("memory follows", async || cache.len() == 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn raw_keys_and_tags_never_appear_and_every_key_expires() {
    let server = Server::start();
    let cache = process(endpoint(&server.url())).await;
    read(&cache, "patient/5551234", "v").await;
    let _loading = SlowLoad::begin(&cache, "patient/5556789").await;
    cache.tagged("patient/5551234").mark_stale().await.unwrap();

    let bytes = everything(&server);
    for raw in ["patient", "5551234", "5556789", "value/"] {
        assert!(!contains(&bytes, raw.as_bytes()), "{raw}");
    }
    for key in server.query::<Vec<String>>("KEYS *") {
        let life = server.query::<i64>(&format!("TTL {key}"));
        assert!(key.starts_with("cache:") && life > 0, "{key}");
        assert!(!key.contains(":entry:") || life <= HOUR.as_secs() as i64);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn namespaces_and_secrets_keep_stores_apart() {
    let server = Server::start();
    let plain = RedisStore::builder(endpoint(&server.url()));
    let secret = plain.clone().digest_secret("one");
    for store in [
        plain.clone(),
        plain.clone().namespace("b"),
        plain.digest_secret("two"),
        secret.clone(),
    ] {
        expect(&builder(store.lazy()).build(), "k", "v", "v", Outcome::Miss).await;
    }
    expect(
        &builder(secret.lazy()).build(),
        "k",
        "unused",
        "v",
        Outcome::StoreHit,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_tag_that_is_about_to_expire_is_extended_at_no_cost_to_the_load() {
    for transport in crate::support::TRANSPORTS {
        let server = Server::start();
        let connect = || process(transport(endpoint(&server.url())));
        read(&connect().await, "k/1", "v").await;
        let tags: Vec<String> = server.query("KEYS cache:tag:*");
        for tag in &tags {
            server.run(&format!("EXPIRE {tag} 600"));
        }
        let cache = connect().await;
        expect(&cache, "k/2", "v", "v", Outcome::Miss).await;
        expect(&cache, "k/2", "unused", "v", Outcome::Hit).await;
        let short = |tag: &&String| server.query::<u64>(&format!("TTL {tag}")) < HOUR.as_secs();
        assert_eq!(
            tags.iter().filter(short).count(),
            1,
            "only `k/1` is not shared"
        );
        expect(&cache, "k/1", "unused", "v", Outcome::StoreHit).await;

        connect().await.tagged("k").invalidate().await.unwrap();
        until("the tag is still tracked", async || cache.is_empty()).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_late_push_does_not_let_an_outer_cache_share_an_inner_ones_old_value() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    // No heartbeat, so that only a load can send the `PING` below.
    let late = store(endpoint(&proxy.url()).resp2().heartbeat(HOUR, HOUR)).await;
    let inner = builder(late.clone()).name("inner").build();
    let outer = builder(late).build();
    let other = process(endpoint(&server.url())).await;
    caches(&inner, "k", "old").await;

    proxy.hold(Hold::Invalidations);
    other.tagged("k").invalidate().await.unwrap();
    let load = async || read(&inner, "k", "new").await.value;
    tokio::join!(outer.get_or_insert_with("k", load), async {
        proxy.holds("pong").await;
        proxy.hold(Hold::Nothing);
    });
    assert_eq!(read(&other, "k", "new").await.value, "new");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_invalidation_that_comes_while_a_tag_is_extended_is_not_lost() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let other = process(endpoint(&server.url())).await;
    let tags = || server.query::<Vec<String>>("KEYS cache:tag:*");
    read(&other, "witness", "v").await;
    let shared = tags();
    read(&other, "k/1", "v").await;
    for tag in tags().iter().filter(|tag| !shared.contains(tag)) {
        server.run(&format!("EXPIRE {tag} 600"));
    }
    let cache = process(endpoint(&proxy.url()).resp2()).await;
    caches(&cache, "witness", "v").await;
    caches(&cache, "k/1", "v").await;

    proxy.hold_from("extend", Hold::Replies);
    tokio::join!(read(&cache, "k/2", "v"), async {
        proxy.holds("*").await;
        other.tagged("k").invalidate().await.unwrap();
        // Pushes keep their order, so the first has arrived when this one has.
        other.invalidate("witness").await.unwrap();
        until("the pushes have arrived", async || cache.len() <= 1).await;
        proxy.hold(Hold::Nothing);
    });
    assert!(cache.is_empty());
}
