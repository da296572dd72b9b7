//! A filter whose items expire: present for a window after their last add, and gone by a window
//! and a quarter. It answers as a Bloom filter does, but is made of fingerprints.
//!
//! Items go to the oldest table that has room, so the tables that a burst added empty themselves.

mod table;

use bincode::{Decode, Encode};

use super::native::{FIRST_SHARE, LAYER_CAPACITY_MAX};
use super::{AddTime, EXPANSION_MAX, LayerInfo, Spec};
use crate::base::array::{Allocations, push_exact};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, require, verify};
use crate::cpu::batch::PrefetchRing;
use crate::cpu::with_kernel;
use crate::hash::ItemHash;
use crate::parts::fingerprints::RATE_MIN;
use crate::parts::growth::{self, LAYERS_MAX, RATE_MAX};
use crate::storage::dump::native::{self, Header, Kind, Stamp, next_history};
use crate::storage::dump::{Array, TakeArray, Zeroed};
use table::{LIVE_TICKS, TICKS_PER_WINDOW, Table};

/// What the filter and each table count for in the size, beside the arrays.
const OVERHEAD_BYTES: (u64, u64) = (64, 120);

#[derive(Clone)]
pub(super) struct Window {
    /// Oldest first, and never empty.
    tables: Vec<Table>,
    pub(super) seconds: u32,
    pub(super) rate: f64,
    seed: u64,
    /// 0 if the filter must not grow.
    expansion: u32,
    history: u32,
    /// Of the last write. It never goes back, whatever the clock does.
    tick: u64,
    /// The latest time of an add since it was made or loaded. Only its tick is stored.
    latest_ms: u64,
    /// Since it was made or loaded.
    pub(super) writes: u64,
}

#[derive(Encode, Decode)]
struct Body {
    seed: u64,
    rate: f64,
    expansion: u32,
    seconds: u32,
    tick: u64,
    /// Capacity, the width of a fingerprint, and the live entries by age.
    tables: Vec<(u64, u8, [u64; LIVE_TICKS])>,
}

impl Window {
    pub(super) fn new(spec: &Spec, seconds: u32, budget: &dyn Budget) -> Result<Self> {
        require(seconds > 0, "the window must be at least a second")?;
        require(spec.rate >= RATE_MIN, "the error rate of a window must be at least 1e-12")?;
        let (Spec { rate, seed, .. }, expansion) = (*spec, spec.growth().unwrap_or(0));
        let history =
            [seed, rate.to_bits(), spec.capacity, seconds.into()].into_iter().fold(0, next_history);
        let mut window = Self {
            tables: Vec::new(),
            seconds,
            rate,
            seed,
            expansion,
            history,
            tick: 0,
            latest_ms: 0,
            writes: 0,
        };
        window.add_table(
            spec.capacity,
            if expansion > 0 { rate * FIRST_SHARE } else { rate },
            budget,
        )?;
        Ok(window)
    }

    fn add_table(&mut self, capacity: u64, rate: f64, budget: &dyn Budget) -> Result<()> {
        let width = table::width_for(capacity, rate)?;
        let bytes = table::array_bytes(&table::hashing_for(capacity, width)).iter().sum();
        budget.allow(self.bytes() + OVERHEAD_BYTES.1, bytes)?;
        push_exact(&mut self.tables, Table::new(capacity, width, &mut Zeroed)?);
        Ok(())
    }

    #[cold]
    fn grow(&mut self, budget: &dyn Budget) -> Result<()> {
        let last = self.tables.last().map_or(0, |table| table.capacity);
        let capacity = last.saturating_mul(self.expansion().ok_or(Error::Full)?.into());
        if capacity > LAYER_CAPACITY_MAX || self.tables.len() == LAYERS_MAX {
            return Err(Error::CannotGrow);
        }
        let spent = self.tables.iter().map(|table| table.hashing.error_rate(table.entries_max()));
        self.add_table(capacity, growth::later_rate(self.rate, spent), budget)
    }

    fn tick_ms(&self) -> u64 {
        1000 / TICKS_PER_WINDOW * u64::from(self.seconds)
    }

