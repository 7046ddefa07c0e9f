//! Runs contenders in alternating rounds, so that all meet the same machine.

use std::fmt;
use std::time::Duration;

use crate::run::is_quick;
use crate::samples::Samples;

/// The rounds of a race in which a round takes a fraction of a second.
pub const ROUNDS: usize = 17;

/// One cache doing one workload. A round yields a `T`.
pub struct Contender<'a, T = f64> {
    name: String,
    round: Box<dyn FnMut() -> T + 'a>,
}

impl<'a, T> Contender<'a, T> {
    /// A contender whose work is `round`.
    pub fn new(name: impl Into<String>, round: impl FnMut() -> T + 'a) -> Self {
        let (name, round) = (name.into(), Box::new(round));
        Self { name, round }
    }
}

impl<T> fmt::Debug for Contender<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// One figure of one contender.
#[derive(Clone, Debug)]
pub struct Score {
    /// The contender's.
    pub name: String,
    /// What its rounds measured.
    pub samples: Samples,
}

/// Races contenders whose rounds yield one figure.
pub fn race(rounds: usize, contenders: Vec<Contender<'_>>) -> Vec<Score> {
    let listed = contenders.into_iter();
    let listed = listed.map(|mut it| Contender::new(it.name, move || [(it.round)()]));
    let [scores] = race_for_figures(rounds, listed.collect());
    scores
}

/// Races contenders whose rounds yield `N` figures, after a round that only warms them up.
pub fn race_for_figures<const N: usize>(
    rounds: usize,
    mut contenders: Vec<Contender<'_, [f64; N]>>,
) -> [Vec<Score>; N] {
    let rounds = if is_quick() { rounds / 8 } else { rounds }.max(1);
    let count = contenders.len();
    let mut results = vec![Vec::new(); count];
    for round in 0..=rounds {
        // Each takes its turn at going first.
        for index in (0..count).map(|turn| (turn + round) % count) {
            results[index].push((contenders[index].round)());
        }
    }
    std::array::from_fn(|figure| {
        let scores = contenders.iter().zip(&results).map(|(it, rounds)| Score {
            name: it.name.clone(),
            samples: rounds[1..].iter().map(|round| round[figure]).collect(),
        });
        scores.collect()
    })
}

/// The lowest of the scores whose name starts with `prefix`.
pub fn lowest<'a>(scores: &'a [Score], prefix: &str) -> &'a Score {
    let named = scores.iter().filter(|it| it.name.starts_with(prefix));
    let lowest = named.min_by(|a, b| a.samples.median().total_cmp(&b.samples.median()));
    lowest.expect("a contender has that name")
}

/// The nanoseconds that each of `calls` took.
pub fn nanos_each(elapsed: Duration, calls: usize) -> f64 {
    elapsed.as_secs_f64() * 1e9 / calls as f64
}
