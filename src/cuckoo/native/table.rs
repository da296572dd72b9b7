//! One table of a native cuckoo filter. It holds each spot at most once.

use super::repeats::Repeats;
use crate::base::array::Allocations;
use crate::parts::fingerprints::{Buckets, Pairing, Place, Slots, Spot, make_room};

/// Chance now and then crowds a few buckets, above all in small tables. What finds no slot waits
/// here, so that a table holds all that it was sized for.
pub(super) const STASH_MAX: usize = 32;

#[derive(Clone)]
pub(super) struct Table {
    pub(super) pairing: Pairing,
    pub(super) slots: Slots,
    /// The lower bucket of the pair, and the fingerprint.
    pub(super) stash: Vec<(u64, u64)>,
    pub(super) repeats: Repeats,
    /// In the slots and the stash. Holding no more than `capacity` is what keeps the error rate.
    pub(super) entries: u64,
    pub(super) capacity: u64,
}

fn stashed(spot: &Spot) -> (u64, u64) {
    (spot.buckets[0].min(spot.buckets[1]), spot.fingerprint)
}

impl Table {
    pub(super) fn bytes(&self) -> u64 {
        self.slots.bytes.len() as u64 + self.repeats.bytes() + size_of_val(&self.stash[..]) as u64
    }

    pub(super) fn allocations(&mut self, visitor: &mut impl Allocations) {
        visitor.array(&mut self.slots.bytes);
        visitor.list(&mut self.stash);
        self.repeats.allocations(visitor);
    }

    #[inline(always)]
    pub(super) fn holds(&self, spot: &Spot) -> bool {
        self.slots.either_holds(spot.buckets, spot.fingerprint)
            | (!self.stash.is_empty() && self.stash.contains(&stashed(spot)))
    }

    pub(super) fn copies(&self, spot: &Spot) -> u64 {
        if self.holds(spot) { 1 + u64::from(self.repeats.get(spot)) } else { 0 }
    }

    /// Adds an entry for a spot that the table does not hold, if there is room.
    #[inline(always)]
    pub(super) fn place(&mut self, spot: &Spot, moves_max: u16) -> bool {
        if self.entries >= self.capacity {
            return false;
        }
        let free = self.slots.find_in_either(spot.buckets, 0, 0);
        match if free.is_some() { free } else { make_room(self, spot.buckets, moves_max) } {
            Some(place) => self.slots.set(place, spot.fingerprint),
            None if self.stash.len() < STASH_MAX => self.stash.push(stashed(spot)),
            None => return false,
        }
        self.entries += 1;
        true
    }

    /// Says whether there was one.
    #[inline(always)]
    pub(super) fn remove_copy(&mut self, spot: &Spot) -> bool {
        match self.copies(spot) {
            0 => return false,
            1 => self.remove_entry(spot),
            copies => self.repeats.set(spot, (copies - 2) as u32),
        }
        true
    }

    /// Removes the entry of a spot, and leaves its repeats to the caller.
    pub(super) fn remove_entry(&mut self, spot: &Spot) {
        match self.slots.find_in_either(spot.buckets, spot.fingerprint, 0) {
            Some(place) => self.slots.set(place, 0),
            None => self.stash.retain(|&entry| entry != stashed(spot)),
        }
        // Altered data may count fewer entries than it has.
        self.entries = self.entries.saturating_sub(1);
    }

    pub(super) fn spot_of(&self, bucket: u64, fingerprint: u64) -> Spot {
        Spot { buckets: [bucket, self.pairing.partner(bucket, fingerprint)], fingerprint }
    }
}

impl Buckets for Table {
    #[inline(always)]
    fn bucket_size(&self) -> u8 {
        self.slots.bucket_size()
    }

    #[inline(always)]
    fn free_place(&self, bucket: u64) -> Option<Place> {
        self.slots.find(bucket, 0, 0)
    }

    #[inline(always)]
    fn partner_of(&self, place: Place) -> u64 {
        self.pairing.partner(place.bucket, self.slots.get(place))
    }

    #[inline(always)]
    fn prefetch(&self, bucket: u64) {
        self.slots.prefetch(bucket);
    }

    #[inline(always)]
    fn relocate(&mut self, from: Place, to: Place) {
        self.slots.set(to, self.slots.get(from));
    }
}
