use cache_core::cached;

struct Row;

#[cached(ttl = 60)]
async fn not_clone() -> Result<Row, ()> {
    Ok(Row)
}

#[cached(ttl = 60, negative_ttl = 5)]
async fn nothing_is_negative() -> Vec<u8> {
    Vec::new()
}

#[cached(ttl = 60, share_errors)]
async fn error_is_not_clone() -> std::io::Result<()> {
    Ok(())
}

#[cached(ttl = 60, share_errors)]
async fn cannot_fail() -> u8 {
    0
}

struct Table<T>(T);

impl<T: Default + Clone + Send + Sync + 'static> Table<T> {
    #[cached(ttl = 60)]
    async fn parameter_of_the_impl() -> T {
        T::default()
    }
}

fn main() {}
