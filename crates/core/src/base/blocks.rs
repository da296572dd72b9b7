//! An array of cache-line blocks, for which the allocator charges little more than its length.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::access::{RandomAccess, RandomAccessMut};
use super::array::{Bytes, allocation_step, copy_sparse, zeroed};
use super::budget::Budget;
use super::error::{Error, Result};
use super::heap::{Defragmenter, HeapBlocks, Meter, heap_blocks};
use super::region::Region;
use super::sparse::Sparse;

const BLOCK_BYTES: usize = 64;

/// An array up to this size stays in the core's own cache, where alignment gains nothing, and is
/// not worth a second allocation.
const SMALL_BYTES: u64 = 4 << 10;

#[derive(Clone)]
pub enum Blocks {
    /// An array that is small, sparse or mapped.
    Whole(Region),
    Split(Box<Split>),
}

/// jemalloc would round one allocation up by as much as a quarter. So the array is held in two
/// pieces: the largest size class that fits, and the rest. That wastes under 3%.
///
/// Each piece starts on a cache line, so that no block spans two lines. jemalloc aligns such pieces
/// anyway, and padding would tip a piece into the next size class. So a piece is padded only if the
/// allocator did not align it. Neither the pieces nor the padding affect stored bytes.
pub struct Split {
    pieces: [Bytes; 2],
    first_len: usize,
    /// The unused bytes before and after each piece.
    padding: [(u8, u8); 2],
}

heap_blocks!(Split { pieces });

fn aligned(len: u64) -> Result<(Bytes, (u8, u8))> {
    let exact: Bytes = zeroed(len)?;
    if len < SMALL_BYTES || exact.as_ptr().addr().is_multiple_of(BLOCK_BYTES) {
        return Ok((exact, (0, 0)));
    }
    drop(exact);
    let padded: Bytes = zeroed(len + BLOCK_BYTES as u64)?;
    let before = padded.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
    Ok((padded, (before as u8, (BLOCK_BYTES - before) as u8)))
}

impl Split {
    fn zeroed(len: u64) -> Result<Self> {
        let second_len = len % allocation_step(len);
        let piece = |piece_len| aligned(piece_len).or(Err(Error::OutOfMemory(len)));
        let first = piece(len - second_len)?;
        let second = piece(second_len)?;
        let first_len = (len - second_len) as usize;
        Ok(Self { pieces: [first.0, second.0], first_len, padding: [first.1, second.1] })
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.first_len + self.used(1).len()
    }

    #[inline(always)]
    fn used(&self, piece: usize) -> Range<usize> {
        let (before, after) = self.padding[piece];
        before.into()..self.pieces[piece].len() - usize::from(after)
    }

    fn pieces(&self) -> [&[u8]; 2] {
        [&self.pieces[0][self.used(0)], &self.pieces[1][self.used(1)]]
    }

    fn pieces_mut(&mut self) -> [&mut [u8]; 2] {
        let [in_first, in_second] = [self.used(0), self.used(1)];
        let [first, second] = &mut self.pieces;
        [&mut first[in_first], &mut second[in_second]]
    }

    /// The piece that has a byte, and its offset there.
    #[inline(always)]
    fn locate(&self, offset: usize) -> (usize, usize) {
        let is_second = offset >= self.first_len;
        let skipped = select_unpredictable(is_second, self.first_len, 0);
        (is_second.into(), offset - skipped + usize::from(self.padding[usize::from(is_second)].0))
    }
}

impl Clone for Split {
    fn clone(&self) -> Self {
        let Ok(mut copy) = Self::zeroed(self.len() as u64) else {
            return Self { pieces: self.pieces.clone(), ..*self };
        };
        for (to, from) in copy.pieces_mut().into_iter().zip(self.pieces()) {
            copy_sparse(to, from);
        }
        copy
    }
}

impl Blocks {
    /// A plain array of zeros.
    pub fn zeroed(len: u64) -> Result<Self> {
        match Region::mapped(len) {
            Some(mapped) => Ok(Self::Whole(mapped)),
            None if len <= SMALL_BYTES => Region::zeroed(len).map(Self::Whole),
            None => Split::zeroed(len).map(|split| Self::Split(split.into())),
        }
    }

    /// An array of zeros, which is sparse if its length allows.
    #[inline]
    pub(crate) fn empty(len: u64) -> Result<Self> {
        Sparse::empty(len, 1).map_or_else(|| Self::zeroed(len), |it| Ok(Self::Whole(it.into())))
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self> {
        if bytes.len() as u64 <= SMALL_BYTES {
            return Ok(Self::Whole(Region::Heap(bytes.into())));
        }
        let mut blocks = Self::zeroed(bytes.len() as u64)?;
        blocks.write(0, bytes);
        Ok(blocks)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Whole(region) => region.len(),
            Self::Split(split) => split.len(),
        }
    }

