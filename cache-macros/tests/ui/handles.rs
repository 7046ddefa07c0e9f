use cache_core::cached;

struct Repo;

impl Repo {
    #[cached(ttl = 60, across_instances, handle = cache)]
    async fn method(&self) {}
}

#[cached(ttl = 60, handle = cache)]
async fn generic<T>() {}

#[cached(ttl = 60, handle = same_name)]
async fn same_name() {}

#[cached(ttl = 60, key = name.to_lowercase(), handle = cache)]
async fn computed_key(name: &str) -> usize {
    name.len()
}

#[cached(ttl = 60, key = id, tags = [format!("org/{org}")], handle = cache)]
async fn tag_outside_the_key(org: u8, id: u8) -> u8 {
    org + id
}

fn main() {}
