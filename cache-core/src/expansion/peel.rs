//! Looks through the borrow, if there is one, around a part of a key.
//!
//! Method lookup prefers an inherent method to a trait's, so the borrowing types each get their
//! own `part`, and every other type falls through to [`Whole`].

use std::borrow::Cow;
use std::marker::PhantomData;

use super::parts::Each;

pub struct Peel<'a, T: ?Sized>(pub &'a T);

/// A part `P` that borrows `T`, which is yet to be checked. A bound on `part` itself would not be
/// reported: lookup would pass on to the next method.
pub struct Peeled<T: ?Sized, P>(pub(super) P, PhantomData<T>);

impl<'a, T: ?Sized> Peel<'a, &T> {
    #[inline]
    pub fn part(self) -> Peeled<T, &'a T> {
        Peeled(self.0, PhantomData)
    }
}

impl<'a, T: ?Sized> Peel<'a, &mut T> {
    #[inline]
    pub fn part(self) -> Peeled<T, &'a T> {
        Peeled(self.0, PhantomData)
    }
}

impl<'a, T: ToOwned + ?Sized> Peel<'a, Cow<'_, T>> {
    #[inline]
    pub fn part(self) -> Peeled<T, &'a T> {
        Peeled(self.0, PhantomData)
    }
}

impl<'a, T: ?Sized> Peel<'a, Option<&T>> {
    #[inline]
    pub fn part(self) -> Peeled<T, Option<&'a T>> {
        Peeled(*self.0, PhantomData)
    }
}

/// This type is a `&T` too, so the macro picks the method by name.
impl<'a, T: ?Sized> Peel<'a, &[&T]> {
    #[inline]
    pub fn each(self) -> Peeled<T, Each<'a, &'a T>> {
        Peeled(Each(self.0), PhantomData)
    }
}

pub trait Whole<'a, T: ?Sized> {
    fn part(self) -> Peeled<T, &'a T>;
}

impl<'a, T: ?Sized> Whole<'a, T> for Peel<'a, T> {
    #[inline]
    fn part(self) -> Peeled<T, &'a T> {
        Peeled(self.0, PhantomData)
    }
}
