//! A sliding-window filter. An item is present for a window after its last add, and is gone within
//! a window and a quarter.
//!
//! The filter answers as a Bloom filter does, but a Bloom filter's bits cannot expire. So this is a
//! cuckoo filter (Fan and others, 2014) whose fingerprints carry the time of their last add.
//! [`table`] describes the bytes.
//!
//! When a table is full, a larger one is appended. Items go to the oldest table that has room, so
//! the tables that a burst added become empty, and are then dropped.

mod crowded;
mod format;
mod table;

use std::any::Any;

use super::Bloom;
use super::blocked::{LAYER_CAPACITY_MAX, first_rate};
use super::membership::{AddTime, LayerInfo, Membership, Summary};
use super::spec::Spec;
use crate::base::array::push_exact;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, require};
use crate::base::heap::heap_blocks;
use crate::base::pace::Pace;
use crate::base::window::{self, SliceClock};
use crate::cpu::batch::for_each_prefetched;
use crate::hash::ItemHash;
use crate::parts::exact::ExactTable;
use crate::parts::fingerprints::RATE_MIN;
use crate::parts::growth::{self, LAYERS_MAX};
use crate::storage::{Dump, Format, Zeroed, next_history};
use table::Table;

/// An item outlives its window by at most one tick. Part of the format.
const TICKS_PER_WINDOW: u64 = 4;

/// The bytes that the reported size counts for the filter and for each table, beside the arrays.
/// They are constants, not `size_of`, so that all servers report the same.
const OVERHEAD_BYTES: (u64, u64) = (64, 120);

#[derive(Clone)]
pub(super) struct Window {
    /// Oldest first, and never empty.
    tables: Box<[Table]>,
    /// Its tick is that of the last write.
    clock: SliceClock,
    /// Counts writes, so that a command can tell whether it made one. It wraps, and is not stored.
    writes: u32,
    rate: f64,
    seed: u64,
    /// 0 if the filter must not grow.
    expansion: u16,
    history: u32,
    version: Version,
}

/// The versions differ only in which emptied tables they drop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    Native1,
    Native2,
}

heap_blocks!(Window { tables });

fn new_clock(seconds: u32) -> SliceClock {
    SliceClock::new(window::Window { seconds, slices: TICKS_PER_WINDOW as u8 })
}

/// The fingerprint width of the first table.
fn first_width(spec: &Spec, seconds: u32) -> Result<u8> {
    require(seconds > 0, "the window must be at least a second")?;
    require(spec.rate >= RATE_MIN, "the error rate of a window must be at least 1e-12")?;
    table::width_for(spec.capacity, first_rate(spec))
}

impl Window {
    pub(super) fn new(
        spec: &Spec,
        seconds: u32,
        version: Version,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let width = first_width(spec, seconds)?;
        let Spec { rate, seed, .. } = *spec;
        let expansion = spec.growth().unwrap_or(0) as u16;
        let history =
            [seed, rate.to_bits(), spec.capacity, seconds.into()].into_iter().fold(0, next_history);
        let clock = new_clock(seconds);
        let mut window = Self {
            tables: Box::default(),
            clock,
            writes: 0,
            rate,
            seed,
            expansion,
            history,
            version,
        };
        window.add_table(spec.capacity, width, budget)?;
        Ok(window)
    }

    pub(super) fn initial_bytes(spec: &Spec, seconds: u32) -> Result<u64> {
        let arrays = table::bytes_for(spec.capacity, first_width(spec, seconds)?);
        Ok(OVERHEAD_BYTES.0 + OVERHEAD_BYTES.1 + arrays)
    }

    fn add_table(&mut self, capacity: u64, width: u8, budget: &dyn Budget) -> Result<()> {
        table::admit(capacity, width, self.bytes() + OVERHEAD_BYTES.1, budget)?;
        let table = Table::new(capacity, width, &mut Zeroed)?;
        self.edit_tables(|tables| push_exact(tables, table));
        Ok(())
    }

    fn edit_tables(&mut self, edit: impl FnOnce(&mut Vec<Table>)) {
        let mut tables = std::mem::take(&mut self.tables).into_vec();
        edit(&mut tables);
        self.tables = tables.into();
    }

