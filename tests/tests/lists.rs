//! A list of names means the same to every option that takes one.

use cache_core::Key;
use cache_tower::{CacheLayer, Tags};

const IGNORED: &[&str] = &["utm_*", "ref"];

#[test]
fn a_key_ignores_the_parameters_that_a_layer_would() {
    assert!(
        CacheLayer::builder()
            .ignore_params(IGNORED)
            .try_build()
            .is_ok()
    );

    let key = |name| {
        Key::builder("p")
            .param(name, 1)
            .ignore_params(IGNORED)
            .build()
    };
    let bare = Key::builder("p").build();
    for name in ["utm_source", "utm_", "ref"] {
        assert_eq!(key(name), bare, "{name}");
    }
    for name in ["utm", "x_utm_source", "referrer"] {
        assert_ne!(key(name), bare, "{name}");
    }
}

#[test]
fn a_responses_tags_may_come_from_a_slice() {
    const TAGS: &[&str] = &["b", "a"];
    assert_eq!(Tags::new(TAGS), Tags::new(["a".to_owned(), "b".to_owned()]));
}
