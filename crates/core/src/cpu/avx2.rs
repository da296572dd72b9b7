//! The kernels for x86-64 with AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::cast;

use super::{BLOCK_PROBES_MAX, Block, Cells, FourWords, Kernel, Lanes, SALTS};
use crate::hash::murmur::{M32, each_scrambled, tail_value};
use crate::hash::range::Width;

/// Proof that the CPU has the instructions: only `detect` makes one.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());
pub(crate) type Vector = Avx2;

impl Kernel for Avx2 {
    const NAME: &'static str = "avx2";

    #[inline(always)]
    fn detect() -> Option<Self> {
        // One flag, since four tests would be a tenth of a single lookup.
        static IS_PRESENT: AtomicBool = AtomicBool::new(false);
        #[cold]
        #[inline(never)]
        fn ask_cpu() -> bool {
            let is_present = is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("popcnt");
            if is_present {
                IS_PRESENT.store(true, Relaxed);
            }
            is_present
        }
        (IS_PRESENT.load(Relaxed) || ask_cpu()).then_some(Self(()))
    }

    #[inline(always)]
    fn run<R>(self, job: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn enabled<R>(job: impl FnOnce() -> R) -> R {
            job()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(job) }
    }

    #[inline(always)]
    fn block_has_bits(self, block: &Block, pattern: u32, probes: u8) -> bool {
        let [low, high]: [__m256i; 2] = cast(*block);
        // SAFETY: `self` proves that the CPU has AVX2, and no intrinsic here touches memory.
        unsafe {
            let products = _mm256_mullo_epi32(_mm256_set1_epi32(pattern as i32), cast(SALTS));
            // A product's top bit picks the half, three more the word, and five more the bit.
            let word_index = _mm256_srli_epi32::<28>(products);
            let words = _mm256_blendv_ps(
                cast(_mm256_permutevar8x32_epi32(low, word_index)),
                cast(_mm256_permutevar8x32_epi32(high, word_index)),
                cast(products),
            );
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            let used = _mm256_cmpgt_epi32(_mm256_set1_epi32(probes.into()), lanes);
            let bit_index = _mm256_srli_epi32::<27>(_mm256_slli_epi32::<4>(products));
            let wanted = _mm256_sllv_epi32(_mm256_srli_epi32::<31>(used), bit_index);
            _mm256_testc_si256(cast(words), wanted) != 0
        }
    }

    #[inline(always)]
    fn set_block_bits(self, block: &mut Block, pattern: u32, probes: u8) -> bool {
        let old: [__m256i; 2] = cast(*block);
        // SAFETY: `self` proves that the CPU has AVX2, and no intrinsic here touches memory.
        unsafe {
            let products = _mm256_mullo_epi32(_mm256_set1_epi32(pattern as i32), cast(SALTS));
            let bits = _mm256_srli_epi32::<23>(products);
            let low_starts = _mm256_setr_epi32(0, 32, 64, 96, 128, 160, 192, 224);
            let high_starts = _mm256_add_epi32(low_starts, _mm256_set1_epi32(256));
            let one = _mm256_set1_epi32(1);
            let [mut low, mut high] = old;
            for probe in 0..i32::from(probes.min(BLOCK_PROBES_MAX)) {
                let bit = _mm256_permutevar8x32_epi32(bits, _mm256_set1_epi32(probe));
                // A shift by 32 or more gives 0, so only the word that has the bit gets it.
                low =
                    _mm256_or_si256(low, _mm256_sllv_epi32(one, _mm256_xor_si256(bit, low_starts)));
                high = _mm256_or_si256(
                    high,
                    _mm256_sllv_epi32(one, _mm256_xor_si256(bit, high_starts)),
                );
            }
            *block = cast([low, high]);
            let changes =
                _mm256_or_si256(_mm256_xor_si256(low, old[0]), _mm256_xor_si256(high, old[1]));
            _mm256_testz_si256(changes, changes) == 0
        }
    }

    #[inline(always)]
    fn select(self, word: u64, rank: u32) -> u32 {
        // SAFETY: `self` proves that the CPU has BMI2.
        unsafe { _pdep_u64(1 << rank, word) }.trailing_zeros()
    }

