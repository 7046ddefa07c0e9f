use cache_core::cached;

#[cached(ttl = "60 parsecs")]
async fn unknown_unit() {}

#[cached(ttl = "60")]
async fn no_unit() {}

#[cached(ttl = 60ms)]
async fn unquoted_unit() {}

#[cached(ttl = 1.5)]
async fn fraction() {}

#[cached(ttl = 60, negative_ttl = -1)]
async fn negative() {}

const MINUTE: &str = "1m";

#[cached(ttl = MINUTE)]
async fn wrong_type() {}

fn main() {}
