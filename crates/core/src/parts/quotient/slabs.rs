//! The memory of a large table's pages.
//!
//! All pages grow in step, so they would pass through an allocator's size classes together, and the
//! last ones in each class would keep its memory resident. Here a class has at most a few holes:
//! beyond those, when a page leaves, the last page of its class takes its slot.
//!
//! ```text
//! chunk: one or more slabs, which any class can use
//! slab:  slots of one class | unused | for each slot, from the end, its page's index (u32)
//! slot:  the page's words | zeros
//! ```

use arrayvec::ArrayVec;

use super::page::{ENTRIES_MAX, GroupEntries, Packing, Page, used_words};
use crate::base::array::{copy_sparse, zeroed};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::cpu::prefetch;

/// Each class wastes half a slab, and each slab half a slot. So a new slab is one part in so many
/// of the table, up to a size that holds the largest page of any width.
const SLAB_PARTS: usize = 256;
const SLAB_WORDS_MAX: usize = 2048;

/// A slab has 32 bits for a page's index. That many pages take over a terabyte.
pub(crate) const PAGES_MAX: u64 = 1 << 32;

/// Slots start on a multiple of this many words, because an insert shifts its page by vectors of that
/// length. A class has room for about 20 more entries than the one before. Finer classes would waste
/// less, and move their pages more often.
fn class_words(packing: Packing) -> usize {
    4 * packing.width().div_ceil(16).next_power_of_two()
}

/// About as many pages enter a class as leave it, so most holes that may wait are filled without a move.
const HOLES_MAX: usize = 4;

/// A new chunk is at most one part in this many of the table, since `maxmemory` counts all of it at
/// once. The largest is a huge page. The module's allocator knows a chunk by its being an array of
/// words.
const CHUNK_PARTS: usize = 24;
const CHUNK_WORDS_MAX: usize = 128 * SLAB_WORDS_MAX;

/// Below this size a chunk is a single slab, which fits into the memory that the table's pages left
/// behind when they moved here. A slab of full size never comes alone, because the jemalloc of
/// Redis 6.2 and 7.0 adds a page of 4 kB to each allocation of that size.
const LARGE_CHUNKS_FROM_WORDS: usize = SLAB_PARTS * SLAB_WORDS_MAX;

/// An insert moves one page, and its split places two. Each may need a new slab.
const SLABS_PER_INSERT: usize = 3;

/// The entries are kept in pieces of this many, so that no split copies all of them.
const PIECE_PAGES: usize = 256;

/// A word of a chunk.
#[derive(Clone, Copy, Default, PartialEq)]
struct Address {
    chunk: u32,
    word: u32,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    group_entries: GroupEntries,
    slot: Address,
}

#[derive(Clone)]
struct Class {
    slot_words: u32,
    /// The slots in use in the last slab, and the slots that it has. All other slabs are full.
    used: u32,
    slots: u32,
    slabs: Vec<Address>,
    /// The slots in use that have no page. Only a class of several slabs has any.
    holes: ArrayVec<Address, { HOLES_MAX + 1 }>,
}

pub(crate) struct Slabs {
    packing: Packing,
    class_words_log2: u32,
    pieces: Vec<Box<[Entry; PIECE_PAGES]>>,
    len: usize,
    chunks: Vec<Box<[u64]>>,
    chunk_words: usize,
    /// The size that the table had, or was announced to have, when its first page came here.
    expected_words: usize,
    classes: Vec<Class>,
    free_slabs: Vec<Address>,
}

impl Address {
    fn plus(self, words: u32) -> Self {
        Self { word: self.word + words, ..self }
    }
}

