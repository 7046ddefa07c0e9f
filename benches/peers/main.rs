//! `#[cached]` beside quick_cache, cached and moka.
//!
//! `cargo bench` runs every workload; `cargo bench --bench peers -- miss` runs those whose title
//! contains the word. A workload is a module that returns its contenders, and a line below.

mod contenders;
mod driver;
mod hit;
mod miss;
mod race;

use race::Contender;

type Workload = (&'static str, fn() -> Vec<Contender>);

const WORKLOADS: &[Workload] = &[
    ("hit, u64 keys, 10,000 Zipf keys", hit::numbers),
    ("hit, &str keys, 10,000 Zipf keys", hit::strings),
    ("hit, one hot key, one thread", hit::hot_key_alone),
    ("hit, one hot key, every core", hit::hot_key_on_every_core),
    ("miss, store and evict, u64 keys", miss::new_keys),
];

fn main() {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|argument| argument.starts_with('-'));
    // `cargo test --all-targets` runs this too, unoptimised and without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    race::print_legend();
    for (title, contenders) in WORKLOADS {
        if words.iter().all(|word| title.contains(word.as_str())) {
            race::run(title, contenders());
        }
    }
}
