//! A memory of evicted keys, in four bytes each.

use super::usage::Usage;

const GHOSTS_PER_ENTRY: usize = 3;
const WAYS: usize = 8;
const VACANT: u16 = 0;

/// Fingerprints in small buckets. A newcomer to a full bucket displaces one at random, so a few
/// ghosts last long enough to show a long loop. With any fixed order, keys that return in a fixed
/// order could displace each other for ever.
pub(super) struct Ghosts {
    buckets: Vec<Bucket>,
    random: fastrand::Rng,
}

#[derive(Clone, Default)]
struct Bucket {
    fingerprints: [u16; WAYS],
    usages: [Usage; WAYS],
}

impl Bucket {
    #[inline]
    fn way_of(&self, fingerprint: u16) -> Option<usize> {
        // A branch for each way would often be mispredicted.
        let bit = |way: usize| u8::from(self.fingerprints[way] == fingerprint) << way;
        let ways = (0..WAYS).fold(0, |ways, way| ways | bit(way));
        (ways != 0).then(|| ways.trailing_zeros() as usize)
    }
}

impl Default for Ghosts {
    fn default() -> Self {
        Self {
            buckets: Vec::new(),
            random: fastrand::Rng::with_seed(0),
        }
    }
}

impl Ghosts {
    #[inline]
    pub(super) fn remember(&mut self, hash: u32, usage: Usage, entries: usize) {
        let wanted = entries * GHOSTS_PER_ENTRY;
        if self.buckets.len() * WAYS * 2 <= wanted {
            self.buckets = vec![Bucket::default(); wanted.div_ceil(WAYS)];
        }
        let (bucket, fingerprint) = self.position(hash);
        let bucket = &mut self.buckets[bucket];
        let way = bucket.way_of(VACANT);
        let way = way.unwrap_or_else(|| self.random.u64(..) as usize % WAYS);
        (bucket.fingerprints[way], bucket.usages[way]) = (fingerprint, usage);
    }

    /// The usage with which `hash` was evicted. It is then forgotten.
    #[inline]
    pub(super) fn recall(&mut self, hash: u32) -> Option<Usage> {
        let (bucket, fingerprint) = self.position(hash);
        let bucket = self.buckets.get_mut(bucket)?;
        let way = bucket.way_of(fingerprint)?;
        bucket.fingerprints[way] = VACANT;
        Some(bucket.usages[way])
    }

    #[inline]
    fn position(&self, hash: u32) -> (usize, u16) {
        // Under some seeds, the hashes of consecutive numbers agree in their high bits.
        let mixed = u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = ((mixed >> 32) * self.buckets.len() as u64) >> 32;
        (bucket as usize, ((mixed >> 16) as u16).max(VACANT + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recent_keys_are_recalled_once_and_few_others() {
        let mut ghosts = Ghosts::default();
        (1..=200).for_each(|hash| ghosts.remember(hash, Usage::default(), 1000));
        assert!(ghosts.recall(0).is_none(), "a vacancy is no key");
        let mut recalled =
            |hashes: std::ops::Range<u32>| hashes.filter_map(|hash| ghosts.recall(hash)).count();
        assert!(recalled(1000..2000) < 5);
        assert_eq!(recalled(1..201), 200);
        assert_eq!(recalled(1..201), 0);
    }
}
