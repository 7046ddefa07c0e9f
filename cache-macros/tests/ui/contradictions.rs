use cache_core::cached;

#[cached]
async fn no_ttl() {}

#[cached(cache = USERS, ttl = 60, capacity = 10, handle = users)]
async fn policy_beside_cache() {}

#[cached(ttl = 60, key = id, skip(db))]
async fn key_and_skip(db: u8, id: u8) -> u8 {
    db + id
}

#[cached(ttl = 60, stale_if = |_| true)]
async fn no_stale_window() -> Result<(), ()> {
    Ok(())
}

#[cached(ttl = seconds)]
async fn policy_from_argument(seconds: u64) -> u64 {
    seconds
}

#[cached(ttl = 60, store = redis())]
async fn store_without_name() {}

#[cached(ttl = 60, name = "generic", store = redis())]
async fn generic_store<T>() {}

struct Repo;

impl Repo {
    #[cached(ttl = 60, name = "own", tags = ["all"], store = (Self::redis()))]
    async fn store_from_own_type() {}
}

fn main() {}
