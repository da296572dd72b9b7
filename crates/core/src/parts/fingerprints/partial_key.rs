//! Partial-key cuckoo hashing: an item's fingerprint and its two candidate buckets. Either bucket
//! follows from the other and the fingerprint alone, so an entry can move without its item. All of
//! it is part of format version 1.
//!
//! The first table is the base. A later table splits each base bucket into a power of two of
//! buckets, and appends bits to each fingerprint. Shifting those bits away gives the item's buckets
//! and fingerprint in any earlier table, so items that collide in one table collide in all earlier
//! ones. That makes it safe to delete from the newest table that matches, and to compact.

use crate::hash::range::reduce;
use crate::hash::{ItemHash, mix};

/// An item's two candidate buckets in one table, and its fingerprint there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Candidates {
    pub(crate) buckets: [u64; 2],
    /// Never 0.
    pub(crate) fingerprint: u64,
}

impl Candidates {
    /// The key of an entry that is kept outside the slots: the lower bucket, and the fingerprint.
    #[inline(always)]
    pub(crate) fn key(&self) -> (u64, u64) {
        (self.buckets[0].min(self.buckets[1]), self.fingerprint)
    }
}

/// An item's hash, and its candidates in the base table, from which those in later tables follow.
#[derive(Clone, Copy, Default)]
pub(crate) struct BaseHash {
    pub(crate) hash: ItemHash,
    base_bucket: u64,
    base_fingerprint: u64,
    base_alternate: BaseAlternate,
}

impl BaseHash {
    #[inline(always)]
    pub(crate) fn base_candidates(&self) -> Candidates {
        Candidates {
            buckets: [self.base_bucket, self.base_alternate.bucket],
            fingerprint: self.base_fingerprint,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct BaseAlternate {
    bucket: u64,
    /// In a later table, its top bits are XORed into the bits that splitting added to the bucket.
    flip_bits: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct PartialKey {
    /// Even, so that no bucket is its own alternate.
    pub(crate) base_buckets: u64,
    /// The bits of a fingerprint in the base table.
    pub(crate) base_width: u8,
    /// This table has `base_buckets << doublings` buckets.
    pub(crate) doublings: u8,
    /// The bits that this table appends to a fingerprint.
    pub(crate) extra_width: u8,
}

impl PartialKey {
    /// The number of base buckets that holds `entries` with at most `load` of the slots in use.
    pub(crate) fn base_buckets_for(entries: u64, bucket_size: u8, load: f64) -> u64 {
        ((entries as f64 / load / f64::from(bucket_size)).ceil() as u64).next_multiple_of(2)
    }

    #[inline(always)]
    pub(crate) fn buckets(&self) -> u64 {
        self.base_buckets << self.doublings
    }

    pub(crate) fn width(&self) -> u8 {
        self.base_width + self.extra_width
    }

    /// The false positive rate with `entries`: the chance that one has a new item's fingerprint in
    /// either of its buckets.
    pub(crate) fn error_rate(&self, entries: u64) -> f64 {
        2.0 * entries as f64 / (self.buckets() as f64 * self.fingerprints() as f64)
    }

    /// Can an item have this fingerprint? Only corrupt data has others.
    pub(crate) fn is_fingerprint(&self, value: u64) -> bool {
        (1..1 << self.base_width).contains(&(value >> self.extra_width))
    }

    #[inline(always)]
    fn fingerprints(&self) -> u64 {
        ((1 << self.base_width) - 1) << self.extra_width
    }

    #[inline(always)]
    pub(crate) fn base_hash(&self, hash: ItemHash) -> BaseHash {
        let base_fingerprint = reduce(hash.high, (1 << self.base_width) - 1) + 1;
        let base_bucket = reduce(hash.low, self.base_buckets);
        BaseHash {
            hash,
            base_bucket,
            base_fingerprint,
            base_alternate: self.base_alternate(base_bucket, base_fingerprint),
        }
    }

    #[inline(always)]
    pub(crate) fn candidates(&self, base: &BaseHash) -> Candidates {
        if self.doublings | self.extra_width == 0 {
            return base.base_candidates();
        }
        let first = reduce(base.hash.low, self.buckets());
        Candidates {
            buckets: [first, self.refined_alternate(first, base.base_alternate)],
            fingerprint: reduce(base.hash.high, self.fingerprints()) + (1 << self.extra_width),
        }
    }

    #[inline(always)]
    pub(crate) fn alternate(&self, bucket: u64, fingerprint: u64) -> u64 {
        let base_alternate =
            self.base_alternate(bucket >> self.doublings, fingerprint >> self.extra_width);
        self.refined_alternate(bucket, base_alternate)
    }

    /// The candidates in this table for an entry of a later table.
    pub(crate) fn coarsened(&self, later: &Self, bucket: u64, fingerprint: u64) -> Candidates {
        let bucket = bucket >> (later.doublings - self.doublings);
        let fingerprint = fingerprint >> (later.extra_width - self.extra_width);
        Candidates { buckets: [bucket, self.alternate(bucket, fingerprint)], fingerprint }
    }

    /// The two buckets add up to an odd hash of the fingerprint, modulo the number of buckets.
    /// Unlike the usual XOR, that works for a table of any even size.
    #[inline(always)]
    fn base_alternate(&self, base_bucket: u64, base_fingerprint: u64) -> BaseAlternate {
        let word = mix(base_fingerprint);
        let difference = (reduce(word, self.base_buckets) | 1).wrapping_sub(base_bucket);
        BaseAlternate {
            bucket: difference.min(difference.wrapping_add(self.base_buckets)),
            flip_bits: word.swap_bytes(),
        }
    }

    #[inline(always)]
    fn refined_alternate(&self, bucket: u64, base_alternate: BaseAlternate) -> u64 {
        let flipped = bucket ^ (base_alternate.flip_bits >> 1) >> (63 - self.doublings);
        base_alternate.bucket << self.doublings | flipped & ((1 << self.doublings) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternates_are_mutual_and_later_tables_refine_earlier_ones() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..50_000 {
            let early = PartialKey {
                base_buckets: 2 * random.u64(1..1000),
                base_width: random.u8(8..20),
                doublings: random.u8(..10),
                extra_width: random.u8(..10),
            };
            let later = PartialKey {
                doublings: early.doublings + random.u8(..10),
                extra_width: early.extra_width + random.u8(..10),
                ..early
            };
            let base = early.base_hash(ItemHash { low: random.u64(..), high: random.u64(..) });
            let coarse = early.candidates(&base);
            let Candidates { buckets: [a, b], fingerprint } = later.candidates(&base);
            assert!(a != b && a.max(b) < later.buckets() && later.is_fingerprint(fingerprint));
            assert_eq!([later.alternate(b, fingerprint), later.alternate(a, fingerprint)], [a, b]);
            let coarsened = early.coarsened(&later, a, fingerprint);
            assert_eq!(
                (coarsened.buckets, coarsened.fingerprint),
                (coarse.buckets, coarse.fingerprint)
            );
            assert_eq!(early.coarsened(&later, b, fingerprint).buckets[0], coarse.buckets[1]);
        }
    }
}
