//! The kernels for aarch64, where every CPU has NEON.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{Block, Cells, FourWords, Kernel, Lanes, Portable, SALTS};
use crate::hash::murmur::{M32, each_scrambled, tail_value};
use crate::hash::range::Width;

const BYTE_BITS: [u8; 8] = [1, 2, 4, 8, 16, 32, 64, 128];

#[derive(Clone, Copy)]
pub(crate) struct Neon;
pub(crate) type Vector = Neon;

/// A vector holds half of the lanes.
#[inline(always)]
fn halves(lanes: Lanes) -> [uint32x4_t; 2] {
    cast(lanes)
}

/// Finds the first byte whose running sum is above `rank`. Returns that byte's offset in bits, and
/// what is left of `rank` there.
#[inline(always)]
fn byte_of_rank(counts: uint8x8_t, rank: u32) -> (u32, u32) {
    let sums = cast::<_, u64>(counts).wrapping_mul(0x0101_0101_0101_0101);
    // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
    let passed: u64 = cast(unsafe { vcle_u8(cast(sums), vdup_n_u8(rank as u8)) });
    let place = passed.trailing_ones();
    (place, rank - u32::from((sums << 8 >> place) as u8))
}

impl Kernel for Neon {
    const NAME: &'static str = "neon";

    #[inline(always)]
    fn detect() -> Option<Self> {
        Some(Self)
    }

    #[inline(always)]
    fn run<R>(self, job: impl FnOnce() -> R) -> R {
        job()
    }

    #[inline(always)]
    fn block_has_bits(self, block: &Block, pattern: u32, probes: u8) -> bool {
        let [low, high] = halves(SALTS);
        // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
        unsafe {
            // A product's top six bits pick the byte, and three more the bit.
            let tops =
                vuzp2q_u16(cast(vmulq_n_u32(low, pattern)), cast(vmulq_n_u32(high, pattern)));
            let bytes = vqtbl4_u8(cast(*block), vshr_n_u8::<2>(vshrn_n_u16::<8>(tops)));
            let bits = vtbl1_u8(cast(BYTE_BITS), vand_u8(vshrn_n_u16::<7>(tops), vdup_n_u8(7)));
            let used = vclt_u8(cast([0u8, 1, 2, 3, 4, 5, 6, 7]), vdup_n_u8(probes));
            cast::<_, u64>(vbic_u8(vand_u8(bits, used), bytes)) == 0
        }
    }

    #[inline(always)]
    fn select(self, word: u64, rank: u32) -> u32 {
        // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
        unsafe {
            let (byte, rank) = byte_of_rank(vcnt_u8(cast(word)), rank);
            let bits = vtst_u8(vdup_n_u8((word >> byte) as u8), cast(BYTE_BITS));
            byte + byte_of_rank(vshr_n_u8::<7>(bits), rank).0 / 8
        }
    }

    /// Two words at a time would save little over one.
    #[inline(always)]
    fn open_gap(self, words: &mut [u64], end: usize, at: usize, width: u32) {
        Portable.open_gap(words, end, at, width);
    }

    #[inline(always)]
    fn parities(self, [first, second]: [&[FourWords]; 2], masks: [u64; 2]) -> u32 {
        let mut parities = 0;
        // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
        unsafe {
            let masks = masks.map(|mask| vdupq_n_u64(mask));
            for (&first, &second) in first.iter().zip(second).rev() {
                let (first, second): ([uint64x2_t; 2], [uint64x2_t; 2]) =
                    (cast(first), cast(second));
                let [low, high] = [0, 1].map(|half| {
                    let picked = veorq_u64(
                        vandq_u64(first[half], masks[0]),
                        vandq_u64(second[half], masks[1]),
                    );
                    vcntq_u8(cast(picked))
                });
                let ones = vpaddlq_u16(vpaddlq_u8(vpaddq_u8(low, high)));
                let odd = vshlq_u32(vandq_u32(ones, vdupq_n_u32(1)), cast([0, 1, 2, 3]));
                parities = parities << 4 | vaddvq_u32(odd);
            }
        }
        parities
    }

