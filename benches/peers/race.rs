//! Times contenders in alternating rounds and prints how they compare.
//!
//! A busy machine slows a whole round, so each ratio is taken within one round.

use std::time::Duration;

const ROUNDS: usize = 17;

/// One cache doing one workload.
pub struct Contender {
    name: &'static str,
    round: Box<dyn FnMut() -> Timed>,
}

/// What one round did.
pub struct Timed {
    pub elapsed: Duration,
    pub calls: usize,
}

impl Contender {
    pub fn new(name: &'static str, round: impl FnMut() -> Timed + 'static) -> Self {
        let round = Box::new(round);
        Self { name, round }
    }

    fn nanos_per_call(&mut self) -> f64 {
        let timed = (self.round)();
        timed.elapsed.as_secs_f64() * 1e9 / timed.calls as f64
    }
}

pub fn print_legend() {
    println!("Median of {ROUNDS} interleaved rounds, with the quartiles in brackets.");
    println!("A ratio below 1 means that #[cached] is faster.");
}

/// Compares the first contender with each of the others.
pub fn run(title: &str, mut contenders: Vec<Contender>) {
    let count = contenders.len();
    let mut times = vec![Vec::new(); count];
    for contender in &mut contenders {
        contender.nanos_per_call();
    }
    for round in 0..ROUNDS {
        // Each takes its turn at going first.
        for index in (0..count).map(|turn| (turn + round) % count) {
            times[index].push(contenders[index].nanos_per_call());
        }
    }

    println!("\n{title:<40}{:<28}#[cached] / this", "ns per call");
    for (index, contender) in contenders.iter().enumerate() {
        let ratios = times[0].iter().zip(&times[index]).map(|(a, b)| a / b);
        let ratio = match index {
            0 => String::new(),
            _ => summary(ratios.collect(), 2),
        };
        let time = summary(times[index].clone(), 1);
        println!("  {:<38}{time:<28}{ratio}", contender.name);
    }
}

fn summary(mut samples: Vec<f64>, digits: usize) -> String {
    samples.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| samples[(samples.len() - 1) * quarter / 4]);
    format!("{median:.digits$} [{low:.digits$}, {high:.digits$}]")
}
