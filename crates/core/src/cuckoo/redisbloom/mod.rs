//! The `redisbloom` layout: the cuckoo filter as Fan and others give it, with one-byte
//! fingerprints.
//!
//! ```text
//! table:       a power of two of buckets, each of `bucket size` bytes; 0 is a free slot
//! fingerprint: hash mod 255 + 1, where hash = MurmurHash64A(item, seed = 0)
//! buckets:     hash, and hash XOR fingerprint * 0x5bd1e995, both modulo the table
//! ```
//!
//! The order of searches, evictions and compaction decides the bytes, so each is RedisBloom's.

mod format;

pub use format::HEADER_BYTES;

use super::scalable::{Scalable, Tables};
use super::{Cuckoo, PREFETCH_FROM_BYTES, Settings, Spec};
use crate::base::array::{Bytes, clear, is_zero, push_exact, zeroed};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::base::math::power;
use crate::cpu::prefetch;
use crate::hash::murmur::{M32, hash64};
use crate::parts::growth::{LAYERS_MAX, joint_rate};
use crate::storage::{Array, Dump, Format, Layout, Sink};

/// The bytes that RedisBloom's reported size counts for the filter and for each table.
const OVERHEAD_BYTES: (u64, u64) = (40, 16);
const BUCKETS_MAX: u64 = 1 << 55;
const FREE: u8 = 0;

#[derive(Clone, Copy, Default)]
pub(super) struct Probe {
    /// Its low bits are the first bucket in any table.
    bucket: u64,
    fingerprint: u8,
}

impl Probe {
    #[inline(always)]
    fn alternate(self) -> Self {
        Self { bucket: self.bucket ^ (u64::from(self.fingerprint) * u64::from(M32)), ..self }
    }
}

#[derive(Clone)]
struct Table {
    slots: Bytes,
    bucket_mask: u64,
}

impl Table {
    /// Where the probe's bucket starts.
    #[inline(always)]
    fn start(&self, probe: Probe, size: usize) -> usize {
        (probe.bucket & self.bucket_mask) as usize * size
    }

    #[inline(always)]
    fn bucket(&self, probe: Probe, size: usize) -> &[u8] {
        &self.slots[self.start(probe, size)..][..size]
    }

    #[inline(always)]
    fn find_in_bucket(&self, probe: Probe, size: usize, value: u8) -> Option<usize> {
        let slot = self.bucket(probe, size).iter().position(|&held| held == value)?;
        Some(self.start(probe, size) + slot)
    }

    #[inline(always)]
    fn find(&self, probe: Probe, size: usize, value: u8) -> Option<usize> {
        self.find_in_bucket(probe, size, value)
            .or_else(|| self.find_in_bucket(probe.alternate(), size, value))
    }

    /// Puts `new` in the first of the probe's slots that holds `old`.
    #[inline(always)]
    fn replace(&mut self, probe: Probe, size: usize, old: u8, new: u8) -> bool {
        self.find(probe, size, old).map(|at| self.slots[at] = new).is_some()
    }

    #[inline(always)]
    fn matches(&self, probe: Probe, size: usize) -> usize {
        let slots = self.bucket(probe, size).iter().chain(self.bucket(probe.alternate(), size));
        slots.map(|&held| usize::from(held == probe.fingerprint)).sum()
    }

    fn exchange(&mut self, held: &mut Probe, size: usize, round: usize) {
        let at = self.start(*held, size) + round % size;
        std::mem::swap(&mut held.fingerprint, &mut self.slots[at]);
    }

    /// Evicts fingerprints from bucket to bucket in a fixed order, and undoes every move if none
    /// finds a free slot.
    fn evict(&mut self, mut held: Probe, size: usize, rounds: usize) -> bool {
        for round in 0..rounds {
            self.exchange(&mut held, size, round);
            held = held.alternate();
            if let Some(at) = self.find_in_bucket(held, size, FREE) {
                self.slots[at] = held.fingerprint;
                return true;
            }
        }
        for round in (0..rounds).rev() {
            held = held.alternate();
            self.exchange(&mut held, size, round);
        }
        false
    }
}

