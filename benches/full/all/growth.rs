//! How cost grows with ten times the work. A cost for each unit that stays level is linear.

use std::sync::LazyLock;
use std::time::Instant;

use benches::race::{Contender, race};
use benches::samples::{count, number};
use benches::{Report, is_quick};
use benches_full::caches::{Ours, Quick};
use benches_full::jobs::{self, Job, WEIGHED};

use crate::memory::weigh;

/// What a job is, by its name in `WEIGHED` if it holds memory.
enum Work {
    Weighed(&'static str),
    Timed(Job),
}

/// A title, the smallest size, how many sizes there are, and the job.
#[rustfmt::skip]
const SERIES: &[(&str, usize, u32, Work)] = &[
    ("Entries: storing one", 10_000, 4, Work::Weighed("fill cache-core")),
    ("Entries: a hit", 10_000, 4, Work::Timed(jobs::hit_among::<Ours>)),
    ("Entries: a hit in quick_cache", 10_000, 4, Work::Timed(jobs::hit_among::<Quick>)),
    ("Tags: storing an entry with its own", 10_000, 3, Work::Weighed("tags")),
    ("Tags on each entry: storing one", 10, 3, Work::Weighed("tags per entry")),
    ("Entries under a tag: invalidating one", 10_000, 3, Work::Timed(jobs::invalidate_tag)),
    ("Waiters on a load: one, with its task", 1000, 3, Work::Weighed("waiters")),
    ("Variants of a URL: storing one", 10, 3, Work::Weighed("variants")),
    ("Variants of a URL: a hit", 10, 3, Work::Timed(jobs::hit_variants)),
];

pub fn tenfold(report: &mut Report) {
    let rows = SERIES.iter().flat_map(|(title, smallest, steps, work)| {
        let steps = if is_quick() { 2 } else { *steps };
        let sizes = Vec::from_iter((0..steps).map(|step| smallest * 10_usize.pow(step)));
        series(title, &sizes, work)
    });
    let head = ["Work", "Size", "ns each", "÷ at a tenth", "Bytes each"];
    report.table("Growth", &head, rows);
}

fn series(title: &str, sizes: &[usize], work: &Work) -> Vec<Vec<String>> {
    let job = match work {
        Work::Timed(job) => *job,
        Work::Weighed(name) => {
            let found = WEIGHED.iter().find(|(known, _)| known == name);
            found.expect("a job has that name").1
        }
    };
    let contender = |&size| Contender::new(count(size), move || job(size, nanos));
    let scores = race(3, sizes.iter().map(contender).collect());
    let rows = scores.iter().enumerate().map(|(step, score)| {
        let (title, ratio) = match step {
            0 => (title.to_owned(), String::new()),
            _ => {
                let ratio = score.samples.over(&scores[step - 1].samples);
                (String::new(), ratio.to_string())
            }
        };
        let bytes = match work {
            Work::Weighed(name) => number(weigh(name, sizes[step])),
            Work::Timed(_) => String::new(),
        };
        vec![
            title,
            score.name.clone(),
            score.samples.to_string(),
            ratio,
            bytes,
        ]
    });
    rows.collect()
}

fn nanos() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as f64
}
