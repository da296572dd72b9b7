//! A table's pages where they lie in a mapped file. [`image`](super::image) has the format.

use super::page::{GroupEntries, Packing, Page, used_words};
use crate::base::checked_file::FilePart;
use crate::base::error::Result;
use crate::cpu::prefetch;

pub(super) const SLOT_BYTES: usize = 16;

/// A page's counts, and its first word.
#[inline(always)]
pub(super) fn slot_from_bytes(bytes: [u8; SLOT_BYTES]) -> (GroupEntries, u64) {
    let both = u128::from_le_bytes(bytes);
    (GroupEntries::from_word(both as u64), (both >> 64) as u64)
}

#[derive(Clone)]
pub(super) struct MappedPages {
    slots: FilePart,
    words: FilePart,
    packing: Packing,
}

impl MappedPages {
    /// Takes the directory and the words off the front of `file`.
    pub(super) fn new(
        file: &mut FilePart,
        pages: u64,
        words: u64,
        packing: Packing,
    ) -> Result<Self> {
        let slots = file.split_off(SLOT_BYTES as u64 * pages)?;
        Ok(Self { slots, words: file.split_off(8 * words)?, packing })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.slots.len() / SLOT_BYTES
    }

    #[inline(never)]
    pub(super) fn prefetch(&self, index: usize) {
        prefetch(self.slots.raw(), SLOT_BYTES * index);
    }

    /// A corrupt slot may point outside the words. The page then has fewer words than its counts
    /// call for, and a lookup reads the missing ones as zeros.
    #[inline(never)]
    pub(super) fn page(&self, index: usize) -> Page<&[u64]> {
        let slot = self.slots.read(SLOT_BYTES * index..SLOT_BYTES * (index + 1));
        let (group_entries, first_word) = slot_from_bytes(slot.try_into().expect("one slot"));
        let start = 8 * first_word.min(self.words.len() as u64 / 8) as usize;
        let end = self.words.len().min(start + 8 * used_words(group_entries.total(), self.packing));
        Page { words: bytemuck::cast_slice(self.words.read(start..end)), group_entries }
    }
}
