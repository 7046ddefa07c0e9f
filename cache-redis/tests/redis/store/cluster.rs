use cache_core::Outcome;
use cache_core::store::contract;

use super::{caches, process, read, store};
use crate::support::{Cluster, REPLICA, endpoint, until};

/// One story, because a cluster takes seconds to form.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_keeps_the_contract_through_a_moved_slot_and_two_failovers() {
    let mut cluster = Cluster::start().await;
    let endpoint = endpoint(&cluster.url());
    let (one, other) = (
        process(endpoint.clone()).await,
        process(endpoint.clone().resp2()).await,
    );
    caches(&one, "k", "0").await;
    let entries = |node: usize| cluster.nodes[node].query::<Vec<String>>("KEYS cache:entry:*");
    let (from, name) = (0..3)
        .find_map(|node| Some((node, entries(node).pop()?)))
        .unwrap();
    contract::check(store(endpoint.clone()).await, store(endpoint).await).await;

    // Enough keys to have some on every node.
    let keys: Vec<_> = (0..12)
        .map(|n| format!("k/{n}"))
        .chain(["k".to_owned()])
        .collect();
    let all_change_to = async |value: &str| {
        for key in &keys {
            until("Redis takes it", async || one.invalidate(key).await.is_ok()).await;
            caches(&other, key, value).await;
            caches(&one, key, value).await;
        }
    };
    all_change_to("1").await;

    // While the entry's slot is half moved, it is invalidated and read, but not cached.
    let (slot, to) = (cluster.slot(&name), (from + 1) % 3);
    cluster.begin_move(slot, from, to);
    until("the move is pushed", async || other.len() < keys.len()).await;
    let kept = other.len();
    assert_eq!(other.get("k").await.as_deref(), Some("1"));
    assert!(other.len() <= kept, "a record that followed ASK was kept");
    one.invalidate("k").await.unwrap();
    let found = read(&other, "k", "2").await;
    assert_eq!((&*found.value, found.outcome), ("2", Outcome::Miss));
    cluster.finish_move(slot, from, to);
    all_change_to("3").await;

    // The old primary's link to the new one is blocked, so it passes on no change.
    cluster.nodes[0].run("CONFIG SET masteruser nobody masterauth wrong");
    cluster.fail_over().await;
    until("an idle process notices", async || other.is_empty()).await;
    all_change_to("4").await;

    cluster.nodes[REPLICA].kill();
    assert_eq!(read(&other, "down", "origin").await.value, "origin");
    cluster.nodes[0].run("CLUSTER FAILOVER TAKEOVER");
    all_change_to("5").await;
    one.tagged("k").erase().await.unwrap();
    caches(&other, "k/0", "6").await;
}
