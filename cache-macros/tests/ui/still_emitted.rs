use cache_core::cached;

#[cached(ttl = "soon")]
async fn double(n: u8) -> u8 {
    n * 2
}

// The only error is the one above: the function is there for its callers.
fn main() {
    let _: &dyn Future<Output = u8> = &double(1);
}
