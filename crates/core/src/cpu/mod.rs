//! The inner loops that have a vector form, and the choice between the forms at run time.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub mod batch;
mod line;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod scan;

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use arch::Vector;
#[cfg(target_arch = "x86_64")]
use avx2 as arch;
pub(crate) use line::{Line, prefetch};
#[cfg(target_arch = "aarch64")]
use neon as arch;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
use portable as arch;
pub(crate) use portable::{Portable, block_bit, set_block_bits};
pub(crate) use scan::match_mask;
pub use scan::{Positions, line_length};

use crate::hash::range::Width;

/// The 32-bit lanes of an AVX2 vector. Part of the format on every CPU, because a Top-K makes one
/// random draw for each pass of this many rows.
pub(crate) const LANES: usize = 8;
pub(crate) type Lanes = [u32; LANES];

/// A Top-K cell for each lane.
pub(crate) type Cells = [[u8; 8]; LANES];

/// One cache line of a native Bloom filter.
pub(crate) type Block = [u8; 64];

pub(crate) type FourWords = [u8; 32];

/// The most bits that an item has in one block.
pub(crate) const BLOCK_PROBES_MAX: u8 = 8;

/// Probe `i` of a pattern sets the bit that the top nine bits of `pattern * SALTS[i]` name. Any odd
/// numbers with well-mixed bits would do; these are SHA-256's initial values, made odd. Part of the
/// format.
const SALTS: [u32; BLOCK_PROBES_MAX as usize] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f373,
    0xa54f_f53b,
    0x510e_527f,
    0x9b05_688d,
    0x1f83_d9ab,
    0x5be0_cd19,
];

/// Every implementation gives the same results as [`Portable`].
pub(crate) trait Kernel: Copy {
    const NAME: &'static str;

    /// This kernel, if the CPU has its instructions.
    fn detect() -> Option<Self>;

    /// Runs `job`, which is compiled for this kernel's instructions where it is inlined.
    fn run<R>(self, job: impl FnOnce() -> R) -> R;

    /// Are the first `probes` bits of `pattern` all set?
    fn block_has_bits(self, block: &Block, pattern: u32, probes: u8) -> bool;

    /// Sets the first `probes` bits of `pattern`, and says whether any was missing.
    #[inline(always)]
    fn set_block_bits(self, block: &mut Block, pattern: u32, probes: u8) -> bool {
        let is_new = !self.block_has_bits(block, pattern, probes);
        set_block_bits(block, pattern, probes);
        is_new
    }

    /// The index of the set bit that has `rank` others below it. Such a bit must exist.
    fn select(self, word: u64, rank: u32) -> u32;

    /// Moves the bits of `words[..end]` from `at` on up by `width`, which is 1 to 63, and leaves zeros
    /// in the gap. Bits run from the lowest of each word. Later words keep their values.
    fn open_gap(self, words: &mut [u64], end: usize, at: usize, width: u32);

    /// Bit `i` is the parity of word `i` of both halves, each under its mask. They have at most 32 words.
    fn parities(self, halves: [&[FourWords]; 2], masks: [u64; 2]) -> u32;

    /// MurmurHash2 of the item under each seed.
    fn murmur_lanes(self, item: &[u8], seeds: Lanes) -> Lanes;

    /// Each hash modulo the width.
    fn columns(self, hashes: Lanes, width: Width) -> Lanes;

    /// One HeavyKeeper step on the first `used` cells, each of which is a fingerprint and a count.
    /// Returns the item's largest count, or 0.
    ///
    /// Another item's count falls by 1 where the draw is below the threshold, which is at most
    /// 2^31. The item counts up in its own cells, and takes empty ones.
    fn count_in_cells(
        self,
        cells: &mut Cells,
        used: usize,
        fingerprint: u32,
        draws_and_thresholds: (Lanes, Lanes),
    ) -> u32;
}

static VECTORS_ALLOWED: AtomicBool = AtomicBool::new(true);

