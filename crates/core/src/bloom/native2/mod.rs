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
#[cfg(test)]
mod model_tests;
mod overflow;
mod page;
mod records;
mod sizing;
mod table;

use super::native::Blocked;
use super::scalable::{COUNT_MAX, Scalable};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::{Kernel, with_kernel};
use crate::hash::ItemHash;
use crate::parts::growth::joint_rate;
pub(super) use format::{CROWDED_TAG, TAG};
pub(super) use overflow::{CROWDED_VERSION, Overflow};
pub(super) use sizing::Shape;

#[derive(Clone)]
pub(super) struct Native2 {
    /// One, if there is a table. Their item count covers the table's too.
    pub(super) layers: Scalable<Blocked>,
    pub(super) overflow: Overflow,
}

heap_blocks!(Native2 { layers, overflow });

impl From<Scalable<Blocked>> for Native2 {
    fn from(layers: Scalable<Blocked>) -> Self {
        Self { layers, overflow: Overflow::default() }
    }
}

impl Native2 {
    pub(super) fn contains(&self, item: &[u8]) -> bool {
        with_kernel!(|kernel| {
            let hash = self.layers.hash(item);
            self.layers.holds(kernel, hash)
                || self.overflow.table().is_some_and(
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
        let Some(table) = self.overflow.table() else {
            return self.layers.contains_each(items, each);
        };
        for_each_prefetched!(
            items,
            |kernel, item| self.layers.hash(item.as_ref()),
            prefetch: |&hash| self.prefetch(hash),
            |hash| each(self.layers.holds(kernel, hash) | table.holds(kernel, hash)),
            if let Some(table) = self.overflow.large_table() => |&mut hash| table.prefetch_page(hash)
        )
    }

    #[inline(always)]
    fn prefetch(&self, hash: ItemHash) {
        self.layers.prefetch_blocks(hash);
        if let Some(table) = self.overflow.large_table() {
            table.prefetch_slot(hash);
        }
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

    pub(super) fn seed(&self) -> u64 {
        self.layers.scheme.seed
    }

    /// `hash` gives an item's hash under [`Self::seed`].
    pub(super) fn insert_each_by<T, E>(
        &mut self,
        items: impl Iterator<Item = T>,
        hash: impl Fn(T) -> ItemHash,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut growth_error = None;
        for_each_prefetched!(
            items,
            |kernel, item| hash(item),
            prefetch: |&hash| self.prefetch(hash),
            |hash| each(self.add(kernel, hash, budget, &mut growth_error)),
            if let Some(table) = self.overflow.large_table() => |&mut hash| table.prefetch_for_insert(hash)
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
                self.layers.items += 1;
                return Ok(true);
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

    fn may_have_table(&self) -> bool {
        self.layers.expansion.is_some() && self.layers.layers.len() == 1
    }

    /// `None` if the filter must not grow, or grows by layers.
    #[cold]
    fn table_shape(&self) -> Option<Shape> {
        Shape::fit(self.layers.rate_left())
            .filter(|_| self.may_have_table() && self.layers.items < COUNT_MAX)
    }

    pub(super) fn reset(&mut self) {
        self.overflow = Overflow::default();
        self.layers.reset();
    }

    #[inline]
    pub(super) fn bytes(&self) -> u64 {
        self.layers.bytes() + self.overflow.bytes()
    }

    pub(super) fn estimated_rate(&self) -> f64 {
        joint_rate([self.layers.estimated_rate()].into_iter().chain(self.overflow.estimated_rate()))
    }

    fn steps(&self) -> (u64, u64) {
        match self.layers.expansion.filter(|_| self.overflow.is_started()) {
            Some(expansion) => self.overflow.steps(self.layers.capacity(), expansion),
            None => (self.layers.layer_count(), self.layers.capacity()),
        }
    }

    pub(super) fn layer_count(&self) -> u64 {
        self.steps().0
    }

    pub(super) fn capacity(&self) -> u64 {
        self.steps().1
    }
}

impl Native2 {
    pub(super) fn expansion(&self) -> Option<u32> {
        self.layers.expansion
    }

    pub(super) fn describe_layers(&self) -> Vec<super::LayerInfo> {
        let table = self.overflow.describe(self.capacity() - self.layers.capacity());
        self.layers.describe_layers().into_iter().chain(table).collect()
    }
}
