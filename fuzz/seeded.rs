//! The quick part: every seed, and the same mutations of them in every run.

use std::panic::catch_unwind;

use fastrand::Rng;

use crate::targets::Target;

fn mutate(random: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().clone();
    for _ in 0..random.u8(1..4) {
        let donor = random.choice(seeds).unwrap();
        let from = random.usize(..donor.len());
        let new = match random.u8(..3) {
            0 => Vec::new(),
            1 => vec![random.u8(..)],
            _ => Vec::from_iter(donor[from..].iter().copied().take(random.usize(1..24))),
        };
        let start = random.usize(..=input.len());
        let end = input.len().min(start + random.usize(..3));
        input.splice(start..end, new);
    }
    input
}

fn run(name: &str) {
    let target = Target::named(name);
    let (seeds, mut random) = ((target.seeds)(), Rng::with_seed(1));
    let mutants = (0..500).map(|_| mutate(&mut random, &seeds));
    for input in seeds.iter().cloned().chain(mutants) {
        let passed = catch_unwind(|| (target.check)(&input)).is_ok();
        assert!(passed, "b\"{}\"", input.escape_ascii());
    }
}

#[test]
fn headers() {
    run("headers");
}

#[test]
fn urls() {
    run("urls");
}

#[test]
fn grpc() {
    run("grpc");
}

#[test]
fn records() {
    run("records");
}

#[test]
fn text() {
    run("text");
}
