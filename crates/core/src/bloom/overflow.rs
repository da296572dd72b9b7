//! The quotient table for the items that a filter's first layer has no room for. It is created for
//! the first such item.

use bincode::{Decode, Encode};

use super::membership::LayerInfo;
use super::scalable::COUNT_MAX;
use crate::base::budget::{Budget, Unlimited};
use crate::base::error::{Result, verify};
use crate::base::heap::{Defragmenter, HeapBlocks, Meter, heap_blocks};
use crate::cpu::Portable;
use crate::hash::ItemHash;
use crate::parts::exact::ExactLog;
use crate::parts::quotient::{Arrival, ITEMS_MAX, PAGES_MAX, Shape, Table};
use crate::storage::{Array, ArraySource, Dump, Header, RecordRun, Records, Stamp, Tag};

/// The format version of a filter that has crowded items. Until then it has version 2. In this
/// version the header ends with the number of crowded items, and their hashes are the last array.
pub(super) const CROWDED_VERSION: u8 = 3;

#[derive(Clone, Default)]
pub(super) struct Overflow {
    state: Option<Box<State>>,
}

#[derive(Clone)]
enum State {
    Table(Table),
    /// The table's records are still being loaded, and no command can use the filter.
    Arriving(Arrival),
}

/// What a header says of the table and of its crowded items.
pub(super) struct OverflowBody {
    table: Option<TableBody>,
    crowded: u64,
}

#[derive(Encode, Decode)]
struct TableBody {
    shape: Shape,
    items: u64,
    pages: u64,
}

impl Overflow {
    #[inline]
    pub(super) fn is_started(&self) -> bool {
        self.state.is_some()
    }

    #[inline(always)]
    pub(super) fn table(&self) -> Option<&Table> {
        match self.state.as_deref()? {
            State::Table(table) => Some(table),
            State::Arriving(_) => None,
        }
    }

    #[inline(always)]
    pub(super) fn table_mut(&mut self) -> Option<&mut Table> {
        match self.state.as_deref_mut()? {
            State::Table(table) => Some(table),
            State::Arriving(_) => None,
        }
    }

    /// The table, if it is worth prefetching.
    #[inline(always)]
    pub(super) fn large_table(&self) -> Option<&Table> {
        self.table().filter(|table| table.outgrows_cache())
    }

    /// Makes the table, with its first item. `other_bytes` is the size of the rest of the filter.
    #[cold]
    pub(super) fn start(
        &mut self,
        shape: Shape,
        hash: ItemHash,
        other_bytes: u64,
        budget: &dyn Budget,
    ) -> Result<()> {
        let mut table = Table::empty(shape);
        table.add(Portable, hash, || 0, &Unlimited)?;
        budget.allow(other_bytes, table.pages.table_bytes())?;
        self.state = Some(State::Table(table).into());
        Ok(())
    }

    #[inline]
    pub(super) fn bytes(&self) -> u64 {
        match self.state.as_deref() {
            None => 0,
            Some(State::Table(table)) => table.pages.table_bytes(),
            Some(State::Arriving(it)) => it.arrived_bytes().max(it.announced_bytes()),
        }
    }

    pub(super) fn estimated_rate(&self) -> Option<f64> {
        self.table().map(Table::estimated_rate)
    }

    /// The number of layers and the capacity that `native1` would have for as many items, given a
    /// first layer of capacity `first`. `BF.INFO` reports these, because programs watch them.
    #[inline(always)]
    pub(super) fn steps(&self, first: u64, expansion: u32) -> (u64, u64) {
        steps(first, expansion, self.table().map_or(0, |table| table.items))
    }

    #[inline]
    fn crowded(&self) -> Option<&ExactLog> {
        let (State::Table(Table { pages, .. }) | State::Arriving(Arrival { pages, .. })) =
            self.state.as_deref()?;
        pages.crowded.as_deref()
    }

    /// The filter's tag, given the one that it has without crowded items.
    #[inline]
    pub(super) fn tag(&self, plain: Tag) -> Tag {
        self.crowded().map_or(plain, |_| Tag { version: CROWDED_VERSION, ..plain })
    }

