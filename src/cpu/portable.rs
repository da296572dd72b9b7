//! The kernels in plain Rust, which define the results.

use super::{Block, Kernel, Lanes, SALTS};
use crate::hash::rows::{self, Width};

#[derive(Clone, Copy)]
pub(crate) struct Portable;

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
    fn murmur_lanes(self, item: &[u8], seeds: Lanes) -> Lanes {
        rows::murmur_lanes(item, seeds)
    }

    #[inline(always)]
    fn columns(self, hashes: Lanes, width: Width) -> Lanes {
        hashes.map(|hash| width.column(hash))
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
    SALTS.iter().take(probes.into()).map(move |&salt| (pattern.wrapping_mul(salt) >> 23) as usize)
}

/// Stable Rust has a prefetch instruction on x86 only.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn prefetch<T>(_array: &[T], _index: usize) {}

/// The bytes before the first newline, or all of them.
#[inline(always)]
pub(crate) fn line_length(text: &[u8]) -> usize {
    memchr::memchr(b'\n', text).unwrap_or(text.len())
}
