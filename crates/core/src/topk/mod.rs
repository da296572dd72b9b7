//! The `k` most frequent items (Gong and others, "HeavyKeeper: An Accurate Algorithm for Finding
//! Top-k Elephant Flows", 2018).
//!
//! An item has one cell in each row of a grid. It counts up in cells that it owns, and decays the
//! counts of other owners with a chance that falls as they rise. So frequent items keep their
//! cells, and rare ones lose them. A count of a few hundred hardly ever decays, so an item that owns
//! no cell also has a small chance to take over its lowest one.
//!
//! A list has the names of the `k` items with the highest counts.

mod decay;
mod heap;
mod keeper;
mod merge;
mod plain;
mod redisbloom;
mod window;

use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::window::{SliceClock, Window};
use crate::storage::{Either, on_form};
pub use keeper::Spec;
use plain::Plain;
use window::Windowed;

pub type TopK = Either<Plain, Windowed>;

impl TopK {
    pub fn new(spec: &Spec, window: Option<Window>, budget: &dyn Budget) -> Result<Self> {
        match window.map(SliceClock::new) {
            None => Plain::new(spec, budget).map(Self::Plain),
            Some(clock) => Windowed::new(spec, clock, budget).map(Self::windowed),
        }
    }

    pub fn spec(&self) -> Spec {
        on_form!(self, form => form.spec())
    }

    /// Counts one item `units` times. Returns the item that it expelled from the list.
    pub fn add(&mut self, item: &[u8], units: u32) -> Option<Vec<u8>> {
        crate::cpu::with_kernel!(|kernel| match (&mut *self, units) {
            (Self::Plain(form), 1) =>
                form.count_once(kernel, &form.locate(kernel, item)).map(Vec::from),
            (Self::Plain(form), _) =>
                form.increment(kernel, &form.locate(kernel, item), units).map(Vec::from),
            (Self::Windowed(form), _) =>
                form.increment(kernel, &form.locate(kernel, item), units).map(Vec::from),
        })
    }

    /// Tells `each` of one item after another whether it is in the list.
    pub fn contains_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        now_ms: u64,
        each: impl FnMut(bool),
    ) {
        match self {
            Self::Plain(form) => form.contains_each(items, each),
            Self::Windowed(form) => form.contains_each(items, now_ms, each),
        }
    }

    /// Tells `each` the estimate for one item after another, listed or not.
    pub fn count_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        now_ms: u64,
        each: impl FnMut(u32),
    ) {
        match self {
            Self::Plain(form) => form.count_each(items, each),
            Self::Windowed(form) => form.count_each(items, now_ms, each),
        }
    }

    /// The listed items by falling count.
    pub fn ranking(&self, now_ms: u64) -> Vec<(&[u8], u32)> {
        match self {
            Self::Plain(form) => form.heap.ranking(),
            Self::Windowed(form) => form.ranking(now_ms),
        }
    }

    /// Counts each item once, and tells `each` which item that expelled from the list.
    pub fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]>,
        each: impl FnMut(Option<&[u8]>),
    ) {
        match self {
            Self::Plain(form) => form.add_each(items, each),
            Self::Windowed(form) => form.increment_each(items.map(|item| (item, 1)), each),
        }
    }

    /// Raises each item's count, and tells `each` which item that expelled from the list.
    pub fn increment_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], u32)>,
        each: impl FnMut(Option<&[u8]>),
    ) {
        on_form!(self, form => form.increment_each(items, each));
    }

    /// Asks the budget for the most that counting these items and keeping their names could take.
    pub fn admit_items<'a>(
        &self,
        items: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        budget: &dyn Budget,
    ) -> Result<()> {
        let cells = items.len().saturating_mul(self.spec().depth as usize);
        match self {
            Self::Plain(form) => form.cells.admit(cells, budget)?,
            Self::Windowed(form) => form.cells.bytes().admit(cells, budget)?,
        }
        let names_max = u64::from(self.spec().k) * if self.as_plain().is_some() { 1 } else { 2 };
        let ask = |items: &mut dyn Iterator<Item = u64>| {
            let (sum, longest) =
                items.fold((0, 0), |(sum, longest), len| (sum + len, len.max(longest)));
            match sum.min(longest.saturating_mul(names_max)) {
                0 => Ok(()),
                more => budget.allow(crate::storage::Stored::bytes(self), more),
            }
        };
        let bytes = |item: &[u8]| item.len() as u64 + heap::MEMBER_BYTES;
        // Near a limit, asks again for only the names that are not stored yet. Finding those costs
        // a lookup each.
        ask(&mut items.clone().map(bytes)).or_else(|_| {
            ask(&mut items.filter(|item| !on_form!(self, form => form.knows(item))).map(bytes))
        })
    }

    /// Does the sketch have no window and no counts? Its sizes alone then describe it.
    pub fn is_blank(&self) -> bool {
        self.as_plain().is_some_and(|it| {
            it.keeper.generator.0 == 0 && it.heap.is_empty() && it.cells.is_zero()
        })
    }
}
