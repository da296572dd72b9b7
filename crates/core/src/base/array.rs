//! Zeroed arrays whose allocation can fail.

use bytemuck::Zeroable;

use super::error::{Error, Result};

pub type Bytes = Box<[u8]>;

/// An array of zeroes whose pages become resident only when they are written.
pub fn zeroed<T: Zeroable>(len: u64) -> Result<Box<[T]>> {
    usize::try_from(len)
        .ok()
        .and_then(|len| bytemuck::try_zeroed_slice_box(len).ok())
        .ok_or(Error::OutOfMemory(len.saturating_mul(size_of::<T>() as u64)))
}

/// The distance between jemalloc's size classes near `bytes`. There are four classes for each
/// doubling.
pub(crate) fn allocation_step(bytes: u64) -> u64 {
    1 << (bytes.max(4).ilog2() - 2)
}

/// What jemalloc charges for a block. Reported sizes use this under any allocator.
pub fn charged(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(allocation_step(bytes)).unwrap_or(u64::MAX)
}

/// Copies into zeroed memory, leaving alone the pages that would stay zero.
pub(crate) fn copy_sparse(target: &mut [u8], source: &[u8]) {
    for (to, from) in target.chunks_mut(ZEROS.len()).zip(source.chunks(ZEROS.len())) {
        if !is_zero(from) {
            to.copy_from_slice(from);
        }
    }
}

/// Zeroes an array, leaving alone the pages that were never written.
pub(crate) fn clear(bytes: &mut [u8]) {
    bytes.chunks_mut(ZEROS.len()).filter(|page| !is_zero(page)).for_each(|page| page.fill(0));
}

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(ZEROS.len()).all(|page| page == &ZEROS[..page.len()])
}

/// The offset of the first byte that is not zero.
#[inline]
pub(super) fn first_nonzero(bytes: &[u8]) -> Option<usize> {
    let (runs, _) = bytes.as_chunks::<16>();
    let Some(run) = runs.iter().position(|&run| u128::from_le_bytes(run) != 0) else {
        let start = 16 * runs.len();
        return Some(start + bytes[start..].iter().position(|&byte| byte != 0)?);
    };
    Some(16 * run + u128::from_le_bytes(runs[run]).trailing_zeros() as usize / 8)
}

/// As long as a page of memory.
pub(super) static ZEROS: [u8; 4096] = [0; 4096];

/// Appends without leaving spare capacity, which would be a large share of a small filter's memory.
pub(crate) fn push_exact<T>(list: &mut Vec<T>, element: T) {
    list.reserve_exact(1);
    list.push(element);
}

#[inline(always)]
pub(crate) fn count_ones(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let mut ones = tail.iter().map(|byte| u64::from(byte.count_ones())).sum();
    for &word in words {
        ones += u64::from(u64::from_le_bytes(word).count_ones());
    }
    ones
}
