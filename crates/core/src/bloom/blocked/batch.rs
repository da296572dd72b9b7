//! Batches in a filter of one plain layer. Its blocks and its plan are looked up once, and not for
//! each item.

use std::hint::select_unpredictable;
use std::ops::Deref;

use super::{Blocked, PREFETCH_FROM_BYTES, Shape};
use crate::base::error::Result;
use crate::bloom::scalable::{COUNT_MAX, Scalable};
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::{Block, Kernel, prefetch};
use crate::hash::ItemHash;

pub(in crate::bloom) struct PlainLayer<B> {
    pieces: [B; 2],
    shape: Shape,
}

impl<B: Deref<Target = [Block]>> PlainLayer<B> {
    /// The piece that has the item's block in this part, the block's index there, and its pattern.
    #[inline(always)]
    fn locate(&self, part: u16, hash: ItemHash) -> (usize, usize, u32) {
        let word = hash.word(part.into());
        let index = self.shape.block_index(part, word);
        let first_len = self.pieces[0].len();
        let is_second = index >= first_len;
        (is_second.into(), index - select_unpredictable(is_second, first_len, 0), word as u32)
    }

    /// Does it take long enough to fetch a block for a prefetch to pay?
    pub(in crate::bloom) fn outgrows_cache(&self) -> bool {
        size_of_val(&*self.pieces[0]) >= PREFETCH_FROM_BYTES
    }

    #[inline(always)]
    pub(in crate::bloom) fn prefetch(&self, hash: ItemHash) {
        self.prefetch_part(0, hash);
        (1..self.shape.parts).for_each(|part| self.prefetch_part(part, hash));
    }

    #[inline(always)]
    pub(in crate::bloom) fn prefetch_part(&self, part: u16, hash: ItemHash) {
        let (piece, index, _) = self.locate(part, hash);
        prefetch(&self.pieces[piece], index);
    }

    /// Tests only the first part.
    #[inline(always)]
    pub(in crate::bloom) fn may_contain(&self, kernel: impl Kernel, hash: ItemHash) -> bool {
        self.part_contains(kernel, 0, hash)
    }

    #[inline(always)]
    fn part_contains(&self, kernel: impl Kernel, part: u16, hash: ItemHash) -> bool {
        let (piece, index, pattern) = self.locate(part, hash);
        kernel.block_has_bits(&self.pieces[piece][index], pattern, self.shape.probes)
    }

    #[inline(always)]
    pub(in crate::bloom) fn contains(&self, kernel: impl Kernel, hash: ItemHash) -> bool {
        let mut is_there = self.part_contains(kernel, 0, hash);
        let mut part = 1;
        while part < self.shape.parts && is_there {
            is_there = self.part_contains(kernel, part, hash);
            part += 1;
        }
        is_there
    }
}

impl PlainLayer<&mut [Block]> {
    #[inline(always)]
    fn set_part(&mut self, kernel: impl Kernel, part: u16, hash: ItemHash) {
        let (piece, index, pattern) = self.locate(part, hash);
        kernel.set_block_bits(&mut self.pieces[piece][index], pattern, self.shape.probes);
    }

    /// Returns whether the item is new.
    #[inline(always)]
    fn insert(&mut self, kernel: impl Kernel, hash: ItemHash) -> bool {
        if self.contains(kernel, hash) {
            return false;
        }
        self.set_part(kernel, 0, hash);
        for part in 1..self.shape.parts {
            self.set_part(kernel, part, hash);
        }
        true
    }
}

impl Scalable<Blocked> {
    /// `None` unless the filter is one plain layer.
    #[inline]
    pub(in crate::bloom) fn plain_layer(&self) -> Option<PlainLayer<&[Block]>> {
        let [only] = &self.layers[..] else { return None };
        let pieces = only.bits.plain_pieces()?.map(|it| it.as_chunks().0);
        Some(PlainLayer { pieces, shape: only.plan.shape })
    }

    /// Answers all items, or takes none if the filter is not one plain layer.
    #[inline]
    pub(super) fn look_up_in_plain(
        &self,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        mut each: impl FnMut(bool),
    ) {
        let Some(layer) = self.plain_layer() else { return };
        let seed = self.first_plan().parameters.seed;
        for_each_prefetched!(
            items,
            |kernel, item| ItemHash::of(item.as_ref(), seed),
            prefetch: |&hash| layer.prefetch(hash),
            |hash| each(layer.contains(kernel, hash))
        )
    }

    /// Inserts as many items as are sure to fit, or takes none if the filter is not one plain
    /// layer.
    #[inline]
    pub(in crate::bloom) fn insert_in_plain<T, E>(
        &mut self,
        items: &mut impl Iterator<Item = T>,
        hash: impl Fn(T) -> ItemHash,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let [only] = &mut self.layers[..] else { return Ok(()) };
        let room = only.plan.capacity.saturating_sub(only.count).min(COUNT_MAX - self.items);
        // The general loop notes a filter's first item.
        let pieces = only.bits.plain_pieces_mut().filter(|_| room > 0 && self.items > 0);
        let Some(pieces) = pieces else { return Ok(()) };
        let pieces = pieces.map(|it| it.as_chunks_mut().0);
        let mut layer = PlainLayer { pieces, shape: only.plan.shape };
        let mut added = 0;
        let outcome = for_each_prefetched!(
            items.take(room.try_into().unwrap_or(usize::MAX)),
            |kernel, item| hash(item),
            prefetch: |&hash| layer.prefetch(hash),
            |hash| {
                let is_new = layer.insert(kernel, hash);
                added += u64::from(is_new);
                each(Ok(is_new))
            }
        );
        only.count += added;
        self.items += added;
        outcome
    }
}
