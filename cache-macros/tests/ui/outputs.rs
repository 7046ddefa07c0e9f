use cache_core::cached;

#[cached(ttl = 60)]
async fn opaque() -> impl Clone {}

#[cached(ttl = 60)]
async fn borrowed(text: &str) -> &str {
    text
}

#[cached(ttl = 60)]
async fn bare_generic<T: Default>() -> T {
    T::default()
}

fn main() {}
