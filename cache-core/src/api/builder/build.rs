//! Checking the options, and making a cache of them.

use std::any::Any;
use std::sync::Arc;

use super::CacheBuilder;
use crate::api::Cache;
use crate::clock::{Span, Time};
use crate::drive::{Config, Engine};
use crate::error::ConfigError;
use crate::invalidation::{Group, Member, Registry};
use crate::query::{CacheKey, CacheValue};
use crate::stats::Counters;
use crate::tier::{Backing, Tier, digests};

impl<K: CacheKey, V: CacheValue> CacheBuilder<K, V> {
    /// Builds the cache.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) returns an error.
    #[track_caller]
    pub fn build(self) -> Cache<K, V> {
        match self.try_build() {
            Ok(cache) => cache,
            Err(error) => panic!("{error}"),
        }
    }

    /// Builds the cache.
    ///
    /// # Errors
    ///
    /// If an option is out of range or lacks another that it needs. The error names it.
    pub fn try_build(self) -> Result<Cache<K, V>, ConfigError> {
        self.check()?;
        let name = self.name.or_else(|| self.label.map(Arc::from));
        let is_named = name.is_some();
        let counters = Arc::new(Counters::new(name.unwrap_or_else(|| "unnamed".into())));
        let time = self
            .time
            .unwrap_or_else(|| Registry::current().time.clone());
        let tier = self.store.map(|(store, codec)| {
            let (time, counters) = (time.clone(), Arc::clone(&counters));
            let backing = Backing::new(store, self.version, self.store_timeout, time, counters);
            Tier { backing, codec }
        });
        #[cfg(feature = "metrics")]
        crate::api::metrics::keep_publishing();
        let engine = Engine::new(Config {
            counters,
            is_named,
            policy: self.policy,
            bounds: self.bounds,
            time,
            listener: self.listener,
            tier,
            steps: self.steps,
        });
        Ok(Cache { engine })
    }

    fn check(&self) -> Result<(), ConfigError> {
        let (policy, windows) = (&self.policy, &self.policy.windows);
        let refuse = |is_wrong: bool, option: &'static str, problem: &str| match is_wrong {
            true => Err(ConfigError::new(option, problem)),
            false => Ok(()),
        };
        for (option, span) in [
            ("stale_while_revalidate", windows.while_revalidating),
            ("stale_if_error", windows.on_error),
            ("keep_for_revalidation", windows.kept),
            ("refresh_ahead", policy.refresh_ahead.into()),
        ] {
            let problem = "needs a `ttl`; use `Duration::MAX` if only `mark_stale` ends it";
            refuse(span > Span::ZERO && !policy.expires(), option, problem)?;
        }
        let (jitter, has_ttl) = (policy.jitter, policy.expires() || policy.negative.is_some());
        let is_out_of_range = !(0.0..=1.0).contains(&jitter);
        refuse(is_out_of_range, "jitter", "must be from 0 to 1")?;
        let problem = "needs a `ttl` to shorten";
        refuse(jitter > 0.0 && !has_ttl, "jitter", problem)?;
        let lacks_window = self.has_soft_timeout && windows.on_error == Span::ZERO;
        let problem = "needs a `stale_if_error` window to serve from";
        refuse(lacks_window, "soft_timeout", problem)?;
        let is_out_of_range =
            (policy.verify).is_some_and(|(share, _)| !(0.0..=1.0).contains(&share));
        refuse(is_out_of_range, "verify", "must be from 0 to 1")?;
        let name = self.name.as_deref();
        refuse(name == Some(""), "name", "must not be empty")?;

        let Some((store, _)) = &self.store else {
            return Ok(());
        };
        let problem = "needs a `name`, to tell this cache's entries from others'";
        let name = name.ok_or_else(|| ConfigError::new("store", problem))?;
        let problem = "needs a finite life: a finite `ttl` and windows, or `max_retention`";
        refuse(policy.longest_life() == Time::NEVER, "store", problem)?;
        let same_name =
            Group::of(&**store).holding(digests::of_cache(&**store, name), self.version);
        let differs = |other: &Arc<dyn Member>| !(&**other as &dyn Any).is::<Engine<K, V>>();
        let problem = format!("{name:?} belongs to a cache of other types on this store");
        refuse(same_name.iter().any(differs), "name", &problem)
    }
}
