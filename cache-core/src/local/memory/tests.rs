//! Which entry goes, and from which shard.

use super::*;
use crate::clock::Time;
use crate::interleavings::alone;
use crate::local::{Lifetime, Tags};

/// Its hash is its key.
pub(super) fn entry(key: u32, weight: u64) -> Entry<u32, ()> {
    let lifetime = Lifetime {
        trusted_until: Time::NEVER,
        validated: Time(0),
        fetched: Time(0),
        fresh_until: Time(1),
        windows: Windows::NONE,
    };
    let mut entry = Entry::new(key, (), key, &lifetime);
    entry.set_extras(&lifetime, &Windows::NONE, Tags::NONE, weight);
    entry
}

/// When an [`entry`] is inserted, and when it ends.
const TIMES: [Time; 2] = [Time(0), Time(1)];

fn table(keys: std::ops::Range<u32>) -> Table<u32, ()> {
    let mut table = Table::new(Windows::NONE, Span::FOREVER, Default::default());
    keys.for_each(|key| table.insert(entry(key, 0), None, TIMES));
    table
}

fn read(table: &Table<u32, ()>, key: u32, times: usize) {
    (0..times).for_each(|_| table.touch(table.get(key, |&it| it == key).unwrap(), Time(0)));
}

fn evict_all(table: &mut Table<u32, ()>) -> Vec<u32> {
    std::iter::from_fn(|| Some(table.evict(1)?.key)).collect()
}

#[test]
fn unread_entries_go_first_and_each_of_three_reads_buys_a_round() {
    let mut table = table(0..6);
    for (key, times) in [(1, 9), (2, 3), (3, 2), (4, 1)] {
        read(&table, key, times);
    }
    assert_eq!(evict_all(&mut table), [0, 5, 4, 3, 1, 2]);
}

#[test]
fn a_key_that_is_loaded_again_outlasts_new_ones() {
    let mut table = table(0..3);
    let old = table.remove(table.find(1, |&key| key == 1).unwrap());
    table.insert(entry(1, 0), Some(&old), TIMES);
    table.insert(entry(3, 0), None, TIMES);
    assert_eq!(evict_all(&mut table), [0, 2, 3, 1]);
}

#[test]
fn an_entry_of_two_words_takes_seven() {
    assert!(size_of::<Entry<u64, u64>>() <= 56);
}

#[test]
fn entries_expire_one_block_at_a_time() {
    let mut table = table(0..200);
    assert_eq!(table.deadlines(), [Time(1); 4]);
    let mut gone = Vec::new();
    table.expire(2, Time(1), |entry| gone.push(entry.key));
    assert_eq!(gone, Vec::from_iter(128..192));
    assert_eq!(table.deadlines()[2], Time::NEVER);
}

/// Two shards with so many entries of one weight.
fn memory(bound: u64, weight: u64, lengths: [u32; 2]) -> Memory<u32, ()> {
    let entries = 2 * LEAST_ENTRIES_PER_SHARD;
    let memory = Memory::new(
        Size {
            entries,
            weight: bound,
        },
        Windows::NONE,
        Span::FOREVER,
        &Default::default(),
    );
    for (shard, length) in lengths.into_iter().enumerate() {
        let keys = 0..length;
        memory.write(shard, |shard| {
            keys.for_each(|key| shard.table.insert(entry(key, weight), None, TIMES))
        });
    }
    memory
}

/// The shards' lengths after an insertion into the second, and after the trim.
fn insert(memory: &Memory<u32, ()>, weight: u64) -> [[u64; 2]; 2] {
    let lengths = || [0, 1].map(|shard| memory.read(shard).table.len());
    let mut removed = Removed::new();
    memory.write(1, |shard| {
        memory.insert(
            &mut shard.table,
            entry(u32::MAX, weight),
            TIMES,
            &mut removed,
        )
    });
    let inserted = lengths();
    memory.trim(1, &mut removed);
    [inserted, lengths()]
}

#[test]
fn a_shard_with_a_fair_share_makes_its_own_room() {
    alone(|| {
        assert_eq!(insert(&memory(100, 10, [4, 5]), 10), [[4, 6]; 2]);
        assert_eq!(insert(&memory(110, 10, [6, 5]), 10), [[6, 5]; 2]);
        assert_eq!(insert(&memory(100, 10, [0, 10]), 95), [[0, 1]; 2]);
        assert_eq!(insert(&memory(0, 0, [4096, 4095]), 0), [[4096; 2]; 2]);
        assert_eq!(insert(&memory(0, 0, [4096, 4096]), 0), [[4096; 2]; 2]);
    });
}

#[test]
fn a_heavy_entry_does_not_make_its_shard_pay_for_the_others() {
    alone(|| {
        let memory = memory(100, 10, [0, 3]);
        memory.write(0, |shard| shard.table.insert(entry(0, 70), None, TIMES));
        assert_eq!(insert(&memory, 10), [[1, 3]; 2]);
    });
}

#[test]
fn a_starved_shard_grows_at_the_cost_of_the_others() {
    alone(|| {
        assert_eq!(insert(&memory(100, 10, [8, 2]), 10), [[8, 3], [7, 3]]);
        assert_eq!(insert(&memory(100, 10, [10, 0]), 100), [[10, 1], [0, 1]]);
        assert_eq!(insert(&memory(100, 10, [8, 2]), 100), [[8, 1], [0, 1]]);
    });
}

#[test]
fn nothing_is_admitted_that_could_never_fit() {
    alone(|| {
        let admits = |entries, weight| {
            Memory::<u32, ()>::new(
                Size { entries, weight },
                Windows::NONE,
                Span::FOREVER,
                &Default::default(),
            )
            .admits(10)
        };
        assert!(admits(1, 10) && !admits(1, 9) && !admits(0, 10));
    });
}
