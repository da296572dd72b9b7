//! One table of a native cuckoo filter. A fingerprint is in a pair of buckets at most once, and
//! further copies are counted in [`Repeats`].

use super::repeats::Repeats;
use crate::base::heap::heap_blocks;
use crate::parts::exact::{ExactTable, Key};
use crate::parts::fingerprints::{Buckets, Candidates, PartialKey, SlotIndex, Slots, make_room};

/// Chance now and then overfills a few buckets, above all in small tables. Entries that find no
/// slot go to a stash, so that a table holds all that it was sized for (Kirsch, Mitzenmacher and
/// Wieder, "More Robust Hashing: Cuckoo Hashing with a Stash", 2009). Part of the format.
pub(super) const STASH_MAX: usize = 32;

#[derive(Clone)]
pub(super) struct Table {
    pub(super) hashing: PartialKey,
    pub(super) slots: Slots,
    /// The lower bucket of the pair, and the fingerprint.
    pub(super) stash: Vec<(u64, u64)>,
    /// The entries that the stash had no room for. `Some` only while the stash is full, and never
    /// empty.
    pub(super) crowded: Option<Box<ExactTable>>,
    pub(super) repeats: Repeats,
    /// Includes crowded entries. The error rate holds because this never exceeds `capacity`.
    pub(super) entries: u64,
    pub(super) capacity: u64,
}

heap_blocks!(Table { slots, stash, crowded, repeats });

impl Table {
    pub(super) fn bytes(&self) -> u64 {
        let crowded = self.crowded.as_ref().map_or(0, |crowded| crowded.bytes());
        let stash = size_of_val(&self.stash[..]) as u64;
        self.slots.bytes.len() as u64 + self.repeats.bytes() + stash + crowded
    }

    #[inline(always)]
    pub(super) fn holds(&self, candidates: &Candidates) -> bool {
        self.slots.either_holds(candidates.buckets, candidates.fingerprint)
            | (!self.stash.is_empty() && self.holds_outside_slots(candidates.key()))
    }

    #[inline(always)]
    fn holds_outside_slots(&self, key: Key) -> bool {
        self.stash.contains(&key) || self.crowded.as_ref().is_some_and(|it| it.contains(key))
    }

    /// The stash, and then the crowded entries.
    pub(super) fn entries_outside_slots(&self) -> Vec<Key> {
        self.stash.iter().copied().chain(self.crowded.iter().flat_map(|it| it.keys())).collect()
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
        let free = self.slots.find_in_either(candidates.buckets, 0, 0);
        match if free.is_some() { free } else { make_room(self, candidates.buckets, moves_max) } {
            Some(place) => self.slots.set(place, candidates.fingerprint),
            None if self.stash.len() < STASH_MAX => self.stash.push(candidates.key()),
            None => return false,
        }
        self.entries += 1;
        true
    }

    /// Removes one copy of the item, and says whether there was one.
    #[inline(always)]
    pub(super) fn remove_copy(&mut self, candidates: &Candidates) -> bool {
        match self.copies(candidates) {
            0 => return false,
            1 => self.remove_entry(candidates),
            copies => self.repeats.set(candidates, (copies - 2) as u32),
        }
        true
    }

    /// Removes the item's entry, and leaves its repeats to the caller.
    pub(super) fn remove_entry(&mut self, candidates: &Candidates) {
        match self.slots.find_in_either(candidates.buckets, candidates.fingerprint, 0) {
            Some(place) => self.slots.set(place, 0),
            None => self.remove_outside_slots(candidates.key()),
        }
        // Corrupt data may count fewer entries than it has.
        self.entries = self.entries.saturating_sub(1);
    }

    fn remove_outside_slots(&mut self, key: Key) {
        self.stash.retain(|&entry| entry != key);
        let Some(crowded) = &mut self.crowded else { return };
        crowded.remove(key);
        let lowest: Vec<Key> = crowded.keys().take(STASH_MAX - self.stash.len()).collect();
        for key in lowest {
            crowded.remove(key);
            self.stash.push(key);
        }
        self.crowded.take_if(|crowded| crowded.is_empty());
    }

    pub(super) fn candidates_of(&self, bucket: u64, fingerprint: u64) -> Candidates {
        Candidates { buckets: [bucket, self.hashing.alternate(bucket, fingerprint)], fingerprint }
    }
}

impl Buckets for Table {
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
