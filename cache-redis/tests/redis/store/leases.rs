use std::time::Duration;

use cache_core::Outcome;
use cache_redis::RedisStore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{HOUR, SlowLoad, builder, by_key, caches, expect, process, read, store, two_processes};
use crate::support::{HANG_TIMEOUT, Hold, Proxy, Server, calls, endpoint, until};

/// Starts a read in `cache`, and returns once Redis has told it to wait.
async fn waiting(
    server: &Server,
    cache: &super::Texts,
) -> tokio::task::JoinHandle<cache_core::Lookup<String>> {
    let (cache, before) = (cache.clone(), calls(server, "time"));
    let task = tokio::spawn(async move { read(&cache, "k", "the waiter's").await });
    // Of the scripts that can run now, only a refused `acquire` asks for the time.
    until("it waits", async || calls(server, "time") > before).await;
    task
}

/// Starts one reader after another, until one does not join the load of `k` that is under way.
async fn a_reader_gets_past(cache: &super::Texts) {
    let mut readers = JoinSet::new();
    until("a reader gets past the load", async || {
        let cache = cache.clone();
        readers.spawn(async move { read(&cache, "k", "new").await });
        readers.try_join_next().is_some()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_waiter_sleeps_until_the_commit_is_pushed_and_keeps_the_value() {
    let server = Server::start();
    let (leader, waiter) = two_processes(&server).await;
    let load = SlowLoad::begin(&leader, "k").await;
    let waiting = waiting(&server, &waiter).await;
    let (asked, beats) = (calls(&server, "time"), calls(&server, "ping"));
    until("some heartbeats have passed", async || {
        calls(&server, "ping") >= beats + 10
    })
    .await;
    assert_eq!(calls(&server, "time"), asked, "the waiter polls");
    load.finish("v").await;
    let found = timeout(HANG_TIMEOUT, waiting).await.unwrap().unwrap();
    assert_eq!((&*found.value, found.outcome), ("v", Outcome::StoreHit));
    expect(&waiter, "k", "unused", "v", Outcome::Hit).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_load_that_fails_or_is_cancelled_releases_its_lease() {
    for cancelled in [false, true] {
        let server = Server::start();
        let (leader, waiter) = two_processes(&server).await;
        let load = SlowLoad::begin(&leader, "k").await;
        let waiting = waiting(&server, &waiter).await;
        if cancelled {
            load.task.abort()
        } else {
            load.fail().await
        }
        let found = timeout(HANG_TIMEOUT, waiting).await.unwrap();
        assert_eq!(found.unwrap().outcome, Outcome::Miss);
        expect(&leader, "k", "unused", "the waiter's", Outcome::StoreHit).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_load_that_outlasts_its_lease_renews_it() {
    let server = Server::start();
    let short = RedisStore::builder(endpoint(&server.url())).lease_timeout(Duration::from_secs(3));
    let leader = builder(short.connect().await.unwrap()).build();
    let waiter = process(endpoint(&server.url())).await;
    let load = SlowLoad::begin(&leader, "k").await;
    let before = calls(&server, "pexpire");
    let waiting = waiting(&server, &waiter).await;
    until("four renewals have passed", async || {
        calls(&server, "pexpire") >= before + 4
    })
    .await;
    load.finish("v").await;
    assert_eq!(waiting.await.unwrap().value, "v");
}

/// Every read of it takes over from the last.
fn always_taking_over(store: RedisStore) -> super::Texts {
    by_key(store).takeover_after(Duration::ZERO).build()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_load_that_was_taken_over_is_stored_if_nothing_newer_was() {
    let server = Server::start();
    let here = always_taking_over(store(endpoint(&server.url())).await);
    let other = always_taking_over(store(endpoint(&server.url())).await);
    let slow = SlowLoad::begin(&here, "k").await;
    SlowLoad::begin(&other, "k").await.fail().await;
    let _later = (
        SlowLoad::begin(&here, "k").await,
        SlowLoad::begin(&other, "k").await,
    );
    slow.finish("slow").await;
    for cache in [here, other] {
        assert_eq!(cache.get("k").await.as_deref(), Some("slow"));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_successor_with_a_shorter_lease_does_not_shorten_the_slow_loads() {
    let server = Server::start();
    let short = RedisStore::builder(endpoint(&server.url())).lease_timeout(HOUR / 10);
    let short = always_taking_over(short.connect().await.unwrap());
    let long = always_taking_over(store(endpoint(&server.url())).await);
    let _loads = (
        SlowLoad::begin(&long, "k").await,
        SlowLoad::begin(&short, "k").await,
    );
    let lease = server.query::<Vec<String>>("KEYS cache:lease:*").remove(0);
    assert!(server.query::<u64>(&format!("TTL {lease}")) > HOUR.as_secs() / 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_of_many_overlapping_loads_costs_a_few_scripts() {
    let server = Server::start();
    let cache = always_taking_over(store(endpoint(&server.url())).await);
    let mut loads = Vec::new();
    for _ in 0..100 {
        loads.push(SlowLoad::begin(&cache, "k").await);
    }
    let scripts = calls(&server, "evalsha");
    assert!(scripts < 10 * 100, "{scripts}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_does_not_join_a_load_that_an_unstored_answer_here_has_outrun() {
    let server = Server::start();
    let shared = store(endpoint(&server.url())).await;
    let here = by_key(shared.clone()).build();
    let twin = by_key(shared).store_if(|_| false).build();
    let _slow = SlowLoad::begin(&here, "k").await;
    let lease = server.query::<Vec<String>>("KEYS cache:lease:*").remove(0);
    server.run(&format!("HSET {lease} until 0"));
    // Redis is left with no key whose removal it could push.
    read(&twin, "k", "unstored").await;
    a_reader_gets_past(&here).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_load_that_was_taken_over_does_not_keep_its_silent_successors_hold_alive() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let short = |url: String| {
        let store = RedisStore::builder(endpoint(&url)).lease_timeout(Duration::from_secs(1));
        store.connect()
    };
    let slow = always_taking_over(short(server.url()).await.unwrap());
    let silent = by_key(short(proxy.url()).await.unwrap()).build();
    let _slow = SlowLoad::begin(&slow, "k").await;
    let _successor = SlowLoad::begin(&silent, "k").await;
    proxy.hold(Hold::Everything);
    let waiter = process(endpoint(&server.url())).await;
    let loaded = expect(&waiter, "k", "new", "new", Outcome::Miss);
    timeout(HANG_TIMEOUT, loaded).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_load_that_was_taken_over_here_still_hears_that_it_was_revoked() {
    let server = Server::start();
    let shared = store(endpoint(&server.url())).await;
    let (here, twin) = (by_key(shared.clone()).build(), by_key(shared).build());
    let other = process(endpoint(&server.url())).await;
    let slow = SlowLoad::begin(&here, "k").await;
    let lease = server.query::<Vec<String>>("KEYS cache:lease:*").remove(0);
    server.run(&format!("HSET {lease} until 0"));
    SlowLoad::begin(&twin, "k").await.fail().await;
    other.invalidate("k").await.unwrap();
    a_reader_gets_past(&here).await;
    slow.finish("old").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_invalidation_revokes_a_load_in_a_process_that_has_not_heard_of_it() {
    for way in [
        "key",
        "insert",
        "tag",
        "tag of the value",
        "mark_stale",
        "all",
        "FLUSHALL",
    ] {
        let server = Server::start();
        let proxy = Proxy::to(&server).await;
        let unaware = store(endpoint(&proxy.url()).resp2()).await;
        // No push is sent for a tag that the load has yet to learn.
        let (unaware, hold) = match way {
            "tag of the value" => (builder(unaware).build(), Hold::Nothing),
            _ => (by_key(unaware).build(), Hold::Invalidations),
        };
        let other = process(endpoint(&server.url())).await;
        // Teaches the server the scripts, which would otherwise take a second request.
        read(&other, "warm", "v").await;
        let load = SlowLoad::begin(&unaware, "k").await;
        proxy.hold(hold);
        match way {
            "key" => other.invalidate("k").await.unwrap(),
            "insert" => other.insert("k".into(), "new".into()).await.unwrap(),
            "tag" => other.tagged("k").invalidate().await.unwrap(),
            "tag of the value" => other.tagged("value/old").invalidate().await.unwrap(),
            "mark_stale" => other.tagged("k").mark_stale().await.unwrap(),
            "all" => other.all().invalidate().await.unwrap(),
            command => server.run(command),
        }
        // Redis has to refuse the commit by itself. Pushes flow again only once it has.
        let scripts = calls(&server, "hget");
        tokio::join!(load.finish("old"), async {
            until("the lease has been looked at", async || {
                calls(&server, "hget") > scripts
            })
            .await;
            proxy.hold(Hold::Nothing);
        });
        assert_eq!(read(&other, "k", "new").await.value, "new", "{way}");
        assert_eq!(read(&unaware, "k", "new").await.value, "new", "{way}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_does_not_join_a_load_that_another_process_has_revoked() {
    let server = Server::start();
    let (loading, other) = two_processes(&server).await;
    let load = SlowLoad::begin(&loading, "k").await;
    other.invalidate("k").await.unwrap();
    a_reader_gets_past(&loading).await;
    load.finish("old").await;
    caches(&loading, "k", "new").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_does_not_join_a_load_whose_lease_was_revoked_on_its_way() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let loading = process(endpoint(&proxy.url()).resp2()).await;
    let other = process(endpoint(&server.url())).await;
    caches(&loading, "witness", "v").await;

    proxy.hold_from(":lease:", Hold::Replies);
    let (_load, ()) = tokio::join!(SlowLoad::begin(&loading, "k"), async {
        proxy.holds("PONG").await;
        other.invalidate("k").await.unwrap();
        // Pushes keep their order, so the first has arrived when this one has.
        other.invalidate("witness").await.unwrap();
        until("the pushes have arrived", async || loading.is_empty()).await;
        proxy.hold(Hold::Nothing);
    });
    // This finds nothing to delete, so Redis pushes nothing.
    other.invalidate("k").await.unwrap();
    a_reader_gets_past(&loading).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_does_not_join_a_load_whose_pushed_lease_cannot_be_checked() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let short_timeout = endpoint(&proxy.url()).timeout(Duration::from_secs(1));
    let loading = process(short_timeout.resp2()).await;
    let other = process(endpoint(&server.url())).await;
    let _load = SlowLoad::begin(&loading, "k").await;
    proxy.hold(Hold::Replies);
    other.invalidate("k").await.unwrap();
    a_reader_gets_past(&loading).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refresh_in_one_process_leaves_the_stale_value_to_all() {
    let server = Server::start();
    let clock = cache_core::MockClock::new();
    let connect = async || {
        let builder = builder(store(endpoint(&server.url())).await);
        builder
            .stale_while_revalidate(HOUR)
            .clock(clock.clone())
            .build()
    };
    let (one, other) = (connect().await, connect().await);
    caches(&one, "k", "old").await;
    caches(&other, "k", "old").await;
    clock.advance(HOUR);

    let refresh = SlowLoad::begin(&one, "k").await;
    let stale = expect(&one, "k", "unused", "old", Outcome::Stale);
    timeout(HANG_TIMEOUT, stale).await.unwrap();
    assert_eq!(other.len(), 1);
    refresh.finish("new").await;
    expect(&one, "k", "unused", "new", Outcome::Hit).await;
    expect(&other, "k", "unused", "new", Outcome::StoreHit).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_does_not_wait_for_a_load_whose_tag_was_selected() {
    for (marks, elsewhere) in [(false, false), (false, true), (true, false), (true, true)] {
        let server = Server::start();
        let (loading, other) = two_processes(&server).await;
        let reader = if elsewhere { &other } else { &loading };
        let load = SlowLoad::begin(&loading, "k").await;
        match marks {
            true => reader.tagged("k").mark_stale().await.unwrap(),
            false => reader.tagged("k").invalidate().await.unwrap(),
        }
        let loaded = expect(reader, "k", "new", "new", Outcome::Miss);
        timeout(HANG_TIMEOUT, loaded).await.unwrap();
        load.finish("old").await;
        expect(reader, "k", "unused", "new", Outcome::Hit).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_caller_that_stalls_or_leaves_in_its_commit_keeps_no_old_value_alive() {
    for way in ["leaves", "before its push", "after its push"] {
        let server = Server::start();
        let proxy = Proxy::to(&server).await;
        let clock = cache_core::MockClock::new();
        let store = store(endpoint(&proxy.url()).resp2()).await;
        let cache = by_key(store.clone())
            .stale_while_revalidate(HOUR)
            .clock(clock.clone())
            .build();
        caches(&cache, "k", "old").await;
        clock.advance(HOUR);

        let mut refresh = Box::pin(cache.get_or_insert_with("k", async || {
            proxy.hold(Hold::Invalidations);
            "new".to_owned()
        }));
        // The push for the commit's own write.
        tokio::select! { _ = &mut refresh => unreachable!(), () = proxy.holds(":entry:") => {} }
        let other = process(endpoint(&server.url())).await;
        assert_eq!(cache.len(), 1, "readers lost the stale value to the commit");
        if way == "before its push" {
            other.invalidate("k").await.unwrap();
        }
        proxy.hold(Hold::Nothing);
        if way == "after its push" {
            cache_core::Store::drain(&store).await.unwrap();
            assert_eq!(cache.len(), 1, "readers lost the stale value to the commit");
            other.invalidate("k").await.unwrap();
        }
        if way == "leaves" {
            drop(refresh);
        }
        until("the old value has gone", async || cache.is_empty()).await;
    }
}

/// The push for the other's removal comes with the one for this commit's own write.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_commit_that_is_invalidated_before_its_own_push_arrives_is_not_kept() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let cache = by_key(store(endpoint(&proxy.url()).resp2().heartbeat(HOUR, HOUR)).await).build();
    let other = process(endpoint(&server.url())).await;
    let load = SlowLoad::begin(&cache, "k").await;
    caches(&other, "teaches the scripts", "v").await;
    // Holds the `PING` after the commit back, so that its answer follows both pushes.
    proxy.hold_from(":entry:", Hold::Replies);
    tokio::join!(load.finish("old"), async {
        until("it is written", async || other.get("k").await.is_some()).await;
        other.invalidate("k").await.unwrap();
        proxy.hold(Hold::Nothing);
    });
    expect(&cache, "k", "new", "new", Outcome::Miss).await;
}