    pub(crate) fn read(&self, Range { start, end }: Range<usize>) -> Cow<'_, [u8]> {
        let [first, second] = match self {
            Self::Whole(region) => return region.read(start..end),
            Self::Split(split) => split.pieces(),
        };
        match (start.checked_sub(first.len()), end.saturating_sub(first.len())) {
            (None, 0) => first[start..end].into(),
            (None, end) => [&first[start..], &second[..end]].concat().into(),
            (Some(start), end) => second[start..end].into(),
        }
    }

    /// `None` while the array is sparse, or in a file that is not yet verified.
    #[inline]
    pub(crate) fn plain_pieces(&self) -> Option<[&[u8]; 2]> {
        match self {
            Self::Whole(region) => Some([region.as_plain()?, &[]]),
            Self::Split(split) => Some(split.pieces()),
        }
    }

    #[inline]
    pub(crate) fn plain_pieces_mut(&mut self) -> Option<[&mut [u8]; 2]> {
        match self {
            Self::Whole(region) => Some([region.as_plain_mut()?, &mut []]),
            Self::Split(split) => Some(split.pieces_mut()),
        }
    }

    /// Makes the array plain.
    pub(crate) fn pieces_mut(&mut self) -> [&mut [u8]; 2] {
        match self {
            Self::Whole(region) => [region.plain_mut(), &mut []],
            Self::Split(split) => split.pieces_mut(),
        }
    }

    /// Makes a sparse array plain.
    pub(crate) fn expand(&mut self) {
        if matches!(self, Self::Whole(region) if region.as_sparse().is_some()) {
            self.pieces_mut();
        }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let [first, second] = self.pieces_mut();
        let (head, tail) = bytes.split_at(first.len().saturating_sub(offset).min(bytes.len()));
        let in_first = offset.min(first.len());
        first[in_first..][..head.len()].copy_from_slice(head);
        second[offset - in_first..][..tail.len()].copy_from_slice(tail);
    }

    /// A block as an array and an offset, for a prefetch, which needs no bounds check.
    #[inline(always)]
    pub(crate) fn address(&self, index: usize) -> (&[u8], usize) {
        self.byte_address(index * BLOCK_BYTES)
    }

    #[inline(always)]
    pub(crate) fn byte_address(&self, offset: usize) -> (&[u8], usize) {
        match self {
            Self::Whole(region) => (region.prefetchable(), offset),
            Self::Split(split) => {
                let (piece, at) = split.locate(offset);
                (&split.pieces[piece], at)
            }
        }
    }

    /// The bytes in `range`, or `None` unless they lie together in memory.
    #[inline(always)]
    pub(crate) fn in_one_piece(&self, range: Range<usize>) -> Option<&[u8]> {
        match self {
            Self::Whole(region) => region.as_plain()?.get(range),
            Self::Split(split) => {
                let (piece, at) = split.locate(range.start);
                split.pieces[piece][..split.used(piece).end].get(at..at + range.len())
            }
        }
    }

    #[inline(always)]
    pub(crate) fn view_block<R>(
        &self,
        index: usize,
        look: impl FnOnce(&[u8; BLOCK_BYTES]) -> R,
    ) -> R {
        let offset = index * BLOCK_BYTES;
        let copy;
        let bytes = match self {
            Self::Whole(region) => match region.as_plain() {
                Some(bytes) => &bytes[offset..],
                None => {
                    copy = region.load::<BLOCK_BYTES>(offset);
                    &copy
                }
            },
            Self::Split(split) => {
                let (piece, at) = split.locate(offset);
                &split.pieces[piece][at..]
            }
        };
        look(bytes.first_chunk().expect("the block is in the array"))
    }

    #[inline(always)]
    pub(crate) fn update_block(&mut self, index: usize, edit: impl FnOnce(&mut [u8; BLOCK_BYTES])) {
        match self {
            Self::Whole(region) => region.update(index * BLOCK_BYTES, edit),
            Self::Split(split) => {
                let (piece, at) = split.locate(index * BLOCK_BYTES);
                split.pieces[piece].update(at, edit);
            }
        }
    }

    /// As [`Region::make_room`].
    #[inline(always)]
    pub(crate) fn make_room(&mut self, budget: &dyn Budget) -> Result<()> {
        if let Self::Whole(region) = self
            && region.is_full()
        {
            *self = expanded(region, budget)?;
        }
        Ok(())
    }

    /// Makes the array sparse, if that is the smaller encoding.
    pub(crate) fn shrink(&mut self) {
        if let Some(sparse) = self.plain_pieces().and_then(|pieces| Sparse::of(pieces, 1)) {
            *self = Self::Whole(sparse.into());
        }
    }

    pub(crate) fn clear(&mut self) {
        match Sparse::empty(self.len() as u64, 1) {
            Some(sparse) => *self = Self::Whole(sparse.into()),
            None => self.pieces_mut().into_iter().for_each(super::array::clear),
        }
    }

    pub(crate) fn into_region(self) -> Region {
        match self {
            Self::Whole(region) => region,
            Self::Split(split) => Region::Heap(split.pieces().concat().into()),
        }
    }
}

#[cold]
fn expanded(region: &Region, budget: &dyn Budget) -> Result<Blocks> {
    budget.allow_memory(region.len() as u64)?;
    let mut blocks = Blocks::zeroed(region.len() as u64)?;
    for (offset, unit) in region.as_sparse().into_iter().flat_map(Sparse::units) {
        blocks.write(offset, unit);
    }
    Ok(blocks)
}

impl Default for Blocks {
    fn default() -> Self {
        Self::Whole(Region::default())
    }
}

impl HeapBlocks for Blocks {
    #[inline(always)]
    fn measure(&self, meter: &mut impl Meter) {
        match self {
            Self::Whole(region) => region.measure(meter),
            Self::Split(split) => split.measure(meter),
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        match self {
            Self::Whole(region) => region.defragment(mover),
            Self::Split(split) => split.defragment(mover),
        }
    }
}
