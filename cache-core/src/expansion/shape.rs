//! Tells `Result` and `Option` from other return types, by type and so through aliases.
//!
//! Lookup prefers an inherent item to a trait's, so `Probe<Result<_, _>>` and `Probe<Option<_>>`
//! get their own, and every other type falls through to [`Otherwise`].

use std::any::type_name;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::time::Duration;

use super::{Parts, Types};
use crate::drive::ErrorRules;
use crate::{CacheBuilder, CacheKey, CacheValue, Lookup};

pub struct Probe<T>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    pub const NEW: Self = Self(PhantomData);
}

impl<V, E> Probe<Result<V, E>> {
    pub const FALLIBLE: bool = true;

    #[inline]
    pub fn shape(self) -> Shape<true, V, E> {
        Shape(PhantomData)
    }
}

impl<T> Probe<Option<T>> {
    pub fn forget_none<K>(self, builder: CacheBuilder<K, Option<T>>) -> CacheBuilder<K, Option<T>>
    where
        K: CacheKey,
        Option<T>: CacheValue,
    {
        builder.negative_ttl(Duration::ZERO, Option::is_none)
    }
}

pub trait Otherwise<T>: Sized {
    const FALLIBLE: bool = false;

    #[inline]
    fn shape(self) -> Shape<false, T, Infallible> {
        Shape(PhantomData)
    }

    fn forget_none<K>(self, builder: CacheBuilder<K, T>) -> CacheBuilder<K, T> {
        builder
    }
}

impl<T> Otherwise<T> for Probe<T> {}

/// Converts between a function's output and the engine's `Result<V, E>`. If `FALLIBLE`, they are
/// the same; otherwise the output is `V`.
pub struct Shape<const FALLIBLE: bool, V, E>(PhantomData<fn() -> (V, E)>);

impl<const FALLIBLE: bool, V, E> Clone for Shape<FALLIBLE, V, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const FALLIBLE: bool, V, E> Copy for Shape<FALLIBLE, V, E> {}

impl<const FALLIBLE: bool, V, E> Shape<FALLIBLE, V, E> {
    pub fn value(self) -> Probe<V> {
        Probe::NEW
    }

    #[inline]
    pub fn types<K, P>(self, _: &Parts<K, P>) -> Types<K, V> {
        Types::NEW
    }

    #[inline]
    pub fn rules(self) -> ErrorRules<E> {
        ErrorRules::default()
    }
}

impl<V, E> Shape<true, V, E> {
    #[inline]
    pub fn split(self, output: Result<V, E>) -> Result<V, E> {
        output
    }

    #[inline]
    pub fn wrap(self, value: V) -> Result<V, E> {
        Ok(value)
    }

    #[inline]
    pub fn join(self, result: Result<Lookup<V>, E>) -> Result<V, E> {
        result.map(|found| found.value)
    }

    pub fn forget_errors<K>(self, builder: CacheBuilder<K, V>) -> CacheBuilder<K, V> {
        builder
    }
}

impl<V> Shape<false, V, Infallible> {
    #[inline]
    pub fn split(self, output: V) -> Result<V, Infallible> {
        Ok(output)
    }

    #[inline]
    pub fn wrap(self, value: V) -> V {
        value
    }

    #[inline]
    pub fn join(self, Ok(found): Result<Lookup<V>, Infallible>) -> V {
        found.value
    }

    /// Catches the generic types that no compile-time check can, such as a trait's `Self::Output`.
    pub fn forget_errors<K>(self, builder: CacheBuilder<K, V>) -> CacheBuilder<K, V>
    where
        K: CacheKey,
        V: CacheValue,
    {
        let result = type_name::<Result<(), ()>>().split('<').next();
        if type_name::<V>().split('<').next() != result {
            return builder;
        }
        tracing::warn!(
            output = type_name::<V>(),
            "a #[cached] function returns a generic type that is a Result; nothing is stored \
             until `store_if` says what to keep"
        );
        builder.store_if(|_| false)
    }
}

/// Names the value in an output, for a handle's signature. `FALLIBLE` comes from [`Probe`].
pub trait Stored<const FALLIBLE: bool> {
    type Value;
}

impl<V, E> Stored<true> for Result<V, E> {
    type Value = V;
}

impl<V> Stored<false> for V {
    type Value = V;
}