    /// The dump of a filter whose other parts have this body and these arrays.
    pub(super) fn dump<'a>(
        &'a self,
        plain: Tag,
        stamp: Stamp,
        body: impl Encode,
        mut arrays: Vec<&'a dyn Array>,
    ) -> Dump<'a> {
        let (table, records) = self.body_and_records();
        let dump = match self.crowded() {
            None => Dump::native(plain, stamp, &(body, table), arrays),
            Some(crowded) => {
                arrays.push(crowded);
                Dump::native(self.tag(plain), stamp, &(body, table, crowded.len()), arrays)
            }
        };
        dump.with(records)
    }

    fn body_and_records(&self) -> (Option<TableBody>, Option<&dyn Records>) {
        let dump = self.state.as_deref().map(|state| -> (_, &dyn Records) {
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

    /// Reads what [`Self::dump`] wrote: the body of the filter's other parts, and then this part's.
    pub(super) fn bodies<B: Decode<()>>(header: &Header<'_>) -> Result<(B, OverflowBody)> {
        if header.tag.version < CROWDED_VERSION {
            return header.body().map(|(body, table)| (body, OverflowBody { table, crowded: 0 }));
        }
        let (body, table, crowded): (B, Option<TableBody>, u64) = header.body()?;
        let items = table.as_ref().map_or(0, |table| table.items);
        verify((1..=items).contains(&crowded), "the number of crowded items is out of range")?;
        Ok((body, OverflowBody { table, crowded }))
    }

    /// `is_allowed` says whether the rest of the filter may have a table. The rest must already
    /// have taken its own arrays.
    pub(super) fn from_body(
        OverflowBody { table, crowded }: OverflowBody,
        is_allowed: bool,
        arrays: &mut dyn ArraySource,
    ) -> Result<Self> {
        let Some(TableBody { shape, items, pages }) = table else { return Ok(Self::default()) };
        let sound = is_allowed
            && shape.is_in_range()
            && items <= 2 * ITEMS_MAX
            && (1..=PAGES_MAX).contains(&pages);
        verify(sound, "the table's shape is out of range")?;
        let mut arrival = Arrival::new(shape, items, pages);
        if crowded > 0 {
            arrival.pages.crowded = Some(ExactLog::load(crowded, arrays)?.into());
        }
        let state = match arrays.table_image() {
            Some(image) => {
                State::Table(Table::from_image(shape, items, pages, arrival.pages, image)?)
            }
            None => State::Arriving(arrival),
        };
        Ok(Self { state: Some(state.into()) })
    }

    pub(super) fn awaited_position(&self) -> Option<u64> {
        match self.state.as_deref()? {
            State::Table(_) => None,
            State::Arriving(arrival) => Some(arrival.position),
        }
    }

    pub(super) fn load_records(
        &mut self,
        run: &RecordRun<'_>,
        other_bytes: u64,
        budget: &dyn Budget,
    ) -> Result<()> {
        if let Some(State::Arriving(arrival)) = self.state.as_deref_mut()
            && let Some(table) = arrival.add(run, other_bytes, budget)?
        {
            self.state = Some(State::Table(table).into());
        }
        Ok(())
    }

    /// `capacity` is the table's part of the filter's.
    pub(super) fn describe(&self, capacity: u64) -> Option<LayerInfo> {
        self.table().map(|table| LayerInfo {
            bytes: table.pages.table_bytes(),
            bits: 8 * table.pages.table_bytes(),
            hashes: 1,
            hash_width: 128,
            capacity,
            count: table.items,
            rate: table.estimated_rate(),
        })
    }
}

/// The fewest layers that take `items` beyond the first layer, and their capacity with it.
///
/// The server asks after every write, so the default expansion has a closed form. Nothing here can
/// panic or loop for ever, which lets the compiler drop the call where the result is unused.
#[inline(always)]
fn steps(first: u64, expansion: u32, items: u64) -> (u64, u64) {
    if expansion == 2 && first <= ITEMS_MAX {
        // n layers hold first * (2^n - 1).
        let needed = items + 2 * first;
        let doublings = first.leading_zeros() - needed.leading_zeros();
        let layers = doublings + u32::from(first << doublings < needed);
        return (layers.into(), (first << layers) - first);
    }
    if expansion <= 1 {
        let layers = 1 + items.div_ceil(first.max(1));
        return (layers, layers * first);
    }
    let mut capacity = first;
    let mut last = first;
    for layers in 1..u64::BITS.into() {
        if capacity - first >= items {
            return (layers, capacity);
        }
        last = last.saturating_mul(expansion.into());
        capacity = capacity.saturating_add(last).min(COUNT_MAX);
    }
    (u64::BITS.into(), capacity)
}

heap_blocks!(Overflow { state });

impl HeapBlocks for State {
    #[inline]
    fn measure(&self, meter: &mut impl Meter) {
        let (Self::Table(Table { pages, .. }) | Self::Arriving(Arrival { pages, .. })) = self;
        pages.measure(meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        let (Self::Table(Table { pages, .. }) | Self::Arriving(Arrival { pages, .. })) = self;
        pages.defragment(mover);
    }
}

#[cfg(test)]
mod tests {
    use super::steps;

    #[test]
    fn steps_are_the_layers_that_take_the_items() {
        for first in [1, 2, 3, 100, 127, 128, 129, 1 << 40, (1 << 40) + 1] {
            for expansion in 1..=4 {
                let mut capacity = first;
                let mut last = first;
                assert_eq!(steps(first, expansion, 0), (1, first));
                for layers in 2..10 {
                    let fewest = capacity - first + 1;
                    last *= u64::from(expansion);
                    capacity += last;
                    for items in [fewest, capacity - first] {
                        assert_eq!(steps(first, expansion, items), (layers, capacity));
                    }
                }
            }
        }
    }
}
