//! From an item to its fingerprint and its two buckets.
//!
//! A later table refines the base table: it splits each bucket into a power of two of buckets, and
//! appends bits to each fingerprint. Shifting those bits away again gives the item's spot in any
//! earlier table, so items that one table cannot tell apart are alike in all earlier ones. That is
//! what makes it safe to delete from the newest table that matches, and to compact.

use crate::hash::range::scale;
use crate::hash::{ItemHash, mix};

/// Where an item belongs in one table.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub(crate) buckets: [u64; 2],
    /// Never 0.
    pub(crate) fingerprint: u64,
}

/// What all tables with the same base have in common for an item.
#[derive(Clone, Copy, Default)]
pub(crate) struct Address {
    pub(crate) hash: ItemHash,
    base_bucket: u64,
    base_fingerprint: u64,
    link: Link,
}

impl Address {
    #[inline(always)]
    fn base_spot(&self) -> Spot {
        Spot {
            buckets: [self.base_bucket, self.link.base_partner],
            fingerprint: self.base_fingerprint,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Link {
    base_partner: u64,
    /// Its top bits flip the low bits of a refined bucket.
    twist: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Pairing {
    /// Even, so that no bucket is its own partner.
    pub(crate) base_buckets: u64,
    pub(crate) base_width: u8,
    pub(crate) doublings: u8,
    pub(crate) extra_width: u8,
}

impl Pairing {
    /// The base for `entries` at no more than `load` of the slots.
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

    /// The chance that a new item meets one of `entries` with its own spot.
    pub(crate) fn error_rate(&self, entries: u64) -> f64 {
        2.0 * entries as f64 / (self.buckets() as f64 * self.fingerprints() as f64)
    }

    /// Whether an item can have this fingerprint. Only altered data has others.
    pub(crate) fn is_fingerprint(&self, value: u64) -> bool {
        (1..1 << self.base_width).contains(&(value >> self.extra_width))
    }

    #[inline(always)]
    fn fingerprints(&self) -> u64 {
        ((1 << self.base_width) - 1) << self.extra_width
    }

    #[inline(always)]
    pub(crate) fn address(&self, hash: ItemHash) -> Address {
        let base_fingerprint = scale(hash.high, (1 << self.base_width) - 1) + 1;
        let base_bucket = scale(hash.low, self.base_buckets);
        Address {
            hash,
            base_bucket,
            base_fingerprint,
            link: self.link(base_bucket, base_fingerprint),
        }
    }

    #[inline(always)]
    pub(crate) fn spot(&self, address: &Address) -> Spot {
        if self.doublings | self.extra_width == 0 {
            return address.base_spot();
        }
        let first = scale(address.hash.low, self.buckets());
        Spot {
            buckets: [first, self.refined_partner(first, address.link)],
            fingerprint: scale(address.hash.high, self.fingerprints()) + (1 << self.extra_width),
        }
    }

    #[inline(always)]
    pub(crate) fn partner(&self, bucket: u64, fingerprint: u64) -> u64 {
        let link = self.link(bucket >> self.doublings, fingerprint >> self.extra_width);
        self.refined_partner(bucket, link)
    }

    /// The spot here of an entry of a later table.
    pub(crate) fn coarsened(&self, later: &Self, bucket: u64, fingerprint: u64) -> Spot {
        let bucket = bucket >> (later.doublings - self.doublings);
        let fingerprint = fingerprint >> (later.extra_width - self.extra_width);
        Spot { buckets: [bucket, self.partner(bucket, fingerprint)], fingerprint }
    }

    /// Partners add up to an odd number modulo the base, which need be no power of two.
    #[inline(always)]
    fn link(&self, base_bucket: u64, base_fingerprint: u64) -> Link {
        let word = mix(base_fingerprint);
        let difference = (scale(word, self.base_buckets) | 1).wrapping_sub(base_bucket);
        Link {
            base_partner: difference.min(difference.wrapping_add(self.base_buckets)),
            twist: word.swap_bytes(),
        }
    }

    #[inline(always)]
    fn refined_partner(&self, bucket: u64, link: Link) -> u64 {
        let flipped = bucket ^ (link.twist >> 1) >> (63 - self.doublings);
        link.base_partner << self.doublings | flipped & ((1 << self.doublings) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partners_are_mutual_and_later_tables_refine_earlier_ones() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..50_000 {
            let early = Pairing {
                base_buckets: 2 * random.u64(1..1000),
                base_width: random.u8(8..20),
                doublings: random.u8(..10),
                extra_width: random.u8(..10),
            };
            let later = Pairing {
                doublings: early.doublings + random.u8(..10),
                extra_width: early.extra_width + random.u8(..10),
                ..early
            };
            let address = early.address(ItemHash { low: random.u64(..), high: random.u64(..) });
            let (coarse, Spot { buckets: [a, b], fingerprint }) =
                (early.spot(&address), later.spot(&address));
            assert!(a != b && a.max(b) < later.buckets() && later.is_fingerprint(fingerprint));
            assert_eq!([later.partner(b, fingerprint), later.partner(a, fingerprint)], [a, b]);
            let coarsened = early.coarsened(&later, a, fingerprint);
            assert_eq!(
                (coarsened.buckets, coarsened.fingerprint),
                (coarse.buckets, coarse.fingerprint)
            );
            assert_eq!(early.coarsened(&later, b, fingerprint).buckets[0], coarse.buckets[1]);
        }
    }
}