    /// Masks take the place of loops over the odd words at both ends, whose lengths cannot be predicted.
    #[inline(always)]
    fn open_gap(self, words: &mut [u64], end: usize, at: usize, width: u32) {
        let Some(fours) = words.as_chunks_mut::<4>().0.get_mut(at / 256..end.div_ceil(4)) else {
            return super::Portable.open_gap(words, end, at, width);
        };
        // SAFETY: `self` proves that the CPU has AVX2, and no intrinsic here touches memory.
        unsafe {
            let zero = _mm256_setzero_si256();
            let step = _mm256_set1_epi64x(256);
            let up = _mm256_set1_epi64x(width.into());
            let down = _mm256_set1_epi64x((64 - width).into());
            let starts = _mm256_setr_epi64x(0, 64, 128, 192);
            let below = _mm256_sub_epi64(_mm256_set1_epi64x(at as i64 % 256), starts);
            let mut moving =
                _mm256_sllv_epi64(_mm256_set1_epi64x(-1), _mm256_max_epi32(below, zero));
            let mut left = _mm256_set1_epi64x((64 * end - at / 256 * 256) as i64);
            let mut carry = zero;
            for four in fours {
                let old: __m256i = cast(*four);
                let moved = _mm256_and_si256(old, moving);
                let tops =
                    _mm256_permute4x64_epi64::<0b10_01_00_11>(_mm256_srlv_epi64(moved, down));
                let shifted = _mm256_or_si256(
                    _mm256_sllv_epi64(moved, up),
                    _mm256_blend_epi32::<0b11>(tops, carry),
                );
                let new = _mm256_or_si256(shifted, _mm256_xor_si256(old, moved));
                *four = cast(_mm256_blendv_epi8(old, new, _mm256_cmpgt_epi64(left, starts)));
                (carry, moving, left) =
                    (tops, _mm256_set1_epi64x(-1), _mm256_sub_epi64(left, step));
            }
        }
    }

    #[inline(always)]
    fn parities(self, [first, second]: [&[FourWords]; 2], masks: [u64; 2]) -> u32 {
        const NIBBLE_PARITIES: [u8; 16] = [0, 1, 1, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0];
        let mut parities = 0;
        // SAFETY: `self` proves that the CPU has AVX2, and no intrinsic here touches memory.
        unsafe {
            let first_mask = _mm256_set1_epi64x(masks[0] as i64);
            let second_mask = _mm256_set1_epi64x(masks[1] as i64);
            for (&first, &second) in first.iter().zip(second).rev() {
                let picked = _mm256_xor_si256(
                    _mm256_and_si256(cast(first), first_mask),
                    _mm256_and_si256(cast(second), second_mask),
                );
                let folded = _mm256_xor_si256(picked, _mm256_srli_epi64::<4>(picked));
                let nibbles = _mm256_and_si256(folded, _mm256_set1_epi8(0x0f));
                let of_bytes = _mm256_shuffle_epi8(cast([NIBBLE_PARITIES; 2]), nibbles);
                let sums = _mm256_sad_epu8(of_bytes, _mm256_setzero_si256());
                parities =
                    parities << 4 | _mm256_movemask_pd(cast(_mm256_slli_epi64::<63>(sums))) as u32;
            }
        }
        parities
    }

    #[inline(always)]
    fn murmur_lanes(self, item: &[u8], seeds: Lanes) -> Lanes {
        // SAFETY: `self` proves that the CPU has AVX2, and no intrinsic here touches memory.
        unsafe {
            let factor = _mm256_set1_epi32(M32 as i32);
            let mut hashes = _mm256_xor_si256(cast(seeds), _mm256_set1_epi32(item.len() as i32));
            let tail = each_scrambled(
                item,
                #[inline(always)]
                |word| {
                    hashes = _mm256_xor_si256(
                        _mm256_mullo_epi32(hashes, factor),
                        _mm256_set1_epi32(word as i32),
                    );
                },
            );
            if !tail.is_empty() {
                let rest = _mm256_set1_epi32(tail_value(tail) as i32);
                hashes = _mm256_mullo_epi32(_mm256_xor_si256(hashes, rest), factor);
            }
            hashes = _mm256_xor_si256(hashes, _mm256_srli_epi32::<13>(hashes));
            hashes = _mm256_mullo_epi32(hashes, factor);
            cast(_mm256_xor_si256(hashes, _mm256_srli_epi32::<15>(hashes)))
        }
    }

