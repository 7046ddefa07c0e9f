//! Keys never collide. That they never leak is in the `privacy` suite.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use cache_core::{Cache, Key};

#[tokio::test]
async fn keys_with_one_hash_are_told_apart() {
    #[derive(Clone, PartialEq, Eq)]
    struct Colliding(u32);
    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }
    let cache = Cache::builder().build();
    for n in 0..100 {
        let nested = || async {
            cache
                .get_or_insert_with(&Colliding(n + 100), || async { n })
                .await
        };
        assert_eq!(cache.get_or_insert_with(&Colliding(n), nested).await, n);
    }
    cache.invalidate(&Colliding(7)).await.unwrap();
    assert_eq!(
        (
            cache.get(&Colliding(7)).await,
            cache.get(&Colliding(8)).await
        ),
        (None, Some(8))
    );
}

#[test]
fn order_is_irrelevant_except_among_repeats() {
    let key = |params: &[(&str, u32)]| {
        params
            .iter()
            .fold(Key::builder("p"), |k, &(n, v)| k.param(n, v))
            .build()
    };
    assert_eq!(
        key(&[("b", 1), ("a", 2), ("b", 3)]),
        key(&[("a", 2), ("b", 1), ("b", 3)])
    );
    assert_ne!(key(&[("b", 1), ("b", 3)]), key(&[("b", 3), ("b", 1)]));
}

#[test]
fn ignored_parameters_and_the_spelling_of_headers_change_nothing() {
    let noisy = Key::builder("p")
        .param("t", 1)
        .ignore_params(["t"])
        .param("t", 2)
        .header("ACCEPT", " a/b\t");
    assert_eq!(
        noisy.build(),
        Key::builder("p").header("accept", "a/b").build()
    );
}

#[test]
fn the_digest_is_the_same_in_every_release() {
    let key = Key::builder("station/list")
        .param("b", 2)
        .param("a", 1)
        .header("X", "y")
        .user("u7")
        .version(3)
        .build();
    let hex: String = key
        .digest()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    // printf 'P12:station/listQ1:a=1:1Q1:b=1:2H1:x=1:yU2:u7V1:3' | sha256sum
    assert_eq!(
        hex,
        "9e32f3fd98e884808c2989e8917f0d479edeee49dc4abfd42b0e3ab55f07722b"
    );
}

#[test]
fn no_two_inputs_give_one_key_whatever_separators_they_contain() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut seen = HashMap::new();
    for _ in 0..50_000 {
        let mut text = || -> String {
            let pieces = [
                "", "q", "1", "0:", "=", "=0:", "Q0:", "U0:", "V1:1", "&", "/", "é",
            ];
            (0..random.usize(..3))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect()
        };
        let [path, name, value, user] = [(); 4].map(|()| text());
        let pair = random
            .bool()
            .then(|| (random.bool(), name.to_ascii_lowercase(), value));
        let input = (
            path,
            pair,
            random.bool().then_some(user),
            random.bool().then_some(1),
        );
        let mut key = Key::builder(&input.0);
        key = match &input.1 {
            Some((true, name, value)) => key.param(name, value),
            Some((false, name, value)) => key.header(name, value),
            None => key,
        };
        key = input.2.iter().fold(key, |key, user| key.user(user));
        let key = input
            .3
            .iter()
            .fold(key, |key, &version| key.version(version))
            .build();
        assert_eq!(key.path(), input.0);
        assert_eq!(*seen.entry(key.digest()).or_insert(input.clone()), input);
    }
}