pub fn allow_vectors(allowed: bool) {
    VECTORS_ALLOWED.store(allowed, Ordering::Relaxed);
}

#[inline(always)]
pub(crate) fn vector_kernel() -> Option<Vector> {
    Vector::detect().filter(|_| VECTORS_ALLOWED.load(Ordering::Relaxed))
}

pub fn kernel_name() -> &'static str {
    if vector_kernel().is_some() { Vector::NAME } else { Portable::NAME }
}

/// Evaluates an expression with the best kernel. Everything that it calls must be
/// `#[inline(always)]` down to the kernel's methods. Otherwise those are compiled without the
/// kernel's instructions, and are slow.
macro_rules! with_kernel {
    (|$kernel:ident| $body:expr) => {
        match $crate::cpu::vector_kernel() {
            Some($kernel) => $crate::cpu::Kernel::run(
                $kernel,
                #[inline(always)]
                || $body,
            ),
            None => {
                let $kernel = $crate::cpu::Portable;
                $body
            }
        }
    };
}
pub(crate) use with_kernel;

#[cfg(test)]
mod tests {
    use super::*;

    /// Without a vector kernel the tests below compare the portable one with itself. That fails
    /// here, unless whoever runs them has agreed to it.
    #[test]
    fn there_is_a_vector_kernel_to_compare() {
        let is_agreed = std::env::var_os("PORTABLE_ONLY").is_some();
        assert!(
            kernel_name() != Portable::NAME || is_agreed,
            "this CPU has no vector kernel, so none is tested; set PORTABLE_ONLY=1 to go on"
        );
    }

