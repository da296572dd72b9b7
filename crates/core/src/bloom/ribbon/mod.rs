//! Static filters: a first layer that is built from all its items at once, and takes within a tenth
//! of the least memory that any filter can.
//!
//! That layer is a ribbon filter (Dillinger and Walzer, "Ribbon Filter: Practically Smaller than
//! Bloom and Xor", 2021). Each item stands for a linear equation over 64 neighbouring rows of a
//! table, and the builder fills the table so that all of them hold. An absent item's equation holds
//! by chance, half of the time in each column. A long system needs many spare rows to be solvable,
//! so the items are divided by their hash into segments of about 2,000.
//!
//! Later adds go to a [quotient table](crate::parts::quotient), which gets the rate that the ribbon
//! left.

mod build;
mod format;
mod layer;
mod solve;
mod spill;

use std::any::Any;

use super::Bloom;
use super::growing::Growing;
use super::membership::{AddTime, LayerInfo, Membership, Summary};
use super::overflow::Overflow;
use super::scalable::COUNT_MAX;
use super::spec::{BloomLayout, Spec};
use crate::base::budget::{Budget, Unlimited};
use crate::base::error::{Error, Result};
use crate::base::heap::heap_blocks;
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::{Kernel, Line, with_kernel};
use crate::hash::ItemHash;
use crate::parts::growth::joint_rate;
use crate::parts::quotient;
use crate::rules::Items;
use crate::storage::{Dump, Format, RecordRun};
pub(crate) use build::{StaticBuilder, StaticSpec};
use layer::{Probe, Ribbon};

/// An equation's result has 32 bits, which bounds the rate.
pub(super) const RATE_MIN: f64 = 1e-9;

/// The factor by which the reported capacity steps, and the expansion and capacity after a reset.
/// Part of the format.
const EXPANSION: u32 = 2;
const RESET_CAPACITY: u64 = 100;

/// What the reported size counts beside the arrays and the table.
const OVERHEAD_BYTES: u64 = 192;

#[derive(Clone)]
pub(super) struct Static {
    spec: StaticSpec,
    ribbon: Ribbon,
    /// The distinct items that it was built from.
    built_items: u64,
    /// Those items, and the ones added since.
    items: u64,
    /// A hash of the parameters and the ribbon, for the dump's stamp.
    history: u32,
    overflow: Overflow,
}

heap_blocks!(Static { ribbon, overflow });

impl Static {
    #[inline(always)]
    fn locate(&self, item: &[u8]) -> (ItemHash, Probe) {
        let hash = ItemHash::of(item, self.spec.seed);
        (hash, self.ribbon.locate(hash))
    }

    /// [`Self::locate_soon`] fills in the probe.
    #[inline(always)]
    fn prepare(&self, item: &[u8]) -> (ItemHash, Probe) {
        let hash = ItemHash::of(item, self.spec.seed);
        self.ribbon.prefetch_segment(hash);
        if let Some(table) = self.overflow.large_table() {
            table.prefetch_slot(hash);
        }
        (hash, Probe::default())
    }

    /// The number of lines depends on the rate, so it prefetches them itself.
    #[inline(always)]
    fn locate_soon(&self, (hash, probe): &mut (ItemHash, Probe)) -> [Line; 0] {
        *probe = self.ribbon.locate(*hash);
        self.ribbon.prefetch(*probe);
        if let Some(table) = self.overflow.large_table() {
            table.lookup_lines(*hash).into_iter().for_each(Line::prefetch);
        }
        []
    }

    #[inline(always)]
    fn holds(&self, kernel: impl Kernel, (hash, probe): (ItemHash, Probe)) -> bool {
        match self.overflow.table() {
            Some(table) => self.ribbon.holds(kernel, probe) | table.holds(kernel, hash),
            None => self.ribbon.holds(kernel, probe),
        }
    }

    #[inline(always)]
    fn add(
        &mut self,
        kernel: impl Kernel,
        (hash, probe): (ItemHash, Probe),
        budget: &dyn Budget,
    ) -> Result<bool> {
        if self.ribbon.holds(kernel, probe) {
            return Ok(false);
        }
        // Only corrupt data has a count at the limit.
        if self.items == COUNT_MAX {
            return Err(Error::CannotGrow);
        }
        let other_bytes = self.fixed_bytes();
        let is_new = match self.overflow.table_mut() {
            Some(table) => table.add(kernel, hash, || other_bytes, budget)?,
            None => self.start_table(hash, budget).map(|()| true)?,
        };
        self.items += u64::from(is_new);
        Ok(is_new)
    }

