//! The count-min sketch (Cormode and Muthukrishnan, "An Improved Data Stream Summary: The Count-Min
//! Sketch and its Applications", 2005).
//!
//! An item adds to one counter in each row, and its estimate is the least of them. Collisions only
//! add, so an estimate is never too low.

mod merge;
mod plain;
mod redisbloom;
mod sizes;
mod window;

use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::window::{SliceClock, Window};
use crate::storage::{Either, on_form};
use plain::Plain;
pub use sizes::{CellSize, OutOfRange, Sizes, dimensions_for};
use window::Windowed;

pub type CountMin = Either<Plain, Windowed>;

impl CountMin {
    pub fn new(sizes: Sizes, window: Option<Window>, budget: &dyn Budget) -> Result<Self> {
        match window.map(SliceClock::new) {
            None => Plain::new(sizes, budget).map(Self::Plain),
            Some(clock) => Windowed::new(sizes, clock, budget).map(Self::windowed),
        }
    }

    #[inline]
    pub fn sizes(&self) -> Sizes {
        on_form!(self, form => form.sizes())
    }

    /// Asks the budget for the most memory that adding to this many items could take.
    #[inline]
    pub fn admit(&self, items: usize, budget: &dyn Budget) -> Result<()> {
        let cells = items.saturating_mul(self.sizes().depth as usize);
        match self {
            Self::Plain(form) => form.counters.admit(cells, budget),
            Self::Windowed(form) => form.counters.bytes().admit(cells, budget),
        }
    }

    /// Adds to one item after another, and tells `each` the estimate after it.
    pub fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], i64)> + Clone,
        each: impl FnMut(Result<u64, OutOfRange>),
    ) {
        on_form!(self, form => form.add_each(items, each));
    }

    pub fn estimate_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        now_ms: u64,
        each: impl FnMut(u64),
    ) {
        match self {
            Self::Plain(form) => form.estimate_each(items, each),
            Self::Windowed(form) => form.estimate_each(items, now_ms, each),
        }
    }

    /// Does the sketch have no window and no counts? Its sizes alone then describe it.
    pub fn is_blank(&self) -> bool {
        self.as_plain().is_some_and(|it| it.total == 0 && it.counters.is_zero())
    }
}
