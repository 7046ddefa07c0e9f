use cache_core::cached;

#[cached(tll = "60s")]
async fn misspelled() {}

#[cached(ttl = 60, size = 10)]
async fn unknown() {}

#[cached(ttl = 60, ttl = 30)]
async fn twice() {}

#[cached(ttl)]
async fn no_value() {}

#[cached("60s")]
async fn no_name() {}

#[cached(ttl = 60, detach = true)]
async fn flag_with_value() {}

#[cached(ttl = 60, skip = db)]
async fn skip_without_list(_db: u8) {}

#[cached(ttl = 60, tags = "users")]
async fn one_tag() {}

#[cached(ttl = 60, tags = format!("user/{id}"))]
async fn one_formatted_tag(id: u8) -> u8 {
    id
}

fn main() {}
