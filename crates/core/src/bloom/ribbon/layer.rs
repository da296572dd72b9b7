//! The ribbon layer's bytes and its lookup. Everything here is part of the format.
//!
//! ```text
//! directory: for each segment a u64:  first word (40 bits, at the top) | blocks (16) | seed (8)
//! solution:  for each segment, for each block of 64 rows, a u64 for each column; then padding
//! ```

use std::hint::select_unpredictable;

use bincode::{Decode, Encode};

use crate::base::array::Bytes;
use crate::base::blocks::Blocks;
use crate::base::error::{Result, verify};
use crate::base::heap::heap_blocks;
use crate::cpu::{FourWords, Kernel, Line, prefetch};
use crate::hash::range::reduce;
use crate::hash::{ItemHash, mix};

/// The rows that one equation spans, and the rows of a block.
pub(super) const WIDTH: usize = 64;

/// A wide segment has one column more than this, and an equation's result has 32 bits.
const COLUMNS_MAX: u8 = 31;

/// Few equations reach a segment's first and last rows. So this many more starts fall on each end,
/// which the paper calls "smash".
const SMASH: u64 = 16;

/// 2^64 over the golden ratio, as in SplitMix64.
const SEED_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Encode, Decode)]
pub(super) struct Shape {
    pub(super) segments: u64,
    /// Each column halves the false positive rate.
    pub(super) columns: u8,
    /// This many of the first segments have one more column, which gives a rate between two powers
    /// of two.
    pub(super) wide_segments: u64,
}

impl Shape {
    pub(super) fn is_in_range(&self) -> bool {
        (1..=1 << 32).contains(&self.segments)
            && (1..=COLUMNS_MAX).contains(&self.columns)
            && self.wide_segments <= self.segments
    }

    #[inline(always)]
    pub(super) fn segment_of(&self, hash_high: u64) -> u64 {
        reduce(hash_high, self.segments)
    }

    #[inline(always)]
    pub(super) fn columns_of(&self, segment: u64) -> usize {
        usize::from(self.columns) + usize::from(segment < self.wide_segments)
    }

    /// A lookup reads two blocks, even if it starts at the last one.
    pub(super) fn padding_words(&self) -> u64 {
        2 * (u64::from(self.columns) + 1)
    }

    pub(super) fn rate(&self) -> f64 {
        let wide_share = self.wide_segments as f64 / self.segments as f64;
        (1.0 - wide_share / 2.0) / (1_u64 << self.columns) as f64
    }
}

/// An entry of the directory.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) first_word: u64,
    /// 0 if it has no items.
    pub(super) blocks: u16,
    pub(super) seed: u8,
}

impl Segment {
    pub(super) const WORDS_MAX: u64 = 1 << 40;

    #[inline(always)]
    fn from_bytes(bytes: [u8; 8]) -> Self {
        let word = u64::from_le_bytes(bytes);
        Self { first_word: word >> 24, blocks: (word >> 8) as u16, seed: word as u8 }
    }

    pub(super) fn to_bytes(self) -> [u8; 8] {
        (self.first_word << 24 | u64::from(self.blocks) << 8 | u64::from(self.seed)).to_le_bytes()
    }
}

/// What an item asks of its segment: the rows that `coefficients` picks, counting from `start`,
/// must XOR to `result`.
#[derive(Clone, Copy)]
pub(super) struct Equation {
    pub(super) start: usize,
    pub(super) coefficients: u64,
    pub(super) result: u32,
}

impl Equation {
    #[inline(always)]
    pub(super) fn of(hash_low: u64, blocks: u16, seed: u8, columns: usize) -> Self {
        let first = mix(hash_low.wrapping_add(SEED_STEP.wrapping_mul(seed.into())));
        let second = mix(first);
        let last_start = u64::from(blocks.saturating_sub(1)) * WIDTH as u64;
        let start = reduce(second, last_start + 1 + 2 * SMASH).saturating_sub(SMASH);
        Self {
            start: start.min(last_start) as usize,
            coefficients: first | 1,
            result: second as u32 & u32::MAX >> (32 - columns),
        }
    }
}

/// An equation, placed in the solution.
#[derive(Clone, Copy, Default)]
pub(super) struct Probe {
    offset: usize,
    /// The coefficients in each of the two blocks.
    masks: [u64; 2],
    result: u32,
    columns: u8,
}

#[derive(Clone)]
pub(super) struct Ribbon {
    pub(super) shape: Shape,
    pub(super) directory: Bytes,
    pub(super) solution: Blocks,
}

heap_blocks!(Ribbon { directory, solution });

