//! The right to load a key, one row for each load.
//!
//! Invariants:
//! - A commit needs its row, so deleting the row revokes the load.
//! - A row holds others back only while it is renewed and `held_until` has not come. After that it
//!   stays, and can still commit, until another load of the key does.

use std::time::{Duration, SystemTime};

use cache_core::store::{Acquire, Digest};
use rusqlite::Connection;

use super::{execute, nanos, pack, timestamp};
use crate::error::Result;

/// How long a row outlasts its last renewal's timeout.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    pub(crate) key: Digest,
    token: i64,
    /// The last change before the load.
    pub(crate) since: i64,
}

/// A lease that holds others back.
pub(crate) struct Standing {
    pub(crate) token: i64,
    pub(crate) holder: i64,
}

impl Grant {
    pub(crate) fn token(self) -> i64 {
        self.token
    }
}

pub(crate) fn standing(db: &Connection, key: Digest, now: i64) -> Result<Vec<Standing>> {
    // `abs`, so that a dead process's lease does not last longer when the clock is set back.
    let mut statement = db.prepare_cached(
        "SELECT token, holder FROM leases
         WHERE key = ? AND held_until > ? AND abs(? - renewed_at) < timeout",
    )?;
    let rows = statement.query_map((key.as_bytes(), now, real_time()), |row| {
        let (token, holder) = row.try_into()?;
        Ok(Standing { token, holder })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub(crate) fn grant(
    db: &Connection,
    request: &Acquire,
    holder: i64,
    timeout: Duration,
    now: i64,
    since: i64,
) -> Result<Grant> {
    let (key, token, tags) = (request.key(), fastrand::i64(..), pack(request.tags()));
    let held_until = now.saturating_add(nanos(request.hold_for()));
    // Or a load that kills its process would leave a row at every run.
    let sql = "DELETE FROM leases WHERE key = ? AND abs(? - renewed_at) > timeout + ?";
    execute(db, sql, (key.as_bytes(), real_time(), nanos(GRACE)))?;
    execute(
        db,
        "INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            key.as_bytes(),
            token,
            holder,
            tags,
            held_until,
            real_time(),
            nanos(timeout),
        ),
    )?;
    Ok(Grant { key, token, since })
}

pub(crate) fn renew(db: &Connection, grant: Grant) -> Result<()> {
    let sql = "UPDATE leases SET renewed_at = ? WHERE key = ? AND token = ?";
    execute(db, sql, (real_time(), grant.key.as_bytes(), grant.token)).map(drop)
}

/// `false` if the lease had been revoked.
pub(crate) fn end(db: &Connection, grant: Grant) -> Result<bool> {
    let sql = "DELETE FROM leases WHERE key = ? AND token = ?";
    Ok(execute(db, sql, (grant.key.as_bytes(), grant.token))? > 0)
}

pub(crate) fn revoke(db: &Connection, key: Digest) -> Result<()> {
    execute(db, "DELETE FROM leases WHERE key = ?", [key.as_bytes()]).map(drop)
}

/// Nobody should wait for a load that cannot commit. Only loads in flight have rows to scan.
pub(crate) fn revoke_tagged(db: &Connection, tag: Digest) -> Result<()> {
    execute(
        db,
        "DELETE FROM leases WHERE instr(tags, ?)",
        [tag.as_bytes()],
    )
    .map(drop)
}

pub(crate) fn revoke_all(db: &Connection) -> Result<()> {
    execute(db, "DELETE FROM leases", []).map(drop)
}

pub(crate) fn remove_abandoned(db: &Connection) -> Result<()> {
    let sql = "DELETE FROM leases WHERE abs(? - renewed_at) > timeout + ?";
    execute(db, sql, (real_time(), nanos(GRACE))).map(drop)
}

/// Whether a process is alive does not depend on a mock clock.
fn real_time() -> i64 {
    timestamp(SystemTime::now())
}
