//! A blocked layer whose bits and count are atomic.
//!
//! An insert tests its bits, takes its room, and then sets the missing bits. Of several racing
//! inserts of one item, the first to set a bit found that bit missing, and so says that the item is
//! new.

use std::sync::Arc;

use super::room::Room;
use super::sync::atomic::AtomicU64;
use super::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::blocks::Blocks;
use crate::bloom::blocked::{Blocked, Detached, Shape};
use crate::bloom::scalable::{Plan, Scalable};
use crate::cpu::{Block, block_bit, prefetch};
use crate::hash::ItemHash;

const BLOCK_WORDS: usize = size_of::<Block>() / 8;

/// The bits are copied in pieces of this size.
const PIECE_BYTES: usize = 4 << 10;

pub(super) struct AtomicLayer {
    plan: Arc<Plan<Blocked>>,
    shape: Shape,
    seed: u64,
    words: Box<[AtomicU64]>,
    /// The words before the first one that starts a cache line.
    padding: usize,
    room: Room,
    /// For the dump's stamp: 0 until an empty filter takes an item, and then that item's `high`
    /// with its top bit set. 1 if the filter had items from the start.
    first_item: AtomicU64,
}

/// Its pages become resident only when they are written.
#[cfg(not(test))]
fn zeroed_words(len: usize) -> (Box<[AtomicU64]>, usize) {
    let words: Box<[AtomicU64]> = bytemuck::zeroed_slice_box(len + BLOCK_WORDS - 1);
    let padding = words.as_ptr().addr().wrapping_neg() % size_of::<Block>() / 8;
    (words, padding)
}

#[cfg(test)]
fn zeroed_words(len: usize) -> (Box<[AtomicU64]>, usize) {
    ((0..len).map(|_| AtomicU64::new(0)).collect(), 0)
}

impl AtomicLayer {
    pub(super) fn take_from(filter: &mut Scalable<Blocked>, has_grown: bool) -> Self {
        let first_item = AtomicU64::new((filter.items > 0).into());
        let Detached { plan, bits, room } = filter.detach_first(has_grown);
        let Plan { parameters, shape, .. } = *plan;
        let (words, padding) = zeroed_words(bits.len() / 8);
        for start in (0..bits.len()).step_by(PIECE_BYTES) {
            let piece = bits.read(start..bits.len().min(start + PIECE_BYTES));
            let pairs = words[padding + start / 8..].iter().zip(piece.as_chunks().0);
            for (word, &bytes) in pairs.filter(|(_, bytes)| **bytes != [0; 8]) {
                word.store(u64::from_le_bytes(bytes), Relaxed);
            }
        }
        let seed = parameters.seed;
        Self { plan, shape, seed, words, padding, room: Room::new(room), first_item }
    }

    /// Undoes [`Self::take_from`]. The count is read after the bits, so it covers all of them.
    pub(super) fn copy_into(&self, filter: &mut Scalable<Blocked>) {
        let out_of_memory = |error| panic!("cannot copy a filter: {error}");
        let mut bits = Blocks::zeroed(self.shape.bytes()).unwrap_or_else(out_of_memory);
        let mut words = self.words[self.padding..].iter();
        for piece in bits.pieces_mut() {
            for (bytes, word) in piece.as_chunks_mut().0.iter_mut().zip(&mut words) {
                if let word @ 1.. = word.load(Acquire) {
                    *bytes = word.to_le_bytes();
                }
            }
        }
        let layer = Detached { plan: self.plan.clone(), bits, room: self.room.left() };
        let first_item = Some(self.first_item.load(Relaxed)).filter(|&high| high > 1);
        filter.attach_first(layer, first_item.map(|high| ItemHash { high, low: 0 }));
    }

    pub(super) fn room(&self) -> u64 {
        self.room.left()
    }

    #[inline(always)]
    pub(super) fn hash(&self, item: &[u8]) -> ItemHash {
        ItemHash::of(item, self.seed)
    }

    /// The index of the first word of the item's block in this part, and the item's pattern there.
    #[inline(always)]
    fn locate(&self, part: u16, hash: ItemHash) -> (usize, u32) {
        let word = hash.word(part.into());
        (self.padding + BLOCK_WORDS * self.shape.block_index(part, word), word as u32)
    }

    #[inline(always)]
    fn block(&self, start: usize) -> &[AtomicU64; BLOCK_WORDS] {
        self.words[start..].first_chunk().expect("the block is in the array")
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, hash: ItemHash) {
        (0..self.shape.parts).for_each(|part| prefetch(&self.words, self.locate(part, hash).0));
    }

    /// Bit `i` is set if the bit of the item's probe `i` is missing in this part.
    #[inline(always)]
    fn missing(&self, part: u16, hash: ItemHash) -> u32 {
        let (start, pattern) = self.locate(part, hash);
        let block = self.block(start);
        (0..self.shape.probes.into()).fold(0, |missing, probe| {
            let bit = block_bit(pattern, probe);
            missing | ((!block[bit / 64].load(Relaxed) >> (bit % 64) & 1) as u32) << probe
        })
    }

    #[inline(always)]
    pub(super) fn contains(&self, hash: ItemHash) -> bool {
        (0..self.shape.parts).all(|part| self.missing(part, hash) == 0)
    }

    /// Returns whether the item is new, or `None` if it is absent and the layer is full.
    #[inline(always)]
    pub(super) fn insert(&self, hash: ItemHash) -> Option<bool> {
        // An atomic write waits for all earlier reads, so the other parts are fetched beside the
        // first.
        (1..self.shape.parts).for_each(|part| prefetch(&self.words, self.locate(part, hash).0));
        let mut has_room = false;
        for part in 0..self.shape.parts {
            let mut missing = self.missing(part, hash);
            if missing != 0 && !has_room {
                has_room = self.take_room(hash).then_some(true)?;
            }
            let (start, pattern) = self.locate(part, hash);
            while missing != 0 {
                let bit = block_bit(pattern, missing.trailing_zeros() as usize);
                // A copy that sees the bit must see the room that was taken for it.
                self.block(start)[bit / 64].fetch_or(1 << (bit % 64), Release);
                missing &= missing - 1;
            }
        }
        Some(has_room)
    }

    #[inline(always)]
    fn take_room(&self, hash: ItemHash) -> bool {
        if self.first_item.load(Relaxed) == 0 {
            // The stamp stores only the low 32 bits of `high`, so the top bit is free for a mark.
            _ = self.first_item.compare_exchange(0, hash.high | 1 << 63, Relaxed, Relaxed);
        }
        self.room.take(hash.high as usize)
    }
}
