//! Item hashes. They decide stored bytes, so every function and constant here is part of a format.

pub(crate) mod murmur;
pub(crate) mod range;
pub(crate) mod sip;

/// An item's 128-bit XXH3 hash. Native layouts hash an item once, and derive all else from this.
#[derive(Clone, Copy, Default)]
pub(crate) struct ItemHash {
    pub(crate) low: u64,
    pub(crate) high: u64,
}

impl ItemHash {
    #[inline(always)]
    pub(crate) fn of(item: &[u8], seed: u64) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128_with_seed(item, seed);
        Self { low: hash as u64, high: (hash >> 64) as u64 }
    }

    /// The `index`th 64-bit word: the two halves, and then double hashing of them, mixed.
    #[inline(always)]
    pub(crate) fn word(self, index: u32) -> u64 {
        match index {
            0 => self.low,
            1 => self.high,
            _ => mix(self.low.wrapping_add((self.high | 1).wrapping_mul(u64::from(index)))),
        }
    }
}

/// A bijection in which every input bit reaches every output bit: SplitMix64's finaliser.
#[inline(always)]
pub(crate) fn mix(mut word: u64) -> u64 {
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xxh3_has_its_published_answer() {
        let hash = ItemHash::of(b"", 0);
        assert_eq!((hash.high, hash.low), (0x99aa_06d3_0147_98d8, 0x6001_c324_468d_497f));
    }
}
