//! A key in parts that borrow the arguments, so that a hit compares them in place.
//!
//! Each part hashes as its owned form does. `Borrow` promises that for one value, and tuples
//! and options keep it.

use std::any::TypeId;
use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use crate::query::{CacheKey, Query};

/// What can be compared as it is and stored owned.
pub trait KeyPart: Hash + Eq {
    type Stored: CacheKey + Borrow<Self>;

    fn to_stored(&self) -> Self::Stored;
}

impl<T: Hash + Eq + ToOwned<Owned: CacheKey> + ?Sized> KeyPart for T {
    type Stored = T::Owned;

    fn to_stored(&self) -> T::Owned {
        self.to_owned()
    }
}

/// Stands for a `K` that has not been built.
pub trait Part<K>: Hash {
    fn matches(&self, stored: &K) -> bool;

    fn to_stored(&self) -> K;
}

/// The whole key.
pub struct Parts<K, P>(P, PhantomData<fn() -> K>);

impl<K, P: Part<K>> Parts<K, P> {
    #[inline]
    pub fn new(parts: P) -> Self {
        Self(parts, PhantomData)
    }
}

impl<K, P: Hash> Hash for Parts<K, P> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<K, P: Part<K>> Query<K> for Parts<K, P> {
    #[inline]
    fn matches(&self, key: &K) -> bool {
        self.0.matches(key)
    }

    fn to_key(&self) -> K {
        self.0.to_stored()
    }
}

impl<T: KeyPart + ?Sized> Part<T::Stored> for &T {
    #[inline]
    fn matches(&self, stored: &T::Stored) -> bool {
        *self == stored.borrow()
    }

    fn to_stored(&self) -> T::Stored {
        T::to_stored(self)
    }
}

impl<K, P: Part<K>> Part<Option<K>> for Option<P> {
    #[inline]
    fn matches(&self, stored: &Option<K>) -> bool {
        match (self, stored) {
            (Some(part), Some(stored)) => part.matches(stored),
            (part, stored) => part.is_none() && stored.is_none(),
        }
    }

    fn to_stored(&self) -> Option<K> {
        self.as_ref().map(P::to_stored)
    }
}

/// The part for a `&[&T]`.
pub struct Each<'a, P>(pub(super) &'a [P]);

impl<T: KeyPart + ?Sized> Hash for Each<'_, &T> {
    /// A slice of references hashes one by one. So does a `Vec<String>`, but not a `Vec<u64>`, and
    /// any type may choose otherwise.
    fn hash<H: Hasher>(&self, state: &mut H) {
        if TypeId::of::<T::Stored>() == TypeId::of::<String>() {
            self.0.hash(state);
        } else {
            self.to_stored().hash(state);
        }
    }
}

impl<T: KeyPart + ?Sized> Part<Vec<T::Stored>> for Each<'_, &T> {
    fn matches(&self, stored: &Vec<T::Stored>) -> bool {
        self.0.len() == stored.len() && self.0.iter().zip(stored).all(|(a, b)| a.matches(b))
    }

    fn to_stored(&self) -> Vec<T::Stored> {
        self.0.iter().map(|part| T::to_stored(part)).collect()
    }
}

impl Part<()> for () {
    #[inline]
    fn matches(&self, (): &()) -> bool {
        true
    }

    fn to_stored(&self) {}
}

/// Implements [`Part`] for each length of tuple, by moving one element at a time into the brackets.
macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $next:tt $($rest:tt)*) => {
        tuple!($($done)* $next);
        tuples!([$($done)* $next] $($rest)*);
    };
}

macro_rules! tuple {
    ($(($index:tt $part:ident $key:ident))+) => {
        impl<$($key, $part: Part<$key>),+> Part<($($key,)+)> for ($($part,)+) {
            #[inline]
            fn matches(&self, stored: &($($key,)+)) -> bool {
                $(self.$index.matches(&stored.$index))&&+
            }

            fn to_stored(&self) -> ($($key,)+) {
                ($(self.$index.to_stored(),)+)
            }
        }
    };
}

tuples! {
    [] (0 P0 K0) (1 P1 K1) (2 P2 K2) (3 P3 K3) (4 P4 K4) (5 P5 K5) (6 P6 K6) (7 P7 K7) (8 P8 K8)
    (9 P9 K9) (10 P10 K10) (11 P11 K11)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Through a cache, only keys with one hash get this far.
    #[test]
    fn none_matches_only_none() {
        let (none, some) = (None::<&u8>, Some(&1_u8));
        assert!(none.matches(&None) && some.matches(&Some(1)));
        assert!(!none.matches(&Some(1)) && !some.matches(&None) && !some.matches(&Some(2)));
    }
}
