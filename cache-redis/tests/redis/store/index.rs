//! The indexes by which an erase finds entries, and commits that write them without reading a tag.

use cache_core::Outcome;

use super::{SlowLoad, Texts, by_key, expect, store};
use crate::support::{Hold, Proxy, Server, calls, endpoint, free_port, until};

async fn process(url: &str) -> Texts {
    by_key(store(endpoint(url)).await).build()
}

fn keys(server: &Server, kind: &str) -> Vec<String> {
    server.query(&format!("KEYS cache:{kind}:*"))
}

/// A server that looks standalone, with a proxy for each of two processes. If it `is_sharded` it is
/// a cluster of one node, which refuses to cross slots.
async fn behind_proxies(is_sharded: bool) -> (Server, [Proxy; 2]) {
    let server = Server::with(|port| match is_sharded {
        true => format!(
            "--port {port} --cluster-enabled yes --cluster-port {}",
            free_port()
        ),
        false => format!("--port {port}"),
    });
    if is_sharded {
        server.run("CLUSTER ADDSLOTSRANGE 0 16383");
        let info = || server.query::<String>("CLUSTER INFO");
        until("it serves", async || info().contains("cluster_state:ok")).await;
    }
    let proxies = [Proxy::to(&server).await, Proxy::to(&server).await];
    proxies.iter().for_each(Proxy::hide_cluster);
    (server, proxies)
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_commit_does_not_read_the_tags_that_it_knows() {
    let server = Server::start();
    let cache = process(&server.url()).await;
    expect(&cache, "warm", "v", "v", Outcome::Miss).await;
    let load = SlowLoad::begin(&cache, "k").await;
    // Each read of a tag begins with this command.
    let before = calls(&server, "hsetnx");
    load.finish("v").await;
    let untracks = u64::from(server.is_7_0());
    assert_eq!(calls(&server, "hsetnx"), before + untracks);

    cache.tagged("k").erase().await.unwrap();
    assert_eq!(keys(&server, "entry").len(), 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_commit_writes_nothing_after_a_selection_whose_push_is_still_on_its_way() {
    for (is_sharded, erases) in [(false, true), (false, false), (true, true), (true, false)] {
        let (server, proxies) = behind_proxies(is_sharded).await;
        let (cache, other) = (
            process(&proxies[0].url()).await,
            process(&proxies[1].url()).await,
        );
        // With the scripts known, the commit's first round is sent only once.
        expect(&cache, "warm", "v", "v", Outcome::Miss).await;
        let load = SlowLoad::begin(&cache, "k").await;
        proxies[0].hold(Hold::Replies);
        match erases {
            true => other.tagged("k").erase().await.unwrap(),
            false => other.tagged("k").mark_stale().await.unwrap(),
        }

        let before = calls(&server, "evalsha");
        tokio::join!(load.finish("old"), async {
            until("it has begun", async || calls(&server, "evalsha") > before).await;
            proxies[0].hold(Hold::Nothing);
        });
        assert_eq!(keys(&server, "entry").len(), 1);
        until("no lease is left", async || {
            keys(&server, "lease").is_empty()
        })
        .await;
        expect(&cache, "k", "new", "new", Outcome::Miss).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sharded_proxy_is_sent_one_script_that_crosses_slots_and_no_commit_is_lost() {
    let (server, proxies) = behind_proxies(true).await;
    let (cache, other) = (
        process(&proxies[0].url()).await,
        process(&proxies[1].url()).await,
    );
    for key in ["a", "b", "c", "d"] {
        expect(&cache, key, "v", "v", Outcome::Miss).await;
        expect(&cache, key, "unused", "v", Outcome::Hit).await;
        expect(&other, key, "unused", "v", Outcome::StoreHit).await;
    }
    let errors = server.query::<String>("INFO errorstats");
    let is_refused_once = errors.contains("errorstat_CROSSSLOT:count=1\r");
    assert!(is_refused_once || server.is_7_0(), "{errors}");
    assert_eq!(cache.stats().store_errors(), 0);
    other.tagged("a").erase().await.unwrap();
    assert_eq!(keys(&server, "entry").len(), 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_tag_whose_token_is_in_another_spelling_does_not_stop_commits() {
    let server = Server::start();
    expect(
        &process(&server.url()).await,
        "warm",
        "v",
        "v",
        Outcome::Miss,
    )
    .await;
    for tag in keys(&server, "tag") {
        server.run(&format!("HSET {tag} token ABC"));
    }
    let cache = process(&server.url()).await;
    expect(&cache, "k", "v", "v", Outcome::Miss).await;
    expect(&cache, "k", "unused", "v", Outcome::Hit).await;
    assert_eq!(keys(&server, "entry").len(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_index_outlives_its_entries_and_their_scores_always_rise() {
    const FAR: u64 = 9_000_000_000_000;
    let server = Server::start();
    let cache = process(&server.url()).await;
    let write = async || {
        cache.invalidate("k").await.unwrap();
        expect(&cache, "k", "v", "v", Outcome::Miss).await;
    };
    write().await;
    let index = &keys(&server, "index")[0];
    let only_entry = || {
        let scan = server.query::<(u64, Vec<(String, u64)>)>(&format!("ZSCAN {index} 0"));
        let [(key, score)] = scan.1.try_into().unwrap();
        assert_eq!(server.query::<u64>(&format!("PEXPIRETIME {index}")), score);
        (key, score)
    };
    let (key, _) = only_entry();

    server.run(&format!("ZADD {index} {FAR} {key} 1 expired"));
    write().await;
    assert_eq!(only_entry(), (key.clone(), FAR + 1));

    server.run(&format!("SET {index} other"));
    write().await;
    assert_eq!(only_entry().0, key);
}
