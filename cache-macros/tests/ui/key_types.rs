use cache_core::cached;

struct Db;

#[cached(ttl = 60)]
async fn not_a_key(_db: &Db, id: u64) -> u64 {
    id
}

#[cached(ttl = 60, key = price * 2.0)]
async fn computed(price: f64) -> f64 {
    price
}

#[cached(ttl = 60, key = id, key_type = String)]
async fn wrong_key_type(id: u64) -> u64 {
    id
}

#[cached(cache = cache, key = id)]
async fn wrong_cache(cache: &cache_core::Cache<String, u64>, id: u64) -> u64 {
    id
}

fn main() {}