    #[inline(always)]
    fn columns(self, hashes: Lanes, width: Width) -> Lanes {
        let hashes: __m256i = cast(hashes);
        // SAFETY: `self` proves that the CPU has AVX2, and no intrinsic here touches memory.
        unsafe {
            let divisor = _mm256_set1_epi32(width.divisor as i32);
            let reciprocal = _mm256_set1_epi32(width.reciprocal as i32);
            // The high halves of the products, which come for every other lane at a time.
            let even = _mm256_srli_epi64::<32>(_mm256_mul_epu32(hashes, reciprocal));
            let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(hashes), reciprocal);
            let quotients = _mm256_blend_epi32::<0b1010_1010>(even, odd);
            let rests = _mm256_sub_epi32(hashes, _mm256_mullo_epi32(quotients, divisor));
            cast(_mm256_min_epu32(rests, _mm256_sub_epi32(rests, divisor)))
        }
    }

    #[inline(always)]
    fn count_in_cells(
        self,
        cells: &mut Cells,
        used: usize,
        fingerprint: u32,
        (draws, thresholds): (Lanes, Lanes),
    ) -> u32 {
        let [low, high]: [__m256; 2] = cast(*cells);
        // SAFETY: `self` proves that the CPU has AVX2, and no intrinsic here touches memory.
        unsafe {
            // Splitting the cells leaves them in the order 0 1 4 5 2 3 6 7, and joining undoes that.
            let owners: __m256i = cast(_mm256_shuffle_ps::<0b10_00_10_00>(low, high));
            let counts: __m256i = cast(_mm256_shuffle_ps::<0b11_01_11_01>(low, high));
            let order = _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7);
            let below = _mm256_srli_epi32::<31>(_mm256_sub_epi32(cast(draws), cast(thresholds)));
            let own = _mm256_set1_epi32(fingerprint as i32);
            let one = _mm256_set1_epi32(1);

            let is_own = _mm256_cmpeq_epi32(owners, own);
            let decays = _mm256_andnot_si256(is_own, _mm256_permutevar8x32_epi32(below, order));
            let left = _mm256_sub_epi32(counts, _mm256_min_epu32(counts, decays));
            let takes = _mm256_or_si256(is_own, _mm256_cmpeq_epi32(left, _mm256_setzero_si256()));
            let counts =
                _mm256_max_epu32(left, _mm256_add_epi32(left, _mm256_and_si256(takes, one)));
            let owners = _mm256_blendv_epi8(owners, own, takes);
            *cells = cast([
                _mm256_unpacklo_epi32(owners, counts),
                _mm256_unpackhi_epi32(owners, counts),
            ]);

            let is_used = _mm256_cmpgt_epi32(_mm256_set1_epi32(used as i32), order);
            let own_counts: Lanes =
                cast(_mm256_and_si256(counts, _mm256_and_si256(takes, is_used)));
            own_counts.into_iter().fold(0, u32::max)
        }
    }
}

#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

/// Bit `i` says whether byte `i` of the block is one of the needles.
#[inline(always)]
pub(super) fn match_mask<const N: usize>(block: &[u8; 64], needles: [u8; N]) -> u64 {
    let quarters: [__m128i; 4] = cast(*block);
    let mut mask = 0;
    for (index, quarter) in quarters.into_iter().enumerate() {
        // SAFETY: every x86-64 has SSE2, and no intrinsic here touches memory.
        let found = unsafe {
            let mut found = _mm_setzero_si128();
            for needle in needles {
                found = _mm_or_si128(found, _mm_cmpeq_epi8(quarter, _mm_set1_epi8(needle as i8)));
            }
            _mm_movemask_epi8(found)
        };
        mask |= (found as u64) << (16 * index);
    }
    mask
}
