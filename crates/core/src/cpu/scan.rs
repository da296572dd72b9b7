//! Finds line ends, delimiters and quotes, for the bulk commands and for the command's input.
//!
//! These bytes lie so close together that a call to `memchr` for each would take longer than hashing
//! the items. Here one comparison of a 64-byte block gives a mask of all the matches in the block.

use super::{arch, portable};

const BLOCK_BYTES: usize = 64;

/// Bit `i` says whether byte `i` of the block is one of the needles.
#[inline(always)]
pub(crate) fn match_mask<const N: usize>(block: &[u8; BLOCK_BYTES], needles: [u8; N]) -> u64 {
    arch::match_mask(block, needles)
}

/// The number of bytes before the first newline, or the whole length if there is none.
///
/// Most lines end within one block, which this searches with no call and no loop.
#[inline(always)]
pub fn line_length(text: &[u8]) -> usize {
    let by_memchr = |text: &[u8]| memchr::memchr(b'\n', text).unwrap_or(text.len());
    let Some(block) = text.first_chunk::<BLOCK_BYTES>() else { return by_memchr(text) };
    match arch::match_mask(block, *b"\n") {
        0 => BLOCK_BYTES + by_memchr(&text[BLOCK_BYTES..]),
        newlines => newlines.trailing_zeros() as usize,
    }
}

/// The offsets at which the text has any of `N` bytes, in order.
pub struct Positions<'a, const N: usize> {
    text: &'a [u8],
    needles: [u8; N],
    /// The end of the last block that was compared.
    block_end: usize,
    /// The matches in that block that have not been returned yet.
    mask: u64,
}

impl<'a, const N: usize> Positions<'a, N> {
    #[inline]
    pub fn new(text: &'a [u8], needles: [u8; N]) -> Self {
        Self { text, needles, block_end: 0, mask: 0 }
    }
}

impl<const N: usize> Iterator for Positions<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            let rest = self.text.get(self.block_end..)?;
            self.mask = match rest.first_chunk() {
                Some(block) => arch::match_mask(block, self.needles),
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
    portable::match_mask(tail, needles)
}
