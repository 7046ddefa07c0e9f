//! What makes two calls the same call.

use std::borrow::Cow;
use std::sync::Mutex;

use cache_core::cached;

use crate::support::{Origin, assert_send, sandbox};

#[tokio::test]
async fn every_argument_is_in_the_default_key() {
    #[cached(ttl = 60, skip(origin))]
    async fn load(origin: &Origin, a: u8, b: &str, c: &[u8], d: &String, e: String) -> u32 {
        origin.call()
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    let (x, y) = (String::from("x"), String::from("y"));
    for _ in 0..2 {
        assert_eq!(load(&origin, 1, "x", b"x", &x, x.clone()).await, 1);
        assert_eq!(load(&origin, 2, "x", b"x", &x, x.clone()).await, 2);
        assert_eq!(load(&origin, 1, "y", b"x", &x, x.clone()).await, 3);
        assert_eq!(load(&origin, 1, "x", b"y", &x, x.clone()).await, 4);
        assert_eq!(load(&origin, 1, "x", b"x", &y, x.clone()).await, 5);
        assert_eq!(load(&origin, 1, "x", b"x", &x, y.clone()).await, 6);
    }
}

#[tokio::test]
async fn keys_whose_hashes_collide_stay_apart() {
    #[derive(Clone, PartialEq, Eq)]
    struct Colliding(u8);

    impl std::hash::Hash for Colliding {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }

    #[cached(ttl = 60)]
    async fn load(a: Colliding, b: Option<&Colliding>, c: &[&Colliding]) -> [u8; 3] {
        [a.0, b.map_or(0, |b| b.0), c[0].0]
    }
    let _sandbox = sandbox();
    for wanted @ [a, b, c] in [[1, 1, 1], [2, 1, 1], [1, 2, 1], [1, 1, 2]] {
        let found = load(Colliding(a), Some(&Colliding(b)), &[&Colliding(c)]).await;
        assert_eq!(found, wanted);
    }
}

#[tokio::test]
async fn borrows_inside_an_argument_are_stored_owned() {
    #[cached(ttl = 60, skip(origin))]
    async fn load<'a>(origin: &Origin, a: Option<&'a str>, b: Cow<'a, str>, c: &[&str]) -> u32 {
        origin.call()
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for _ in 0..2 {
        let x = String::from("x");
        assert_eq!(load(&origin, Some(&x), Cow::Borrowed(&x), &[&x]).await, 1);
        assert_eq!(load(&origin, Some(&x), x.clone().into(), &[&x]).await, 1);
        assert_eq!(load(&origin, None, "x".into(), &[&x]).await, 2);
        assert_eq!(assert_send(load(&origin, None, "x".into(), &[])).await, 3);
    }
}

#[tokio::test]
async fn key_chooses_among_the_arguments() {
    #[cached(ttl = 60, key = (tenant, id))]
    async fn load(tenant: &str, id: u64, attempt: u8) -> u8 {
        attempt
    }
    let _sandbox = sandbox();
    assert_eq!(load("a", 1, 1).await, 1);
    assert_eq!(load("a", 1, 2).await, 1);
    assert_eq!(load("b", 1, 3).await, 3);
    assert_eq!(load("a", 2, 4).await, 4);
}

#[tokio::test]
async fn a_computed_key_may_be_owned_borrowed_or_a_field() {
    struct Request {
        user: String,
        path: String,
        attempt: u8,
    }

    #[cached(ttl = 60, key = (request.user, request.path.trim(), host.to_lowercase()))]
    async fn load(request: Request, host: &str) -> u8 {
        let Request { attempt, .. } = request;
        attempt
    }
    let request = |user: &str, path: &str, attempt| Request {
        user: user.into(),
        path: path.into(),
        attempt,
    };
    let _sandbox = sandbox();
    assert_eq!(load(request("ada", "/a", 1), "host").await, 1);
    assert_eq!(load(request("ada", " /a ", 2), "HOST").await, 1);
    assert_eq!(load(request("bob", "/a", 3), "host").await, 3);
}

#[tokio::test]
async fn a_guard_in_a_computed_key_is_released_before_the_load() {
    #[cached(ttl = 60, key = state.lock().unwrap().0)]
    async fn load(state: &Mutex<(u8,)>) -> bool {
        state.try_lock().is_ok()
    }
    let _sandbox = sandbox();
    assert!(assert_send(load(&Mutex::new((1,)))).await);
}

#[tokio::test]
async fn a_function_without_a_key_has_one_entry() {
    #[cached(ttl = 60, skip(origin))]
    async fn load(origin: &Origin) -> u32 {
        origin.call()
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert_eq!([load(&origin).await, load(&origin).await], [1, 1]);
}

#[tokio::test]
async fn a_key_may_have_more_parts_than_a_tuple_can_hash() {
    #[cached(ttl = 60)]
    async fn load([a, b, c, d, e, f, g, h, i, j, k, l, m]: [u8; 13]) -> u8 {
        a + b + c + d + e + f + g + h + i + j + k + l + m
    }
    let _sandbox = sandbox();
    let mut key = [1; 13];
    assert_eq!(load(key).await, 13);
    key[12] = 2;
    assert_eq!(load(key).await, 14);
}

#[tokio::test]
async fn two_functions_never_share_an_entry() {
    mod a {
        #[cache_core::cached(ttl = 60, name = "same")]
        pub(super) async fn load(id: u8) -> (char, u8) {
            ('a', id)
        }
    }
    mod b {
        #[cache_core::cached(ttl = 60, name = "same")]
        pub(super) async fn load(id: u8) -> (char, u8) {
            ('b', id)
        }
    }
    assert_eq!([a::load(1).await, b::load(1).await], [('a', 1), ('b', 1)]);
    let _sandbox = sandbox();
    assert_eq!([a::load(1).await, b::load(1).await], [('a', 1), ('b', 1)]);
}
