//! An array of cache-line blocks, for which the allocator charges little more than its length.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::array::{Bytes, allocation_step, copy_sparse};
use super::error::{Error, Result};
use super::heap::heap_blocks;
use super::region::Region;

const BLOCK_BYTES: usize = 64;

/// An array up to this size stays in the core's own cache, where alignment gains nothing, and is
/// not worth a second allocation.
const SMALL_BYTES: u64 = 4 << 10;

/// jemalloc would round one allocation up by as much as a quarter. So the array is held in two
/// pieces: the largest size class that fits, and the rest. That wastes under 3%.
///
/// Each piece starts on a cache line, so that no block spans two lines. jemalloc aligns such pieces
/// anyway, and padding would tip a piece into the next size class. So a piece is padded only if the
/// allocator did not align it. Neither the pieces nor the padding affect stored bytes.
#[derive(Default)]
pub struct Blocks {
    pieces: [Region; 2],
    first_len: usize,
    /// The unused bytes before and after each piece.
    padding: [(u8, u8); 2],
}

heap_blocks!(Blocks { pieces });

fn aligned(len: u64) -> Result<(Region, (u8, u8))> {
    let exact = Region::zeroed(len)?;
    if len < SMALL_BYTES || exact.as_ptr().addr().is_multiple_of(BLOCK_BYTES) {
        return Ok((exact, (0, 0)));
    }
    drop(exact);
    let padded = Region::zeroed(len + BLOCK_BYTES as u64)?;
    let before = padded.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
    Ok((padded, (before as u8, (BLOCK_BYTES - before) as u8)))
}

impl Blocks {
    pub fn zeroed(len: u64) -> Result<Self> {
        Self::in_pieces(len, if len > SMALL_BYTES { len % allocation_step(len) } else { 0 })
    }

    /// An array of zeroes with the same pieces, so that the two can be walked side by side.
    pub(crate) fn zeroed_like(&self) -> Result<Self> {
        // An array that may have been made from `Bytes` must stay unpadded, because `plain` returns
        // all of it.
        if self.pieces[1].is_empty() && self.padding[0] == (0, 0) {
            return Region::zeroed(self.len() as u64).map(Self::from);
        }
        Self::in_pieces(self.len() as u64, self.used(1).len() as u64)
    }

    fn in_pieces(len: u64, second_len: u64) -> Result<Self> {
        let piece = |piece_len| aligned(piece_len).or(Err(Error::OutOfMemory(len)));
        let first = piece(len - second_len)?;
        let second = piece(second_len)?;
        let first_len = (len - second_len) as usize;
        Ok(Self { pieces: [first.0, second.0], first_len, padding: [first.1, second.1] })
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.first_len + self.used(1).len()
    }

    #[inline(always)]
    fn used(&self, piece: usize) -> Range<usize> {
        let (before, after) = self.padding[piece];
        before.into()..self.pieces[piece].len() - usize::from(after)
    }

    #[inline(always)]
    pub fn pieces(&self) -> [&[u8]; 2] {
        [&self.pieces[0][self.used(0)], &self.pieces[1][self.used(1)]]
    }

    #[inline(always)]
    pub(crate) fn pieces_mut(&mut self) -> [&mut [u8]; 2] {
        let used = [self.used(0), self.used(1)];
        let [first, second] = &mut self.pieces;
        let [in_first, in_second] = used;
        [&mut first[in_first], &mut second[in_second]]
    }

    /// The piece that has a byte, and its offset there.
    #[inline(always)]
    fn locate(&self, offset: usize) -> (usize, usize) {
        let is_second = offset >= self.first_len;
        let skipped = select_unpredictable(is_second, self.first_len, 0);
        (is_second.into(), offset - skipped + usize::from(self.padding[usize::from(is_second)].0))
    }

    /// A block as an array and an offset, for a prefetch, which needs no bounds check.
    #[inline(always)]
    pub(crate) fn address(&self, index: usize) -> (&[u8], usize) {
        self.byte_address(index * BLOCK_BYTES)
    }

    #[inline(always)]
    pub(crate) fn byte_address(&self, offset: usize) -> (&[u8], usize) {
        let (piece, at) = self.locate(offset);
        (&self.pieces[piece], at)
    }

    /// The bytes in `range`, or `None` if they span both pieces.
    #[inline(always)]
    pub(crate) fn in_one_piece(&self, range: Range<usize>) -> Option<&[u8]> {
        let (piece, at) = self.locate(range.start);
        self.pieces[piece][..self.used(piece).end].get(at..at + range.len())
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let [first, second] = self.pieces_mut();
        let (head, tail) = bytes.split_at(first.len().saturating_sub(offset).min(bytes.len()));
        let in_first = offset.min(first.len());
        first[in_first..][..head.len()].copy_from_slice(head);
        second[offset - in_first..][..tail.len()].copy_from_slice(tail);
    }

    #[inline(always)]
    pub fn block(&self, index: usize) -> &[u8; BLOCK_BYTES] {
        let (piece, at) = self.locate(index * BLOCK_BYTES);
        self.pieces[piece][at..].first_chunk().expect("the block is in the array")
    }

    #[inline(always)]
    pub(crate) fn block_mut(&mut self, index: usize) -> &mut [u8; BLOCK_BYTES] {
        let (piece, at) = self.locate(index * BLOCK_BYTES);
        self.pieces[piece][at..].first_chunk_mut().expect("the block is in the array")
    }

    /// The whole array as one slice. Only for an array that was made from [`Bytes`].
    #[inline(always)]
    pub fn plain(&self) -> &[u8] {
        &self.pieces[0]
    }

    #[inline(always)]
    pub(crate) fn plain_mut(&mut self) -> &mut [u8] {
        &mut self.pieces[0]
    }

    pub(crate) fn into_plain(self) -> Region {
        let [first, _] = self.pieces;
        first
    }
}

/// Keeps the region as a single piece, whatever its alignment.
impl From<Region> for Blocks {
    fn from(bytes: Region) -> Self {
        Self { first_len: bytes.len(), pieces: [bytes, Region::default()], padding: [(0, 0); 2] }
    }
}

impl From<Bytes> for Blocks {
    fn from(bytes: Bytes) -> Self {
        Region::Heap(bytes).into()
    }
}

impl Clone for Blocks {
    fn clone(&self) -> Self {
        let Ok(mut copy) = self.zeroed_like() else {
            return Self { pieces: self.pieces.clone(), ..*self };
        };
        for (to, from) in copy.pieces_mut().into_iter().zip(self.pieces()) {
            copy_sparse(to, from);
        }
        copy
    }
}
