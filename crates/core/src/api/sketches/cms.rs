use std::iter::once;

use super::Timed;
use crate::api::family::Family;
use crate::api::item::Item;
use crate::base::budget::Unlimited;
use crate::base::error::{Error, Result};
use crate::base::pace::Now;
use crate::base::window::{Timed as _, Window};
use crate::cms::{CountMin, OutOfRange, Sizes, dimensions_for};

sketch! {
    /// Counts for any number of distinct items in a fixed size: never too low, and rarely much too
    /// high. A count stops at `u32::MAX`.
    ///
    /// ```
    /// let mut hits = rustbloom::CountMinSketch::new(0.001, 0.01)?;
    /// hits.add("/a", 3);
    /// assert_eq!(hits.count("/a"), 3);
    /// # Ok::<(), rustbloom::Error>(())
    /// ```
    CountMinSketch(CountMin), Family::CountMin
}

impl CountMinSketch {
    /// A count is too high by more than `error` times the total with at most this `probability`.
    pub fn new(error: f64, probability: f64) -> Result<Self> {
        let sizes = dimensions_for(error, probability);
        let (width, depth) =
            sizes.ok_or(Error::Invalid("the error and probability must lie between 0 and 1"))?;
        Self::with_sizes(width, depth)
    }

    /// As `CMS.INITBYDIM key width depth`.
    pub fn with_sizes(width: u64, depth: u64) -> Result<Self> {
        CountMin::new(Sizes::new((width, depth)), None, &Unlimited).map(Timed::new).map(Self)
    }

    fn empty_like(&self, window: Window) -> Result<CountMin> {
        CountMin::new(self.0.sketch.sizes(), Some(window), &Unlimited)
    }

    /// The width and the depth.
    pub fn sizes(&self) -> (u64, u64) {
        let Sizes { width, depth, .. } = self.0.sketch.sizes();
        (width, depth)
    }

    /// Raises an item's count, and returns the new estimate. A sketch from a server may have cells
    /// too small for the increment. It then refuses the increment, and this returns `u32::MAX`.
    pub fn add(&mut self, item: impl Item, increment: u64) -> u32 {
        let increment = increment.try_into().unwrap_or(i64::MAX);
        let mut outcome = Err(OutOfRange::Overflow);
        self.0
            .for_adding()
            .add_each(once((item.item_bytes().as_ref(), increment)), |it| outcome = it);
        outcome.unwrap_or(u64::MAX).try_into().unwrap_or(u32::MAX)
    }

    /// The item's estimated count.
    pub fn count(&self, item: impl Item) -> u32 {
        let mut estimate = 0;
        self.0
            .sketch
            .estimate_each(once(item.item_bytes().as_ref()), self.0.now_ms(), |it| estimate = it);
        estimate.try_into().unwrap_or(u32::MAX)
    }

    /// Adds the counts of a sketch with the same sizes and window. If only `other` has a window,
    /// this adds the counts that are now in that window. If a sum would pass `u32::MAX`, it fails
    /// and changes nothing.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let own = &self.0.sketch;
        let other = &other.0.sketch;
        let now_ms = self.0.wall_ms();
        let sum = |sources: &[(&CountMin, i64)]| {
            CountMin::merged(Some(own), sources, Now::wall(now_ms), &Unlimited)
        };
        self.0.sketch = match (own.clock(), other.clock()) {
            (None, Some(_)) => sum(&[(own, 1), (&sum(&[(other, 1)])?, 1)])?,
            _ => sum(&[(own, 1), (other, 1)])?,
        };
        Ok(())
    }
}