impl Slabs {
    pub(super) fn new(packing: Packing, expected_bytes: u64) -> Self {
        let (pieces, len, chunks, chunk_words, classes, free_slabs) = Default::default();
        let expected_words = (expected_bytes / 8).try_into().unwrap_or(usize::MAX);
        let class_words_log2 = class_words(packing).ilog2();
        Self {
            packing,
            class_words_log2,
            pieces,
            len,
            chunks,
            chunk_words,
            expected_words,
            classes,
            free_slabs,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Leaves out the lists of slabs, which take under a thousandth of it.
    #[inline]
    pub(super) fn held_bytes(&self) -> u64 {
        (8 * self.chunk_words + self.pieces.len() * size_of::<[Entry; PIECE_PAGES]>()) as u64
    }

    /// The class of a page with this many entries.
    #[inline(always)]
    fn class_for(&self, entries: usize) -> usize {
        (used_words(entries, self.packing) - 1) >> self.class_words_log2
    }

    #[inline]
    fn class_of(&self, entry: Entry) -> usize {
        self.class_for(entry.group_entries.total())
    }

    #[inline(always)]
    fn entry(&self, index: usize) -> &Entry {
        &self.pieces[index / PIECE_PAGES][index % PIECE_PAGES]
    }

    #[inline(always)]
    fn entry_mut(&mut self, index: usize) -> &mut Entry {
        &mut self.pieces[index / PIECE_PAGES][index % PIECE_PAGES]
    }

    #[inline(always)]
    fn words_from(&mut self, Address { chunk, word }: Address) -> &mut [u64] {
        &mut self.chunks[chunk as usize][word as usize..]
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, index: usize) {
        prefetch(&*self.pieces[index / PIECE_PAGES], index % PIECE_PAGES);
    }

    /// The page's words run on to the end of its chunk.
    #[inline(always)]
    pub(super) fn page(&self, index: usize) -> Page<&[u64]> {
        let &Entry { group_entries, slot } = self.entry(index);
        Page { words: &self.chunks[slot.chunk as usize][slot.word as usize..], group_entries }
    }

    /// The parts of a page, which has room for one more entry.
    #[inline(always)]
    pub(super) fn with_room(&mut self, index: usize) -> (&mut [u64], &mut GroupEntries) {
        let entries = self.entry(index).group_entries.total();
        if self.class_for(entries + 1) > self.class_for(entries) {
            self.promote(index);
        }
        let Entry { group_entries, slot } =
            &mut self.pieces[index / PIECE_PAGES][index % PIECE_PAGES];
        (&mut self.chunks[slot.chunk as usize][slot.word as usize..], group_entries)
    }

    /// Moves a page that has filled its slot to the next class.
    #[inline(never)]
    fn promote(&mut self, index: usize) {
        let old = *self.entry(index);
        let class = self.class_of(old);
        let slot = self.take_slot(class + 1, index);
        let [used, room] = [class, class + 1].map(|it| self.classes[it].slot_words as usize);
        self.copy(old.slot, slot, used);
        self.words_from(slot)[used..room].fill(0);
        self.entry_mut(index).slot = slot;
        self.release_slot(old.slot, class);
    }

    pub(super) fn push(&mut self, page: Page<&[u64]>) {
        if self.len.is_multiple_of(PIECE_PAGES) {
            self.pieces.push([Entry::default(); PIECE_PAGES].into());
        }
        self.len += 1;
        self.place(self.len - 1, page);
    }

    pub(super) fn replace(&mut self, index: usize, page: Page<&[u64]>) {
        let old = *self.entry(index);
        self.release_slot(old.slot, self.class_of(old));
        self.place(index, page);
    }

    fn place(&mut self, index: usize, Page { words, group_entries }: Page<&[u64]>) {
        let mut entry = Entry { group_entries, slot: Address::default() };
        entry.slot = self.take_slot(self.class_of(entry), index);
        let used = used_words(group_entries.total(), self.packing);
        let slot_words = self.classes[self.class_of(entry)].slot_words as usize;
        let slot = &mut self.words_from(entry.slot)[..slot_words];
        slot[..used].copy_from_slice(&words[..used]);
        slot[used..].fill(0);
        *self.entry_mut(index) = entry;
    }

    /// Gives each index the page that was at `former_index(index)`.
    pub(super) fn reorder(&mut self, former_index: impl Fn(usize) -> usize) {
        // Each slot learns its new index, and then each entry is swapped to where its slot says.
        for index in 0..self.len {
            let entry = *self.entry(former_index(index));
            *self.owner(entry.slot, self.class_of(entry)) = index as u32;
        }
        for index in 0..self.len {
            let mut entry = *self.entry(index);
            loop {
                let target = *self.owner(entry.slot, self.class_of(entry)) as usize;
                entry = std::mem::replace(self.entry_mut(target), entry);
                if target == index {
                    break;
                }
            }
        }
    }

    #[inline]
    fn slab_words(&self, within: Address) -> u32 {
        self.chunks[within.chunk as usize].len().min(SLAB_WORDS_MAX) as u32
    }

    fn slots_in(&self, slab: Address, class: usize) -> u32 {
        (2 * self.slab_words(slab) - 1) / (2 * self.classes[class].slot_words + 1)
    }

    /// The index of the page that is in this slot.
    #[inline]
    fn owner(&mut self, slot: Address, class: usize) -> &mut u32 {
        let last_word = self.slab_words(slot) - 1;
        let number = (slot.word & last_word) / self.classes[class].slot_words;
        let halves: &mut [u32] = bytemuck::cast_slice_mut(&mut self.chunks[slot.chunk as usize]);
        &mut halves[(2 * (slot.word | last_word) + 1 - number) as usize]
    }

    #[inline]
    fn take_slot(&mut self, class: usize, index: usize) -> Address {
        let hole = self.classes.get_mut(class).and_then(|it| it.holes.pop());
        let slot = hole.unwrap_or_else(|| self.append_slot(class));
        *self.owner(slot, class) = index as u32;
        slot
    }

    #[inline]
    fn append_slot(&mut self, class: usize) -> Address {
        if self.classes.get(class).is_none_or(|it| it.used == it.slots) {
            self.take_slab(class);
        }
        let Class { slot_words, used, slabs, .. } = &mut self.classes[class];
        let slot = slabs.last().expect("a slab has room").plus(*used * *slot_words);
        *used += 1;
        slot
    }

    #[cold]
    fn take_slab(&mut self, class: usize) {
        while self.classes.len() <= class {
            let slot_words = (self.classes.len() as u32 + 1) << self.class_words_log2;
            self.classes.push(Class {
                slot_words,
                used: 0,
                slots: 0,
                slabs: Vec::new(),
                holes: ArrayVec::new(),
            });
        }
        if self.free_slabs.is_empty() {
            self.add_chunk(vec![0; self.next_chunk_words()].into());
        }
        let slab = self.free_slabs.pop().expect("a chunk has slabs");
        let slots = self.slots_in(slab, class);
        let class = &mut self.classes[class];
        class.slabs.push(slab);
        class.used = 0;
        class.slots = slots;
    }

    #[inline]
    fn release_slot(&mut self, slot: Address, class: usize) {
        self.classes[class].holes.push(slot);
        while let Class { holes, slabs, .. } = &self.classes[class]
            && holes.len() > if slabs.len() > 1 { HOLES_MAX } else { 0 }
        {
            self.drop_last_slot(class);
        }
    }

    /// Moves the last page of a class into a hole, unless the last slot is a hole itself.
    fn drop_last_slot(&mut self, class: usize) {
        let Class { slot_words, used, slabs, holes, .. } = &mut self.classes[class];
        *used -= 1;
        let last = slabs.last().expect("the holes are in a slab").plus(*used * *slot_words);
        let hole = holes.swap_remove(holes.iter().position(|&it| it == last).unwrap_or(0));
        let slot_words = *slot_words as usize;
        if *used == 0 {
            self.release_slab(class);
        }
        if last != hole {
            self.copy(last, hole, slot_words);
            let index = *self.owner(last, class);
            *self.owner(hole, class) = index;
            self.entry_mut(index as usize).slot = hole;
        }
    }

    #[cold]
    fn release_slab(&mut self, class: usize) {
        self.free_slabs.extend(self.classes[class].slabs.pop());
        let slots = self.classes[class].slabs.last().map_or(0, |&slab| self.slots_in(slab, class));
        self.classes[class].used = slots;
        self.classes[class].slots = slots;
    }

    #[inline]
    fn copy(&mut self, from: Address, to: Address, words: usize) {
        let source = from.word as usize..from.word as usize + words;
        match self.chunks.get_disjoint_mut([from.chunk as usize, to.chunk as usize]) {
            Ok([own, other]) => other[to.word as usize..][..words].copy_from_slice(&own[source]),
            Err(_) => self.chunks[from.chunk as usize].copy_within(source, to.word as usize),
        }
    }

    #[inline(always)]
    pub(super) fn is_short(&self) -> bool {
        self.free_slabs.len() < SLABS_PER_INSERT
    }

    /// Makes sure that the next insert allocates no chunk without having asked.
    pub(super) fn reserve(&mut self, budget: &dyn Budget) -> Result<()> {
        while self.is_short() {
            let words = self.next_chunk_words() as u64;
            budget.allow_memory(8 * words)?;
            self.add_chunk(zeroed(words)?);
        }
        Ok(())
    }

    fn next_chunk_words(&self) -> usize {
        let table_words = self.chunk_words.max(self.expected_words);
        let words = match table_words {
            ..LARGE_CHUNKS_FROM_WORDS => table_words / SLAB_PARTS,
            _ => (table_words / CHUNK_PARTS).min(CHUNK_WORDS_MAX),
        };
        let least =
            (((self.class_for(ENTRIES_MAX) + 1) << self.class_words_log2) + 1).next_power_of_two();
        1 << words.max(least).ilog2()
    }

    /// The new slabs are used last and in order, so that a chunk becomes resident only as it fills.
    fn add_chunk(&mut self, words: Box<[u64]>) {
        let chunk = self.chunks.len() as u32;
        let starts = (0..words.len() as u32).step_by(SLAB_WORDS_MAX).rev();
        self.free_slabs.splice(..0, starts.map(|word| Address { chunk, word }));
        self.chunk_words += words.len();
        self.chunks.push(words);
    }
}

/// Written by hand, so that the unused part of the last chunk does not become resident.
impl Clone for Slabs {
    fn clone(&self) -> Self {
        let copy_of = |words: &[u64]| {
            let mut copy = vec![0_u64; words.len()];
            copy_sparse(bytemuck::cast_slice_mut(&mut copy), bytemuck::cast_slice(words));
            copy.into()
        };
        Self {
            pieces: self.pieces.clone(),
            chunks: self.chunks.iter().map(|words| copy_of(words)).collect(),
            classes: self.classes.clone(),
            free_slabs: self.free_slabs.clone(),
            ..*self
        }
    }
}
