//! One table of a windowed filter: a cuckoo table of fingerprints that each carry a time tag.
//!
//! ```text
//! slot:  fingerprint | the tick of its last add, mod 8 (3 bits)
//! group: 32 buckets, and in a second array the tick at which they were last swept (u32)
//! ```
//!
//! A tick is a quarter of the window. The first write to a group in each tick *sweeps* it, which
//! clears its expired entries. A tag is read relative to its group's last sweep, so it never wraps,
//! however long the filter is idle. Every constant here is part of format version 1.

use super::TICKS_PER_WINDOW;
use super::crowded::Crowded;
use crate::base::array::{Bytes, clear};
use crate::base::budget::{Budget, Deferring};
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::cpu::prefetch;
use crate::hash::ItemHash;
use crate::parts::exact::Key;
use crate::parts::fingerprints::{
    Buckets, Candidates, PartialKey, SlotIndex, Slots, WIDTH_MAX, make_room,
};
use crate::storage::ArraySource;

/// An entry lives through its own tick and a whole window more.
pub(super) const LIVE_TICKS: usize = TICKS_PER_WINDOW as usize + 1;

/// The fewest bits that tell the five live ticks apart.
const TAG_BITS: u8 = 3;
const TAG_MASK: u64 = (1 << TAG_BITS) - 1;
pub(super) const WIDTHS: std::ops::RangeInclusive<u8> = 7..=WIDTH_MAX - TAG_BITS;

const BUCKET_SIZE: u8 = 4;
/// With groups of this size, a group's tick costs a quarter of a bit for each slot, and a sweep
/// reads 128 slots.
const GROUP_BUCKETS: u64 = 32;
/// The share of slots in use at capacity. Buckets of four fill to about 95% (Fan and others).
const LOAD: f64 = 0.94;
/// How many entries one insert may move: the cuckoo filters' default.
const MOVES_MAX: u16 = 20;

#[derive(Clone)]
pub(super) struct Table {
    pub(super) hashing: PartialKey,
    pub(super) slots: Slots,
    /// For each group, the tick of its last sweep.
    pub(super) swept: Bytes,
    /// The entries that found no slot. Never empty.
    pub(super) crowded: Option<Box<Crowded>>,
    /// Distinct items for each window.
    pub(super) capacity: u64,
    /// How many entries are 0, 1, ... ticks old, as of the filter's last write.
    pub(super) by_age: [u64; LIVE_TICKS],
    entries_max: u64,
}

heap_blocks!(Table { slots, swept, crowded });

/// Where an entry is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Slot(SlotIndex),
    Crowded(Key),
}

/// With a steady `capacity` items in each window, a window and a quarter of them are alive. Four
/// standard deviations more allow for random arrivals.
fn entries_for(capacity: u64) -> u64 {
    capacity + capacity.div_ceil(TICKS_PER_WINDOW) + 4 * capacity.isqrt()
}

fn hashing_for(capacity: u64, base_width: u8) -> PartialKey {
    let base_buckets = PartialKey::base_buckets_for(entries_for(capacity), BUCKET_SIZE, LOAD);
    PartialKey { base_buckets, base_width, doublings: 0, extra_width: 0 }
}

/// The narrowest fingerprints that keep `rate` in a full table.
pub(super) fn width_for(capacity: u64, rate: f64) -> Result<u8> {
    let keeps_rate =
        |&width: &u8| hashing_for(capacity, width).error_rate(entries_for(capacity)) <= rate;
    WIDTHS.into_iter().find(keeps_rate).ok_or(Error::CannotGrow)
}

/// The lengths of the slots and of the groups' ticks.
fn array_bytes(hashing: &PartialKey) -> [u64; 2] {
    let slots = Slots::bytes_for(hashing.buckets(), BUCKET_SIZE, hashing.width() + TAG_BITS);
    [slots, 4 * hashing.buckets().div_ceil(GROUP_BUCKETS)]
}

pub(super) fn bytes_for(capacity: u64, width: u8) -> u64 {
    array_bytes(&hashing_for(capacity, width)).iter().sum()
}

/// Asks the budget for a new table.
pub(super) fn admit(capacity: u64, width: u8, held: u64, budget: &dyn Budget) -> Result<()> {
    let [slots, ticks] = array_bytes(&hashing_for(capacity, width));
    Deferring::array(slots, 1, budget).allow(held, slots + ticks)
}

impl Table {
    pub(super) fn new(capacity: u64, width: u8, arrays: &mut dyn ArraySource) -> Result<Self> {
        let hashing = hashing_for(capacity, width);
        let [slot_bytes, tick_bytes] = array_bytes(&hashing);
        let slots = Slots::new(arrays.region(slot_bytes)?, BUCKET_SIZE, width + TAG_BITS);
        let swept = arrays.plain(tick_bytes)?;
        let entries_max = entries_for(capacity);
        let by_age = [0; LIVE_TICKS];
        Ok(Self { hashing, slots, swept, crowded: None, capacity, by_age, entries_max })
    }

    pub(super) fn bytes(&self) -> u64 {
        let crowded = self.crowded.as_ref().map_or(0, |crowded| crowded.bytes());
        (self.slots.bytes.len() + self.swept.len()) as u64 + crowded
    }

    pub(super) fn clear(&mut self) {
        self.slots.bytes.clear(1);
        clear(&mut self.swept);
        self.crowded = None;
        self.by_age = [0; LIVE_TICKS];
    }

    pub(super) fn entries_max(&self) -> u64 {
        self.entries_max
    }

    /// How many entries are still alive `elapsed` ticks after the filter's last write.
    #[inline(always)]
    pub(super) fn live(&self, elapsed: u64) -> u64 {
        self.by_age[..(LIVE_TICKS as u64).saturating_sub(elapsed) as usize].iter().sum()
    }

