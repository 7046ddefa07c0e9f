//! Every kind of write, against every kind of load. `World::read` checks the answers.

use std::sync::Arc;

use shuttle::future::block_on;
use shuttle::rand::{Rng, thread_rng};

use super::world::{Actor, TAKEOVER, TTL, WINDOW, Write, actor, begin, reader};
use super::{World, explore};
use crate::Cache;
use crate::sync::switch;

fn writer(write: Write) -> Actor {
    actor(move |world| {
        world.write(0, write);
        world.read(0);
    })
}

/// Explores each write, in a cache with a stale window.
fn against_each_write(scenario: fn(&Arc<World>, Write)) {
    for write in Write::ALL {
        println!("{write:?}");
        explore(move || {
            let world = World::new(|builder| {
                World::prepared_for(&[write], builder.stale_while_revalidate(WINDOW))
            });
            scenario(&world, write);
            world.read(0);
            world.assert_drains();
        });
    }
}

#[test]
fn a_write_wins_against_a_load_and_its_waiters() {
    against_each_write(|world, write| world.race([reader(0), reader(0), writer(write)]));
}

#[test]
fn a_write_wins_against_a_refresh() {
    against_each_write(|world, write| {
        world.read(0);
        world.clock.advance(TTL);
        world.race([reader(0), writer(write)]);
    });
}

#[test]
fn a_write_wins_against_a_revalidation() {
    against_each_write(|world, write| {
        world.read(0);
        world.clock.advance(TTL);
        let revalidator = actor(|world| {
            let key = world.key(0);
            let read = world.cache.entry(&key).or_revalidate(|previous| async {
                let current = world.fetch(0).await?;
                Ok(match previous {
                    Some(old) if old.value().version == current.version => old.not_modified(),
                    _ => crate::Loaded::new(current),
                })
            });
            block_on(world.checked(0, read)).unwrap();
        });
        world.race([revalidator, writer(write)]);
    });
}

#[test]
fn a_write_does_not_return_early_because_another_is_under_way() {
    against_each_write(|world, write| {
        // Two insertions may land in either order.
        let other = if write == Write::Insert {
            reader(0)
        } else {
            writer(write)
        };
        world.race([reader(0), writer(write), other]);
    });
}

/// A load overlaps a write, and ends later than the clock reading of a `read` that is under way.
fn a_load_ends_after_the_clock_was_read(world: &Arc<World>, write: Write, read: Actor) {
    let load = begin(world.read_from(0, world.fetch(0)));
    world.write(0, write);
    world.clock.advance(TAKEOVER);
    let shared = Arc::clone(world);
    let read = shuttle::thread::spawn(move || read(&shared));
    switch();
    world.clock.advance(TAKEOVER);
    block_on(load).unwrap();
    read.join().unwrap();
}

#[test]
fn a_write_wins_against_a_hit_that_read_the_clock_early() {
    against_each_write(|world, write| {
        a_load_ends_after_the_clock_was_read(world, write, reader(0));
    });
}

#[test]
fn a_write_wins_against_a_failed_load_that_read_the_clock_early() {
    against_each_write(|world, write| {
        let read = actor(|world| drop(world.read_while_origin_fails(0)));
        a_load_ends_after_the_clock_was_read(world, write, read);
    });
}

/// The outer cache may be cleared first, and refill itself from the inner one before that is.
#[test]
fn a_selection_wins_against_a_cache_that_loads_from_another() {
    explore(|| {
        let world = World::new(|builder| builder);
        let inner = Cache::builder().clock(world.clock.clone());
        let inner: Cache<u8, _> = inner.tags(|_| ["key/0"]).build();
        let read = move |world: &World| {
            let origin = inner.get_or_load(&0, || world.fetch(0));
            block_on(world.read_from(0, origin)).unwrap();
        };
        read(&world);
        if thread_rng().r#gen() {
            world.cache.invalidate_local(&world.key(0));
        }
        let writer = actor(|world| world.write(0, Write::EveryCache));
        world.race([actor(read.clone()), actor(read.clone()), writer]);
        read(&world);
        drop(read);
        world.assert_drains();
    });
}
