//! Fuzz targets for the parsers. `scripts/fuzz` builds this for libFuzzer, `cargo test` runs a few
//! seeded mutations of each target's seeds, and `fuzz TARGET FILE` repeats one input.

#![cfg_attr(fuzzing, no_main)]

#[cfg(test)]
mod seeded;
mod site;
mod targets;

// The macro's parser is private to a crate that can export only macros.
#[allow(dead_code, unused_imports)]
#[path = "../cache-macros/src/parse/mod.rs"]
mod parse;
#[allow(dead_code)]
#[path = "../cache-macros/src/syntax/mod.rs"]
mod syntax;

use std::{env, fs};

use targets::Target;

#[cfg(fuzzing)]
static TARGET: std::sync::LazyLock<Target> =
    std::sync::LazyLock::new(|| Target::named(&env::var("FUZZ_TARGET").unwrap()));

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(
    init: {
        let corpus = env::args().next_back().unwrap();
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
        }
    },
    |input: &[u8]| (TARGET.check)(input)
);

#[cfg(not(fuzzing))]
fn main() {
    let mut arguments = env::args().skip(1);
    let target = Target::named(&arguments.next().expect("usage: fuzz TARGET [FILE]..."));
    let files = arguments.map(|file| fs::read(file).expect("the file can be read"));
    for input in files.chain((target.seeds)()) {
        (target.check)(&input);
    }
}
