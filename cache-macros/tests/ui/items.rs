use cache_core::cached;

#[cached(ttl = 60)]
fn not_async() {}

#[cached(ttl = 60)]
struct NotAFunction;

trait Source {
    #[cached(ttl = 60)]
    async fn no_body();
}

fn main() {}
