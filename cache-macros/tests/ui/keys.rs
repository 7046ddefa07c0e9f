use cache_core::cached;

#[cached(ttl = 60, skip(database))]
async fn skips_a_stranger(db: u8, id: u8) -> u8 {
    db + id
}

#[cached(ttl = 60)]
async fn keeps_a_borrow(pair: (&str, u8)) -> u8 {
    pair.1
}

#[cached(ttl = 60)]
async fn conditional(#[cfg(test)] _id: u8) {}

fn main() {}
