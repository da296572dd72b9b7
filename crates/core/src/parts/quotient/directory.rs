//! Finds the page that holds a hash, by linear hashing (Litwin, 1980).
//!
//! A page of *depth* `d` holds the hashes that share their first `d` bits. Pages split one at a
//! time, in hash order. So every page has one of two depths, and the number of pages alone says
//! which.

use std::ops::{Index, IndexMut};

use super::page::Page;
use crate::base::array::{charged, push_exact};
use crate::cpu::prefetch;

/// A directory is kept in pieces of this many pages, so that no split copies all of it.
const PIECE_PAGES: usize = 256;

/// What a page and a piece count for in the reported size: their size on a 64-bit CPU.
const SLOT_BYTES: u64 = 24;

/// The depths of a table's pages. A hash is given by its first 64 bits.
#[derive(Clone, Copy)]
pub(crate) struct Depths {
    /// The depth of the pages that have yet to split in this doubling.
    shallow: u32,
    /// The first hash of the next page to split.
    next_split: u64,
}

impl Depths {
    pub(crate) fn of(pages: u64) -> Self {
        let shallow = pages.ilog2();
        Self { shallow, next_split: pages << 1 << (63 - shallow) }
    }

    #[inline(always)]
    pub(crate) fn at(self, hash: u64) -> u32 {
        self.shallow + u32::from(hash < self.next_split)
    }

    /// The index of the page that holds this hash.
    ///
    /// A split leaves the first half at the page's index, and appends the second half. So to get
    /// the index, put a 1 before the page's prefix, and drop the trailing zeros and the lowest 1.
    #[inline(always)]
    pub(crate) fn index(self, hash: u64) -> usize {
        let prefix = (hash >> 1 | 1 << 63) >> (63 - self.at(hash));
        (prefix >> prefix.trailing_zeros() >> 1) as usize
    }

    pub(crate) fn index_of_next_split(self) -> usize {
        self.index(self.next_split)
    }

    /// How many pages come before the one at `index` in hash order.
    pub(crate) fn rank(self, index: usize) -> usize {
        let odd_prefix = 2 * index as u64 + 1;
        let hash = odd_prefix << 1 << odd_prefix.leading_zeros();
        let in_halves = |hash: u64| (hash >> (63 - self.shallow)) as usize;
        (in_halves(hash) + in_halves(hash.min(self.next_split))) / 2
    }
}

/// A list of pages that is only appended to.
#[derive(Clone, Default)]
pub(crate) struct Directory {
    pieces: Vec<Vec<Page>>,
}

impl Directory {
    pub(crate) fn len(&self) -> usize {
        self.pieces.last().map_or(0, |last| (self.pieces.len() - 1) * PIECE_PAGES + last.len())
    }

    /// What a directory of this many pages takes, without the pages.
    pub(crate) fn bytes_for(pages: u64) -> u64 {
        let whole = pages / PIECE_PAGES as u64;
        let rest = pages % PIECE_PAGES as u64;
        let pieces = charged(SLOT_BYTES * (whole + u64::from(rest > 0)));
        pieces + SLOT_BYTES * (pages - rest) + charged(SLOT_BYTES * rest)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, index: usize) {
        prefetch(&self.pieces[index / PIECE_PAGES], index % PIECE_PAGES);
    }

    pub(crate) fn push(&mut self, page: Page) {
        match self.pieces.last_mut().filter(|last| last.len() < PIECE_PAGES) {
            Some(last) => push_exact(last, page),
            None => push_exact(&mut self.pieces, vec![page]),
        }
    }

    /// As [`Self::push`] for each, with fewer copies.
    pub(crate) fn extend(&mut self, mut pages: impl ExactSizeIterator<Item = Page>) {
        let room = self.len().next_multiple_of(PIECE_PAGES) - self.len();
        self.pieces.reserve_exact(pages.len().saturating_sub(room).div_ceil(PIECE_PAGES));
        while pages.len() > 0 {
            if self.len().is_multiple_of(PIECE_PAGES) {
                self.pieces.push(Vec::new());
            }
            let last = self.pieces.last_mut().expect("there is a piece with room");
            let count = pages.len().min(PIECE_PAGES - last.len());
            last.reserve_exact(count);
            last.extend(pages.by_ref().take(count));
        }
    }

    /// A large table is too much to defragment at once, so this stops and resumes between pieces.
    pub(crate) fn defragment(&mut self, mover: &mut impl crate::base::heap::Defragmenter) {
        use crate::base::heap::HeapBlocks;

        mover.relocate(&mut self.pieces);
        for (index, piece) in self.pieces.iter_mut().enumerate().skip(mover.resumes_at()) {
            piece.defragment(mover);
            if mover.pauses_at(index + 1) {
                break;
            }
        }
    }
}

impl Index<usize> for Directory {
    type Output = Page;

    #[inline(always)]
    fn index(&self, index: usize) -> &Page {
        &self.pieces[index / PIECE_PAGES][index % PIECE_PAGES]
    }
}

impl IndexMut<usize> for Directory {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut Page {
        &mut self.pieces[index / PIECE_PAGES][index % PIECE_PAGES]
    }
}
