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
#[cfg(feature = "module")]
pub(crate) use sizes::CellSize;
pub(crate) use sizes::{OutOfRange, Sizes, dimensions_for};
use window::Windowed;

pub(crate) type CountMin = Either<Plain, Windowed>;

impl CountMin {
    pub(crate) fn new(sizes: Sizes, window: Option<Window>, budget: &dyn Budget) -> Result<Self> {
        match window.map(SliceClock::new) {
            None => Plain::new(sizes, budget).map(Self::Plain),
            Some(clock) => Windowed::new(sizes, clock, budget).map(Self::windowed),
        }
    }

    pub(crate) fn sizes(&self) -> Sizes {
        on_form!(self, form => form.sizes())
    }

    /// Adds to one item after another, and tells `each` the estimate after it.
    pub(crate) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], i64)>,
        each: impl FnMut(Result<u64, OutOfRange>),
    ) {
        on_form!(self, form => form.add_each(items, each));
    }

    pub(crate) fn estimate_each<'a>(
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

    /// It has no window and has counted nothing, so its sizes say all there is.
    #[cfg(feature = "module")]
    pub(crate) fn is_blank(&self) -> bool {
        self.as_plain().is_some_and(|it| it.total == 0 && crate::base::array::is_zero(&it.counters))
    }
}
