//! What the benchmark in `all/` shares with the programs that it starts.

pub mod caches;
pub mod jobs;
pub mod site;
