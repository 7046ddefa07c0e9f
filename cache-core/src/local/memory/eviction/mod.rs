//! Which entry goes: the queues of S3-FIFO (Yang et al., SOSP 2023), with admission by recency as
//! in LIRS (Jiang and Zhang, SIGMETRICS 2002).
//!
//! - A new entry waits in *probation*, and goes if nobody reads it there. So a scan cannot flush
//!   the cache.
//! - One that is read joins the *main* queue, where each of up to three reads buys another round.
//! - An evicted key is remembered as a *ghost*. If it returns, it joins the main queue only in
//!   place of an entry that has been idle for longer. So a loop keeps a fixed part of its keys,
//!   instead of evicting each just before it is needed. A heavy key has to be more recent
//!   than a light one, since it takes the room of several.
//! - Returning keys also [tune](Tuning) the policy.
//!
//! A hit takes no lock for any of this, and moves no entry.

mod ghosts;
mod ring;
#[cfg(test)]
mod tests;
mod tuning;
mod usage;

use slab::Slab;

use self::ghosts::Ghosts;
pub(super) use self::ring::Links;
use self::ring::Ring;
use self::tuning::Tuning;
pub(super) use self::usage::AtomicUsage;
use self::usage::{EvictionClock, Queue};
use super::{Entry, Slot};

/// How many of the main queue's oldest entries a returning key is compared with, at most.
const COMPARISONS: usize = 5;
/// The most that a difference in weight counts for in that comparison.
const MOST_WEIGHT_FACTOR: f64 = 16.0;

#[derive(Default)]
pub(super) struct Queues {
    clock: EvictionClock,
    probation: Ring,
    main: Ring,
    ghosts: Ghosts,
    tuning: Tuning,
}

impl Queues {
    #[inline]
    pub(super) fn size(&self) -> u64 {
        self.probation.size + self.main.size
    }

    /// Notes a read.
    #[inline]
    pub(super) fn touch(&self, usage: &AtomicUsage) {
        self.clock.touch(usage);
    }

    /// Queues a new entry. If it `replaces` another, its key counts as read.
    #[inline]
    pub(super) fn link<K, V>(
        &mut self,
        entries: &mut Slab<Entry<K, V>>,
        slot: Slot,
        replaces: Option<&AtomicUsage>,
    ) {
        let usage = match replaces {
            Some(old) => {
                self.touch(old);
                old.get()
            }
            None => {
                let entry = &entries[slot as usize];
                self.tuning.on_insertion(entry.size());
                let queue = self.queue_for(entry.hash, entry.size(), entries);
                self.clock.new_usage(queue)
            }
        };
        entries[slot as usize].usage.set(usage);
        self.ring(usage.queue()).push(entries, slot);
    }

    #[inline]
    pub(super) fn unlink<K, V>(&mut self, entries: &mut Slab<Entry<K, V>>, slot: Slot) {
        let queue = entries[slot as usize].usage.get().queue();
        self.ring(queue).unlink(entries, slot);
    }

    /// The entry that should go to make room for `incoming` more. It is still linked.
    #[inline]
    pub(super) fn victim<K, V>(
        &mut self,
        entries: &mut Slab<Entry<K, V>>,
        incoming: u64,
    ) -> Option<Slot> {
        let (main_share, len) = (self.main_share(incoming), entries.len());
        loop {
            let probation = (self.probation.oldest).filter(|_| self.main.size <= main_share);
            let slot = probation.or(self.main.oldest)?;
            let entry = &mut entries[slot as usize];
            let usage = entry.usage.get();
            if !usage.has_reads() {
                if usage.queue() == Queue::Main {
                    self.tuning.on_eviction_from_main(len);
                }
                self.ghosts.remember(entry.hash, usage, len);
                self.clock.count_eviction(entry.size(), self.size());
                return Some(slot);
            } else if usage.queue() == Queue::Main {
                entry.usage.set(usage.with_one_read_less());
                self.main.rotate(entry.links);
            } else {
                entry.usage.set(usage.promoted());
                self.probation.unlink(entries, slot);
                self.main.push(entries, slot);
            }
        }
    }

    #[inline]
    fn queue_for<K, V>(&mut self, hash: u32, size: u64, entries: &mut Slab<Entry<K, V>>) -> Queue {
        let is_admitted = self.ghosts.recall(hash).is_some_and(|ghost| {
            let idle = self.clock.idle_time(ghost);
            let is_admitted = self.find_idler(entries, idle, size);
            (self.tuning).on_return(ghost.queue(), idle, is_admitted, entries.len());
            is_admitted
        });
        // The gap that a heavy victim leaves is no spare room: the next promotion takes it back.
        let wanted = (self.main.size + size).saturating_add(2 * self.tuning.heaviest);
        match is_admitted || wanted <= self.main_share(size) {
            true => Queue::Main,
            false => Queue::Probation,
        }
    }

    /// Looks for an entry that should give way to a key of `size` that has been `idle`, and leaves
    /// it as the main queue's next victim.
    fn find_idler<K, V>(&mut self, entries: &mut Slab<Entry<K, V>>, idle: f64, size: u64) -> bool {
        for _ in 0..COMPARISONS {
            let Some(slot) = self.main.oldest else {
                return true;
            };
            let entry = &mut entries[slot as usize];
            let usage = entry.usage.get();
            let entry_idle = self.clock.idle_time(usage);
            self.tuning.on_comparison(entry_idle > idle);
            let factor = weight_factor(size, entry.size());
            if entry_idle > (idle + self.tuning.margin) * factor {
                if !usage.has_reads() || self.tuning.has_shifted() {
                    entry.usage.set(usage.promoted());
                    return true;
                }
                entry.usage.set(usage.with_one_read_less());
            }
            self.main.rotate(entry.links);
            if !usage.has_reads() {
                break;
            }
        }
        false
    }

    /// The size that the main queue may have. Counting the `incoming` entry keeps a heavy one from
    /// evicting in the main queue while probation could make its room.
    #[inline]
    fn main_share(&self, incoming: u64) -> u64 {
        self.tuning.main_share(self.size().saturating_add(incoming))
    }

    #[inline]
    fn ring(&mut self, queue: Queue) -> &mut Ring {
        match queue {
            Queue::Probation => &mut self.probation,
            Queue::Main => &mut self.main,
        }
    }
}

/// How many times more recent a key of `size` must be than an entry of the size `other`. It is less
/// than their ratio, since a heavy value often costs more to load too.
fn weight_factor(size: u64, other: u64) -> f64 {
    let root = (size as f64 / other as f64).sqrt();
    (root * root.sqrt()).clamp(1.0 / MOST_WEIGHT_FACTOR, MOST_WEIGHT_FACTOR)
}
