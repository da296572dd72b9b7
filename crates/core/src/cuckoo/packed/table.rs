//! One table of a native cuckoo filter. A fingerprint is in a pair of buckets at most once, and
//! further copies are counted in [`Repeats`].

use super::repeats::Repeats;
use super::stash::Stash;
use crate::base::access::{RandomAccessMut, on_encoding};
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::parts::exact::{ExactTable, Key};
use crate::parts::fingerprints::{Buckets, Candidates, PartialKey, SlotIndex, Slots, make_room};

#[derive(Clone)]
pub(super) struct Table {
    pub(super) hashing: PartialKey,
    pub(super) slots: Slots,
    /// Never empty.
    pub(super) stash: Option<Box<Stash>>,
    pub(super) repeats: Repeats,
    /// Includes crowded entries. The error rate holds because this never exceeds `capacity`.
    pub(super) entries: u64,
    pub(super) capacity: u64,
}

heap_blocks!(Table { slots, stash, repeats });

impl Table {
    pub(super) fn empty(
        hashing: PartialKey,
        capacity: u64,
        bucket_size: u8,
        bytes: Region,
    ) -> Self {
        let slots = Slots::new(bytes, bucket_size, hashing.width());
        let repeats = Repeats::new(&hashing, bucket_size);
        Self { hashing, slots, stash: None, repeats, entries: 0, capacity }
    }

    pub(super) fn bytes(&self) -> u64 {
        let stash = self.stash.as_ref().map_or(0, |stash| stash.bytes());
        self.slots.bytes.len() as u64 + self.repeats.bytes() + stash
    }

    #[inline(always)]
    pub(super) fn holds(&self, candidates: &Candidates) -> bool {
        let Candidates { buckets, fingerprint } = *candidates;
        on_encoding!(&self.slots.bytes, |it| self.slots.over(it).either_holds(buckets, fingerprint))
            | self.stashes(candidates)
    }

    #[inline(always)]
    fn stashes(&self, candidates: &Candidates) -> bool {
        self.stash.as_ref().is_some_and(|stash| stash.contains(candidates.key()))
    }

    /// The usual add, which reads the buckets only once: a new item finds a slot in plain memory. Says
    /// whether it was that.
    #[inline(always)]
    pub(super) fn insert_if_usual(&mut self, candidates: &Candidates, moves_max: u16) -> bool {
        if self.entries >= self.capacity || self.stashes(candidates) {
            return false;
        }
        let shape = self.slots.shape();
        let Some(bytes) = self.slots.bytes.as_plain_mut() else { return false };
        let slots = shape.over(bytes);
        let (is_held, free) = slots.holds_and_free(candidates.buckets, candidates.fingerprint);
        let is_stored = !is_held && place(&self.hashing, slots, candidates, free, moves_max);
        self.entries += u64::from(is_stored);
        is_stored
    }

    pub(super) fn entries_outside_slots(&self) -> Vec<Key> {
        self.stash.iter().flat_map(|stash| stash.keys()).collect()
    }

    pub(super) fn crowded(&self) -> Option<&ExactTable> {
        self.stash.as_ref()?.crowded.as_deref()
    }

    pub(super) fn copies(&self, candidates: &Candidates) -> u64 {
        if self.holds(candidates) { 1 + u64::from(self.repeats.get(candidates)) } else { 0 }
    }

    /// Adds an entry for an item that the table does not hold, if there is room.
    #[inline(always)]
    pub(super) fn insert_entry(&mut self, candidates: &Candidates, moves_max: u16) -> bool {
        if self.entries >= self.capacity {
            return false;
        }
        let shape = self.slots.shape();
        let is_placed = on_encoding!(&mut self.slots.bytes, |bytes| {
            let slots = shape.over(bytes);
            let free = slots.find_in_either(candidates.buckets, 0, 0);
            place(&self.hashing, slots, candidates, free, moves_max)
        });
        let is_stored = is_placed || self.stash.get_or_insert_default().push(candidates.key());
        self.entries += u64::from(is_stored);
        is_stored
    }

    /// Removes one copy of the item, and says whether there was one.
    #[inline(always)]
    pub(super) fn remove_copy(&mut self, candidates: &Candidates) -> bool {
        // Without repeats, one search of the buckets is enough.
        if self.repeats.is_empty() && self.stash.is_none() {
            return self.remove_from_slots(candidates);
        }
        match self.copies(candidates) {
            0 => return false,
            1 => self.remove_entry(candidates),
            copies => self.repeats.set(candidates, (copies - 2) as u32),
        }
        true
    }

    /// Removes the item's entry, and leaves its repeats to the caller.
    pub(super) fn remove_entry(&mut self, candidates: &Candidates) {
        if !self.remove_from_slots(candidates) {
            self.remove_outside_slots(candidates.key());
        }
    }

    /// Says whether the item was in a slot.
    #[inline(always)]
    fn remove_from_slots(&mut self, candidates: &Candidates) -> bool {
        let shape = self.slots.shape();
        let was_there = on_encoding!(&mut self.slots.bytes, |bytes| {
            let mut slots = shape.over(bytes);
            let place = slots.find_in_either(candidates.buckets, candidates.fingerprint, 0);
            place.map(|place| slots.set(place, 0)).is_some()
        });
        // Corrupt data may count fewer entries than it has.
        self.entries = self.entries.saturating_sub(was_there.into());
        was_there
    }

    fn remove_outside_slots(&mut self, key: Key) {
        self.stash.take_if(|stash| {
            stash.remove(key);
            stash.entries.is_empty()
        });
        self.entries = self.entries.saturating_sub(1);
    }

    pub(super) fn candidates_of(&self, bucket: u64, fingerprint: u64) -> Candidates {
        Candidates { buckets: [bucket, self.hashing.alternate(bucket, fingerprint)], fingerprint }
    }
}

/// Puts a fingerprint in the `free` slot of its buckets, or else evicts others for it. Says whether it
/// found a slot.
#[inline(always)]
pub(super) fn place(
    hashing: &PartialKey,
    mut slots: Slots<impl RandomAccessMut>,
    candidates: &Candidates,
    mut free: Option<SlotIndex>,
    moves_max: u16,
) -> bool {
    if free.is_none() {
        // The search gets copies, so that the usual case can keep the originals in registers.
        let mut eviction = Eviction { hashing: *hashing, slots };
        free = make_room(&mut eviction, candidates.buckets, moves_max);
        slots = eviction.slots;
    }
    let Some(free) = free else { return false };
    slots.set(free, candidates.fingerprint);
    true
}

struct Eviction<B> {
    hashing: PartialKey,
    slots: Slots<B>,
}

impl<B: RandomAccessMut> Buckets for Eviction<B> {
    #[inline(always)]
    fn bucket_size(&self) -> u8 {
        self.slots.bucket_size()
    }

    #[inline(always)]
    fn free_slot(&self, bucket: u64) -> Option<SlotIndex> {
        self.slots.find(bucket, 0, 0)
    }

    #[inline(always)]
    fn alternate_of(&self, place: SlotIndex) -> u64 {
        self.hashing.alternate(place.bucket, self.slots.get(place))
    }

    #[inline(always)]
    fn prefetch(&self, bucket: u64) {
        self.slots.prefetch(bucket);
    }

    #[inline(always)]
    fn relocate(&mut self, from: SlotIndex, to: SlotIndex) {
        self.slots.set(to, self.slots.get(from));
    }
}
