//! What a store does unasked: follow changes, renew and end leases, purge, and empty the log.

use std::time::{Duration, Instant};

use super::{Access, Session};
use crate::config::Config;
use crate::error::{ErrorKind, Result};
use crate::tables::{self, entries, leases};

const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// How long a duty that met a lock leaves the thread to the jobs.
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// Rows purged in one transaction, so that jobs and other processes get their turn.
const PURGE_BATCH: u32 = 256;

pub(super) struct Schedule {
    poll: Instant,
    renew: Instant,
    release: Instant,
    tidy: Instant,
    /// Put off after a failure, or a long reader would slow every write.
    trim_wal: Instant,
}

impl Schedule {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            poll: now,
            renew: now,
            release: now,
            tidy: now,
            trim_wal: now,
        }
    }

    pub(super) fn renewed(&mut self, config: &Config) {
        self.renew = Instant::now() + config.lease_timeout / 4;
    }
}

impl Session {
    /// `None` while there is nothing to look after.
    pub(crate) fn next_duty(&self) -> Option<Instant> {
        let schedule = &self.schedule;
        if self.file.is_none() {
            return (!self.owed.is_empty()).then_some(schedule.tidy);
        }
        let renew = (!self.held.is_empty()).then_some(schedule.renew);
        let release = (!self.released.is_empty()).then_some(schedule.release);
        let always = [schedule.poll, schedule.tidy];
        always.into_iter().chain(renew).chain(release).min()
    }

    pub(crate) fn do_duties(&mut self) {
        self.poll_if_due();
        let now = Instant::now();
        if self.file.is_some() && !self.held.is_empty() && now >= self.schedule.renew {
            self.renew();
        }
        if self.file.is_some() && !self.released.is_empty() && now >= self.schedule.release {
            match self.end_released() {
                Err(fault) if fault.kind() == ErrorKind::Busy => {
                    self.schedule.release = Instant::now() + RETRY_PAUSE;
                }
                // If that failed, the leases lapse for want of renewal.
                _ => self.released.clear(),
            }
        }
        if (self.file.is_some() || !self.owed.is_empty()) && now >= self.schedule.tidy {
            let tidied = self.tidy();
            let pause = if let Ok(false) = tidied {
                Duration::ZERO
            } else {
                TIDY_INTERVAL
            };
            self.schedule.tidy = Instant::now() + pause;
            self.log_unless_busy(tidied);
        }
        let limit = self.config.max_bytes / 4;
        if now >= self.schedule.trim_wal && self.wal_bytes() > limit {
            let emptied = self.scrub();
            if emptied.is_err() {
                self.schedule.trim_wal = Instant::now() + RETRY_PAUSE;
            }
            self.log_unless_busy(emptied);
        }
    }

    pub(crate) fn poll_if_due(&mut self) {
        let now = Instant::now();
        if now < self.schedule.poll {
            return;
        }
        self.schedule.poll = now + self.config.poll_interval;
        self.check_path();
        if self.file.is_none() {
            return;
        }
        // Not `transact`: this must not wait for the write lock, whatever is owed.
        if let Err(fault) = self.attempt(Access::Read, |_| Ok(())) {
            self.recover(&fault);
            self.disconnect();
            self.log(fault);
        }
        self.follower.report();
    }

    fn renew(&mut self) {
        let renewed = self.transact(Access::Write, |cx| {
            (cx.held.values()).try_for_each(|&grant| leases::renew(cx.db, grant))
        });
        // The busy handler has paused, so a lock can be tried again at once.
        if !renewed
            .as_ref()
            .is_err_and(|fault| fault.kind() == ErrorKind::Busy)
        {
            self.schedule.renewed(&self.config);
        }
        self.log_unless_busy(renewed);
    }

    fn end_released(&mut self) -> Result<()> {
        self.transact(Access::Write, |_| Ok(()))
    }

    /// `false` if there is more to purge.
    fn tidy(&mut self) -> Result<bool> {
        let untidy = self.transact(Access::Read, |cx| {
            Ok(entries::any_expired(cx.db, cx.now)?
                || tables::bytes_used(cx.db)? > cx.config.max_bytes)
        })?;
        if untidy || !self.touched.is_empty() {
            let purged = self.transact(Access::Write, |cx| {
                leases::remove_abandoned(cx.db)?;
                entries::remove_expired(cx.db, cx.now, PURGE_BATCH)
            })?;
            if purged == PURGE_BATCH as usize {
                return Ok(false);
            }
        }
        // Expired and replaced values are not gone until the log is.
        if self.wal_bytes() > 0 {
            self.scrub()?;
        }
        Ok(true)
    }

    pub(crate) fn close(mut self) {
        let closing = Instant::now();
        if !self.owed.is_empty()
            && let Err(fault) = self.patiently(closing, Self::settle)
        {
            let error = fault.at(&self.config.path);
            tracing::error!(%error, "closing with invalidations that could not be written");
        }
        self.check_path();
        self.released
            .extend(self.held.drain().map(|(_, grant)| grant));
        if self.file.is_some() && !self.released.is_empty() {
            let ended = self.patiently(closing, Self::end_released);
            self.log_unless_busy(ended);
        }
        if self.file.is_some() {
            // A program whose runs are short has no other time for this.
            let mut tidied = Ok(false);
            while let Ok(false) = tidied {
                tidied = self.tidy();
            }
            self.log_unless_busy(tidied);
        }
        if let Some(file) = self.file {
            file.close();
        }
    }

    fn wal_bytes(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.wal_bytes())
    }

    /// A duty that failed comes round again, so a lock is no news and a lasting fault soon is not.
    fn log_unless_busy<T>(&mut self, outcome: Result<T>) {
        if let Err(fault) = outcome
            && fault.kind() != ErrorKind::Busy
            && self
                .complained_at
                .is_none_or(|at| at.elapsed() >= LOG_INTERVAL)
        {
            self.complained_at = Some(Instant::now());
            self.log(fault);
        }
    }
}
