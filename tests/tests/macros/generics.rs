//! One cache for each instantiation.

use std::any::type_name;
use std::hash::Hash;
use std::marker::PhantomData;
use std::str::FromStr;

use cache_core::cached;

use crate::support::{Origin, assert_send, sandbox};

#[tokio::test]
async fn a_parameter_may_be_in_the_key_and_the_value() {
    #[cached(ttl = 60, key = id)]
    async fn load<T>(origin: &Origin, id: &T) -> (T, u32)
    where
        T: Hash + Eq + Clone + Send + Sync + 'static,
    {
        (id.clone(), origin.call())
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for _ in 0..2 {
        assert_eq!(assert_send(load(&origin, &1_u8)).await, (1, 1));
        assert_eq!(load(&origin, &1_i8).await, (1, 2));
    }
}

#[cached(ttl = 60, skip(origin))]
async fn describe<T: ?Sized, const N: usize>(origin: &Origin) -> (&'static str, usize, u32) {
    (type_name::<T>(), N, origin.call())
}

async fn assert_instantiations_are_apart() {
    let origin = Origin::default();
    for _ in 0..2 {
        assert_eq!(describe::<u8, 1>(&origin).await, ("u8", 1, 1));
        assert_eq!(describe::<str, 1>(&origin).await, ("str", 1, 2));
        assert_eq!(describe::<u8, 2>(&origin).await, ("u8", 2, 3));
    }
}

#[tokio::test]
async fn parameters_in_neither_key_nor_value_still_separate_caches() {
    assert_instantiations_are_apart().await;
    let _sandbox = sandbox();
    assert_instantiations_are_apart().await;
}

#[tokio::test]
async fn impl_trait_arguments_separate_caches_and_may_borrow() {
    #[cached(ttl = 60, key = id)]
    async fn load(id: u8, source: impl Fn() -> u32) -> u32 {
        source()
    }

    #[cached(ttl = 60, key = name.as_ref())]
    async fn greet(origin: &Origin, name: impl AsRef<str>) -> u32 {
        origin.call()
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for _ in 0..2 {
        assert_eq!(load(1, || origin.call()).await, 1);
        assert_eq!(load(1, || origin.call() * 10).await, 20);
        assert_eq!(greet(&origin, String::from("ada").as_str()).await, 3);
    }
}

#[tokio::test]
async fn the_parameters_of_an_impl_separate_caches() {
    struct Table<T>(PhantomData<T>);

    impl<T> Table<T> {
        #[cached(ttl = 60)]
        async fn name() -> String {
            type_name::<T>().into()
        }
    }
    let _sandbox = sandbox();
    assert_eq!(Table::<u8>::name().await, "u8");
    assert_eq!(Table::<i8>::name().await, "i8");
}

#[tokio::test]
async fn a_default_method_has_a_cache_for_each_implementor() {
    trait Named {
        #[cached(ttl = 60, across_instances)]
        async fn name(&self) -> String {
            type_name::<Self>().into()
        }
    }
    impl Named for u8 {}
    impl Named for i8 {}

    let _sandbox = sandbox();
    assert_eq!(1_u8.name().await, "u8");
    assert_eq!(1_i8.name().await, "i8");
}

#[tokio::test]
async fn a_bare_generic_output_is_kept_as_store_if_says() {
    #[cached(ttl = 60, key = text, store_if = |value| *value != T::default())]
    async fn parse<T>(origin: &Origin, text: &str) -> T
    where
        T: FromStr + Default + PartialEq + Clone + Send + Sync + 'static,
    {
        origin.call();
        text.parse().unwrap_or_default()
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for _ in 0..2 {
        assert_eq!(parse::<u8>(&origin, "7").await, 7);
        assert_eq!(parse::<u8>(&origin, "x").await, 0);
    }
    assert_eq!(origin.calls(), 3);
}

#[tokio::test]
async fn an_err_behind_an_associated_type_is_not_stored() {
    trait Source {
        type Output: Clone + Send + Sync + 'static;

        fn fetch(&self) -> Self::Output;

        #[cached(ttl = 60, across_instances)]
        async fn load(&self) -> Self::Output {
            self.fetch()
        }
    }

    impl Source for Origin {
        type Output = Result<(), u32>;

        fn fetch(&self) -> Self::Output {
            Err(self.call())
        }
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert_eq!([origin.load().await, origin.load().await], [Err(1), Err(2)]);
}
