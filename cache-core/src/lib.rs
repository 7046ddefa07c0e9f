//! An async cache that is never wrong beyond a stated bound.
