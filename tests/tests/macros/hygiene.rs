//! The expansion and the user's code cannot disturb each other.

use crate::support::{Origin, sandbox};

mod renamed {
    pub(crate) use cache_core as caching;
}

#[allow(dead_code, non_upper_case_globals)]
mod crowded {
    #![no_implicit_prelude]

    struct Option;
    struct Result;
    struct Box;
    struct Vec;
    struct Some;
    struct Ok;
    mod core {}
    mod std {}
    mod cache_core {}
    struct String;
    const builder: u8 = 1;
    const query: u8 = 2;
    static SITE: u8 = 4;

    #[::cache_core::cached(ttl = "1m", tags = ["a"], capacity = SITE as _, detach, handle = cache)]
    pub(super) async fn load(__cached_query: u8, __cached_duty: &u8, r#type: u8) -> u8 {
        builder + query + SITE + __cached_query + *__cached_duty + r#type
    }
}

#[tokio::test]
async fn the_users_names_do_not_collide_with_ours() {
    let _sandbox = sandbox();
    assert_eq!(crowded::load(8, &16, 32).await, 63);
    assert_eq!(crowded::cache().get(&(8, 16, 32)).await, Some(63));
}

#[tokio::test]
async fn the_crate_may_go_by_another_path() {
    #[renamed::caching::cached(ttl = 60, skip(origin), handle = cache, crate = renamed::caching)]
    async fn load(origin: &Origin, _era: u8) -> u32 {
        origin.call()
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert_eq!(load(&origin, 0).await, 1);
    assert_eq!(cache().get(&0).await, Some(1));
}

#[tokio::test]
async fn a_declarative_macro_may_write_the_function() {
    macro_rules! define {
        ($name:ident($argument:ident: $ty:ty) -> $output:ty, $ttl:expr, $key:expr, $body:block) => {
            #[cache_core::cached(ttl = $ttl, key = $key, detach, handle = cache)]
            async fn $name($argument: $ty) -> $output $body
        };
    }
    define!(length(text: &str) -> Option<usize>, "1m", text, { Some(text.len()) });

    let _sandbox = sandbox();
    assert_eq!(length("abc").await, Some(3));
    assert_eq!(cache().get("abc").await, Some(Some(3)));
}
