//! One store's use of the file: its transactions, and what it does when they fail.
//!
//! Invariants:
//! - A change is owed until it is committed, and nothing is read while one is owed. So an
//!   invalidation that failed still wins in this process.
//! - Every transaction that writes leaves the file within its bound.
//! - Without a connection nothing is in memory: losing it flushes the caches. The next job opens
//!   the file again.

mod follower;
mod records;
mod upkeep;

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use cache_core::store::{Digest, Subscribers};
use rusqlite::{Connection, TransactionBehavior};

use self::follower::Follower;
pub(crate) use self::records::Answer;
use self::upkeep::Schedule;
use crate::config::Config;
use crate::error::{ErrorKind, Fault, Result};
use crate::file::File;
use crate::tables::changes::{self, Change};
use crate::tables::leases::{self, Grant};
use crate::tables::{self, entries, timestamp};

/// Beyond this, what is owed becomes the removal of everything.
const MAX_OWED: usize = 1024;
const MAX_LOGGED: u64 = 16_384;

pub(crate) struct Session {
    config: Config,
    file: Option<File>,
    /// Whether to empty the file when it is next opened.
    damaged: bool,
    follower: Follower,
    owed: Vec<Change>,
    /// Marks this store's leases.
    holder: i64,
    /// The leases to renew, by token.
    held: HashMap<i64, Grant>,
    /// The leases that the next write ends.
    released: Vec<Grant>,
    /// Keys read since the last write. Recording each read at once would make it a write.
    touched: HashSet<Digest>,
    wrote_at: Instant,
    schedule: Schedule,
    /// When a duty's failure was last logged.
    complained_at: Option<Instant>,
}

/// What a transaction's body works with.
struct Context<'a> {
    db: &'a Connection,
    config: &'a Config,
    held: &'a HashMap<i64, Grant>,
    holder: i64,
    now: i64,
    /// The number of the last change before the body.
    seq: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

impl Session {
    pub(crate) fn new(config: Config, subscribers: Subscribers) -> Self {
        Self {
            config,
            file: None,
            damaged: false,
            follower: Follower::new(subscribers),
            owed: Vec::new(),
            holder: fastrand::i64(..),
            held: HashMap::new(),
            released: Vec::new(),
            touched: HashSet::new(),
            wrote_at: Instant::now(),
            schedule: Schedule::new(),
            complained_at: None,
        }
    }

    /// The next transaction makes `change` before anything else.
    pub(crate) fn owe(&mut self, change: Change) {
        if self.owed.len() < MAX_OWED {
            self.owed.push(change);
        } else {
            self.owed = vec![Change::Everything];
        }
    }

    /// Opens the file and writes what is owed.
    pub(crate) fn settle(&mut self) -> Result<()> {
        self.transact(Access::Read, |_| Ok(()))
    }

    /// [`settle`](Self::settle), leaving no trace of deleted values.
    pub(crate) fn scrub(&mut self) -> Result<()> {
        self.settle()?;
        let emptied = self
            .file
            .as_ref()
            .map_or(Err(Fault::Replaced), File::empty_wal);
        emptied.inspect_err(|fault| self.recover(fault))
    }

    /// Time spent queueing behind writes that succeeded does not count towards the busy timeout.
    pub(crate) fn waiting_since(&self, asked: Instant) -> Instant {
        asked.max(self.wrote_at)
    }

    pub(crate) fn may_retry(&self, fault: &Fault, since: Instant) -> bool {
        fault.kind() == ErrorKind::Busy && since.elapsed() < self.config.busy_timeout
    }

    /// Repeats `work` while another connection is in its way, up to the busy timeout.
    pub(crate) fn patiently<T>(
        &mut self,
        asked: Instant,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let since = self.waiting_since(asked);
        loop {
            match work(self) {
                Err(fault) if self.may_retry(&fault, since) => {
                    // SQLite refuses some locks without calling the busy handler.
                    thread::sleep(Duration::from_millis(1));
                    self.poll_if_due();
                }
                outcome => return outcome,
            }
        }
    }

    fn transact<T>(
        &mut self,
        access: Access,
        body: impl FnOnce(&Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let access = if self.owed.is_empty() {
            access
        } else {
            Access::Write
        };
        // A write to a file that has lost its path would reach no other process.
        if access == Access::Write {
            self.check_path();
        }
        let outcome = self.attempt(access, body);
        if let Err(fault) = &outcome {
            self.recover(fault);
        }
        self.follower.report();
        outcome
    }

    fn attempt<T>(
        &mut self,
        access: Access,
        body: impl FnOnce(&Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                self.config.validate()?;
                let file = File::open(&self.config, self.damaged)?;
                self.damaged = false;
                closed.insert(file)
            }
        };
        let db = file.begin(match access {
            Access::Read => TransactionBehavior::Deferred,
            Access::Write => TransactionBehavior::Immediate,
        })?;
        file.verify()?;
        let mut context = Context {
            db: &db,
            config: &self.config,
            held: &self.held,
            holder: self.holder,
            now: timestamp(self.config.clock.wall()),
            seq: self.follower.catch_up(&db)?,
        };
        if access == Access::Read {
            return body(&context);
        }

        for change in &self.owed {
            change.apply(&db)?;
        }
        for &grant in &self.released {
            leases::end(&db, grant)?;
        }
        context.seq = changes::last(&db)?;
        for key in self.touched.drain() {
            entries::touch(&db, key, context.seq)?;
        }
        let output = body(&context)?;
        context.make_room()?;
        let last = changes::last(&db)?;
        db.commit()?;
        self.follower.skip_to(last);
        self.owed.clear();
        self.released.clear();
        self.wrote_at = Instant::now();
        Ok(output)
    }

    /// A lock or a full disk leaves the connection able to follow changes. The rest does not.
    fn recover(&mut self, fault: &Fault) {
        if !matches!(fault.kind(), ErrorKind::Busy | ErrorKind::Io) {
            self.damaged |= fault.kind() == ErrorKind::Damaged && self.file.is_some();
            self.disconnect();
        }
    }

    fn check_path(&mut self) {
        if (self.file.as_ref()).is_some_and(|file| !file.is_at(&self.config.path)) {
            self.log(Fault::Replaced);
            self.disconnect();
        }
    }

    fn disconnect(&mut self) {
        self.file = None;
        self.follower.lose_track();
        self.follower.report();
    }

    /// For faults that no caller will hear of.
    fn log(&self, fault: Fault) {
        tracing::error!(error = %fault.at(&self.config.path));
    }
}

impl Context<'_> {
    fn make_room(&self) -> Result<()> {
        let max_bytes = self.config.max_bytes;
        changes::trim(self.db, (max_bytes / 1024).min(MAX_LOGGED) as i64)?;
        while tables::bytes_used(self.db)? > max_bytes {
            if !entries::evict(self.db, self.now)? {
                // Only bookkeeping is left. Losing it costs loads and a flush, but is safe.
                leases::revoke_all(self.db)?;
                return changes::trim(self.db, 1);
            }
        }
        Ok(())
    }
}