    #[inline(always)]
    fn murmur_lanes(self, item: &[u8], seeds: Lanes) -> Lanes {
        // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
        unsafe {
            let mut hashes = halves(seeds).map(|it| veorq_u32(it, vdupq_n_u32(item.len() as u32)));
            let tail = each_scrambled(item, |word| {
                hashes = hashes.map(|it| veorq_u32(vmulq_n_u32(it, M32), vdupq_n_u32(word)));
            });
            if !tail.is_empty() {
                let rest = vdupq_n_u32(tail_value(tail) as u32);
                hashes = hashes.map(|it| vmulq_n_u32(veorq_u32(it, rest), M32));
            }
            hashes = hashes.map(|it| vmulq_n_u32(veorq_u32(it, vshrq_n_u32::<13>(it)), M32));
            cast(hashes.map(|it| veorq_u32(it, vshrq_n_u32::<15>(it))))
        }
    }

    #[inline(always)]
    fn columns(self, hashes: Lanes, width: Width) -> Lanes {
        // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
        cast(halves(hashes).map(|hashes| unsafe {
            let low = vmull_n_u32(vget_low_u32(hashes), width.reciprocal);
            let high = vmull_high_n_u32(hashes, width.reciprocal);
            let rests = vmlsq_n_u32(hashes, vuzp2q_u32(cast(low), cast(high)), width.divisor);
            vminq_u32(rests, vsubq_u32(rests, vdupq_n_u32(width.divisor)))
        }))
    }

    #[inline(always)]
    fn count_in_cells(
        self,
        cells: &mut Cells,
        used: usize,
        fingerprint: u32,
        (draws, thresholds): (Lanes, Lanes),
    ) -> u32 {
        let mut fours: [[uint32x4_t; 2]; 2] = cast(*cells);
        let draws = halves(draws);
        let thresholds = halves(thresholds);
        let lanes = halves([0, 1, 2, 3, 4, 5, 6, 7]);
        // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
        unsafe {
            let own = vdupq_n_u32(fingerprint);
            let mut best = vdupq_n_u32(0);
            for (half, [low, high]) in fours.iter_mut().enumerate() {
                let owners = vuzp1q_u32(*low, *high);
                let counts = vuzp2q_u32(*low, *high);
                let is_own = vceqq_u32(owners, own);
                let decays = vbicq_u32(vcltq_u32(draws[half], thresholds[half]), is_own);
                let left = vqsubq_u32(counts, vshrq_n_u32::<31>(decays));
                let takes = vorrq_u32(is_own, vceqzq_u32(left));
                let counts = vqaddq_u32(left, vshrq_n_u32::<31>(takes));
                let owners = vbslq_u32(takes, own, owners);
                (*low, *high) = (vzip1q_u32(owners, counts), vzip2q_u32(owners, counts));

                let is_used = vcltq_u32(lanes[half], vdupq_n_u32(used as u32));
                best = vmaxq_u32(best, vandq_u32(counts, vandq_u32(takes, is_used)));
            }
            *cells = cast(fours);
            vmaxvq_u32(best)
        }
    }
}

#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    // SAFETY: a prefetch changes nothing and never faults, whatever the address. Its intrinsic is
    // not stable.
    unsafe {
        std::arch::asm!(
            "prfm pldl1keep, [{}]",
            in(reg) address,
            options(nostack, readonly, preserves_flags),
        );
    }
}

/// Bit `i` says whether byte `i` of the block is one of the needles.
#[inline(always)]
pub(super) fn match_mask<const N: usize>(block: &[u8; 64], needles: [u8; N]) -> u64 {
    // SAFETY: every aarch64 has NEON, and no intrinsic here touches memory.
    unsafe {
        let [a, b, c, d] = cast::<_, [uint8x16_t; 4]>(*block).map(|quarter| {
            let mut found = vdupq_n_u8(0);
            for needle in needles {
                found = vorrq_u8(found, vceqq_u8(quarter, vdupq_n_u8(needle)));
            }
            // Each byte keeps a bit of its own, so that sums of eight neighbours make a mask.
            vandq_u8(found, cast([BYTE_BITS; 2]))
        });
        let fours = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
        cast::<_, u64>(vget_low_u8(vpaddq_u8(fours, fours)))
    }
}
