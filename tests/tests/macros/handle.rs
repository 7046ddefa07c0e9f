//! The cache behind a function, reached through `handle`.

use std::borrow::Cow;

use cache_core::{Cache, Outcome, cached};

use crate::support::{Origin, sandbox};

mod users {
    use super::{Origin, cached};

    type Answer<T> = Result<T, std::io::Error>;

    #[cached(ttl = "60s", key = id, tags = [tag(id), format!("id/{id}")], handle = user_cache)]
    pub(super) async fn user(origin: &Origin, id: u64) -> Answer<Option<u32>> {
        Ok(Some(origin.call()))
    }

    fn tag(id: u64) -> String {
        format!("user/{id}")
    }
}

#[tokio::test]
async fn the_handle_is_the_functions_cache() {
    let (_sandbox, origin) = (sandbox(), Origin::default());
    let cache: Cache<u64, Option<u32>> = users::user_cache();
    assert_eq!(users::user(&origin, 42).await.unwrap(), Some(1));
    assert_eq!(users::user(&origin, 42).await.unwrap(), Some(1));
    assert_eq!(cache.stats().count(Outcome::Hit), 1);
    assert_eq!(cache.stats().count(Outcome::Miss), 1);
    assert_eq!(cache.stats().name(), "macros::handle::users::user");

    cache.invalidate(&42).await.unwrap();
    assert_eq!(users::user(&origin, 42).await.unwrap(), Some(2));
}

#[tokio::test]
async fn insert_applies_the_functions_tags() {
    let (_sandbox, origin) = (sandbox(), Origin::default());
    users::user_cache().insert(42, Some(99)).await.unwrap();
    assert_eq!(users::user(&origin, 42).await.unwrap(), Some(99));
    for (call, tag) in [(1, "user/42"), (2, "id/42")] {
        cache_core::tagged(tag).invalidate().await.unwrap();
        assert_eq!(users::user(&origin, 42).await.unwrap(), Some(call));
    }
}

#[tokio::test]
async fn borrowed_arguments_are_owned_in_the_handle_and_borrowed_in_tags() {
    fn tag(a: &str, b: Option<&str>, c: &[&str], d: Cow<'_, str>) -> String {
        format!("{a}/{}/{}/{}", b.unwrap(), c.concat(), d.into_owned())
    }

    #[cached(ttl = 60, tags = [tag(a, b, c, d)], handle = cache)]
    async fn load<'a>(a: &'a str, b: Option<&'a str>, c: &[&str], d: Cow<'_, str>, e: &[u8]) -> u8 {
        0
    }
    let _sandbox = sandbox();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(String::from);
    cache()
        .insert((a, Some(b), vec![c], d, vec![1]), 7)
        .await
        .unwrap();
    assert_eq!(load("a", Some("b"), &["c"], "d".into(), &[1]).await, 7);
    cache().tagged("a/b/c/d").invalidate().await.unwrap();
    assert_eq!(load("a", Some("b"), &["c"], "d".into(), &[1]).await, 0);
}

#[tokio::test]
async fn a_pattern_is_keyed_by_its_whole_argument() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Point {
        x: u8,
        y: u8,
    }

    #[cached(ttl = 60, tags = [format!("column/{x}")], handle = cache)]
    async fn load(Point { x, y }: Point) -> u8 {
        x + y
    }
    let _sandbox = sandbox();
    cache().insert(Point { x: 1, y: 2 }, 9).await.unwrap();
    assert_eq!(load(Point { x: 1, y: 2 }).await, 9);
    cache().tagged("column/1").invalidate().await.unwrap();
    assert_eq!(load(Point { x: 1, y: 2 }).await, 3);
}

#[tokio::test]
async fn key_type_names_a_computed_key() {
    #[cached(
        ttl = 60,
        key = (org, email.to_lowercase()),
        key_type = (u8, String),
        tags = [format!("org/{org}")],
        handle = cache,
    )]
    async fn load(org: u8, email: &str) -> Result<usize, &str> {
        email.find('@').ok_or(email)
    }
    let _sandbox = sandbox();
    assert_eq!(load(1, "Ada@Example").await, Ok(3));
    assert_eq!(cache().get(&(1, "ada@example".into())).await, Some(3));
    cache().tagged("org/1").invalidate().await.unwrap();
    assert_eq!(cache().len(), 0);
}

#[tokio::test]
async fn a_slice_of_references_is_the_same_key_as_the_handles_vec() {
    #[cached(ttl = 60, handle = sums)]
    async fn sum(numbers: &[&u64]) -> u64 {
        numbers.iter().copied().sum()
    }
    let _sandbox = sandbox();
    sums().insert(vec![1, 2, 3], 0).await.unwrap();
    assert_eq!(sum(&[&1, &2, &3]).await, 0);
    sums().invalidate(&vec![1, 2, 3]).await.unwrap();
    assert_eq!(sum(&[&1, &2, &3]).await, 6);
}
