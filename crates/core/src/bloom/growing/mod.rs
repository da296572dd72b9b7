//! The layout `native2`: a filter whose size follows its items.
//!
//! The first layer is a [blocked Bloom filter](super::blocked), as in `native1`. All later items go
//! to one [quotient table](crate::parts::quotient), so a lookup makes two probes at any size.
//!
//! The table gets the share of the error rate that the first layer left. Where that share is too
//! low for the widest entry, the filter grows by Bloom layers instead.

mod format;
#[cfg(test)]
mod tests;

use std::any::Any;

use super::Bloom;
use super::blocked::{Blocked, PlainLayer};
use super::membership::{AddTime, LayerInfo, Membership, Merge, MergeFault, Summary};
use super::overflow::Overflow;
use super::scalable::{COUNT_MAX, GROWN, Scalable, merge};
use super::spec::Spec;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::{Block, Kernel, with_kernel};
use crate::hash::ItemHash;
use crate::parts::growth::joint_rate;
use crate::parts::quotient::{Shape, Table};
use crate::rules::Items;
use crate::storage::{Dump, Format, RecordRun, Stamp};
use format::TAG;

#[derive(Clone)]
pub(super) struct Growing {
    /// A filter with a table has one layer. The item count here includes the table's items.
    pub(super) layers: Scalable<Blocked>,
    pub(super) overflow: Overflow,
}

heap_blocks!(Growing { layers, overflow });

impl From<Scalable<Blocked>> for Growing {
    fn from(layers: Scalable<Blocked>) -> Self {
        Self { layers, overflow: Overflow::default() }
    }
}

#[inline(always)]
fn prefetch_both(large_layer: Option<&PlainLayer<&[Block]>>, table: &Table, hash: ItemHash) {
    if let Some(layer) = large_layer {
        layer.prefetch(hash);
    }
    if table.outgrows_cache() {
        table.prefetch_slot(hash);
    }
}

impl Growing {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        Scalable::<Blocked>::new(spec, budget).map(Self::from)
    }

    #[inline(always)]
    fn prefetch(&self, hash: ItemHash) {
        self.layers.prefetch_blocks(hash);
        if let Some(table) = self.overflow.large_table() {
            table.prefetch_slot(hash);
        }
    }

    #[inline(never)]
    fn holds_after_growth(&self, hash: ItemHash) -> bool {
        with_kernel!(|kernel| {
            let is_in_table = self.overflow.table().is_some_and(
                #[inline(always)]
                |table| table.holds(kernel, hash),
            );
            self.layers.holds(kernel, hash) | is_in_table
        })
    }

    pub(super) fn seed(&self) -> u64 {
        self.layers.first_plan().parameters.seed
    }

    /// `hash` gives an item's hash under [`Self::seed`].
    pub(super) fn insert_each_by<T, E>(
        &mut self,
        mut items: impl Iterator<Item = T>,
        hash: impl Fn(T) -> ItemHash + Copy,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(table) = self.overflow.table_mut()
            && let Some(layer) = self.layers.plain_layer()
            // Only corrupt data has a count near the limit.
            && self.layers.items < COUNT_MAX / 2
        {
            let is_large = layer.outgrows_cache();
            let layer_bytes = self.layers.bytes();
            let mut added = 0;
            let outcome = for_each_prefetched!(
                items,
                |kernel, item| hash(item),
                prefetch: |&hash| prefetch_both(Some(&layer).filter(|_| is_large), table, hash),
                |hash| {
                    let outcome = match layer.contains(kernel, hash) {
                        true => Ok(false),
                        false => table.add(kernel, hash, || layer_bytes, budget),
                    };
                    added += u64::from(matches!(outcome, Ok(true)));
                    each(outcome)
                },
                if let true = table.outgrows_cache() => |&mut hash| table.insert_lines(hash)
            );
            self.layers.items += added;
            return outcome;
        }
        if !self.overflow.is_started() {
            self.layers.insert_in_plain(&mut items, hash, &mut each)?;
        }
        let mut growth_error = None;
        for_each_prefetched!(
            items,
            |kernel, item| hash(item),
            prefetch: |&hash| self.prefetch(hash),
            |hash| each(self.add(kernel, hash, budget, &mut growth_error)),
            if let Some(table) = self.overflow.large_table() => |&mut hash| table.insert_lines(hash)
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
        let Some(table) = self.overflow.table_mut() else {
            if self.layers.is_full()
                && let Some(shape) = self.table_shape()
            {
                self.overflow.start(shape, hash, self.layers.bytes(), budget)?;
                self.expand_first_layer();
                self.layers.items += 1;
                return Ok(true);
            }
            return self.layers.add_absent(hash, budget, growth_error);
        };
        // Only corrupt data has a count at the limit.
        if self.layers.items == COUNT_MAX {
            return Err(Error::CannotGrow);
        }
        let is_new = table.add(kernel, hash, || self.layers.bytes(), budget)?;
        self.layers.items += u64::from(is_new);
        Ok(is_new)
    }

    /// Batches in a filter with a table are quickest with a plain layer. A full layer can be sparse
    /// only if it is tiny.
    fn expand_first_layer(&mut self) {
        self.layers.layers[0].bits.expand();
    }

    fn may_have_table(&self) -> bool {
        self.layers.first_plan().expansion.is_some() && self.layers.layers.len() == 1
    }

    /// `None` if the filter must not grow, or grows by layers.
    #[cold]
    fn table_shape(&self) -> Option<Shape> {
        Shape::fit(self.layers.rate_left())
            .filter(|_| self.may_have_table() && self.layers.items < COUNT_MAX)
    }
}