impl Ribbon {
    /// Checks that the segments lie end to end in `words`, which keeps every lookup inside them.
    pub(super) fn check_directory(shape: Shape, directory: &[u8], words: u64) -> Result<()> {
        let mut end = 0;
        for (index, &entry) in (0..).zip(directory.as_chunks().0) {
            let segment = Segment::from_bytes(entry);
            verify(segment.first_word == end, "a segment is out of place")?;
            end += u64::from(segment.blocks) * shape.columns_of(index) as u64;
        }
        verify(end + shape.padding_words() == words, "the segments do not fill their array")
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.directory.len() + self.solution.len()) as u64
    }

    #[inline(always)]
    pub(super) fn prefetch_segment(&self, hash: ItemHash) {
        prefetch(&self.directory, 8 * self.shape.segment_of(hash.high) as usize);
    }

    #[inline(always)]
    pub(super) fn locate(&self, hash: ItemHash) -> Probe {
        let index = self.shape.segment_of(hash.high);
        let Segment { first_word, blocks, seed } =
            Segment::from_bytes(self.directory.as_chunks().0[index as usize]);
        let columns = self.shape.columns_of(index);
        let Equation { start, coefficients, result } =
            Equation::of(hash.low, blocks, seed, columns);
        // An empty selection of rows never XORs to 1, so nothing is found in an empty segment.
        let (coefficients, result) =
            select_unpredictable(blocks == 0, (0, 1), (coefficients, result));
        let shift = start % WIDTH;
        Probe {
            offset: 8 * (first_word as usize + start / WIDTH * columns),
            masks: [coefficients << shift, coefficients >> 1 >> (WIDTH - 1 - shift)],
            result,
            columns: columns as u8,
        }
    }

    /// How many bytes of each block a lookup reads. The number is the same for every item, so that
    /// the CPU can predict where loops end. The bytes may run on into the next block.
    #[inline(always)]
    fn half_bytes(&self) -> usize {
        (usize::from(self.shape.columns) / 4 + 1) * size_of::<FourWords>()
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, probe: Probe) {
        let (piece, at) = self.solution.byte_address(probe.offset);
        let last = 8 * usize::from(probe.columns) + self.half_bytes() - 1;
        for line in 0..=self.half_bytes() / 32 {
            prefetch(piece, at + last.min(64 * line));
        }
    }

    #[inline(always)]
    pub(super) fn holds(&self, kernel: impl Kernel, probe: Probe) -> bool {
        let Probe { offset, masks, result, columns } = probe;
        let second = 8 * usize::from(columns);
        let half = self.half_bytes();
        let copy;
        let bytes = match self.solution.in_one_piece(offset..offset + second + half) {
            Some(bytes) => bytes,
            None => {
                copy = self.copy_of_blocks(probe);
                &copy[..]
            }
        };
        let halves = [bytes[..half].as_chunks().0, bytes[second..][..half].as_chunks().0];
        (kernel.parities(halves, masks) ^ result) << (32 - columns) == 0
    }

    /// The lines that [`Self::may_hold`] reads.
    #[inline(always)]
    pub(super) fn start_lines(&self, probe: Probe) -> [Line; 4] {
        let (piece, at) = self.solution.byte_address(probe.offset);
        let second = at + 8 * usize::from(probe.columns);
        let last = size_of::<FourWords>() - 1;
        let line = |offset| Line::of(piece, offset);
        [line(at), line(at + last), line(second), line(second + last)]
    }

    /// Tests only the first four columns, which rule out 15 of 16 absent items.
    #[inline(always)]
    pub(super) fn may_hold(&self, kernel: impl Kernel, probe: Probe) -> bool {
        let Probe { offset, masks, result, columns } = probe;
        let second = 8 * usize::from(columns);
        let bytes = self.solution.in_one_piece(offset..offset + second + size_of::<FourWords>());
        bytes.is_none_or(
            #[inline(always)]
            |bytes| {
                let halves =
                    [0, second].map(|at| bytes[at..at + size_of::<FourWords>()].as_chunks().0);
                (kernel.parities(halves, masks) ^ result) << (32 - columns.min(4)) == 0
            },
        )
    }

    /// Copies the blocks of a lookup that lies at the end of one of the array's two pieces.
    #[cold]
    fn copy_of_blocks(
        &self,
        Probe { offset, columns, .. }: Probe,
    ) -> [u8; 16 * (COLUMNS_MAX as usize + 1)] {
        let mut copy = [0; _];
        let len = 16 * usize::from(columns);
        copy[..len].copy_from_slice(&self.solution.read(offset..offset + len));
        copy
    }
}