#[derive(Clone)]
pub(super) struct RedisBloomTables {
    tables: Vec<Table>,
    settings: Settings,
    /// The first table's buckets, from which the sizes of new tables follow.
    buckets: u64,
}

heap_blocks!(Table { slots });
heap_blocks!(RedisBloomTables { tables });

impl RedisBloomTables {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let buckets = (spec.capacity / u64::from(spec.settings.bucket_size)).next_power_of_two();
        let mut filter = Self { tables: Vec::new(), settings: spec.settings, buckets };
        filter.grow(budget)?;
        Ok(filter)
    }

    fn size(&self) -> usize {
        self.settings.bucket_size.into()
    }

    /// The buckets of table `index` in a filter that has always had these settings.
    fn regular_buckets(&self, index: usize) -> Option<u64> {
        let factor = u64::from(self.settings.expansion).checked_pow(index as u32)?;
        self.buckets.checked_mul(factor).filter(|buckets| (1..=BUCKETS_MAX).contains(buckets))
    }

    /// Moves what it can to older tables, from the newest down, and drops emptied newest tables.
    fn move_to_older(&mut self, thorough: bool) {
        let size = self.size();
        for index in (1..self.tables.len()).rev() {
            let (older, rest) = self.tables.split_at_mut(index);
            for (bucket, slots) in rest[0].slots.chunks_exact_mut(size).enumerate() {
                for slot in slots.iter_mut().filter(|slot| **slot != FREE) {
                    let probe = Probe { bucket: bucket as u64, fingerprint: *slot };
                    if older.iter_mut().any(|table| table.replace(probe, size, FREE, *slot)) {
                        *slot = FREE;
                    }
                }
            }
            let is_empty = is_zero(&rest[0].slots);
            if is_empty && rest.len() == 1 {
                self.tables.pop();
            } else if !is_empty && !thorough {
                break;
            }
        }
    }
}

impl Tables for RedisBloomTables {
    type Hash = Probe;

    const FORMATS: &'static [Format<Cuckoo>] = format::FORMATS;

    fn layout(&self) -> Layout {
        Layout::RedisBloom
    }

    fn format_version(&self) -> Option<u8> {
        None
    }

