//! The native layout: a cuckoo filter with fingerprints as wide as the target rate needs.
//!
//! ```text
//! table: packed slots (`Slots`) | a stash of up to 32 entries | counts of repeats (`Repeats`)
//!        | the entries that items chosen to collide have crowded out (`ExactTable`)
//! ```
//!
//! A table takes no more entries than its capacity, so its rate is known. When all are full, a
//! larger one with wider fingerprints is appended; `PartialKey` says how they relate.

mod format;
mod forms;
mod repeats;
pub(super) mod sizing;
mod small;
mod stash;
mod table;

use super::multiset::Multiset;
use super::scalable::{Scalable, Tables};
use super::{Cuckoo, Settings};
use crate::base::array::push_exact;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::cpu::batch::for_each_prefetched;
use crate::hash::ItemHash;
use crate::parts::exact::ExactTable;
use crate::parts::fingerprints::{BaseHash, Candidates, PartialKey, SlotIndex, Slots};
use crate::parts::growth::{LAYERS_MAX, joint_rate};
use crate::storage::{Array, Dump, Format, Layout, Sink, next_history};
pub(super) use forms::Packed;
use repeats::RECORD_BYTES;
use small::Plan;
use table::Table;

/// The bytes that the reported size counts for the filter and for each table, beside the arrays.
/// They are constants, not `size_of`, so that all servers report the same.
const OVERHEAD_BYTES: (u64, u64) = (80, 144);

/// With fewer moves than this, which is the default, a stash can fill by chance. The filter then
/// grows, and takes no crowded entries. Part of the format.
const CROWDING_FROM_MOVES: u16 = 20;

#[derive(Clone)]
pub(super) struct PackedTables {
    /// Oldest first, and never empty.
    tables: Vec<Table>,
    settings: Settings,
    rate: f64,
    seed: u64,
    history: u32,
}

heap_blocks!(PackedTables { tables });

impl PackedTables {
    /// A filter of one table, with no counts.
    fn of(plan: &Plan, history: u32, slots: Region) -> Self {
        let &Plan { settings, rate, seed, capacity, hashing } = plan;
        let tables = vec![Table::empty(hashing, capacity, settings.bucket_size, slots)];
        Self { tables, settings, rate, seed, history }
    }

    fn plan(&self) -> Plan {
        let &Self { settings, rate, seed, .. } = self;
        let Table { capacity, hashing, .. } = self.tables[0];
        Plan { settings, rate, seed, capacity, hashing }
    }

    fn add_table(&mut self, hashing: PartialKey, capacity: u64, budget: &dyn Budget) -> Result<()> {
        let bucket_size = self.settings.bucket_size;
        let bytes = Slots::bytes_for(hashing.buckets(), bucket_size, hashing.width());
        Deferring::array(bytes, 1, budget).allow(self.bytes() + OVERHEAD_BYTES.1, bytes)?;
        let table = Table::empty(hashing, capacity, bucket_size, Region::empty(bytes, 1)?);
        push_exact(&mut self.tables, table);
        Ok(())
    }

    /// The newest table that holds the item.
    #[inline(always)]
    fn newest_match(&self, hash: &BaseHash) -> Option<(usize, Candidates)> {
        for (index, table) in self.tables.iter().enumerate().rev() {
            let candidates = table.hashing.candidates(hash);
            if table.holds(&candidates) {
                return Some((index, candidates));
            }
        }
        None
    }

    #[inline(always)]
    fn store_anywhere(&mut self, hash: &BaseHash, budget: &dyn Budget) -> Result<bool> {
        if let Some((index, candidates)) = self.newest_match(hash) {
            return self.add_repeat(index, &candidates, budget).map(|()| true);
        }
        if let Some(newest) = self.tables.last_mut() {
            newest.slots.bytes.make_room(budget)?;
        }
        Ok(self.insert_entry(hash) || self.insert_crowded(hash, budget)?)
    }

    /// Adds an entry to the newest table that has room, and says whether one had.
    #[inline(always)]
    fn insert_entry(&mut self, hash: &BaseHash) -> bool {
        for table in self.tables.iter_mut().rev() {
            if table.insert_entry(&table.hashing.candidates(hash), self.settings.moves_max) {
                return true;
            }
        }
        false
    }

