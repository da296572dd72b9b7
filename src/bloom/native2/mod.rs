//! The layout `native2`: a filter whose size follows its items.
//!
//! The first layer is `native1`'s, bit for bit. All later items go to one quotient table, which
//! stores a prefix of each item's hash and grows a page at a time. So it is never half empty, and a
//! lookup makes two probes at any size. The idea is from Pagh, Segev and Wieder, "How to Approximate
//! a Set Without Knowing Its Size in Advance" (2013), and the self-delimiting entries from Dayan and
//! others, "InfiniFilter" (2023).
//!
//! The table gets the rate that the first layer left. Where that is too low for any entry, the filter
//! grows by Bloom layers, as `native1` does.

mod directory;
mod format;
#[cfg(all(test, feature = "module"))]
mod model_tests;
mod page;
mod records;
mod sizing;
mod table;

use super::native::Blocked;
use super::scalable::{COUNT_MAX, Scalable};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
#[cfg(feature = "module")]
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::{Kernel, with_kernel};
use crate::hash::ItemHash;
use crate::parts::growth::joint_rate;
pub(super) use format::TAG;
use records::Arrival;
use sizing::Shape;
use table::Table;

#[derive(Clone)]
pub(super) struct Native2 {
    /// One, if there is a table. Their item count covers the table's too.
    pub(super) layers: Scalable<Blocked>,
    overflow: Option<Box<Overflow>>,
}

#[derive(Clone)]
enum Overflow {
    Table(Table),
    /// Storage lets nobody use the filter meanwhile.
    Arriving(Arrival),
}

impl From<Scalable<Blocked>> for Native2 {
    fn from(layers: Scalable<Blocked>) -> Self {
        Self { layers, overflow: None }
    }
}

impl Native2 {
    #[inline(always)]
    fn table(&self) -> Option<&Table> {
        match self.overflow.as_deref()? {
            Overflow::Table(table) => Some(table),
            Overflow::Arriving(_) => None,
        }
    }

    pub(super) fn has_table(&self) -> bool {
        self.overflow.is_some()
    }

    pub(super) fn contains(&self, item: &[u8]) -> bool {
        with_kernel!(|kernel| {
            let hash = self.layers.hash(item);
            self.layers.holds(kernel, hash)
                || self.table().is_some_and(
                    #[inline(always)]
                    |table| table.holds(kernel, hash),
                )
        })
    }

