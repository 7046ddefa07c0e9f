//! Hit ratios that the policy has to keep, with equal weights and with unequal ones.

use crate::clock::{Span, Time};
use crate::local::Windows;
use crate::local::memory::Table;
use crate::local::memory::tests::entry;

const CAPACITY: u32 = 400;

/// The hit ratios, in percent, of the requests after the first `warm_up`: with equal weights, and
/// with weights from 1 to 15.
fn hit_ratios(warm_up: usize, keys: impl Iterator<Item = u32>) -> [usize; 2] {
    let keys = Vec::from_iter(keys.map(|key| fastrand::Rng::with_seed(key.into()).u32(..)));
    [|_| 8, |key| u64::from(key % 15 + 1)].map(|weigh: fn(u32) -> u64| {
        let mut table = Table::new(Windows::NONE, Span::FOREVER, Default::default());
        let mut read = |key: u32| {
            if let Some(found) = table.get(key, |&it| it == key) {
                table.touch(found, Time(0));
                return true;
            }
            while table.size() + weigh(key) > u64::from(8 * CAPACITY) {
                table.evict(weigh(key));
            }
            table.insert(entry(key, weigh(key)), None, [Time(0), Time::NEVER]);
            false
        };
        let hits = keys.iter().map(|&key| read(key)).skip(warm_up);
        100 * hits.filter(|&hit| hit).count() / (keys.len() - warm_up)
    })
}

#[track_caller]
fn assert_at_least(percent: usize, ratios: [usize; 2]) {
    assert!(ratios.iter().all(|&it| it >= percent), "{ratios:?}");
}

/// `rounds` times through `keys` keys from `first`.
fn cycle(first: u32, keys: u32, rounds: u32) -> impl Iterator<Item = u32> {
    (0..keys * rounds).map(move |at| first + at % keys)
}

/// Each key comes once more, after 100 new keys. The best hit ratio is a half.
fn twice(first: u32, requests: u32) -> impl Iterator<Item = u32> {
    (0..requests).map(move |at| first + at / 2 + at % 2 * 100)
}

#[test]
fn a_loop_keeps_as_many_of_its_keys_as_fit() {
    assert_at_least(75, hit_ratios(500, cycle(0, 500, 20)));
    assert_at_least(46, hit_ratios(800, cycle(0, 800, 12)));
    assert_at_least(9, hit_ratios(4000, cycle(0, 4000, 4)));
}

#[test]
fn a_new_loop_displaces_one_that_has_ended() {
    let keys = cycle(0, 800, 5).chain(cycle(1000, 800, 12));
    assert_at_least(45, hit_ratios(800 * 10, keys));
}

#[test]
fn a_sweep_that_reverses_keeps_as_many_of_its_keys_as_fit() {
    let keys = (0..15).flat_map(|_| (0..800).chain((0..800).rev()));
    assert_at_least(44, hit_ratios(8000, keys));
}

#[test]
fn a_long_scan_leaves_the_entries_in_use() {
    let keys = cycle(0, 300, 3).chain(1000..9000).chain(0..300);
    assert_at_least(98, hit_ratios(8900, keys));
}

#[test]
fn probation_grows_for_keys_that_return_soon_and_shrinks_again_for_a_loop() {
    assert_at_least(48, hit_ratios(4000, twice(0, 8000)));
    let keys = twice(0, 8000).chain(cycle(10_000, 600, 30));
    assert_at_least(62, hit_ratios(20_000, keys));
}

#[test]
fn popular_keys_outlast_the_others() {
    let mut random = fastrand::Rng::with_seed(1);
    let keys = (0..20_000).map(|at| match random.u8(..3) {
        0 => random.u32(..300),
        _ => 300 + at,
    });
    assert_at_least(31, hit_ratios(10_000, keys));
}

#[test]
fn probation_grows_for_keys_that_return_after_almost_a_turnover() {
    let keys = (0..30_000).map(|at| at / 2 + at % 2 * 185);
    assert_at_least(47, hit_ratios(15_000, keys));
}

#[test]
fn brief_loops_do_not_wait_for_the_last_ones_reads_to_wear_off() {
    let keys = (0..12).flat_map(|turn| cycle(1000 * turn, 480, 7));
    let [equal, _] = hit_ratios(480 * 14, keys);
    assert!(equal >= 53, "{equal}");
}

#[test]
fn a_long_loop_keeps_its_light_keys() {
    let [equal, weighted] = hit_ratios(24_000, cycle(0, 1600, 20));
    assert!(weighted >= equal + 12, "{equal} and {weighted}");
}
