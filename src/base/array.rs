//! Zeroed arrays whose allocation can fail.

use std::ops::{Deref, DerefMut};

use bytemuck::Zeroable;

use super::error::{Error, Result};
use super::heap::heap_blocks;

pub(crate) type Bytes = Box<[u8]>;

/// An array of zeroes whose pages become resident only when they are written.
pub(crate) fn zeroed<T: Zeroable>(len: u64) -> Result<Box<[T]>> {
    usize::try_from(len)
        .ok()
        .and_then(|len| bytemuck::try_zeroed_slice_box(len).ok())
        .ok_or(Error::OutOfMemory(len.saturating_mul(size_of::<T>() as u64)))
}

const CACHE_LINE_BYTES: usize = 64;

/// A smaller array stays in the core's own cache, where alignment gains nothing.
const ALIGN_FROM_BYTES: u64 = 4 << 10;

/// Bytes that start on a cache line, so that no block of a Bloom filter spans two.
///
/// jemalloc aligns them anyway, and there padding would tip them into its next size. So they are
/// padded only where the allocator turns out not to. Nothing but speed depends on it.
#[derive(Default)]
pub(crate) struct AlignedBytes {
    block: Bytes,
    /// The unused bytes before and after.
    padding: (u8, u8),
}

heap_blocks!(AlignedBytes { block });

impl AlignedBytes {
    pub(crate) fn zeroed(len: u64) -> Result<Self> {
        let exact: Bytes = zeroed(len)?;
        if len < ALIGN_FROM_BYTES || exact.as_ptr().addr().is_multiple_of(CACHE_LINE_BYTES) {
            return Ok(exact.into());
        }
        drop(exact);
        let block: Bytes =
            zeroed(len + CACHE_LINE_BYTES as u64).or(Err(Error::OutOfMemory(len)))?;
        let before = block.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES;
        Ok(Self { block, padding: (before as u8, (CACHE_LINE_BYTES - before) as u8) })
    }

    /// Free of cost if it came from [`Bytes`].
    pub(crate) fn into_bytes(self) -> Bytes {
        if self.padding == (0, 0) { self.block } else { self[..].into() }
    }
}

/// Wherever they happen to lie.
impl From<Bytes> for AlignedBytes {
    fn from(block: Bytes) -> Self {
        Self { block, padding: (0, 0) }
    }
}

impl Clone for AlignedBytes {
    fn clone(&self) -> Self {
        let Ok(mut copy) = Self::zeroed(self.len() as u64) else {
            return Bytes::from(&self[..]).into();
        };
        copy_sparse(&mut copy, self);
        copy
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.block[self.padding.0.into()..self.block.len() - usize::from(self.padding.1)]
    }
}

impl DerefMut for AlignedBytes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        let end = self.block.len() - usize::from(self.padding.1);
        &mut self.block[self.padding.0.into()..end]
    }
}

/// Copies into zeroed memory, leaving alone the pages that would stay zero.
pub(crate) fn copy_sparse(target: &mut [u8], source: &[u8]) {
    for (to, from) in target.chunks_mut(PAGE.len()).zip(source.chunks(PAGE.len())) {
        if !is_zero(from) {
            to.copy_from_slice(from);
        }
    }
}

/// Zeroes an array, leaving alone the pages that were never written.
pub(crate) fn clear(bytes: &mut [u8]) {
    bytes.chunks_mut(PAGE.len()).filter(|page| !is_zero(page)).for_each(|page| page.fill(0));
}

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(PAGE.len()).all(|page| page == &PAGE[..page.len()])
}

static PAGE: [u8; 4096] = [0; 4096];

/// Appends without spare capacity, which would count for much in a small filter.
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
