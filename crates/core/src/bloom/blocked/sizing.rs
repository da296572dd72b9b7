//! The shape of a native layer, from an exact model of a blocked filter's false positive rate.
//!
//! The classic formula assumes that bits fill evenly, which blocks do not. Replicas size their own
//! layers, so every step and constant here is part of format version 1.

use std::f64::consts::LN_2;

use bincode::{Decode, Encode};

use crate::base::array::count_ones;
use crate::base::math::{exp, ln, ln_1p, power};
use crate::cpu::{BLOCK_PROBES_MAX, Block};
use crate::parts::growth::distinct_items;

const BLOCK_BYTES: u64 = size_of::<Block>() as u64;
const BLOCK_BITS: f64 = (8 * BLOCK_BYTES) as f64;

/// A layer gets one part for each 7.25 bits of `log2(1 / rate)`. Blocks fill unevenly, which costs
/// 4% more memory than a classic filter at this point and rises fast beyond it. Each further part
/// costs a cache miss for each item.
const RATE_BITS_PER_PART: f64 = 7.25;

/// More parts than the lowest rate needs.
pub(super) const PARTS_MAX: u16 = 256;

/// An item's bits in a block come from 32 bits of its hash, so two items may share them all. This
/// is that chance, 2^-32, times 4 as an allowance for patterns that nearly coincide.
const SAME_PATTERN: f64 = 4.0 / (1u64 << 32) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(in crate::bloom) struct Shape {
    /// An item has one block in each part.
    pub(in crate::bloom) parts: u16,
    pub(super) blocks_per_part: u64,
    /// An item's bits in each of its blocks.
    pub(in crate::bloom) probes: u8,
    /// The error rate when the layer holds its capacity.
    pub(super) rate: f64,
}

impl Shape {
    /// The smallest shape that keeps `rate` at `capacity` items.
    pub(in crate::bloom) fn fit(capacity: u64, rate: f64) -> Self {
        let rate_bits = -ln(rate) / LN_2;
        let parts = (rate_bits / RATE_BITS_PER_PART).ceil();
        // The classic optimum is `rate_bits` probes in all. Fuller blocks favour slightly fewer.
        let probes = (0.96 * rate_bits / parts).round().max(1.0);
        let draws = distinct_items(capacity as f64, rate, parts * probes);
        let classic_blocks = capacity as f64 * rate_bits / LN_2 / BLOCK_BITS / parts;
        let shape = |parts: u16, blocks_per_part, probes| {
            let mut shape = Self { parts, blocks_per_part, probes, rate: 0.0 };
            shape.rate = shape.rate_after(draws);
            shape
        };
        let keeps_rate = |shape: &Self| shape.rate * shape.variance_margin() <= rate;

        // A few items fit one block for each part, and then need fewer parts.
        if classic_blocks < 1.0
            && let Some(few) =
                (1..=parts as u16).map(|parts| shape(parts, 1, BLOCK_PROBES_MAX)).find(keeps_rate)
        {
            return few;
        }
        least_from(classic_blocks.ceil() as u64, |blocks| {
            Some(shape(parts as u16, blocks, probes as u8)).filter(keeps_rate)
        })
    }

    pub(in crate::bloom) fn bytes(&self) -> u64 {
        self.blocks_per_part.saturating_mul(u64::from(self.parts) * BLOCK_BYTES)
    }

    /// How many bits an item sets: the `k` of the literature.
    pub(super) fn hashes(&self) -> u64 {
        u64::from(self.parts) * u64::from(self.probes)
    }

    /// The expected error rate when the layer has counted `count` items.
    pub(super) fn rate_at(&self, count: u64) -> f64 {
        let rough = self.rate_after(count as f64);
        self.rate_after(distinct_items(count as f64, rough, self.hashes() as f64))
    }

    /// The chance that one item sets a given bit.
    pub(super) fn touch_chance(&self) -> f64 {
        (1.0 - power(1.0 - 1.0 / BLOCK_BITS, self.probes.into())) / self.blocks_per_part as f64
    }

