//! The kernels in plain Rust, which define the results.

use std::hint::select_unpredictable;

use super::{Block, Cells, FourWords, Kernel, Lanes, SALTS};
use crate::hash::murmur;
use crate::hash::range::Width;

#[derive(Clone, Copy)]
pub(crate) struct Portable;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) type Vector = Portable;

impl Kernel for Portable {
    const NAME: &'static str = "portable";

    fn detect() -> Option<Self> {
        Some(Self)
    }

    #[inline(always)]
    fn run<R>(self, job: impl FnOnce() -> R) -> R {
        job()
    }

    #[inline(always)]
    fn block_has_bits(self, block: &Block, pattern: u32, probes: u8) -> bool {
        positions(pattern, probes).fold(1, |all, bit| all & block[bit / 8] >> (bit % 8)) == 1
    }

    #[inline(always)]
    fn select(self, word: u64, mut rank: u32) -> u32 {
        let mut at = 0;
        for half in [32, 16, 8, 4, 2, 1] {
            let below = (word >> at & ((1 << half) - 1)).count_ones();
            (at, rank) = select_unpredictable(
                rank < below,
                (at, rank),
                (at + half, rank.wrapping_sub(below)),
            );
        }
        at
    }

    #[inline(always)]
    fn open_gap(self, words: &mut [u64], end: usize, at: usize, width: u32) {
        let words = &mut words[at / 64..end];
        let kept = words[0] & ((1 << (at % 64)) - 1);
        words[0] ^= kept;
        let mut carry = kept;
        for word in words {
            (*word, carry) = (*word << width | carry, *word >> (64 - width));
        }
    }

    #[inline(always)]
    fn parities(self, halves: [&[FourWords]; 2], masks: [u64; 2]) -> u32 {
        let [first, second] = halves.map(|half| half.as_flattened().as_chunks().0);
        first.iter().zip(second).rev().fold(0, |parities, (&first, &second)| {
            let picked =
                u64::from_le_bytes(first) & masks[0] ^ u64::from_le_bytes(second) & masks[1];
            parities << 1 | picked.count_ones() & 1
        })
    }

    #[inline(always)]
    fn murmur_lanes(self, item: &[u8], seeds: Lanes) -> Lanes {
        let mut hashes = seeds.map(|seed| seed ^ item.len() as u32);
        let tail = murmur::each_scrambled(item, |word| {
            hashes = hashes.map(|hash| hash.wrapping_mul(murmur::M32) ^ word)
        });
        hashes.map(|hash| murmur::finish32(hash, tail))
    }

    #[inline(always)]
    fn columns(self, hashes: Lanes, width: Width) -> Lanes {
        hashes.map(|hash| width.column(hash))
    }

    #[inline(always)]
    fn count_in_cells(
        self,
        cells: &mut Cells,
        used: usize,
        fingerprint: u32,
        (draws, thresholds): (Lanes, Lanes),
    ) -> u32 {
        let mut best = 0;
        for (lane, cell) in cells.iter_mut().enumerate().take(used) {
            let word = u64::from_le_bytes(*cell);
            let owner = word as u32;
            let count = (word >> 32) as u32;
            let is_own = owner == fingerprint;
            let left = count.saturating_sub(((draws[lane] < thresholds[lane]) & !is_own).into());
            // The CPU cannot predict which item owns a cell, so nothing branches on that.
            let takes = is_own | (left == 0);
            let (owner, count) =
                select_unpredictable(takes, (fingerprint, left.saturating_add(1)), (owner, left));
            *cell = (u64::from(owner) | u64::from(count) << 32).to_le_bytes();
            best = best.max(select_unpredictable(takes, count, 0));
        }
        best
    }
}

#[inline(always)]
pub(crate) fn set_block_bits(block: &mut Block, pattern: u32, probes: u8) {
    for bit in positions(pattern, probes) {
        block[bit / 8] |= 1 << (bit % 8);
    }
}

#[inline(always)]
fn positions(pattern: u32, probes: u8) -> impl Iterator<Item = usize> {
    SALTS.iter().take(probes.into()).map(move |&salt| salted_bit(pattern, salt))
}

/// The bit of a block that this probe of the pattern has.
#[inline(always)]
pub(crate) fn block_bit(pattern: u32, probe: usize) -> usize {
    salted_bit(pattern, SALTS[probe % SALTS.len()])
}

#[inline(always)]
fn salted_bit(pattern: u32, salt: u32) -> usize {
    (pattern.wrapping_mul(salt) >> 23) as usize
}

/// Stable Rust has no portable prefetch.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
pub(super) fn prefetch(_address: *const u8) {}

/// Bit `i` says whether byte `i` is one of the needles. There are at most 64 bytes.
#[inline]
pub(super) fn match_mask<const N: usize>(bytes: &[u8], needles: [u8; N]) -> u64 {
    bytes.iter().rev().fold(0, |mask, byte| mask << 1 | u64::from(needles.contains(byte)))
}
