use cache_core::cached;

struct Repo(u8);

impl Repo {
    #[cached(ttl = 60, key = id)]
    async fn shared_by_accident(&self, id: u8) -> u8 {
        self.0 + id
    }

    #[cached(ttl = 60, across_instances, skip(self))]
    async fn skips_self(&self) {}

    #[cached(ttl = 60, across_instances)]
    async fn no_receiver() {}
}

fn main() {}