    /// The false positive rate of a layer with exactly these bits.
    pub(super) fn rate_of(&self, bits: &[u8]) -> f64 {
        let block_rate = |block| power(count_ones(block) as f64 / BLOCK_BITS, self.probes.into());
        let parts = bits.chunks((self.blocks_per_part * BLOCK_BYTES) as usize);
        let sums = parts.map(|part| part.chunks(BLOCK_BYTES as usize).map(block_rate).sum::<f64>());
        sums.map(|sum| sum / self.blocks_per_part as f64).product()
    }

    /// The expected error rate after `draws` distinct items.
    fn rate_after(&self, draws: f64) -> f64 {
        power(part_rate(draws, self.blocks_per_part, self.probes), self.parts.into())
    }

    /// The model gives the mean rate over all sets of items. One layer's rate strays from it, the
    /// more the fewer blocks and the more probes it has. This factor covers about three standard
    /// deviations: `1 / sqrt(blocks)` at 7 probes.
    fn variance_margin(&self) -> f64 {
        let spread = power(f64::from(self.probes) / 7.0, 2);
        1.0 + spread * (f64::from(self.parts) / self.blocks_per_part as f64).sqrt()
    }
}

/// The chance that a new item finds all its bits set in one part.
fn part_rate(draws: f64, blocks: u64, probes: u8) -> f64 {
    // `subsets[i]` is the expected number of ways to pick `i` of the item's distinct bits.
    let mut subsets = [0.0; BLOCK_PROBES_MAX as usize + 1];
    subsets[0] = 1.0;
    for probe in 1..=usize::from(probes) {
        for i in (1..=probe).rev() {
            let picked = i as f64 / BLOCK_BITS;
            subsets[i] =
                subsets[i] * (1.0 - picked) + subsets[i - 1] * (1.0 - picked + 1.0 / BLOCK_BITS);
        }
    }
    // Inclusion and exclusion over the sets of bits that no item has touched.
    let all_set = (1..=usize::from(probes)).fold(1.0, |sum, i| {
        let touches = (1.0 - power(1.0 - i as f64 / BLOCK_BITS, probes.into())) / blocks as f64;
        let term = subsets[i] * exp(draws * ln_1p(-touches));
        if i % 2 == 0 { sum + term } else { sum - term }
    });
    all_set.max(0.0) + SAME_PATTERN * draws / blocks as f64
}

/// A binary search with no upper bound. Returns the result of the least number from `start` for
/// which `attempt` succeeds. It must succeed for all greater numbers too.
fn least_from<T>(start: u64, attempt: impl Fn(u64) -> Option<T>) -> T {
    let mut low = start;
    let mut high = start;
    let mut step = start / 32 + 1;
    let mut best = loop {
        if let Some(found) = attempt(high) {
            break found;
        }
        (low, high, step) = (high + 1, high + step, step * 2);
    };
    while low < high {
        let middle = low + (high - low) / 2;
        match attempt(middle) {
            Some(found) => (best, high) = (found, middle),
            None => low = middle + 1,
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rate_and_capacity_gets_a_shape_that_keeps_it() {
        for rate in [0.25, 0.1, 0.0075, 1e-3, 1e-6, 1e-15, 1e-300, 1e-320] {
            for capacity in [1, 2, 10, 100, 12_345, 1 << 30, 1 << 50] {
                let shape = Shape::fit(capacity, rate);
                assert!(shape.rate <= rate && shape.parts <= PARTS_MAX, "{shape:?}");
            }
        }
    }

    #[test]
    fn one_bit_for_each_item_has_the_classic_rate() {
        let classic = 1.0 - (1.0 - 1.0 / 5120.0_f64).powi(1000);
        assert!((part_rate(1000.0, 10, 1) - classic - 100.0 * SAME_PATTERN).abs() < 1e-12);
    }
}