    pub(super) fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        mut each: impl FnMut(bool),
    ) {
        let Some(table) = self.table() else { return self.layers.contains_each(items, each) };
        for_each_prefetched!(
            items,
            |kernel, item| self.prepare(item.as_ref()),
            |hash| each(self.layers.holds(kernel, hash) | table.holds(kernel, hash)),
            if let Some(table) = self.large_table() => |hash| table.prefetch_page(hash)
        )
    }

    #[inline(always)]
    fn large_table(&self) -> Option<&Table> {
        self.table().filter(|table| table.outgrows_cache())
    }

    #[inline(always)]
    fn prepare(&self, item: &[u8]) -> ItemHash {
        let hash = self.layers.prepare(item);
        if let Some(table) = self.large_table() {
            table.prefetch_slot(hash);
        }
        hash
    }

    /// Returns whether the item is new.
    pub(super) fn insert(&mut self, item: &[u8], budget: &dyn Budget) -> Result<bool> {
        with_kernel!(|kernel| self.add(kernel, self.layers.hash(item), budget, &mut None))
    }

    /// Acts as `insert` on one item after another, until `each` fails.
    pub(super) fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut growth_error = None;
        for_each_prefetched!(
            items,
            |kernel, item| self.prepare(item.as_ref()),
            |hash| each(self.add(kernel, hash, budget, &mut growth_error)),
            if let Some(table) = self.large_table() => |hash| table.prefetch_for_insert(hash)
        )
    }

    #[inline(always)]
    fn add(
        &mut self,
        kernel: impl Kernel,
        hash: ItemHash,
        budget: &dyn Budget,
        growth_error: &mut Option<Error>,
    ) -> Result<bool> {
        if self.layers.holds(kernel, hash) {
            return Ok(false);
        }
        let Some(Overflow::Table(table)) = self.overflow.as_deref_mut() else {
            if self.layers.is_full()
                && let Some(shape) = self.table_shape()
            {
                return self.start_table(shape, hash, budget);
            }
            return self.layers.add_absent(hash, budget, growth_error);
        };
        // Only altered data has a count at the limit.
        if self.layers.items == COUNT_MAX {
            return Err(Error::CannotGrow);
        }
        let is_new = table.add(kernel, hash, || self.layers.bytes(), budget)?;
        self.layers.items += u64::from(is_new);
        Ok(is_new)
    }

    /// `None` if the filter must not grow, or grows by layers.
    #[cold]
    fn table_shape(&self) -> Option<Shape> {
        let may_have_one = self.layers.expansion.is_some() && self.layers.layers.len() == 1;
        Shape::fit(self.layers.rate_left())
            .filter(|_| may_have_one && self.layers.items < COUNT_MAX)
    }

    #[cold]
    fn start_table(&mut self, shape: Shape, hash: ItemHash, budget: &dyn Budget) -> Result<bool> {
        let mut table = Table::empty(shape);
        table.add(crate::cpu::Portable, hash, || 0, &crate::base::budget::Unlimited)?;
        budget.allow(self.layers.bytes(), table.pages.table_bytes())?;
        self.overflow = Some(Overflow::Table(table).into());
        self.layers.items += 1;
        Ok(true)
    }

    pub(super) fn reset(&mut self) {
        self.overflow = None;
        self.layers.reset();
    }

    #[inline]
    pub(super) fn bytes(&self) -> u64 {
        self.layers.bytes()
            + match self.overflow.as_deref() {
                None => 0,
                Some(Overflow::Table(table)) => table.pages.table_bytes(),
                Some(Overflow::Arriving(it)) => it.arrived_bytes().max(it.announced_bytes()),
            }
    }

    pub(super) fn estimated_rate(&self) -> f64 {
        let in_table = self.table().map(|table| table.shape.rate_at(table.items));
        joint_rate([self.layers.estimated_rate()].into_iter().chain(in_table))
    }

    /// The number and capacity of the layers that `native1` would have for as many items. Programs
    /// watch those, so they step as they always have.
    fn steps(&self) -> (u64, u64) {
        let (mut layers, mut capacity) = (self.layers.layer_count(), self.layers.capacity());
        let Some(table) = self.table() else { return (layers, capacity) };
        let (first, expansion) = (capacity, self.layers.expansion.map_or(1, u64::from));
        if expansion == 1 {
            layers += table.items.div_ceil(first);
            return (layers, layers * first);
        }
        let mut last = first;
        while capacity - first < table.items {
            last = last.saturating_mul(expansion);
            (layers, capacity) = (layers + 1, capacity.saturating_add(last).min(COUNT_MAX));
        }
        (layers, capacity)
    }

    pub(super) fn layer_count(&self) -> u64 {
        self.steps().0
    }

    pub(super) fn capacity(&self) -> u64 {
        self.steps().1
    }
}

#[cfg(feature = "module")]
impl Native2 {
    pub(super) fn expansion(&self) -> Option<u32> {
        self.layers.expansion
    }

    pub(super) fn describe_layers(&self) -> Vec<super::LayerInfo> {
        let table = self.table().map(|table| super::LayerInfo {
            bytes: table.pages.table_bytes(),
            bits: 8 * table.pages.table_bytes(),
            hashes: 1,
            hash_width: 128,
            capacity: self.capacity() - self.layers.capacity(),
            count: table.items,
            rate: table.shape.rate_at(table.items),
        });
        self.layers.describe_layers().into_iter().chain(table).collect()
    }
}

#[cfg(feature = "module")]
impl HeapBlocks for Native2 {
    /// By the table's running total, since visiting its pages would take milliseconds.
    fn measure(&self, meter: &mut impl Meter) {
        self.layers.measure(meter);
        match self.overflow.as_deref() {
            None => {}
            Some(Overflow::Table(table)) => meter.add_bytes(table.pages.table_bytes()),
            Some(Overflow::Arriving(arrival)) => meter.add_bytes(arrival.arrived_bytes()),
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.layers.defragment(mover);
        if let Some(
            Overflow::Table(Table { pages, .. }) | Overflow::Arriving(Arrival { pages, .. }),
        ) = self.overflow.as_deref_mut()
        {
            pages.directory.defragment(mover);
        }
    }
}
