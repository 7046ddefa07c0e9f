//! Expiry while idle.
//!
//! A cache keeps one timer, set for its first entry to end. Its waker does the sweep, so there is
//! no task to lose with a runtime, and a mock clock has swept by the time `advance` returns.
//!
//! Invariant: an entry is passed to `expire_by` after it is in its table, and a sweep disarms
//! before it reads any. So every entry is seen by a sweep, or arms the next one.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use super::Engine;
use crate::clock::{Sleep, Time};
use crate::memory::Removed;
use crate::outcome::Eviction;
use crate::query::{CacheKey, CacheValue};
use crate::sync::Mutex;
use crate::sync::atomic::AtomicI64;

/// The least time between sweeps, and so how long an entry may outlast its life unseen.
const REST: Duration = Duration::from_millis(250);

pub(super) struct Sweeper {
    /// An entry that ends at this time or later is taken care of.
    covers_from: AtomicI64,
    alarm: Mutex<Alarm>,
    waker: Waker,
}

struct Alarm {
    timer: Option<Sleep>,
    /// Tells whether a timer that was set outside the lock is still wanted.
    generation: u64,
    rests_until: Time,
}

struct SweepOnWake<K, V>(Weak<Engine<K, V>>);

impl<K: CacheKey, V: CacheValue> Wake for SweepOnWake<K, V> {
    fn wake(self: Arc<Self>) {
        if let Some(engine) = self.0.upgrade() {
            engine.sweep();
        }
    }
}

impl Sweeper {
    pub(super) fn new<K: CacheKey, V: CacheValue>(engine: Weak<Engine<K, V>>) -> Self {
        Self {
            covers_from: AtomicI64::new(Time::NEVER.0),
            alarm: Mutex::new(Alarm {
                timer: None,
                generation: 0,
                rests_until: Time::DAWN,
            }),
            waker: Arc::new(SweepOnWake(engine)).into(),
        }
    }
}

impl<K: CacheKey, V: CacheValue> Engine<K, V> {
    /// Sees to it that a sweep comes soon after `end`. No lock may be held.
    #[inline]
    pub(super) fn expire_by(&self, end: Time) {
        if end.0 < self.sweeper.covers_from.load(SeqCst) {
            self.arm(end);
        }
    }

    #[cold]
    fn arm(&self, end: Time) {
        let Sweeper {
            covers_from,
            alarm,
            waker,
        } = &self.sweeper;
        let (deadline, generation) = {
            let mut alarm = alarm.lock();
            if end.0 >= covers_from.load(SeqCst) {
                return;
            }
            let none_sooner = end <= alarm.rests_until;
            covers_from.store(if none_sooner { Time::DAWN } else { end }.0, SeqCst);
            alarm.generation += 1;
            (end.max(alarm.rests_until), alarm.generation)
        };
        let Some(mut timer) = self.time.timer(deadline) else {
            return;
        };
        if timer
            .as_mut()
            .poll(&mut Context::from_waker(waker))
            .is_ready()
        {
            return self.sweep();
        }
        let mut alarm = alarm.lock();
        if alarm.generation == generation {
            let _replaced = alarm.timer.replace(timer);
            drop(alarm);
        }
    }

    fn sweep(&self) {
        let now = self.time.now();
        {
            let mut alarm = self.sweeper.alarm.lock();
            alarm.rests_until = now.plus(REST);
            self.sweeper.covers_from.store(Time::NEVER.0, SeqCst);
        }
        let shards = 0..self.memory.shards();
        let next = shards.map(|shard| self.sweep_shard(shard, now)).min();
        // A long sweep must not be followed by another from within this call.
        self.sweeper.alarm.lock().rests_until = self.time.now().plus(REST);
        self.expire_by(next.unwrap_or(Time::NEVER));
    }

    /// Returns when the shard is next due. The lock is taken block by block, to let hits through.
    fn sweep_shard(&self, shard: usize, now: Time) -> Time {
        let table = self.memory.read(shard);
        let blocks = table.deadlines().iter().enumerate();
        let due = Vec::from_iter(
            blocks
                .filter(|&(_, &end)| end <= now)
                .map(|(block, _)| block),
        );
        drop(table);
        for block in due {
            let mut removed = Removed::new();
            self.memory.write(shard, |table| {
                table.expire(block, now, |entry| removed.push((entry, Eviction::Expired)));
            });
            self.dispose(removed);
        }
        let table = self.memory.read(shard);
        table
            .deadlines()
            .iter()
            .copied()
            .min()
            .unwrap_or(Time::NEVER)
    }
}