    /// Stores an entry that found no room in a table's exact table, and says whether it did. That
    /// is for a table below its capacity, whose stash only items chosen to collide can fill. Such
    /// items must not make the filter grow.
    #[cold]
    fn insert_crowded(&mut self, hash: &BaseHash, budget: &dyn Budget) -> Result<bool> {
        let with_room = self.tables.iter().rposition(|table| table.entries < table.capacity);
        let Some(index) = with_room.filter(|_| self.settings.moves_max >= CROWDING_FROM_MOVES)
        else {
            return Ok(false);
        };
        budget.allow(self.bytes(), ExactTable::BYTES_EACH)?;
        let table = &mut self.tables[index];
        let crowded = table.stash.get_or_insert_default().crowded.get_or_insert_default();
        crowded.insert(table.hashing.candidates(hash).key());
        table.entries += 1;
        Ok(true)
    }

    #[inline(always)]
    fn add_repeat(
        &mut self,
        index: usize,
        candidates: &Candidates,
        budget: &dyn Budget,
    ) -> Result<()> {
        let repeats = self.tables[index].repeats.get(candidates);
        if repeats == 0 {
            budget.allow(self.bytes(), RECORD_BYTES)?;
        }
        self.tables[index].repeats.set(candidates, repeats.checked_add(1).ok_or(Error::Full)?);
        Ok(())
    }

    /// Moves an entry and its repeats into the first `kept` tables, if they have room.
    fn move_to_older(&mut self, from: usize, candidates: &Candidates, kept: usize) {
        let (targets, later) = self.tables.split_at_mut(kept);
        let source = &mut later[from - kept];
        let repeats = source.repeats.get(candidates);
        let coarsened = |table: &Table| {
            table.hashing.coarsened(&source.hashing, candidates.buckets[0], candidates.fingerprint)
        };
        let moved = targets.iter_mut().rev().any(|target| {
            let candidates = coarsened(target);
            let total = if target.holds(&candidates) {
                u32::try_from(target.copies(&candidates) + u64::from(repeats)).ok()
            } else {
                target.insert_entry(&candidates, self.settings.moves_max).then_some(repeats)
            };
            total.inspect(|&total| target.repeats.set(&candidates, total)).is_some()
        });
        if moved {
            source.repeats.set(candidates, 0);
            source.remove_entry(candidates);
        }
    }

    /// How many of the first tables it takes to hold all entries.
    fn tables_needed(&self) -> usize {
        let mut unplaced =
            self.tables.iter().fold(0, |sum: u64, it| sum.saturating_add(it.entries));
        let fills = |table: &&Table| {
            let overflows = unplaced > table.capacity;
            unplaced = unplaced.saturating_sub(table.capacity);
            overflows
        };
        self.tables.iter().take_while(fills).count() + 1
    }
}

impl Tables for PackedTables {
    type Hash = BaseHash;

    const FORMATS: &'static [Format<Cuckoo>] = Packed::FORMATS;

    fn layout(&self) -> Layout {
        Layout::Native
    }

    fn format_version(&self) -> Option<u8> {
        Some(self.tag().version)
    }

