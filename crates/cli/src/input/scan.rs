//! Finds line ends, delimiters and quotes.
//!
//! They lie so close together that a call to `memchr` for each would take longer than hashing the
//! items. Here one comparison of a block gives a mask of all the matches in it.

use wide::u8x16;

const BLOCK_BYTES: usize = 64;

/// The offsets at which the text has any of `N` bytes, in order.
pub struct Positions<'a, const N: usize> {
    text: &'a [u8],
    needles: [u8; N],
    /// Where the last block that was compared ends, and its matches that are still to come.
    block_end: usize,
    mask: u64,
}

impl<'a, const N: usize> Positions<'a, N> {
    #[inline]
    pub fn new(text: &'a [u8], needles: [u8; N]) -> Self {
        Self { text, needles, block_end: 0, mask: 0 }
    }

    #[inline(always)]
    fn matches(&self, block: &[u8; BLOCK_BYTES]) -> u64 {
        let mut mask = 0;
        for (index, &bytes) in block.as_chunks::<16>().0.iter().enumerate() {
            let equal = |found, needle| found | u8x16::new(bytes).simd_eq(u8x16::splat(needle));
            let found: u8x16 = self.needles.into_iter().fold(u8x16::ZERO, equal);
            mask |= u64::from(found.to_bitmask()) << (16 * index);
        }
        mask
    }
}

impl<const N: usize> Iterator for Positions<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            let rest = self.text.get(self.block_end..)?;
            self.mask = match rest.first_chunk() {
                Some(block) => self.matches(block),
                None => matches_in_tail(rest, self.needles),
            };
            self.block_end += BLOCK_BYTES;
        }
        let at = self.block_end - BLOCK_BYTES + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(at)
    }
}

#[cold]
fn matches_in_tail<const N: usize>(tail: &[u8], needles: [u8; N]) -> u64 {
    tail.iter().rev().fold(0, |mask, byte| mask << 1 | u64::from(needles.contains(byte)))
}
