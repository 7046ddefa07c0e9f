//! Looks through the borrow, if there is one, around a part of a key.
//!
//! Method lookup prefers an inherent method to a trait's, so the borrowing types each get their
//! own `part`, and every other type falls through to [`Whole`].

use std::borrow::Cow;

use super::parts::KeyPart;

pub struct Peel<'a, T: ?Sized>(pub &'a T);

impl<'a, T: ?Sized> Peel<'a, &T> {
    #[inline]
    pub fn part(self) -> &'a T
    where
        T: KeyPart,
    {
        self.0
    }
}

impl<'a, T: ?Sized> Peel<'a, &mut T> {
    #[inline]
    pub fn part(self) -> &'a T
    where
        T: KeyPart,
    {
        self.0
    }
}

impl<'a, T: ToOwned + ?Sized> Peel<'a, Cow<'_, T>> {
    #[inline]
    pub fn part(self) -> &'a T
    where
        T: KeyPart,
    {
        self.0
    }
}

impl<'a, T: ?Sized> Peel<'a, Option<&T>> {
    #[inline]
    pub fn part(self) -> Option<&'a T>
    where
        T: KeyPart,
    {
        *self.0
    }
}

pub trait Whole<'a, T: ?Sized> {
    fn part(self) -> &'a T
    where
        T: KeyPart;
}

impl<'a, T: ?Sized> Whole<'a, T> for Peel<'a, T> {
    #[inline]
    fn part(self) -> &'a T
    where
        T: KeyPart,
    {
        self.0
    }
}