    #[cold]
    fn grow(&mut self, budget: &dyn Budget) -> Result<()> {
        let last = self.tables.last().map_or(0, |table| table.capacity);
        let capacity = last.saturating_mul(self.expansion().ok_or(Error::Full)?.into());
        if capacity > LAYER_CAPACITY_MAX || self.tables.len() == LAYERS_MAX {
            return Err(Error::CannotGrow);
        }
        let spent = self.tables.iter().map(|table| table.hashing.error_rate(table.entries_max()));
        let width = table::width_for(capacity, growth::later_rate(self.rate, spent))?;
        self.add_table(capacity, width, budget)
    }

    #[inline(always)]
    fn prefetch(&self, hash: ItemHash) {
        for table in &self.tables {
            table.prefetch(&table.candidates(hash));
        }
    }

    #[inline(always)]
    fn holds(&self, hash: ItemHash, now: u64) -> bool {
        for table in &self.tables {
            if table.find(&table.candidates(hash), now).is_some() {
                return true;
            }
        }
        false
    }

    /// The filter's tick moves only if the add changes an entry, since only then is it replicated.
    /// `growth_error` remembers a failure to grow, so that a batch tries to grow only once.
    fn add(
        &mut self,
        hash: ItemHash,
        now: u64,
        time: AddTime,
        budget: &dyn Budget,
        growth_error: &mut Option<Error>,
    ) -> Result<bool> {
        let entries = self.tables.iter().enumerate().filter_map(|(index, table)| {
            table.find(&table.candidates(hash), now).map(|(place, age)| (index, place, age))
        });
        let youngest = entries.min_by_key(|&(_, _, age)| age);
        if youngest.is_some_and(|(_, _, age)| age == 0 || !time.refresh) {
            return Ok(false);
        }
        let is_new = youngest.is_none();
        if is_new {
            self.tables.iter_mut().try_for_each(|table| table.slots.bytes.make_room(budget))?;
        }
        let elapsed = now - self.clock.tick;
        let (index, former_age) = loop {
            if let Some(written) = self.write_where_room(hash, now) {
                break written;
            }
            // An item that is present never makes the filter grow.
            if let Some((index, place, age)) = youngest {
                self.tables[index].refresh(place, now);
                break (index, Some(age));
            }
            if let Some(index) = self.crowded_table(elapsed) {
                budget.allow(self.bytes(), ExactTable::BYTES_EACH)?;
                let table = &mut self.tables[index];
                table.write_crowded(table.candidates(hash).key(), now);
                break (index, None);
            }
            *growth_error = growth_error.or_else(|| self.grow(budget).err());
            growth_error.map_or(Ok(()), Err)?;
        };
        if elapsed > 0 {
            self.tables.iter_mut().for_each(|table| table.age_by(elapsed, now));
        }
        let by_age = &mut self.tables[index].by_age;
        match former_age {
            // Only corrupt data counts fewer entries than it has.
            Some(age) if by_age[age] == 0 => {}
            Some(age) => (by_age[age], by_age[0]) = (by_age[age] - 1, by_age[0] + 1),
            None => by_age[0] += 1,
        }
        if elapsed > 0 {
            self.drop_dead_tables();
        }
        self.history = next_history(self.history, hash.low ^ now);
        self.clock.tick = now;
        self.writes = self.writes.wrapping_add(1);
        Ok(is_new)
    }

    /// Writes to the oldest table that has room. Returns its index, and the age of the entry that
    /// was refreshed, if one was.
    ///
    /// A full table is skipped even if it has a matching entry. Otherwise, in a burst, false
    /// positives among the many new items would keep that table's old entries alive.
    fn write_where_room(&mut self, hash: ItemHash, now: u64) -> Option<(usize, Option<usize>)> {
        let elapsed = now - self.clock.tick;
        let with_room = self
            .tables
            .iter_mut()
            .enumerate()
            .filter(|(_, it)| it.live(elapsed) < it.entries_max());
        for (index, table) in with_room {
            let candidates = table.candidates(hash);
            if let Some((place, age)) = table.find(&candidates, now) {
                table.refresh(place, now);
                return Some((index, Some(age)));
            }
            if table.insert_entry(&candidates, now) {
                return Some((index, None));
            }
        }
        None
    }

    /// For an entry that found no slot: the table whose exact table takes it, or `None` if the
    /// filter should grow.
    ///
    /// By chance, an entry finds no slot only in a table that is nearly full. In a table under half
    /// full the items were chosen to collide, and growing for them would double the filter again
    /// and again. A filter that must not grow takes every item that it was sized for.
    #[cold]
    fn crowded_table(&self, elapsed: u64) -> Option<usize> {
        let parts = if self.expansion().is_some() { 2 } else { 1 };
        self.tables.iter().position(|table| table.live(elapsed) < table.entries_max() / parts)
    }