    /// Moves on by `elapsed` ticks, to `now`.
    pub(super) fn age_by(&mut self, elapsed: u64, now: u64) {
        let elapsed = elapsed.min(LIVE_TICKS as u64) as usize;
        self.by_age.rotate_right(elapsed);
        self.by_age[..elapsed].fill(0);
        self.crowded.iter_mut().for_each(|crowded| crowded.drop_expired(now));
        self.crowded.take_if(|crowded| crowded.is_empty());
    }

    #[inline(always)]
    pub(super) fn candidates(&self, hash: ItemHash) -> Candidates {
        self.hashing.candidates(&self.hashing.base_hash(hash))
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, candidates: &Candidates) {
        for bucket in candidates.buckets {
            self.slots.prefetch(bucket);
            prefetch(&self.swept, 4 * (bucket / GROUP_BUCKETS) as usize);
        }
    }

    /// Where the item's entry is, and its age. `None` if the entry is absent or expired.
    #[inline(always)]
    pub(super) fn find(&self, candidates: &Candidates, now: u64) -> Option<(Place, usize)> {
        if let Some(crowded) = &self.crowded
            && let Some(age) = crowded.age_of(candidates.key(), now)
        {
            return Some((Place::Crowded(candidates.key()), age));
        }
        let place = self.slots.find_in_either(
            candidates.buckets,
            candidates.fingerprint << TAG_BITS,
            TAG_MASK,
        )?;
        Some((Place::Slot(place), self.age(place, now)?))
    }

    pub(super) fn refresh(&mut self, place: Place, now: u64) {
        match place {
            Place::Slot(slot) => {
                self.sweep(slot.bucket, now);
                self.slots.set(slot, self.slots.get(slot) & !TAG_MASK | now & TAG_MASK);
            }
            Place::Crowded(key) => self.write_crowded(key, now),
        }
    }

    pub(super) fn write_crowded(&mut self, key: Key, now: u64) {
        self.crowded.get_or_insert_default().write(key, now);
    }

    /// Stores an item that has no live entry. If no slot can be freed, nothing changes.
    pub(super) fn insert_entry(&mut self, candidates: &Candidates, now: u64) -> bool {
        let mut at = AtTick { table: self, now };
        let free = candidates.buckets.iter().find_map(|&bucket| at.free_slot(bucket));
        let Some(place) = free.or_else(|| make_room(&mut at, candidates.buckets, MOVES_MAX)) else {
            return false;
        };
        // Sweeps both buckets, so that an expired entry of the same item cannot hide the new one.
        candidates.buckets.into_iter().for_each(|bucket| self.sweep(bucket, now));
        self.slots.set(place, candidates.fingerprint << TAG_BITS | now & TAG_MASK);
        true
    }

    /// `None` once the entry has expired.
    #[inline(always)]
    fn age(&self, place: SlotIndex, now: u64) -> Option<usize> {
        let swept = self.swept_at(place.bucket);
        let age_then = u64::from(swept).wrapping_sub(self.slots.get(place)) & TAG_MASK;
        let age = age_then + u64::from((now as u32).wrapping_sub(swept));
        (age < LIVE_TICKS as u64).then_some(age as usize)
    }

    #[inline(always)]
    fn swept_at(&self, bucket: u64) -> u32 {
        u32::from_le_bytes(self.swept.as_chunks().0[(bucket / GROUP_BUCKETS) as usize])
    }

    #[inline(always)]
    fn sweep(&mut self, bucket: u64, now: u64) {
        if self.swept_at(bucket) != now as u32 {
            self.sweep_group(bucket / GROUP_BUCKETS, now);
        }
    }

    fn sweep_group(&mut self, group: u64, now: u64) {
        let end = self.hashing.buckets().min((group + 1) * GROUP_BUCKETS);
        let mut bucket = self.slots.skip_empty(group * GROUP_BUCKETS);
        while bucket < end {
            for place in (0..BUCKET_SIZE).map(|slot| SlotIndex { bucket, slot }) {
                if self.age(place, now).is_none() {
                    self.slots.set(place, 0);
                }
            }
            bucket = self.slots.skip_empty(bucket + 1);
        }
        self.swept.as_chunks_mut().0[group as usize] = (now as u32).to_le_bytes();
    }
}

/// The table as eviction sees it: an expired entry is a free slot.
struct AtTick<'a> {
    table: &'a mut Table,
    now: u64,
}

impl Buckets for AtTick<'_> {
    fn bucket_size(&self) -> u8 {
        BUCKET_SIZE
    }

    #[inline(always)]
    fn free_slot(&self, bucket: u64) -> Option<SlotIndex> {
        let table = &*self.table;
        let now = self.now;
        let empty = table.slots.find(bucket, 0, 0);
        if empty.is_some() || table.swept_at(bucket) == now as u32 {
            return empty;
        }
        (0..BUCKET_SIZE)
            .map(|slot| SlotIndex { bucket, slot })
            .find(|&it| table.age(it, now).is_none())
    }

    #[inline(always)]
    fn alternate_of(&self, place: SlotIndex) -> u64 {
        self.table.hashing.alternate(place.bucket, self.table.slots.get(place) >> TAG_BITS)
    }

    #[inline(always)]
    fn prefetch(&self, bucket: u64) {
        self.table.slots.prefetch(bucket);
    }

    fn relocate(&mut self, from: SlotIndex, to: SlotIndex) {
        self.table.sweep(to.bucket, self.now);
        self.table.slots.set(to, self.table.slots.get(from));
    }
}