    fn dump(filter: &Scalable<Self>) -> Option<Dump<'_>> {
        Some(filter.chunks())
    }

    fn save(filter: &Scalable<Self>, sink: &mut dyn Sink) {
        filter.chunks().save(sink);
    }

    fn settings(&self) -> Settings {
        self.settings
    }

    fn len(&self) -> usize {
        self.tables.len()
    }

    fn first_buckets(&self) -> u64 {
        self.tables.first().map_or(0, |first| first.hashing.buckets())
    }

    fn bytes(&self) -> u64 {
        self.tables.iter().fold(OVERHEAD_BYTES.0, |sum, it| sum + OVERHEAD_BYTES.1 + it.bytes())
    }

    fn arrays(&self) -> Vec<&dyn Array> {
        self.tables.iter().flat_map(|it| [&it.slots.bytes as &dyn Array, &it.repeats]).collect()
    }

    #[inline(always)]
    fn hash(&self, item: &[u8]) -> BaseHash {
        self.tables[0].hashing.base_hash(ItemHash::of(item, self.seed))
    }

    #[inline(always)]
    fn prefetch(&self, hash: &BaseHash) {
        if let [only] = &self.tables[..] {
            only.slots.prefetch_both(super::PREFETCH_FROM_BYTES, || hash.base_candidates().buckets);
            return;
        }
        for table in self.tables.iter().rev() {
            let buckets = || table.hashing.candidates(hash).buckets;
            if !table.slots.prefetch_both(super::PREFETCH_FROM_BYTES, buckets) {
                break;
            }
        }
    }

    #[inline(always)]
    fn prefetch_counts(&self, hash: &BaseHash) {
        for table in self.tables.iter().rev() {
            if table.repeats.bytes() >= super::PREFETCH_FROM_BYTES as u64 {
                table.repeats.prefetch(&table.hashing.candidates(hash));
            }
        }
    }

    #[inline(always)]
    fn contains(&self, hash: &BaseHash) -> bool {
        match &self.tables[..] {
            [only] => only.holds(&hash.base_candidates()),
            _ => self.newest_match(hash).is_some(),
        }
    }

    /// For one plain table without a stash. Its shape is then read once, and not for each item.
    #[inline]
    fn look_up_start(
        &self,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        mut each: impl FnMut(bool),
    ) {
        let [Table { hashing, slots, stash: None, .. }] = &self.tables[..] else { return };
        let Some(bytes) = slots.bytes.as_plain() else { return };
        let slots = slots.over(bytes);
        let hashing = *hashing;
        let seed = self.seed;
        for_each_prefetched!(
            items,
            |_kernel, item| hashing.base_hash(ItemHash::of(item.as_ref(), seed)).base_candidates(),
            prefetch: |it| it.buckets.into_iter().for_each(|bucket| slots.prefetch(bucket)),
            |it| each(slots.either_holds(it.buckets, it.fingerprint))
        )
    }

    fn count(&self, hash: &BaseHash) -> u64 {
        self.tables.iter().map(|table| table.copies(&table.hashing.candidates(hash))).sum()
    }

    #[inline(always)]
    fn store(&mut self, hash: &BaseHash, budget: &dyn Budget) -> Result<bool> {
        let is_stored = if let [only] = &mut self.tables[..] {
            only.insert_if_usual(&hash.base_candidates(), self.settings.moves_max)
        } else {
            false
        };
        if !is_stored && !self.store_anywhere(hash, budget)? {
            return Ok(false);
        }
        self.history = next_history(self.history, hash.hash.low);
        Ok(true)
    }

    fn grow(&mut self, budget: &dyn Budget) -> Result<()> {
        let last =
            self.tables.last().filter(|_| self.len() < LAYERS_MAX).ok_or(Error::CannotGrow)?;
        let spent = self.tables.iter().map(|table| table.hashing.error_rate(table.capacity));
        let capacity = self.tables[0].capacity;
        let expansion = self.settings.expansion;
        let hashing = sizing::next_table(&last.hashing, capacity, expansion, self.rate, spent)?;
        self.add_table(hashing, capacity << hashing.doublings, budget)
    }

    /// Removes the copy from the newest table that holds the item. In an older table the match
    /// might be another item's.
    #[inline(always)]
    fn remove(&mut self, hash: &BaseHash) -> bool {
        for table in self.tables.iter_mut().rev() {
            if table.remove_copy(&table.hashing.candidates(hash)) {
                self.history = next_history(self.history, hash.hash.high);
                return true;
            }
        }
        false
    }

    fn can_compact(&self) -> bool {
        self.tables.len() > self.tables_needed()
    }

    /// Empties the later tables into as few of the first ones as can hold all entries.
    fn compact(&mut self) {
        let kept = self.tables_needed();
        while self.tables.len() > kept {
            let from = self.tables.len() - 1;
            for (bucket, fingerprint) in self.tables[from].entries_outside_slots() {
                self.move_to_older(
                    from,
                    &self.tables[from].candidates_of(bucket, fingerprint),
                    kept,
                );
            }
            let mut bucket = 0;
            while self.tables[from].entries > 0 && bucket < self.tables[from].hashing.buckets() {
                for slot in 0..self.settings.bucket_size {
                    let table = &self.tables[from];
                    let fingerprint = table.slots.get(SlotIndex { bucket, slot });
                    if table.hashing.is_fingerprint(fingerprint) {
                        self.move_to_older(from, &table.candidates_of(bucket, fingerprint), kept);
                    }
                }
                bucket += 1;
            }
            if self.tables[from].entries > 0 {
                break;
            }
            self.tables.pop();
        }
        self.tables.shrink_to_fit();
        self.history = next_history(self.history, 0);
    }

    fn reset(&mut self) {
        self.tables.truncate(1);
        self.tables.shrink_to_fit();
        let first = &mut self.tables[0];
        first.slots.bytes.clear(1);
        first.repeats.clear();
        first.stash = None;
        first.entries = 0;
        self.history = next_history(self.history, 1);
    }

    fn target_rate(&self) -> f64 {
        self.rate
    }

    fn estimated_rate(&self, _items: u64) -> f64 {
        joint_rate(self.tables.iter().map(|table| table.hashing.error_rate(table.entries)))
    }

    fn reserved_capacity(&self) -> u64 {
        self.tables[0].capacity
    }

    fn capacity(&self) -> u64 {
        self.tables.iter().map(|table| table.capacity).sum()
    }
}
