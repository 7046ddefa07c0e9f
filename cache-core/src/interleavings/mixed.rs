//! Random operations in random orders, for the races that no scenario names.

use shuttle::rand::{Rng, thread_rng};

use super::world::{Actor, TAKEOVER, TTL, WINDOW, Write, actor};
use super::{World, explore};

const KEYS: usize = 2;

fn below(bound: usize) -> usize {
    thread_rng().gen_range(0..bound)
}

/// Each key has one writer, as an insertion that races with another write may undo it.
fn random_actor(number: usize, writes: [Write; 2]) -> Actor {
    actor(move |world| {
        for _ in 0..3 {
            match below(8) {
                0 | 1 if number < KEYS => world.write(number, writes[below(2)]),
                2 => world.abandon_read(below(KEYS)),
                3 => drop(world.read_while_origin_fails(below(KEYS))),
                4 => world.clock.advance([TAKEOVER, WINDOW, TTL][below(3)]),
                _ => drop(world.read(below(KEYS))),
            }
        }
    })
}

#[test]
fn every_promise_holds_in_a_random_mix() {
    for capacity in [1, KEYS, 10_000] {
        explore(move || {
            let writes = [(); 2].map(|()| Write::ALL[below(Write::ALL.len())]);
            let world = World::new(|builder| {
                let builder = builder.capacity(capacity).stale_if_error(WINDOW);
                World::prepared_for(&writes, builder.stale_while_revalidate(WINDOW / 2))
            });
            world.race((0..4).map(|number| random_actor(number, writes)));
            (0..KEYS).for_each(|id| drop(world.read(id)));
            assert!(world.cache.len() <= capacity);
            world.assert_drains();
        });
    }
}
