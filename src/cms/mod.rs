//! The count-min sketch, in RedisBloom's format (Cormode and Muthukrishnan, "An Improved Data
//! Stream Summary: The Count-Min Sketch and its Applications", 2005).
//!
//! An item adds to one counter in each row, and its estimate is the least of them. Collisions only
//! add, so an estimate is never too low.
//!
//! ```text
//! counters: depth rows of width u32, which saturate
//! ```

#[cfg(feature = "module")]
mod redisbloom;

use crate::base::array::{Bytes, zeroed};
#[cfg(feature = "module")]
use crate::base::array::{clear, is_zero};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, require};
use crate::base::heap::heap_blocks;
use crate::cpu::batch::for_each_prefetched;
use crate::parts::grid::Grid;

const OVERHEAD_BYTES: u64 = 56;
const TOTAL_MAX: u64 = i64::MAX as u64;

/// Every item visits every row, so depth is time. The least probability asks for 149 rows.
const DEPTH_MAX: u64 = 65_536;

/// How many counters a merge sums at a time, so that the sums stay in cache.
const MERGE_STRIDE: usize = 1024;

const UNLIKE_SIZES: Error = Error::Mismatch("the sketches differ in width or depth");

#[derive(Clone)]
pub(crate) struct CountMin {
    grid: Grid,
    counters: Bytes,
    total: u64,
}

heap_blocks!(CountMin { counters });

/// The width and depth at which an estimate is too high by more than `error` of the total with at
/// most this `probability`. In single precision, as RedisBloom works it out.
pub(crate) fn dimensions_for(error: f64, probability: f64) -> Option<(u64, u64)> {
    let width = (2.0 / error).ceil();
    let depth = ((probability as f32).log10() / 0.5_f32.log10()).ceil();
    let in_range = error > 0.0 && error < 1.0 && width < TOTAL_MAX as f64;
    (in_range && depth >= 1.0 && depth.is_finite()).then_some((width as u64, depth as u64))
}

/// Checks the sizes and asks the budget for them. Returns the bytes of the counters.
fn admit(width: u64, depth: u64, budget: &dyn Budget) -> Result<u64> {
    require(width > 0 && depth > 0, "the width and depth must be at least 1")?;
    let bytes = width.saturating_mul(depth).saturating_mul(4);
    budget.allow_string(OVERHEAD_BYTES, bytes)?;
    require(depth <= DEPTH_MAX || !budget.limits_apply(), "the depth must be at most 65536")?;
    Ok(bytes)
}

impl CountMin {
    pub(crate) fn new(width: u64, depth: u64, budget: &dyn Budget) -> Result<Self> {
        let counters = zeroed(admit(width, depth, budget)?)?;
        Ok(Self { grid: Grid::new(width, depth), counters, total: 0 })
    }

    /// Width and depth.
    pub(crate) fn dimensions(&self) -> (u64, u64) {
        (self.grid.width as u64, self.grid.depth as u64)
    }

    /// Adds to one item after another, and tells `each` the estimate after it.
    pub(crate) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], u64)>,
        mut each: impl FnMut(u32),
    ) {
        let (grid, counters) = (self.grid, self.counters.as_chunks_mut().0);
        for_each_prefetched!(
            items,
            |kernel, (item, increment)| (item, grid.locate(kernel, item, 0, counters).0, increment),
            |(item, columns, increment)| {
                let (step, mut least) = (increment.try_into().unwrap_or(u32::MAX), u32::MAX);
                grid.each_cell(kernel, item, columns, |at| {
                    let raised = u32::from_le_bytes(counters[at]).saturating_add(step);
                    counters[at] = raised.to_le_bytes();
                    least = least.min(raised);
                });
                self.total = self.total.saturating_add(increment).min(TOTAL_MAX);
                each(least)
            }
        )
    }

    pub(crate) fn estimate_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(u32),
    ) {
        let (grid, counters) = (self.grid, self.counters.as_chunks().0);
        for_each_prefetched!(
            items,
            |kernel, item| (item, grid.locate(kernel, item, 0, counters).0),
            |(item, columns)| {
                let mut least = u32::MAX;
                grid.each_cell(kernel, item, columns, |at| {
                    least = least.min(u32::from_le_bytes(counters[at]))
                });
                each(least)
            }
        )
    }

    /// A new sketch of this one's size that holds the weighted sum of `sources`.
    pub(crate) fn weighted_sum(
        &self,
        sources: &[(&Self, i64)],
        budget: &dyn Budget,
    ) -> Result<Self> {
        if sources.iter().any(|(source, _)| source.dimensions() != self.dimensions()) {
            return Err(UNLIKE_SIZES);
        }
        let add = |sum: i64, value: i64, weight: i64| {
            value.checked_mul(weight).and_then(|term| sum.checked_add(term)).ok_or(Error::Overflow)
        };
        let total =
            sources.iter().try_fold(0, |sum, (it, weight)| add(sum, it.total as i64, *weight))?;
        let (width, depth) = self.dimensions();
        budget.allow(0, OVERHEAD_BYTES + self.counters.len() as u64)?;
        let mut merged = Self {
            grid: Grid::new(width, depth),
            counters: zeroed(self.counters.len() as u64)?,
            total: 0,
        };
        merged.total = total.try_into().map_err(|_| Error::Overflow)?;
        for (stride, targets) in
            merged.counters.as_chunks_mut().0.chunks_mut(MERGE_STRIDE).enumerate()
        {
            let mut sums = [0; MERGE_STRIDE];
            for (source, weight) in sources {
                let counters = &source.counters.as_chunks().0[stride * MERGE_STRIDE..];
                for (sum, &counter) in sums.iter_mut().zip(counters) {
                    *sum = add(*sum, u32::from_le_bytes(counter).into(), *weight)?;
                }
            }
            for (target, sum) in targets.iter_mut().zip(sums) {
                *target = u32::try_from(sum).map_err(|_| Error::Overflow)?.to_le_bytes();
            }
        }
        Ok(merged)
    }
}

#[cfg(feature = "module")]
impl CountMin {
    pub(crate) fn reset(&mut self) {
        clear(&mut self.counters);
        self.total = 0;
    }

    /// The sum of all increments.
    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    /// Nothing has been counted, so its sizes say all there is.
    pub(crate) fn is_empty(&self) -> bool {
        self.total == 0 && is_zero(&self.counters)
    }
}
