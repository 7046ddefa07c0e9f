//! Loading, joining, cancelling, failing and taking over.

use std::future::pending;

use shuttle::future::block_on;
use tokio::sync::oneshot;

use super::world::{Key, TAKEOVER, TTL, Value, WINDOW, Write, actor, begin, reader};
use super::{World, explore};
use crate::Outcome;

#[test]
fn readers_of_one_key_make_one_load() {
    explore(|| {
        let world = World::new(|builder| builder);
        world.race([reader(0), reader(0), reader(0)]);
        assert_eq!(world.calls(), 1);
        world.assert_drains();
    });
}

#[test]
fn cancelled_leaders_and_waiters_leave_nobody_waiting() {
    explore(|| {
        let world = World::new(|builder| builder);
        let quitter = || actor(|world| world.abandon_read(0));
        world.race([quitter(), quitter(), reader(0), reader(0)]);
        assert_eq!(world.calls(), 1);
        world.assert_drains();
    });
}

#[test]
fn waiters_of_a_revoked_load_move_on_when_it_is_cancelled() {
    explore(|| {
        let world = World::new(|builder| builder);
        let leader = actor(|world| {
            let _read = begin(world.read_from(0, pending()));
            world.write(0, Write::Invalidate);
        });
        world.race([leader, reader(0), reader(0)]);
        world.assert_drains();
    });
}

#[test]
fn every_reader_of_a_failing_origin_gets_its_turn() {
    explore(|| {
        let world = World::new(|builder| builder);
        let fails = || actor(|world| assert!(world.read_while_origin_fails(0).is_err()));
        world.race([fails(), fails(), fails(), fails()]);
        assert_eq!(world.calls(), 4);
        world.assert_drains();
    });
}

#[test]
fn one_waiter_takes_over_from_a_hung_leader() {
    explore(|| {
        let world = World::new(|builder| builder);
        let hung = begin(world.read_from(0, pending()));
        let time = actor(|world| world.clock.advance(TAKEOVER));
        world.race([reader(0), reader(0), time]);
        assert_eq!(world.calls(), 1);
        drop(hung);
        world.assert_drains();
    });
}

#[test]
fn a_slow_load_does_not_replace_the_one_that_took_over() {
    explore(|| {
        let world = World::new(|builder| builder);
        let (overdue, is_overdue) = oneshot::channel();
        let slow = actor(|world| {
            let origin = async {
                let old = world.fetch(0).await;
                world.change(0);
                world.clock.advance(TAKEOVER);
                overdue.send(()).unwrap();
                old
            };
            block_on(world.read_from(0, origin)).unwrap();
        });
        let successor = actor(|world| {
            block_on(is_overdue).unwrap();
            world.read(0);
        });
        world.race([slow, successor]);
        assert_eq!(world.read(0).value.version, world.calls() - 1);
        world.assert_drains();
    });
}

#[test]
fn one_reader_refreshes_and_nobody_waits_for_it() {
    explore(|| {
        let world = World::new(|builder| builder.stale_while_revalidate(WINDOW));
        world.read(0);
        world.clock.advance(TTL);
        let reader = || actor(|world| assert_ne!(world.read(0).outcome, Outcome::Coalesced));
        world.race([reader(), reader(), reader()]);
        assert_eq!(world.calls(), 2);
        world.assert_drains();
    });
}

#[test]
fn a_stale_value_covers_one_failure_for_all_readers() {
    explore(|| {
        let world = World::new(|builder| builder.stale_if_error(WINDOW));
        world.read(0);
        world.clock.advance(TTL);
        let covered = || actor(|world| assert!(world.read_while_origin_fails(0).is_ok()));
        world.race([covered(), covered(), covered()]);
        assert_eq!(world.calls(), 2);
        world.assert_drains();
    });
}

#[test]
fn bulk_reads_in_opposite_orders_load_each_key_once() {
    async fn fetch_all(world: &World, keys: Vec<Key>) -> Result<Vec<(Key, Value)>, ()> {
        let mut pairs = Vec::new();
        for key in keys {
            let value = world.fetch(key.0).await?;
            pairs.push((key, value));
        }
        Ok(pairs)
    }

    explore(|| {
        let world = World::new(|builder| builder);
        let bulk = |ids: [usize; 2]| {
            actor(move |world| {
                let keys = ids.map(|id| world.key(id));
                let read = (world.cache).get_or_load_many(keys, |keys| fetch_all(world, keys));
                assert_eq!(block_on(read).unwrap().len(), 2);
            })
        };
        world.race([bulk([0, 1]), bulk([1, 0]), reader(1)]);
        assert_eq!(world.calls(), 2);
        world.assert_drains();
    });
}