    #[cold]
    fn start_table(&mut self, hash: ItemHash, budget: &dyn Budget) -> Result<()> {
        self.expansion().ok_or(Error::Full)?;
        let shape = quotient::Shape::fit(self.spec.rate - self.ribbon.shape.rate());
        self.overflow.start(shape.ok_or(Error::CannotGrow)?, hash, self.fixed_bytes(), budget)
    }

    /// The size without the table.
    #[inline]
    fn fixed_bytes(&self) -> u64 {
        OVERHEAD_BYTES + self.ribbon.bytes()
    }

    fn expansion(&self) -> Option<u32> {
        (!self.spec.non_scaling).then_some(EXPANSION)
    }

    fn ribbon_rate(&self) -> f64 {
        if self.built_items == 0 { 0.0 } else { self.ribbon.shape.rate() }
    }

    fn reserved_capacity(&self) -> u64 {
        self.built_items.max(1)
    }
}

impl Membership for Static {
    const FORMATS: &'static [Format<Bloom>] = format::FORMATS;

    fn contains(&self, item: &[u8], _now_ms: u64) -> bool {
        with_kernel!(|kernel| self.holds(kernel, self.locate(item)))
    }

    fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        _now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        for_each_prefetched!(
            items,
            |kernel, item| self.prepare(item.as_ref()),
            |located| each(self.holds(kernel, located)),
            if let Some(filter) = Some(self) => |soon| filter.locate_soon(soon)
        )
    }

    fn screen(&self, items: Items<'_>, may_hit: &mut Vec<bool>) {
        let ribbon = &self.ribbon;
        let table = self.overflow.table();
        for_each_prefetched!(
            items,
            |kernel, item| self.prepare(item),
            |(hash, probe)| {
                let is_in_table = table.is_some_and(#[inline(always)] |it| it.holds(kernel, hash));
                may_hit.push(ribbon.may_hold(kernel, probe) | is_in_table)
            },
            if let Some(ribbon) = Some(ribbon) => |(hash, probe)| {
                *probe = ribbon.locate(*hash);
                ribbon.start_lines(*probe)
            }
        )
    }

    fn insert(&mut self, item: &[u8], _: AddTime, budget: &dyn Budget) -> Result<bool> {
        with_kernel!(|kernel| self.add(kernel, self.locate(item), budget))
    }

    fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        _: AddTime,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        for_each_prefetched!(
            items,
            |kernel, item| self.prepare(item.as_ref()),
            |located| each(self.add(kernel, located, budget)),
            if let Some(filter) = Some(&*self) => |soon| filter.locate_soon(soon)
        )
    }

    /// A reset leaves an ordinary filter that is small and may grow, whatever this one was.
    fn reset(&mut self) -> Option<Bloom> {
        let spec = Spec {
            layout: BloomLayout::Native2,
            expansion: EXPANSION,
            seed: self.spec.seed,
            ..Spec::native(RESET_CAPACITY, self.spec.rate)
        };
        Some(Growing::new(&spec, &Unlimited).expect("it takes under 1 kB").into())
    }

    #[inline(always)]
    fn summary(&self, _now_ms: u64) -> Summary {
        let (layers, capacity) = self.overflow.steps(self.reserved_capacity(), EXPANSION);
        Summary {
            items: self.items,
            writes: self.items,
            capacity,
            reserved_capacity: self.reserved_capacity(),
            layers,
            has_grown: self.overflow.is_started(),
            expansion: self.expansion(),
            room: 0,
            target_rate: self.spec.rate,
            format_version: Some(self.overflow.tag(format::TAG).version),
            is_static: true,
        }
    }

    fn estimated_rate(&self, _now_ms: u64) -> f64 {
        joint_rate([self.ribbon_rate()].into_iter().chain(self.overflow.estimated_rate()))
    }

    fn describe_layers(&self) -> Vec<LayerInfo> {
        let ribbon = LayerInfo {
            bytes: self.ribbon.bytes(),
            bits: 8 * self.ribbon.bytes(),
            hashes: 1,
            hash_width: 128,
            capacity: self.reserved_capacity(),
            count: self.built_items,
            rate: self.ribbon_rate(),
        };
        let table = self.overflow.describe(self.summary(0).capacity - ribbon.capacity);
        [ribbon].into_iter().chain(table).collect()
    }

    fn merge_source(&self) -> Result<&dyn Any, &'static str> {
        Err("it is a static filter; build one from the items of all the sources")
    }

    fn bytes(&self) -> u64 {
        self.fixed_bytes() + self.overflow.bytes()
    }

    fn dump(&self) -> Dump<'_> {
        self.chunks()
    }

    fn awaited_position(&self) -> Option<u64> {
        self.overflow.awaited_position()
    }

    fn load_records(&mut self, run: &RecordRun<'_>, budget: &dyn Budget) -> Result<()> {
        self.overflow.load_records(run, self.fixed_bytes(), budget)
    }
}
