//! The command line: which parts run, and how long.

use std::num::NonZero;
use std::time::Instant;
use std::{env, fs, process, thread};

use crate::report::Report;

/// The word that selects a part, and the part.
pub type Part = (&'static str, fn(&mut Report));

/// Runs the parts that the command line names, or all if it names none.
pub fn run(parts: &[Part]) -> Report {
    let mut report = Report::default();
    // `cargo test --all-targets` runs benchmarks too, unoptimised and without the flag.
    if !has_flag("--bench") {
        return report;
    }
    let words = Vec::from_iter(env::args().skip(1).filter(|it| !it.starts_with('-')));
    let known = Vec::from_iter(parts.iter().map(|&(word, _)| word));
    if let Some(unknown) = words.iter().find(|word| !known.contains(&word.as_str())) {
        eprintln!("no part is called `{unknown}`; try: {}", known.join(" "));
        process::exit(2);
    }

    println!("{}", machine());
    println!("A figure is the median of interleaved rounds, with the quartiles in brackets.");
    if is_quick() {
        println!("This is a quick run: its figures only show that the benchmarks work.");
    }
    for (word, part) in parts {
        if words.is_empty() || words.iter().any(|it| it == word) {
            let start = Instant::now();
            part(&mut report);
            eprintln!("({word} took {:.0?})", start.elapsed());
        }
    }
    report.print_targets();
    report
}

/// Whether `--quick` asks for a smoke test.
pub fn is_quick() -> bool {
    has_flag("--quick")
}

/// `size`, or a tenth of it in a quick run.
pub fn scaled(size: usize) -> usize {
    if is_quick() { size.div_ceil(10) } else { size }
}

/// The cores that this process may use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

fn has_flag(flag: &str) -> bool {
    env::args().any(|argument| argument == flag)
}

fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (cpus, loads) = (read("/proc/cpuinfo"), read("/proc/loadavg"));
    let model = cpus.lines().find(|line| line.starts_with("model name"));
    let model = model.and_then(|line| line.split_once(": "));
    format!(
        "{}, {} cores, {}; load average at the start: {}.",
        model.map_or(env::consts::ARCH, |(_, name)| name),
        cores(),
        env::consts::OS,
        loads.split_whitespace().next().unwrap_or("unknown"),
    )
}
