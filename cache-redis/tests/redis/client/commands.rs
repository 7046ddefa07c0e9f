use std::time::Duration;

use cache_core::MockClock;
use futures_util::future::join_all;
use redis::{AsyncCommands, Cmd, ErrorKind, Value};

use super::{builder, caches, connect, get};
use crate::support::{Hold, Proxy, Server, calls, endpoint};

fn parse(line: &str) -> Cmd {
    Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).take()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_kind_of_read_is_cached_and_follows_its_keys() {
    let server = Server::start();
    let mut client = connect(&server.url()).await;
    for (setup, read, change) in [
        ("SET s abc", "SUBSTR s 0 -1", "APPEND s d"),
        ("SET t abc", "LCS s t", "SET t b"),
        ("HSET h a 1", "HGETALL h", "HSET h a 2"),
        ("RPUSH l a", "LRANGE l 0 -1", "RPUSH l b"),
        ("SADD a 1", "SUNION a b", "SADD b 2"),
        ("ZADD y 1 a", "ZUNION 2 y z WITHSCORES", "ZADD z 2 a"),
        ("XADD x 1 a b", "XRANGE x - +", "XADD x 2 a b"),
        ("GEOADD g 1 1 a", "GEOPOS g a", "GEOADD g 2 2 a"),
    ] {
        server.run(setup);
        let hits = client.stats().hits;
        let first: Value = parse(read).query_async(&mut client).await.unwrap();
        let second: Value = parse(read).query_async(&mut client).await.unwrap();
        assert_eq!((&first, client.stats().hits), (&second, hits + 1), "{read}");
        server.run(change);
        crate::support::until(read, async || {
            parse(read).query_async::<Value>(&mut client).await.unwrap() != first
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn arguments_are_delimited_and_ordered_and_keys_may_hold_any_bytes() {
    let server = Server::start();
    let mut client = connect(&server.url()).await;
    server.run("MSET a 1 b 2 ab 3");
    server.run("HSET h ab first");
    server.run("HSET ha b second");
    for _ in 0..2 {
        assert_eq!(client.mget(&["a", "b"]).await, Ok([1, 2]));
        assert_eq!(client.mget(&["b", "a"]).await, Ok([2, 1]));
        assert_eq!(client.hget("h", "ab").await, Ok("first".to_owned()));
        assert_eq!(client.hget("ha", "b").await, Ok("second".to_owned()));
    }
    for key in [&b""[..], b"/", b"a/", b"a/b", b"\xff\0\r\n", &[b'k'; 300]] {
        let hits = client.stats().hits;
        for _ in 0..2 {
            assert_eq!(client.get(key).await, Ok(None::<u8>));
        }
        assert_eq!(client.stats().hits, hits + 1);
        let entries = client.stats().entries;
        client.invalidate_local(key);
        assert_eq!(client.stats().entries, entries - 1);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_clients_own_get_and_the_traits_share_their_replies() {
    let server = Server::start();
    let mut client = connect(&server.url()).await;
    server.run("SET 7 text");
    let text = Ok("text".to_owned());
    assert_eq!(AsyncCommands::get(&mut client, "7").await, text);
    assert_eq!(client.get(7).await, text);
    assert_eq!(AsyncCommands::get(&mut client, 7).await, text);
    let wrong_type = client.get::<_, u8>("7").await;
    assert_eq!(wrong_type, AsyncCommands::get(&mut client, "7").await);
    assert!(wrong_type.is_err());
    assert_eq!((calls(&server, "get"), client.stats().hits), (1, 4));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn identical_reads_make_one_request_and_errors_are_not_kept() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let mut client = connect(&proxy.url()).await;
    server.run("SET k v");
    // Or the first read could be over, and the others mere hits.
    proxy.hold(Hold::Replies);
    let (reads, ()) = tokio::join!(join_all((0..100).map(|_| get(&client, "k"))), async {
        proxy.holds("v").await;
        proxy.hold(Hold::Nothing);
    });
    assert!(reads.iter().all(|read| read.as_deref() == Some("v")));
    assert_eq!(calls(&server, "get"), 1);

    for _ in 0..2 {
        let error = client.llen::<_, u8>("k").await.unwrap_err();
        assert_eq!(error.code(), Some("WRONGTYPE"));
        let () = client.srandmember("set").await.unwrap();
    }
    assert_eq!(
        (calls(&server, "llen"), calls(&server, "srandmember")),
        (2, 2)
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reply_lives_as_long_as_its_shortest_key_and_at_most_the_maximum() {
    let server = Server::start();
    let clock = MockClock::new();
    let secs = Duration::from_secs;
    let builder = builder(endpoint(&server.url()))
        .max_ttl(secs(1000))
        .clock(clock.clone());
    let mut client = builder.connect().await.unwrap();
    server.run("SET short v EX 500");
    server.run("SET long v EX 5000");
    let mut requests_after = async |seconds| {
        clock.advance(secs(seconds));
        let () = client.mget(&["long", "short"]).await.unwrap();
        let () = client.get("long").await.unwrap();
        (calls(&server, "mget"), calls(&server, "get"))
    };
    assert_eq!(requests_after(0).await, (1, 1));
    assert_eq!(requests_after(400).await, (1, 1));
    assert_eq!(requests_after(100).await, (2, 1));
    assert_eq!(requests_after(500).await, (3, 2));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_slow_reply_does_not_outlive_its_key() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let clock = MockClock::new();
    let builder = builder(endpoint(&proxy.url())).clock(clock.clone());
    let client = builder.connect().await.unwrap();
    server.run("SET k value EX 500");
    proxy.hold(Hold::Replies);
    tokio::join!(get(&client, "k"), async {
        proxy.holds("value").await;
        clock.advance(Duration::from_secs(400));
        proxy.hold(Hold::Nothing);
    });
    clock.advance(Duration::from_secs(100));
    get(&client, "k").await;
    assert_eq!(calls(&server, "get"), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn memory_is_bounded_in_bytes_and_can_be_flushed() {
    let server = Server::start();
    let builder = builder(endpoint(&server.url())).max_bytes(200_000);
    let mut client = builder.connect().await.unwrap();
    for key in 0..100 {
        let () = client.set(key, vec![0u8; 10_000]).await.unwrap();
        let () = client.get(key).await.unwrap();
    }
    let stats = client.stats();
    assert!(
        stats.bytes <= 200_000 && (1..20).contains(&stats.entries),
        "{stats:?}"
    );
    client.flush_local();
    assert_eq!((client.stats().entries, client.stats().bytes), (0, 0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn commands_that_would_disturb_the_shared_connection_are_refused() {
    let server = Server::start();
    let mut client = connect(&server.url()).await;
    let refused = "SELECT 1,WATCH k,RESET,client tracking off,CLIENT CACHING YES,MULTI,EXEC,\
        SUBSCRIBE c,BLPOP l 0,XREAD BLOCK 0 STREAMS x 0,HELLO 2,REPLCONF ACK 0,WAIT 1 0,\
        WAITAOF 0 1 0";
    for command in refused.split(',').map(parse).chain([Cmd::new()]) {
        let alone = command.exec_async(&mut client).await.unwrap_err();
        assert!(
            alone.to_string().contains("the connection is shared"),
            "{alone}"
        );
        let piped = redis::pipe()
            .get("k")
            .add_command(command)
            .exec_async(&mut client)
            .await;
        assert_eq!(piped.unwrap_err().kind(), ErrorKind::Client);
    }
    // The server would refuse this `DISCARD`, and answer every later command with `QUEUED`.
    let mut unended = redis::pipe();
    unended.cmd("MULTI").cmd("DISCARD").arg("now");
    let error = unended.exec_async(&mut client).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Client);
    caches(&client, "k", None).await;
    server.run("SET k v");
    caches(&client, "k", Some("v")).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn pipelines_and_transactions_answer_as_on_a_plain_connection() {
    let server = Server::start();
    let mut client = connect(&format!("{}/3", server.url())).await;
    let mut pipe = redis::pipe();
    pipe.set("n", 1).ignore().incr("n", 1).get("n");
    assert_eq!(pipe.query_async(&mut client).await, Ok((2, 2)));
    assert_eq!(pipe.atomic().query_async(&mut client).await, Ok((2, 2)));

    let aborted = pipe
        .incr("n", 1)
        .cmd("GET")
        .exec_async(&mut client)
        .await
        .unwrap_err();
    assert!(
        aborted.to_string().contains("wrong number of arguments"),
        "{aborted}"
    );
    assert_eq!(client.get("n").await, Ok(2));
    assert_eq!(
        server.query::<u8>("EXISTS n"),
        0,
        "the URL names another database"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn dropping_the_last_clone_closes_the_connections() {
    let server = Server::start();
    let client = builder(endpoint(&server.url()).pool(2))
        .connect()
        .await
        .unwrap();
    let others = || server.query::<String>("CLIENT LIST").lines().count() - 1;
    assert_eq!(others(), 3);
    drop(client);
    crate::support::until("they are closed", async || others() == 0).await;
}