    fn dump(filter: &Scalable<Self>) -> Option<Dump<'_>> {
        filter.chunks()
    }

    fn save(filter: &Scalable<Self>, sink: &mut dyn Sink) {
        filter.write_fields(sink);
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut [u8]>> {
        Some(self.tables.iter_mut().map(|table| &mut *table.slots).collect())
    }

    fn settings(&self) -> Settings {
        self.settings
    }

    fn len(&self) -> usize {
        self.tables.len()
    }

    fn first_buckets(&self) -> u64 {
        self.buckets
    }

    fn bytes(&self) -> u64 {
        let table_bytes = |table: &Table| OVERHEAD_BYTES.1 + table.slots.len() as u64;
        OVERHEAD_BYTES.0 + self.tables.iter().map(table_bytes).sum::<u64>()
    }

    fn arrays(&self) -> Vec<&dyn Array> {
        self.tables.iter().map(|table| &table.slots as &dyn Array).collect()
    }

    #[inline(always)]
    fn hash(&self, item: &[u8]) -> Probe {
        let hash = hash64(item, 0);
        Probe { bucket: hash, fingerprint: (hash % 255 + 1) as u8 }
    }

    #[inline(always)]
    fn prefetch(&self, &probe: &Probe) {
        for table in self.tables.iter().rev() {
            if table.slots.len() < PREFETCH_FROM_BYTES {
                break;
            }
            prefetch(&table.slots, table.start(probe, self.size()));
            prefetch(&table.slots, table.start(probe.alternate(), self.size()));
        }
    }

    #[inline(always)]
    fn contains(&self, &probe: &Probe) -> bool {
        // A constant size compiles to a few compares with no branch.
        match self.size() {
            2 => self.tables.iter().any(|table| table.matches(probe, 2) > 0),
            4 => self.tables.iter().any(|table| table.matches(probe, 4) > 0),
            size => self.tables.iter().any(|table| table.matches(probe, size) > 0),
        }
    }

    fn count(&self, &probe: &Probe) -> u64 {
        self.tables.iter().map(|table| table.matches(probe, self.size()) as u64).sum()
    }

    #[inline(always)]
    fn store(&mut self, &probe: &Probe, _budget: &dyn Budget) -> Result<bool> {
        let size = self.size();
        let rounds = self.settings.moves_max.into();
        let mut newest_first = self.tables.iter_mut().rev();
        Ok(newest_first.any(|table| table.replace(probe, size, FREE, probe.fingerprint))
            || self.tables.last_mut().is_some_and(|newest| newest.evict(probe, size, rounds)))
    }

    fn grow(&mut self, budget: &dyn Budget) -> Result<()> {
        let buckets = self.regular_buckets(self.len()).filter(|_| self.len() < LAYERS_MAX);
        let last_buckets = self.tables.last().map_or(1, |table| table.bucket_mask + 1);
        let buckets = buckets.ok_or(Error::CannotGrow)?.max(last_buckets);
        let bytes = buckets * self.size() as u64;
        budget.allow_string(self.bytes() + OVERHEAD_BYTES.1, bytes)?;
        push_exact(&mut self.tables, Table { slots: zeroed(bytes)?, bucket_mask: buckets - 1 });
        Ok(())
    }

    fn remove(&mut self, &probe: &Probe) -> bool {
        let size = self.size();
        self.tables
            .iter_mut()
            .rev()
            .any(|table| table.replace(probe, size, probe.fingerprint, FREE))
    }

    fn can_compact(&self) -> bool {
        let size = self.size();
        let has_movable_entry = |index: usize| {
            let slots = self.tables[index].slots.iter().enumerate();
            slots.filter(|&(_, &held)| held != FREE).any(|(slot, &fingerprint)| {
                let probe = Probe { bucket: (slot / size) as u64, fingerprint };
                self.tables[..index].iter().any(|older| older.find(probe, size, FREE).is_some())
            })
        };
        matches!(&self.tables[..], [_, .., last] if is_zero(&last.slots))
            || (1..self.tables.len()).any(has_movable_entry)
    }

    fn compact(&mut self) {
        self.move_to_older(true);
    }

    fn reset(&mut self) {
        self.tables.truncate(1);
        self.tables.shrink_to_fit();
        clear(&mut self.tables[0].slots);
    }

    /// The rate of one full table. Each further table adds as much again.
    fn target_rate(&self) -> f64 {
        (2.0 * self.size() as f64 / 255.0).min(1.0)
    }

    /// The format has no count for each table, so this assumes that the tables are equally full.
    fn estimated_rate(&self, items: u64) -> f64 {
        let per_slot = (items as f64 / self.capacity() as f64).min(1.0) / 255.0;
        joint_rate(std::iter::repeat_n(
            1.0 - power(1.0 - per_slot, 2 * self.size() as u64),
            self.len(),
        ))
    }

    fn reserved_capacity(&self) -> u64 {
        self.tables[0].slots.len() as u64
    }

    fn capacity(&self) -> u64 {
        self.tables.iter().map(|table| table.slots.len() as u64).sum()
    }

    fn compact_if_due(&mut self, items: u64, deletes: u64) -> bool {
        let is_due = self.tables.len() > 1 && deletes as f64 > items as f64 * 0.1;
        if is_due {
            self.move_to_older(false);
        }
        is_due
    }
}
