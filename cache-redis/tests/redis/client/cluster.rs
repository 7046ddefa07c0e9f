use std::time::Duration;

use redis::AsyncCommands;

use super::{TRANSPORTS, builder, caches, connect, get};
use crate::support::{Cluster, REPLICA, endpoint, free_port, until};

/// One story, because a cluster takes seconds to form.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_is_followed_through_a_moved_slot_and_two_failovers() {
    let mut cluster = Cluster::start().await;
    let mut clients = Vec::new();
    for transport in TRANSPORTS {
        let dead = format!("redis://127.0.0.1:{}", free_port());
        let endpoint = transport(endpoint(&dead).seed(cluster.url()));
        clients.push(builder(endpoint).connect().await.unwrap());
    }
    let all_cache = async |key: &str, value: Option<&str>| {
        for client in &clients {
            caches(client, key, value).await;
        }
    };
    let keys = [0, 1, 2].map(|node| cluster.key_on(node, "k"));

    // Commands, pipelines, transactions and scripts find their nodes.
    let mut client = clients[0].clone();
    let () = client
        .mset(&[(&keys[2], 2), (&keys[0], 0), (&keys[1], 1)])
        .await
        .unwrap();
    assert_eq!(client.mget(&keys).await, Ok([0, 1, 2]));
    let mut pipe = redis::pipe();
    pipe.incr(&keys[2], 10).incr(&keys[0], 10).get(&keys[2]);
    assert_eq!(pipe.query_async(&mut client).await, Ok([12, 10, 12]));
    pipe.clear();
    pipe.atomic().incr(&keys[1], 10).get(&keys[1]);
    assert_eq!(pipe.query_async(&mut client).await, Ok([11, 11]));
    let script = redis::Script::new("return redis.call('INCR', KEYS[1])");
    assert_eq!(script.key(&keys[2]).invoke_async(&mut client).await, Ok(13));
    assert_eq!(client.mget(&keys).await, Ok([10, 11, 13]));
    assert_eq!(client.del(&keys).await, Ok(3));

    // A missing key is cached, and its slot moves: the old owner will never speak of it.
    let (missing, present) = (&keys[1], format!("{{{}}}present", keys[1]));
    cluster.nodes[1].run(&format!("SET {present} v"));
    all_cache(missing, None).await;
    all_cache(&keys[2], None).await;
    let slot = cluster.slot(missing);
    cluster.begin_move(slot, 1, 0);
    let hits = client.stats().hits;
    for _ in 0..3 {
        assert_eq!(get(&client, &present).await.unwrap(), "v");
    }
    assert_eq!(
        client.stats().hits,
        hits,
        "a reply that followed ASK was cached"
    );
    pipe.clear();
    pipe.atomic().set(&present, "w").ignore().get(&present);
    assert_eq!(pipe.query_async(&mut client).await, Ok(["w".to_owned()]));
    cluster.finish_move(slot, 1, 0);
    cluster.nodes[0].run(&format!("SET {missing} moved"));
    all_cache(missing, Some("moved")).await;
    let hits = client.stats().hits;
    get(&client, &keys[2]).await;
    assert_eq!(
        client.stats().hits,
        hits + 1,
        "a node that lost nothing was flushed"
    );

    // The old primary's link to the new one is blocked, so it passes on no change.
    all_cache(&keys[0], None).await;
    cluster.nodes[0].run("CONFIG SET masteruser nobody masterauth wrong");
    cluster.fail_over().await;
    cluster.nodes[REPLICA].run(&format!("SET {} promoted", keys[0]));
    all_cache(&keys[0], Some("promoted")).await;

    // The new primary dies, and the old one takes over again.
    cluster.nodes[REPLICA].kill();
    cluster.nodes[0].run("CLUSTER FAILOVER TAKEOVER");
    let set = format!("SET {} restored", keys[0]);
    until("it takes writes", async || {
        cluster.nodes[0].try_run::<()>(&set).is_ok()
    })
    .await;
    all_cache(&keys[0], Some("restored")).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redirection_drops_what_the_slots_old_owner_supplied() {
    let cluster = Cluster::start().await;
    // No heartbeat, so that only `MOVED` can tell of the move.
    let hour = Duration::from_secs(3600);
    let client = builder(endpoint(&cluster.url()).heartbeat(hour, hour));
    let client = client.connect().await.unwrap();
    let key = cluster.key_on(1, "k");
    caches(&client, &key, None).await;

    let slot = cluster.slot(&key);
    cluster.begin_move(slot, 1, 0);
    cluster.finish_move(slot, 1, 0);
    cluster.nodes[0].run(&format!("SET {key} moved"));
    get(&client, &format!("{{{key}}}neighbour")).await;
    assert_eq!(get(&client, &key).await.as_deref(), Some("moved"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_command_whose_key_is_not_where_it_was_guessed_flushes_nothing() {
    let cluster = Cluster::start().await;
    let mut client = connect(&cluster.url()).await;
    let key = cluster.key_on((cluster.home("ENCODING") + 1) % 3, "k");
    let () = client.pfadd(&key, 1).await.unwrap();
    let unlisted = redis::cmd("PFDEBUG").arg("ENCODING").arg(&key).take();
    let encoding: String = unlisted.query_async(&mut client).await.unwrap();
    assert_eq!((&*encoding, client.stats().flushes), ("sparse", 0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_command_for_every_node_keeps_its_place_in_a_pipeline() {
    let cluster = Cluster::start().await;
    let mut client = connect(&cluster.url()).await;
    let mut pipe = redis::pipe();
    pipe.incr("n", 1).incr("n", 1).incr("n", 1);
    pipe.flushall().ignore().incr("n", 1);
    assert_eq!(pipe.query_async(&mut client).await, Ok([1, 2, 3, 1]));
}

/// It still answers `PING` and claims its slots, while the others may have replaced it.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_primary_that_is_cut_off_from_the_majority_is_not_trusted() {
    let mut cluster = Cluster::start().await;
    let client = connect(&cluster.url()).await;
    let key = cluster.key_on(1, "k");
    caches(&client, &key, None).await;
    for node in [0, 2, REPLICA] {
        cluster.nodes[node].kill();
    }
    // The deaths themselves may flush, so it reads on until the node has noticed them.
    until("its replies are dropped", async || {
        let read: Result<Option<String>, _> = client.clone().get(&key).await;
        read.is_err_and(|error| error.code() == Some("CLUSTERDOWN"))
    })
    .await;
}
