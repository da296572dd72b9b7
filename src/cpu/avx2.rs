//! The kernels for x86-64 with AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Block, Kernel, SALTS};

/// Proof that the CPU has the instructions: only `detect` makes one.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Kernel for Avx2 {
    const NAME: &'static str = "avx2";

    #[inline(always)]
    fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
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
}

/// Asks for the cache line of `array[index]` without waiting for it.
#[inline(always)]
pub(crate) fn prefetch<T>(array: &[T], index: usize) {
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(array.as_ptr().wrapping_add(index).cast()) }
}
