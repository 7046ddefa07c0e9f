//! The steps of a read that only some caches take.
//!
//! The builder's option fills each in. So a program compiles them only for the types of the caches
//! that have the option.

use super::driver::Driver;
use super::engine::Candidate;
use super::load::Checked;
use super::{Boxed, Load};
use crate::backend::Record;
use crate::protocol::StoreReply;
use crate::query::{CacheKey, CacheValue};

type VisitStore<K, V> =
    for<'a> fn(&'a mut Driver<'_, K, V>) -> Boxed<'a, Result<Record, StoreReply>>;
/// Gives the value back.
type Save<K, V> = fn(Box<Load<K, V>>, V, Candidate) -> Boxed<'static, V>;
type AnswerCheck<K, V> = fn(Box<Load<K, V>>, &V) -> Checked<K, V>;

pub(crate) struct OptionalSteps<K, V> {
    pub(super) visit_store: Option<VisitStore<K, V>>,
    pub(super) save: Option<Save<K, V>>,
    pub(super) answer_check: Option<AnswerCheck<K, V>>,
}

impl<K, V> OptionalSteps<K, V> {
    pub(crate) const NONE: Self = Self {
        visit_store: None,
        save: None,
        answer_check: None,
    };
}

impl<K: CacheKey, V: CacheValue> OptionalSteps<K, V> {
    #[cfg(feature = "serde")]
    pub(crate) fn add_store(&mut self) {
        self.visit_store = Some(|driver| Box::pin(driver.visit_store()));
        self.save = Some(|load, value, candidate| {
            Box::pin(async move {
                // A failure has been counted and logged, and the reader has its value.
                _ = load.commit_as(&value, Some(&value), candidate).await;
                value
            })
        });
    }

    pub(crate) fn add_verify(&mut self) {
        self.answer_check = Some(Load::answer_check);
    }
}