    #[cfg(target_arch = "aarch64")]
    #[test]
    fn on_arm_the_kernel_that_these_tests_compare_is_neon() {
        fn name_of<K: Kernel>(_: K) -> &'static str {
            K::NAME
        }
        assert_eq!(with_kernel!(|k| name_of(k)), "neon");
    }

    #[test]
    fn every_kernel_hashes_rows_as_one_seed_at_a_time_does() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let item: Vec<u8> = (0..random.usize(..100)).map(|_| random.u8(..)).collect();
            let seeds: Lanes = std::array::from_fn(|_| random.u32(..));
            let hashes = seeds.map(|seed| crate::hash::murmur::hash32(&item, seed));
            assert_eq!(Portable.murmur_lanes(&item, seeds), hashes);
            assert_eq!(with_kernel!(|k| k.murmur_lanes(&item, seeds)), hashes);
            let bits = random.u32(..35);
            let width = random.u64(1..=1 << bits);
            let columns = hashes.map(|hash| (u64::from(hash) % width) as u32);
            assert_eq!(Portable.columns(hashes, Width::new(width)), columns);
            assert_eq!(with_kernel!(|k| k.columns(hashes, Width::new(width))), columns);
        }
    }

    #[test]
    fn every_kernel_counts_in_cells_alike() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..50_000 {
            let mut pick = |values: &[u32]| -> Lanes {
                std::array::from_fn(|_| values[random.usize(..values.len())])
            };
            let owners = pick(&[0, 7, u32::MAX]);
            let counts = pick(&[0, 1, 2, 1 << 31, u32::MAX]);
            let decays = (pick(&[0, 5, (1 << 31) - 1]), pick(&[0, 5, 6, 1 << 31]));
            let cell = |lane: usize| {
                (u64::from(owners[lane]) | u64::from(counts[lane]) << 32).to_le_bytes()
            };
            let (mut plain, used): (Cells, _) =
                (std::array::from_fn(cell), random.usize(1..=LANES));
            let mut best = plain;
            let count = Portable.count_in_cells(&mut plain, used, 7, decays);
            assert_eq!(with_kernel!(|k| k.count_in_cells(&mut best, used, 7, decays)), count);
            assert_eq!(best[..used], plain[..used]);
        }
    }

    #[test]
    fn every_kernel_selects_a_set_bit() {
        let mut random = fastrand::Rng::with_seed(21);
        for word in (0..2000).map(|_| random.u64(..) >> random.u32(..64)).chain([u64::MAX]) {
            for (rank, bit) in (0..).zip((0..64).filter(|bit| word >> bit & 1 == 1)) {
                assert_eq!(Portable.select(word, rank), bit);
                assert_eq!(with_kernel!(|k| k.select(word, rank)), bit);
            }
        }
    }

    #[test]
    fn every_kernel_takes_parities() {
        let mut random = fastrand::Rng::with_seed(23);
        for _ in 0..5000 {
            let len = random.usize(..=8);
            let masks = [random.u64(..), random.u64(..)];
            let words = [(); 2].map(|()| (0..4 * len).map(|_| random.u64(..)).collect::<Vec<_>>());
            let ones = |at: usize| {
                (words[0][at] & masks[0]).count_ones() + (words[1][at] & masks[1]).count_ones()
            };
            let expected: u32 = (0..4 * len).map(|at| (ones(at) % 2) << at).sum();
            let halves = words.each_ref().map(|half| bytemuck::cast_slice(half));
            assert_eq!(Portable.parities(halves, masks), expected);
            assert_eq!(with_kernel!(|k| k.parities(halves, masks)), expected);
        }
    }

    #[test]
    fn every_kernel_opens_a_gap() {
        let mut random = fastrand::Rng::with_seed(22);
        let bits = |words: &[u64]| -> Vec<bool> {
            (0..64 * words.len()).map(|at| words[at / 64] >> (at % 64) & 1 == 1).collect()
        };
        for _ in 0..5000 {
            let mut plain: Vec<u64> = (0..random.usize(1..40)).map(|_| random.u64(..)).collect();
            let end = random.usize(1..=plain.len());
            let width = random.u32(1..64);
            let at = random.usize(..64 * end);
            let mut best = plain.clone();
            let mut expected = bits(&plain);
            expected.splice(at..at, vec![false; width as usize]);
            expected.drain(64 * end..64 * end + width as usize);
            Portable.open_gap(&mut plain, end, at, width);
            with_kernel!(|k| k.open_gap(&mut best, end, at, width));
            assert_eq!((bits(&plain), best), (expected, plain));
        }
    }

    #[test]
    fn a_line_ends_at_its_first_newline() {
        for len in 0..200 {
            for end in 0..=len {
                let text: Vec<u8> =
                    (0..len).map(|at| if at < end { 0x8a } else { b'\n' }).collect();
                assert_eq!(line_length(&text), end);
            }
        }
    }

    #[test]
    fn a_scan_finds_each_needle_in_order() {
        let mut random = fastrand::Rng::with_seed(24);
        for len in (0..300).flat_map(|len| [len; 10]) {
            let text: Vec<u8> = (0..len).map(|_| b"a,\n\x8a\xff\0"[random.usize(..6)]).collect();
            let needles = [b',', b'\n', 0xff];
            let expected = (0..len).filter(|&at| needles.contains(&text[at]));
            assert!(Positions::new(&text, needles).eq(expected), "{text:?}");
        }
    }

    #[test]
    fn every_kernel_tests_and_sets_the_same_bits_of_a_block() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..50_000 {
            let probes = random.u8(1..=BLOCK_PROBES_MAX);
            let mut block: Block = std::array::from_fn(|_| random.u8(..) | random.u8(..));
            let pattern = random.u32(..);
            let expected = Portable.block_has_bits(&block, pattern, probes);
            assert_eq!(with_kernel!(|k| k.block_has_bits(&block, pattern, probes)), expected);
            let mut best = block;
            assert_eq!(with_kernel!(|k| k.set_block_bits(&mut best, pattern, probes)), !expected);
            set_block_bits(&mut block, pattern, probes);
            assert_eq!(best, block);
            assert!(with_kernel!(|k| k.block_has_bits(&block, pattern, probes)));
        }
    }
}
