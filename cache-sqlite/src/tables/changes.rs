//! The latest changes, for other processes' memories and for loads in flight.
//!
//! Invariants:
//! - Numbers are consecutive, and the last row is never trimmed. They start at random, so a
//!   position in another file, or in this one before it was emptied, is not found.
//! - A change is logged whether or not it selected a row: memory may hold what the file has evicted.
//! - No change to a tag after `horizon` has been trimmed.

use std::time::SystemTime;

use cache_core::store::Digest;
use rusqlite::{Connection, Row};

use super::{entries, execute, leases, time_of, timestamp, value};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Key(Digest),
    Invalidated(Digest),
    MarkedStale(Digest, SystemTime),
    Everything,
}

impl Change {
    /// Carries the change out and logs it.
    pub(crate) fn apply(self, db: &Connection) -> Result<()> {
        let (kind, digest, time) = match self {
            Self::Key(key) => {
                entries::remove(db, key)?;
                leases::revoke(db, key)?;
                (0, key, None)
            }
            Self::Invalidated(tag) => {
                entries::remove_tagged(db, tag)?;
                leases::revoke_tagged(db, tag)?;
                (1, tag, None)
            }
            Self::MarkedStale(tag, time) => {
                entries::mark_stale(db, tag, timestamp(time))?;
                leases::revoke_tagged(db, tag)?;
                (2, tag, Some(timestamp(time)))
            }
            Self::Everything => {
                entries::remove_all(db)?;
                leases::revoke_all(db)?;
                (3, Digest::from_bytes([0; 32]), None)
            }
        };
        let sql = "INSERT INTO changes (kind, digest, time) VALUES (?, ?, ?)";
        execute(db, sql, (kind, digest.as_bytes(), time)).map(drop)
    }

    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        let digest = Digest::from_bytes(row.get("digest")?);
        Ok(match row.get("kind")? {
            0 => Self::Key(digest),
            1 => Self::Invalidated(digest),
            2 => Self::MarkedStale(digest, time_of(row.get("time")?)),
            _ => Self::Everything,
        })
    }
}

pub(super) fn start(db: &Connection) -> Result<()> {
    let seq = fastrand::i64(0..1 << 46);
    execute(
        db,
        "INSERT INTO changes VALUES (?, 3, zeroblob(32), NULL)",
        [seq],
    )?;
    execute(db, "INSERT INTO horizon VALUES (?)", [seq]).map(drop)
}

pub(crate) fn last(db: &Connection) -> Result<i64> {
    value(db, "SELECT max(seq) FROM changes", [])
}

/// The changes after `seen`, up to `last`. If any is missing, everything has changed.
pub(crate) fn between(db: &Connection, seen: i64, last: i64) -> Result<Vec<Change>> {
    let mut statement = db.prepare_cached("SELECT * FROM changes WHERE seq > ? ORDER BY seq")?;
    let changes = statement.query_map([seen], Change::from_row)?;
    let changes = changes.collect::<Result<Vec<_>, _>>()?;
    let complete = last.checked_sub(seen) == Some(changes.len() as i64);
    Ok(if complete {
        changes
    } else {
        vec![Change::Everything]
    })
}

/// Whether one of `tags` was selected after `seq`, or may have been.
pub(crate) fn selected_since(db: &Connection, tags: &[Digest], seq: i64) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM changes WHERE kind > 0 AND digest = ? AND seq > ?)";
    for tag in tags {
        if value(db, sql, (tag.as_bytes(), seq))? {
            return Ok(true);
        }
    }
    value(db, "SELECT seq > ? FROM horizon", [seq])
}

/// Keeps the last `keep` changes, which is at least one.
pub(crate) fn trim(db: &Connection, keep: i64) -> Result<()> {
    let cut = last(db)?.saturating_sub(keep);
    let sql = "SELECT max(seq) FROM changes NOT INDEXED WHERE seq <= ? AND kind > 0";
    if let Some(seq) = value::<Option<i64>>(db, sql, [cut])? {
        execute(db, "UPDATE horizon SET seq = ?", [seq])?;
    }
    execute(db, "DELETE FROM changes WHERE seq <= ?", [cut]).map(drop)
}
