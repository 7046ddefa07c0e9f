//! The worst hit while a million other entries expire at one instant, on the real clock.

use std::thread;
use std::time::{Duration, Instant};

use benches::driver::runtime;
use benches::race::{Contender, race_for_figures};
use benches::samples::count;
use benches::{Report, scaled};
use benches_full::caches::{Ours, Subject, TTL};

/// The keys that live on and are read. They are enough to lie in every shard.
const READ: usize = 1000;

/// Reading starts this early, because the coarse clock may end a life early.
const EARLY: Duration = Duration::from_millis(20);

pub fn worst_hit(report: &mut Report) {
    let entries = scaled(1_000_000);
    let mut time_to_fill = Duration::from_millis(250);
    let round = || loop {
        match filled(entries, time_to_fill) {
            Some((cache, end)) => break expire(&cache, end),
            None => time_to_fill *= 2,
        }
    };
    let figures = race_for_figures(5, vec![Contender::new("", round)]);
    let names = [
        "Worst hit while they expire, µs",
        "Worst hit in as long a time afterwards, µs",
        "Until all are dropped, ms",
    ];
    let rows = names.iter().zip(figures).map(|(name, scores)| {
        let samples = &scores[0].samples;
        let worst = benches::samples::number(samples.quantile(1.0));
        vec![name.to_string(), samples.to_string(), worst]
    });
    let title = format!("{} entries expiring at once", count(entries));
    report.table(&title, &["", "Median round", "Worst round"], rows);
}

/// A cache whose entries end together, and when. `None` if it took too long to fill.
fn filled(entries: usize, time_to_fill: Duration) -> Option<(Ours, Instant)> {
    let end = Instant::now() + time_to_fill;
    let ttl = move |&key: &u64, _: &u64| match key < READ as u64 {
        true => TTL,
        false => end.saturating_duration_since(Instant::now()),
    };
    let cache = Ours::builder().capacity(entries * 2).ttl_with(ttl).build();
    cache.read_all(0..READ + entries);
    (Instant::now() + EARLY < end).then_some((cache, end))
}

fn expire(cache: &Ours, end: Instant) -> [f64; 3] {
    thread::sleep((end - EARLY).saturating_duration_since(Instant::now()));
    let start = Instant::now();
    let during = worst_until(cache, || cache.len() == READ);
    let (dropped, again) = (end.elapsed(), Instant::now() + start.elapsed());
    // The scheduler stalls a thread too. This shows by how much.
    let after = worst_until(cache, || Instant::now() >= again);
    [during, after, dropped.as_secs_f64() * 1e3]
}

/// The longest hit, in microseconds.
fn worst_until(cache: &Ours, is_done: impl Fn() -> bool) -> f64 {
    runtime().block_on(async {
        let mut worst = Duration::ZERO;
        let mut last = Instant::now();
        while !is_done() {
            for key in 0..READ as u64 {
                let missed = || async { unreachable!("a key that lives on was dropped") };
                cache.get_or_insert_with(&key, missed).await;
                // Back to back, so that no stall falls between two measurements.
                let now = Instant::now();
                worst = worst.max(now - last);
                last = now;
            }
        }
        worst.as_secs_f64() * 1e6
    })
}
