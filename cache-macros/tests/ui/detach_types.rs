use cache_core::cached;

struct Db(u8);

#[cached(ttl = 60, detach, skip(db))]
async fn not_clone(db: &Db) -> u8 {
    db.0
}

impl Db {
    #[cached(ttl = 60, stale_while_revalidate = 60, across_instances)]
    async fn not_clone(&self) -> u8 {
        self.0
    }
}

fn main() {}