    fn tick_at(&self, now_ms: u64) -> u64 {
        self.tick.max(now_ms / self.tick_ms())
    }

    pub(super) fn tick_start_ms(&self) -> u64 {
        self.tick.saturating_mul(self.tick_ms())
    }

    pub(super) fn latest_ms(&self) -> u64 {
        self.latest_ms.max(self.tick_start_ms())
    }

    pub(super) fn contains(&self, item: &[u8], now_ms: u64) -> bool {
        self.holds(ItemHash::of(item, self.seed), self.tick_at(now_ms))
    }

    pub(super) fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        let (mut batch, now) = (PrefetchRing::new(items), self.tick_at(now_ms));
        with_kernel!(|_kernel| while let Some(hash) = batch.next(
            #[inline(always)]
            |item| self.prepare(item.as_ref())
        ) {
            each(self.holds(hash, now));
        });
    }

    pub(super) fn insert(
        &mut self,
        item: &[u8],
        time: AddTime,
        budget: &dyn Budget,
    ) -> Result<bool> {
        let (hash, now) = (ItemHash::of(item, self.seed), self.tick_at(time.now_ms));
        self.add(hash, now, time, budget, &mut None)
    }

    pub(super) fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        time: AddTime,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut batch, now) = (PrefetchRing::new(items), self.tick_at(time.now_ms));
        let mut refusal = None;
        while let Some(hash) = batch.next(|item| self.prepare(item.as_ref())) {
            each(self.add(hash, now, time, budget, &mut refusal))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn prepare(&self, item: &[u8]) -> ItemHash {
        let hash = ItemHash::of(item, self.seed);
        for table in &self.tables {
            table.prefetch(&table.candidates(hash));
        }
        hash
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

    /// Only a real write moves the filter's tick, since only that is propagated.
    /// `refusal` remembers a failure to grow, so that a batch tries only once.
    fn add(
        &mut self,
        hash: ItemHash,
        now: u64,
        time: AddTime,
        budget: &dyn Budget,
        refusal: &mut Option<Error>,
    ) -> Result<bool> {
        let entries = self.tables.iter().enumerate().filter_map(|(index, table)| {
            table.find(&table.candidates(hash), now).map(|(place, age)| (index, place, age))
        });
        let youngest = entries.min_by_key(|&(_, _, age)| age);
        if youngest.is_some_and(|(_, _, age)| age == 0 || !time.refresh) {
            return Ok(false);
        }
        let (is_new, elapsed) = (youngest.is_none(), now - self.tick);
        let (index, former_age) = loop {
            if let Some(written) = self.write_where_room(hash, now) {
                break written;
            }
            // An item that is present never makes the filter grow.
            if let Some((index, place, age)) = youngest {
                self.tables[index].refresh(place, now);
                break (index, Some(age));
            }
            *refusal = refusal.or_else(|| self.grow(budget).err());
            refusal.map_or(Ok(()), Err)?;
        };
        if elapsed > 0 {
            self.tables.iter_mut().for_each(|table| table.age_by(elapsed));
        }
        let by_age = &mut self.tables[index].by_age;
        match former_age {
            // Only altered data counts fewer entries than it has.
            Some(age) if by_age[age] == 0 => {}
            Some(age) => (by_age[age], by_age[0]) = (by_age[age] - 1, by_age[0] + 1),
            None => by_age[0] += 1,
        }
        if elapsed > 0 {
            self.tick = now;
            self.drop_dead_tables();
        }
        self.history = next_history(self.history, hash.low ^ now);
        self.latest_ms = self.latest_ms.max(time.now_ms);
        self.writes += 1;
        Ok(is_new)
    }

    /// Writes to the oldest table that has room. Returns its index, and the age of the entry that
    /// was refreshed, if one was.
    ///
    /// A full table is passed over even if it has a match. In a burst, the false positives of all
    /// the items that it has no room for would otherwise keep its old ones alive.
    fn write_where_room(&mut self, hash: ItemHash, now: u64) -> Option<(usize, Option<usize>)> {
        let elapsed = now - self.tick;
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
            if table.place(&candidates, now) {
                return Some((index, None));
            }
        }
        None
    }

    fn drop_dead_tables(&mut self) {
        let mut is_first = true;
        self.tables.retain(|table| std::mem::take(&mut is_first) || table.live(0) > 0);
        self.tables.shrink_to_fit();
    }

    pub(super) fn reset(&mut self) {
        self.tables.truncate(1);
        self.tables.shrink_to_fit();
        self.tables[0].clear();
        (self.tick, self.latest_ms, self.history) = (0, 0, next_history(self.history, 0));
    }

    pub(super) fn items(&self, now_ms: u64) -> u64 {
        let elapsed = self.tick_at(now_ms) - self.tick;
        self.tables.iter().fold(0, |sum, table| table.live(elapsed).saturating_add(sum))
    }

    pub(super) fn estimated_rate(&self, now_ms: u64) -> f64 {
        let elapsed = self.tick_at(now_ms) - self.tick;
        growth::joint_rate(
            self.tables.iter().map(|table| table.hashing.error_rate(table.live(elapsed))),
        )
    }

    pub(super) fn capacity(&self) -> u64 {
        self.tables.iter().fold(0, |sum, table| table.capacity.saturating_add(sum))
    }

    pub(super) fn expansion(&self) -> Option<u32> {
        (self.expansion > 0).then_some(self.expansion)
    }

    pub(super) fn layer_count(&self) -> u64 {
        self.tables.len() as u64
    }

    pub(super) fn describe_layers(&self) -> Vec<LayerInfo> {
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

    pub(super) fn bytes(&self) -> u64 {
        self.tables.iter().fold(OVERHEAD_BYTES.0, |sum, it| sum + OVERHEAD_BYTES.1 + it.bytes())
    }

    pub(super) fn arrays(&self) -> Vec<&dyn Array> {
        self.tables.iter().flat_map(|it| [&it.slots.bytes as &dyn Array, &it.swept]).collect()
    }

    pub(super) fn allocations(&mut self, visitor: &mut impl Allocations) {
        visitor.list(&mut self.tables);
        self.tables.iter_mut().for_each(|table| table.allocations(visitor));
    }

    pub(super) fn stamp(&self) -> Stamp {
        Stamp { history: self.history, ..Stamp::default() }
    }

    pub(super) fn header(&self) -> Vec<u8> {
        let Self { seed, rate, expansion, seconds, tick, .. } = *self;
        let tables =
            self.tables.iter().map(|it| (it.capacity, it.hashing.width(), it.by_age)).collect();
        native::header(
            Kind::Window,
            self.stamp(),
            &Body { seed, rate, expansion, seconds, tick, tables },
        )
    }

    /// The one way in for stored data.
    pub(super) fn from_header(header: &Header<'_>, take: TakeArray<'_>) -> Result<Self> {
        let Body { seed, rate, expansion, seconds, tick, tables: stored } = header.body()?;
        let tables_max = if expansion == 0 { 1 } else { LAYERS_MAX };
        verify((RATE_MIN..=RATE_MAX).contains(&rate), "the error rate is out of range")?;
        verify(
            expansion <= EXPANSION_MAX && seconds > 0,
            "the expansion or window is out of range",
        )?;
        verify((1..=tables_max).contains(&stored.len()), "the number of tables is out of range")?;
        let mut tables = Vec::with_capacity(stored.len());
        for (capacity, width, by_age) in stored {
            let in_range =
                (1..=LAYER_CAPACITY_MAX).contains(&capacity) && table::WIDTHS.contains(&width);
            verify(in_range, "a table is out of range")?;
            let mut table = Table::new(capacity, width, take)?;
            let live = by_age.iter().fold(0, |sum: u64, &count| sum.saturating_add(count));
            verify(live <= table.entries_max(), "a table's counts are out of range")?;
            table.by_age = by_age;
            tables.push(table);
        }
        Ok(Self {
            tables,
            seconds,
            rate,
            seed,
            expansion,
            history: header.stamp.history,
            tick,
            latest_ms: 0,
            writes: 0,
        })
    }
}
