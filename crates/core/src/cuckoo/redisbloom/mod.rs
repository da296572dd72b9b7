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
mod table;

pub use format::HEADER_BYTES;

use super::scalable::{Scalable, Tables};
use super::{Cuckoo, Settings, Spec};
use crate::base::array::push_exact;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::base::math::power;
use crate::base::region::Region;
use crate::hash::murmur::hash64;
use crate::parts::growth::{LAYERS_MAX, joint_rate};
use crate::storage::{Array, Dump, Format, Layout, Sink};
use table::{FREE, Probe, Table};

/// The bytes that RedisBloom's reported size counts for the filter and for each table.
const OVERHEAD_BYTES: (u64, u64) = (40, 16);
const BUCKETS_MAX: u64 = 1 << 55;

/// The fields are short, so that a filter takes no more memory here than in RedisBloom.
#[derive(Clone)]
pub(super) struct RedisBloomTables {
    tables: Box<[Table]>,
    moves_max: u16,
    bucket_size: u8,
    may_grow: bool,
    expansion_log2: u8,
    /// Of the first table's buckets, from which the sizes of new tables follow.
    buckets_log2: u8,
}

heap_blocks!(RedisBloomTables { tables });

impl RedisBloomTables {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let buckets = (spec.capacity / u64::from(spec.settings.bucket_size)).next_power_of_two();
        let mut filter = Self::without_tables(spec.settings, buckets);
        filter.grow(budget)?;
        Ok(filter)
    }

    /// `buckets` is a power of two.
    fn without_tables(
        Settings { bucket_size, moves_max, expansion }: Settings,
        buckets: u64,
    ) -> Self {
        Self {
            tables: Box::default(),
            moves_max,
            bucket_size,
            may_grow: expansion > 0,
            expansion_log2: expansion.max(1).ilog2() as u8,
            buckets_log2: buckets.ilog2() as u8,
        }
    }

    fn edit_tables(&mut self, edit: impl FnOnce(&mut Vec<Table>)) {
        let mut tables = std::mem::take(&mut self.tables).into_vec();
        edit(&mut tables);
        self.tables = tables.into();
    }

    fn size(&self) -> usize {
        self.bucket_size.into()
    }

    /// The buckets of table `index` in a filter that has always had these settings.
    fn regular_buckets(&self, index: usize) -> Option<u64> {
        let factor = u64::from(self.settings().expansion).checked_pow(index as u32)?;
        self.first_buckets()
            .checked_mul(factor)
            .filter(|buckets| (1..=BUCKETS_MAX).contains(buckets))
    }

    /// Moves what it can to older tables, from the newest down, and drops emptied newest tables.
    fn move_to_older(&mut self, thorough: bool) {
        let size = self.size();
        for index in (1..self.tables.len()).rev() {
            let (older, rest) = self.tables.split_at_mut(index);
            let mut next = rest[0].next_entry(0, size);
            while let Some((at, probe)) = next {
                if older.iter_mut().any(|table| table.replace(probe, size, FREE, probe.fingerprint))
                {
                    rest[0].free(at);
                }
                next = rest[0].next_entry(at + 1, size);
            }
            let is_empty = rest[0].slots.is_zero();
            if is_empty && rest.len() == 1 {
                self.edit_tables(|tables| _ = tables.pop());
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

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        Some(self.tables.iter_mut().map(|table| &mut table.slots).collect())
    }

    fn settings(&self) -> Settings {
        let expansion = u16::from(self.may_grow) << self.expansion_log2;
        Settings { bucket_size: self.bucket_size, moves_max: self.moves_max, expansion }
    }

    fn len(&self) -> usize {
        self.tables.len()
    }

    fn first_buckets(&self) -> u64 {
        1 << self.buckets_log2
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
            if !table.prefetch(probe, self.size()) {
                break;
            }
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
    fn store(&mut self, &probe: &Probe, budget: &dyn Budget) -> Result<bool> {
        if let Some(newest) = self.tables.last_mut() {
            newest.slots.make_room(budget)?;
        }
        let size = self.size();
        let rounds = self.moves_max.into();
        for table in self.tables.iter_mut().rev() {
            if table.replace(probe, size, FREE, probe.fingerprint) {
                return Ok(true);
            }
        }
        Ok(self.tables.last_mut().is_some_and(|newest| newest.evict(probe, size, rounds)))
    }

    fn grow(&mut self, budget: &dyn Budget) -> Result<()> {
        let buckets = self.regular_buckets(self.len()).filter(|_| self.len() < LAYERS_MAX);
        let last_buckets = self.tables.last().map_or(1, |table| table.buckets(self.size()));
        let buckets = buckets.ok_or(Error::CannotGrow)?.max(last_buckets);
        let bytes = buckets * self.size() as u64;
        Deferring::array(bytes, 1, budget).allow_string(self.bytes() + OVERHEAD_BYTES.1, bytes)?;
        let table = Table { slots: Region::empty(bytes, 1)? };
        self.edit_tables(|tables| push_exact(tables, table));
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
            let table = &self.tables[index];
            let after = |&(at, _): &(usize, Probe)| table.next_entry(at + 1, size);
            std::iter::successors(table.next_entry(0, size), after).any(|(_, probe)| {
                self.tables[..index].iter().any(|older| older.has_room(probe, size))
            })
        };
        matches!(&self.tables[..], [_, .., last] if last.slots.is_zero())
            || (1..self.tables.len()).any(has_movable_entry)
    }

    fn compact(&mut self) {
        self.move_to_older(true);
    }

    fn reset(&mut self) {
        self.edit_tables(|tables| tables.truncate(1));
        self.tables[0].slots.clear(1);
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
