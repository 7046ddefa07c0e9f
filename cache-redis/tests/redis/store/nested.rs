//! An outer cache whose loader reads an inner one, while another process invalidates both.

use super::{HOUR, SlowLoad, builder, caches, process, read, store};
use crate::support::{Hold, Proxy, Server, endpoint, until};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_load_that_begins_in_the_middle_of_an_invalidation_shares_no_old_value() {
    for marks in [false, true] {
        let server = Server::start();
        let (proxy, others) = (Proxy::to(&server).await, Proxy::to(&server).await);
        // No heartbeat, so that only the commit can send the `PING` below.
        let late = store(endpoint(&proxy.url()).resp2().heartbeat(HOUR, HOUR)).await;
        let inner = builder(late.clone()).name("inner").build();
        let outer = builder(late).build();
        let other = process(endpoint(&others.url())).await;
        caches(&inner, "k", "old").await;

        others.hold_from("append", Hold::Replies);
        let selection = other.tagged("value/old");
        let selecting = match marks {
            true => tokio::spawn(selection.mark_stale()),
            false => tokio::spawn(selection.invalidate()),
        };
        until("the selection is logged", async || {
            server.query::<bool>("HEXISTS cache:log count")
        })
        .await;
        let load = SlowLoad::begin(&outer, "k").await;
        let value = read(&inner, "k", "new").await.value;

        proxy.hold(Hold::Invalidations);
        others.hold(Hold::Nothing);
        selecting.await.unwrap().unwrap();
        tokio::join!(load.finish(&value), async {
            proxy.holds("pong").await;
            proxy.hold(Hold::Nothing);
        });
        assert_eq!(read(&other, "k", "new").await.value, "new");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_load_that_joined_an_inner_one_shares_no_value_that_was_refused() {
    let server = Server::start();
    let shared = store(endpoint(&server.url())).await;
    let inner = builder(shared.clone()).name("inner").build();
    let outer = builder(shared).build();
    let other = process(endpoint(&server.url())).await;

    let early = SlowLoad::begin(&inner, "k").await;
    other.tagged("value/old").invalidate().await.unwrap();
    let load = SlowLoad::begin(&outer, "k").await;
    let (joined, ()) = tokio::join!(biased; read(&inner, "k", "new"), early.finish("old"));
    load.finish(&joined.value).await;
    assert_eq!(read(&other, "k", "new").await.value, "new");
}
