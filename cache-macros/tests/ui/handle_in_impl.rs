use cache_core::cached;

struct Repo;

impl Repo {
    #[cached(ttl = 60, handle = users)]
    async fn associated() {}
}

fn main() {}
