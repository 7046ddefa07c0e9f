//! `#[cached]` beside quick_cache, cached and moka. See `docs/benchmarks.md`.

fn main() {
    benches::run(benches::PARTS);
}