    fn drop_dead_tables(&mut self) {
        match self.version {
            Version::Native1 => {
                let mut is_first = true;
                self.edit_tables(|tables| {
                    tables.retain(|table| std::mem::take(&mut is_first) || table.live(0) > 0)
                });
            }
            // Drops tables only from the end. The smaller tables then take the items that the first
            // has no room for. In `native1` a few such items keep a burst's largest table alive for
            // ever.
            Version::Native2 => {
                let last_alive = self.tables.iter().rposition(|table| table.live(0) > 0);
                self.edit_tables(|tables| tables.truncate(last_alive.unwrap_or(0) + 1));
            }
        }
    }

    fn expansion(&self) -> Option<u32> {
        (self.expansion > 0).then_some(self.expansion.into())
    }
}

impl Membership for Window {
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;

    fn contains(&self, item: &[u8], now_ms: u64) -> bool {
        self.holds(ItemHash::of(item, self.seed), self.clock.at(now_ms).tick)
    }

    fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        let now = self.clock.at(now_ms).tick;
        for_each_prefetched!(
            items,
            |_kernel, item| ItemHash::of(item.as_ref(), self.seed),
            prefetch: |&hash| self.prefetch(hash),
            |hash| each(self.holds(hash, now))
        )
    }

    fn insert(&mut self, item: &[u8], time: AddTime, budget: &dyn Budget) -> Result<bool> {
        let hash = ItemHash::of(item, self.seed);
        let now = self.clock.at(time.now_ms).tick;
        self.add(hash, now, time, budget, &mut None)
    }

    fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        time: AddTime,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let now = self.clock.at(time.now_ms).tick;
        let mut growth_error = None;
        for_each_prefetched!(
            items,
            |_kernel, item| ItemHash::of(item.as_ref(), self.seed),
            prefetch: |&hash| self.prefetch(hash),
            |hash| each(self.add(hash, now, time, budget, &mut growth_error))
        )
    }

    fn reset(&mut self) -> Option<Bloom> {
        self.edit_tables(|tables| tables.truncate(1));
        self.tables[0].clear();
        self.clock = SliceClock::new(self.clock.window);
        self.history = next_history(self.history, 0);
        None
    }

    #[inline(always)]
    fn summary(&self, now_ms: u64) -> Summary {
        let elapsed = self.clock.at(now_ms).tick - self.clock.tick;
        Summary {
            items: self.tables.iter().fold(0, |sum, table| table.live(elapsed).saturating_add(sum)),
            writes: self.writes.into(),
            capacity: self.tables.iter().fold(0, |sum, table| table.capacity.saturating_add(sum)),
            reserved_capacity: self.tables.first().map_or(0, |first| first.capacity),
            layers: self.tables.len() as u64,
            has_grown: self.tables.len() > 1,
            expansion: self.expansion(),
            room: 0,
            target_rate: self.rate,
            format_version: Some(self.tag().version),
            is_static: false,
        }
    }

    fn estimated_rate(&self, now_ms: u64) -> f64 {
        let elapsed = self.clock.at(now_ms).tick - self.clock.tick;
        growth::joint_rate(
            self.tables.iter().map(|table| table.hashing.error_rate(table.live(elapsed))),
        )
    }

    fn describe_layers(&self) -> Vec<LayerInfo> {
        let describe = |table: &Table| LayerInfo {
            bytes: table.bytes(),
            bits: 8 * table.bytes(),
            hashes: 2,
            hash_width: 128,
            capacity: table.capacity,
            count: table.live(0),
            rate: table.hashing.error_rate(table.entries_max()),
        };
        self.tables.iter().map(describe).collect()
    }

    fn bytes(&self) -> u64 {
        self.tables.iter().fold(OVERHEAD_BYTES.0, |sum, it| sum + OVERHEAD_BYTES.1 + it.bytes())
    }

    fn dump(&self) -> Dump<'_> {
        self.chunks()
    }

    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        Some(self.clock)
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        Some(&mut self.clock.pace)
    }

    fn merge_source(&self) -> Result<&dyn Any, &'static str> {
        Err("it has a window")
    }
}
