//! Bounds that are reported once, with the fix, and not again by each call that needs them.
//!
//! A check hands its argument back as an associated type. It has two impls, of which the second
//! never applies, so when the first fails too the compiler cannot tell which type that would have
//! been. It has nothing to say about the rest of an expansion that works on an unknown type.

use super::parts::KeyPart;
use super::peel::Peeled;
use super::shape::Shape;
use crate::CacheValue;

pub trait Never {}

pub enum Passed {}

pub enum Unreachable {}

macro_rules! check {
    ($(#[$diagnostic:meta])* $name:ident: $($bound:tt)+) => {
        $(#[$diagnostic])*
        pub trait $name<Which> {
            type Pass<X>;

            fn pass<X>(checked: X) -> Self::Pass<X>;
        }

        check!(@impl $name<Passed>: $($bound)+);
        check!(@impl $name<Unreachable>: Never + ?Sized);
    };
    (@impl $name:ident<$which:ty>: $($bound:tt)+) => {
        #[diagnostic::do_not_recommend]
        impl<T: $($bound)+> $name<$which> for T {
            type Pass<X> = X;

            #[inline]
            fn pass<X>(checked: X) -> X {
                checked
            }
        }
    };
}

check! {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be part of a cache key",
        label = "this is in the key",
        note = "leave an argument out with `skip(…)`, or choose the key with `key = …`",
        note = "or make the type `Hash + Eq + Clone + Send + Sync + 'static`"
    )]
    InKey: KeyPart + ?Sized
}

check! {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be cached",
        label = "every hit returns a clone of this",
        note = "make the type `Clone + Send + Sync + 'static`, or return it in an `Arc`"
    )]
    Cacheable: CacheValue
}

check! {
    #[diagnostic::on_unimplemented(
        message = "a detached body needs its own copy of this `{Self}`",
        label = "this is borrowed from the caller",
        note = "`detach` and `stale_while_revalidate` run the body in a task that outlives the call",
        note = "make the type `Clone`, or take it in an `Arc` (for a method, `self: Arc<Self>`)"
    )]
    Detachable: ToOwned + ?Sized
}

#[inline]
pub fn in_key<T: InKey<W> + ?Sized, P, W>(peeled: Peeled<T, P>) -> T::Pass<P> {
    T::pass(peeled.0)
}

#[inline]
pub fn cacheable<const FALLIBLE: bool, V: Cacheable<W>, E, W>(
    shape: Shape<FALLIBLE, V, E>,
) -> V::Pass<Shape<FALLIBLE, V, E>> {
    V::pass(shape)
}

#[inline]
pub fn detachable<T: Detachable<W> + ?Sized, W>(borrowed: &T) -> T::Pass<&T> {
    T::pass(borrowed)
}
