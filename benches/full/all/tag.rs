//! Invalidating a small tag, in a small cache and in a large one.

use std::time::Instant;

use benches::driver::runtime;
use benches::race::{Contender, ROUNDS, nanos_each, race};
use benches::report::Target;
use benches::samples::count;
use benches::{Report, scaled};
use benches_full::caches::Subject;
use benches_full::jobs::tagged;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::index;

const MEMBERS: usize = 10;
const TAGS_PER_ROUND: usize = 200;

pub fn ten_entries(report: &mut Report) {
    let work = "Invalidating a tag of 10 entries";
    let scores = race(ROUNDS, [10_000, scaled(1_000_000)].map(contender).into());
    report.compare(work, "ns per tag", &scores);
    let (small, large) = (&scores[0], &scores[1]);
    let figure = format!("time in {} ÷ in {}", large.name, small.name);
    let ratio = large.samples.over(&small.samples);
    report.target(work, &figure, &ratio, Target::AtMost(3.0));
}

fn contender(entries: usize) -> Contender<'static> {
    // A tag's entries are stored far apart, as they would be in use.
    let teams = entries / MEMBERS;
    let tag = move |key: usize| format!("team/{}", key % teams);
    let cache = tagged(entries, move |&key| [tag(key as usize)]);
    let (runtime, mut random) = (runtime(), SmallRng::seed_from_u64(5));
    Contender::new(format!("{} entries", count(entries)), move || {
        let chosen = index::sample(&mut random, teams, TAGS_PER_ROUND);
        let tags = Vec::from_iter(chosen.iter().map(tag));
        let start = Instant::now();
        runtime.block_on(async {
            for tag in &tags {
                let done = cache.tagged(tag).invalidate().await;
                done.expect("there is no store to fail");
            }
        });
        let elapsed = start.elapsed();

        let members = chosen
            .iter()
            .flat_map(|team| (team..entries).step_by(teams));
        let (_, loads) = cache.read_all(Vec::from_iter(members).into_iter());
        assert_eq!((loads, cache.len()), (tags.len() * MEMBERS, entries));
        nanos_each(elapsed, tags.len())
    })
}
