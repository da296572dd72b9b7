//! Where the items go that a filter's first layer has no room for: a table, made for the first one.

use bincode::{Decode, Encode};

use super::records::Arrival;
use super::sizing::{DOUBLINGS_MAX, ITEMS_MAX, Shape};
use super::table::Table;
use crate::base::budget::{Budget, Unlimited};
use crate::base::error::{Result, verify};
#[cfg(feature = "module")]
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::bloom::scalable::COUNT_MAX;
use crate::cpu::Portable;
use crate::hash::ItemHash;
use crate::storage::{RecordRun, Records};

#[derive(Clone, Default)]
pub(in crate::bloom) struct Overflow(Option<Box<State>>);

#[derive(Clone)]
enum State {
    Table(Table),
    /// Storage lets nobody use the filter meanwhile.
    Arriving(Arrival),
}

/// What a header says of the table.
#[derive(Encode, Decode)]
pub(in crate::bloom) struct TableBody {
    shape: Shape,
    items: u64,
    pages: u64,
}

impl Overflow {
    pub(in crate::bloom) fn is_started(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    pub(in crate::bloom) fn table(&self) -> Option<&Table> {
        match self.0.as_deref()? {
            State::Table(table) => Some(table),
            State::Arriving(_) => None,
        }
    }

    #[inline(always)]
    pub(in crate::bloom) fn table_mut(&mut self) -> Option<&mut Table> {
        match self.0.as_deref_mut()? {
            State::Table(table) => Some(table),
            State::Arriving(_) => None,
        }
    }

    /// The table, if it is worth prefetching.
    #[inline(always)]
    pub(in crate::bloom) fn large_table(&self) -> Option<&Table> {
        self.table().filter(|table| table.outgrows_cache())
    }

    /// Makes the table, with its first item. `other_bytes` is the size of the rest of the filter.
    #[cold]
    pub(in crate::bloom) fn start(
        &mut self,
        shape: Shape,
        hash: ItemHash,
        other_bytes: u64,
        budget: &dyn Budget,
    ) -> Result<()> {
        let mut table = Table::empty(shape);
        table.add(Portable, hash, || 0, &Unlimited)?;
        budget.allow(other_bytes, table.pages.table_bytes())?;
        self.0 = Some(State::Table(table).into());
        Ok(())
    }

    #[inline]
    pub(in crate::bloom) fn bytes(&self) -> u64 {
        match self.0.as_deref() {
            None => 0,
            Some(State::Table(table)) => table.pages.table_bytes(),
            Some(State::Arriving(it)) => it.arrived_bytes().max(it.announced_bytes()),
        }
    }

    pub(in crate::bloom) fn estimated_rate(&self) -> Option<f64> {
        self.table().map(|table| table.shape.rate_at(table.items))
    }

    /// The number and capacity of the layers that `native1` would have for as many items, after a
    /// `first` of that capacity. Programs watch those, so they step as they always have.
    pub(in crate::bloom) fn steps(&self, first: u64, expansion: u32) -> (u64, u64) {
        let items = self.table().map_or(0, |table| table.items);
        if expansion <= 1 {
            let layers = 1 + items.div_ceil(first);
            return (layers, layers * first);
        }
        let (mut layers, mut capacity, mut last) = (1, first, first);
        while capacity - first < items {
            last = last.saturating_mul(expansion.into());
            (layers, capacity) = (layers + 1, capacity.saturating_add(last).min(COUNT_MAX));
        }
        (layers, capacity)
    }

    /// Its part of the header, and its records.
    pub(in crate::bloom) fn dump(&self) -> (Option<TableBody>, Option<&dyn Records>) {
        let dump = self.0.as_deref().map(|state| -> (_, &dyn Records) {
            match state {
                State::Table(it) => {
                    let pages = it.pages.directory.len() as u64;
                    (TableBody { shape: it.shape, items: it.items, pages }, it)
                }
                State::Arriving(it) => {
                    (TableBody { shape: it.shape, items: it.items, pages: it.page_count }, it)
                }
            }
        });
        dump.unzip()
    }

    /// `is_allowed` says whether the rest of the filter can have a table.
    pub(in crate::bloom) fn from_body(body: Option<TableBody>, is_allowed: bool) -> Result<Self> {
        let Some(TableBody { shape, items, pages }) = body else { return Ok(Self(None)) };
        let sound = is_allowed
            && shape.is_in_range()
            && items <= 2 * ITEMS_MAX
            && (1..=1 << DOUBLINGS_MAX).contains(&pages);
        verify(sound, "the table's shape is out of range")?;
        Ok(Self(Some(State::Arriving(Arrival::new(shape, items, pages)).into())))
    }

    pub(in crate::bloom) fn awaited_position(&self) -> Option<u64> {
        match self.0.as_deref()? {
            State::Table(_) => None,
            State::Arriving(arrival) => Some(arrival.position),
        }
    }

    pub(in crate::bloom) fn load_records(
        &mut self,
        run: &RecordRun<'_>,
        other_bytes: u64,
        budget: &dyn Budget,
    ) -> Result<()> {
        if let Some(State::Arriving(arrival)) = self.0.as_deref_mut()
            && let Some(table) = arrival.add(run, other_bytes, budget)?
        {
            self.0 = Some(State::Table(table).into());
        }
        Ok(())
    }

    /// `capacity` is the table's part of the filter's.
    #[cfg(feature = "module")]
    pub(in crate::bloom) fn describe(&self, capacity: u64) -> Option<crate::bloom::LayerInfo> {
        self.table().map(|table| crate::bloom::LayerInfo {
            bytes: table.pages.table_bytes(),
            bits: 8 * table.pages.table_bytes(),
            hashes: 1,
            hash_width: 128,
            capacity,
            count: table.items,
            rate: table.shape.rate_at(table.items),
        })
    }
}

#[cfg(feature = "module")]
impl HeapBlocks for Overflow {
    /// By the table's running total, since visiting its pages would take milliseconds.
    fn measure(&self, meter: &mut impl Meter) {
        match self.0.as_deref() {
            None => {}
            Some(State::Table(table)) => meter.add_bytes(table.pages.table_bytes()),
            Some(State::Arriving(arrival)) => meter.add_bytes(arrival.arrived_bytes()),
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        if let Some(State::Table(Table { pages, .. }) | State::Arriving(Arrival { pages, .. })) =
            self.0.as_deref_mut()
        {
            pages.directory.defragment(mover);
        }
    }
}
