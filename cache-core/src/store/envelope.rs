//! The bytes of a record, format version 1.
//!
//! | Bytes | Content |
//! |---|---|
//! | 1 | the version |
//! | 3 × 8 | when the value was born and fetched, and when its TTL ends |
//! | 4 × 8 | the windows: while revalidating, on error, kept, retention |
//! | the rest | the value as CBOR, or nothing for one that may not leave memory |
//!
//! Numbers are big-endian `i64` nanoseconds, times since the Unix epoch. `i64::MAX` is "never".

use std::time::SystemTime;

use super::{Digest, Record, Tier};
use crate::clock::{Span, Time, TimeSource};
use crate::error::StoreError;
use crate::life::{Life, Windows};
use crate::tags::Tags;

const VERSION: u8 = 1;
const FIELDS: usize = 7;

/// Wall time less a cache's own time, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct WallOffset(i64);

impl WallOffset {
    /// Also gives the time that it was read at.
    pub(crate) fn read(time: &TimeSource) -> (Self, Time) {
        let now = time.now();
        (
            Self(unix_nanos(time.clock().wall()).saturating_sub(now.0)),
            now,
        )
    }

    fn to_wall(self, time: Time) -> i64 {
        if time == Time::NEVER {
            i64::MAX
        } else {
            time.0.saturating_add(self.0)
        }
    }

    fn to_local(self, wall: i64) -> Time {
        if wall == i64::MAX {
            Time::NEVER
        } else {
            Time(wall.saturating_sub(self.0))
        }
    }
}

fn unix_nanos(time: SystemTime) -> i64 {
    Span::from(
        time.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default(),
    )
    .0
}

pub(crate) enum Unsealed<V> {
    Value(V, Life),
    /// Stands for a value that is in some process's memory only.
    Placeholder,
    Undecodable,
}

impl<K, V> Tier<K, V> {
    /// `None` if the life is over.
    pub(crate) fn seal(
        &self,
        value: Option<&V>,
        life: &Life,
        tags: &Tags,
        time: &TimeSource,
    ) -> Result<Option<Record>, StoreError> {
        let (offset, now) = WallOffset::read(time);
        if life.end() <= now {
            return Ok(None);
        }
        let Windows {
            while_revalidating,
            on_error,
            kept,
            retention,
        } = life.windows;
        let times = [life.born, life.fetched, life.fresh_until].map(|time| offset.to_wall(time));
        let spans = [while_revalidating, on_error, kept, retention].map(|span| span.0);
        let mut bytes = vec![VERSION];
        bytes.extend(times.into_iter().chain(spans).flat_map(i64::to_be_bytes));
        if let Some(value) = value {
            (self.codec.encode)(value, &mut bytes)?;
        }
        let record = Record::new(fastrand::u64(..), bytes, Digest::of_tags(tags).collect());
        Ok(Some(record.with_expiry(life.end().since(now))))
    }

    pub(crate) fn unseal(&self, record: &Record, offset: WallOffset, now: Time) -> Unsealed<V> {
        let Some((mut life, value)) = split(record.bytes(), offset, now) else {
            return Unsealed::Undecodable;
        };
        if value.is_empty() {
            return Unsealed::Placeholder;
        }
        if let Some(time) = record.marked_stale() {
            life.mark_stale(offset.to_local(unix_nanos(time)).min(now));
        }
        (self.codec.decode)(value)
            .map_or(Unsealed::Undecodable, |value| Unsealed::Value(value, life))
    }
}

fn split(bytes: &[u8], offset: WallOffset, now: Time) -> Option<(Life, &[u8])> {
    let (header, value) = bytes
        .strip_prefix(&[VERSION])?
        .split_at_checked(FIELDS * 8)?;
    let fields = <[[u8; 8]; FIELDS]>::try_from(header.as_chunks().0).ok()?;
    let [born, fetched, fresh_until, spans @ ..] = fields.map(i64::from_be_bytes);
    if spans.iter().any(|&span| span < 0) {
        return None;
    }
    let [while_revalidating, on_error, kept, retention] = spans.map(Span);
    // A writer whose clock is ahead must not give the value a longer life from now than it had.
    let ahead = offset.to_local(born).since(now);
    let offset = WallOffset(offset.0.saturating_add(Span::from(ahead).0));
    let life = Life {
        born: offset.to_local(born).min(now),
        fetched: offset.to_local(fetched).min(now),
        fresh_until: offset.to_local(fresh_until),
        windows: Windows {
            while_revalidating,
            on_error,
            kept,
            retention,
        },
    };
    Some((life, value))
}