impl Membership for Growing {
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;

    /// No branch waits for the answer, so the caller's next steps overlap the cache miss.
    #[inline(always)]
    fn contains(&self, item: &[u8], _now_ms: u64) -> bool {
        let hash = self.layers.hash(item);
        match (&self.layers.layers[..], self.overflow.is_started()) {
            ([only], false) => only.holds_alone(hash),
            _ => self.holds_after_growth(hash),
        }
    }

    fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        let Some(table) = self.overflow.table() else {
            return self.layers.contains_each(items, now_ms, each);
        };
        let Some(layer) = self.layers.plain_layer() else {
            return items.for_each(|item| each(self.contains(item.as_ref(), now_ms)));
        };
        let large_layer = Some(&layer).filter(|layer| layer.outgrows_cache());
        let seed = self.seed();
        for_each_prefetched!(
            items,
            |kernel, item| ItemHash::of(item.as_ref(), seed),
            prefetch: |&hash| prefetch_both(large_layer, table, hash),
            |hash| each(layer.contains(kernel, hash) | table.holds(kernel, hash)),
            if let true = table.outgrows_cache() => |&mut hash| table.lookup_lines(hash)
        )
    }

    fn screen(&self, items: Items<'_>, may_hit: &mut Vec<bool>) {
        let Some(layer) = self.layers.plain_layer().filter(|_| !self.overflow.is_started()) else {
            return may_hit.extend(items.map(|_| true));
        };
        let seed = self.seed();
        for_each_prefetched!(
            items,
            |kernel, item| ItemHash::of(item, seed),
            prefetch: |&hash| layer.prefetch_part(0, hash),
            |hash| may_hit.push(layer.may_contain(kernel, hash))
        )
    }

    fn insert(&mut self, item: &[u8], _: AddTime, budget: &dyn Budget) -> Result<bool> {
        with_kernel!(|kernel| self.add(kernel, self.layers.hash(item), budget, &mut None))
    }

    fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        _: AddTime,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let seed = self.seed();
        self.insert_each_by(
            items,
            #[inline(always)]
            |item| ItemHash::of(item.as_ref(), seed),
            budget,
            each,
        )
    }

    fn reset(&mut self) -> Option<Bloom> {
        self.overflow = Overflow::default();
        self.layers.reset()
    }

    #[inline(always)]
    fn summary(&self, now_ms: u64) -> Summary {
        let format_version = Some(self.overflow.tag(TAG).version);
        let own = Summary { format_version, ..self.layers.summary(now_ms) };
        let Some(expansion) = own.expansion.filter(|_| self.overflow.is_started()) else {
            return own;
        };
        let (layers, capacity) = self.overflow.steps(own.capacity, expansion);
        Summary { layers, capacity, has_grown: true, ..own }
    }

    fn estimated_rate(&self, now_ms: u64) -> f64 {
        let rates = [Some(self.layers.estimated_rate(now_ms)), self.overflow.estimated_rate()];
        joint_rate(rates.into_iter().flatten())
    }

    fn describe_layers(&self) -> Vec<LayerInfo> {
        let table = self.overflow.describe(self.summary(0).capacity - self.layers.capacity());
        self.layers.describe_layers().into_iter().chain(table).collect()
    }

    fn merge_source(&self) -> Result<&dyn Any, &'static str> {
        if self.overflow.is_started() { Err(GROWN) } else { Ok(&self.layers) }
    }

    fn merged(
        &self,
        sources: &[&dyn Any],
        how: Merge,
        budget: &dyn Budget,
    ) -> Result<Bloom, MergeFault> {
        merge::<Blocked>(sources, how, budget).map(|layers| Self::from(layers).into())
    }

    #[inline(always)]
    fn bytes(&self) -> u64 {
        self.layers.bytes() + self.overflow.bytes()
    }

    fn dump(&self) -> Dump<'_> {
        self.overflow.dump(TAG, self.layers.stamp(), self.layers.body(), self.layers.arrays())
    }

    fn uncounted_adds(&self, later: Stamp) -> u64 {
        self.layers.uncounted_adds(later)
    }

    fn count_adds(&mut self, later: Stamp) {
        self.layers.count_adds(later);
    }

    fn awaited_position(&self) -> Option<u64> {
        self.overflow.awaited_position()
    }

    fn load_records(&mut self, run: &RecordRun<'_>, budget: &dyn Budget) -> Result<()> {
        self.overflow.load_records(run, self.layers.bytes(), budget)
    }
}
