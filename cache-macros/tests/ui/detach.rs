use cache_core::cached;

#[cached(ttl = 60, stale_while_revalidate = 60, skip(log))]
async fn exclusive(log: &mut Vec<u8>) {
    log.push(1);
}

#[cached(ttl = 60, detach, key = ())]
async fn still_borrows(text: std::str::Chars<'_>) -> usize {
    text.count()
}

#[cached(ttl = 60, detach)]
async fn borrowed_pattern((a, b): &(u8, u8)) -> u8 {
    a + b
}

struct Counter(u8);

impl Counter {
    #[cached(ttl = 60, detach, across_instances)]
    async fn exclusive(&mut self) {
        self.0 += 1;
    }
}

fn main() {}
