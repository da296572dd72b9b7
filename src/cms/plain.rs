//! A count-min sketch without a window, as RedisBloom has it.
//!
//! ```text
//! counters: depth rows of width u32, which saturate
//! ```

use crate::base::array::{Bytes, zeroed};
use crate::base::budget::Budget;
use crate::base::error::{Result, require};
use crate::base::heap::heap_blocks;
use crate::cpu::batch::for_each_prefetched;
use crate::parts::grid::Grid;

pub(super) const OVERHEAD_BYTES: u64 = 56;
pub(super) const TOTAL_MAX: u64 = i64::MAX as u64;

/// Every item visits every row, so depth is time. The least probability asks for 149 rows.
const DEPTH_MAX: u64 = 65_536;

#[derive(Clone)]
pub(crate) struct Plain {
    pub(super) grid: Grid,
    pub(super) counters: Bytes,
    pub(super) total: u64,
}

heap_blocks!(Plain { counters });

/// The width and depth at which an estimate is too high by more than `error` of the total with at
/// most this `probability`. In single precision, as RedisBloom works it out.
pub(crate) fn dimensions_for(error: f64, probability: f64) -> Option<(u64, u64)> {
    let width = (2.0 / error).ceil();
    let depth = ((probability as f32).log10() / 0.5_f32.log10()).ceil();
    let in_range = error > 0.0 && error < 1.0 && width < TOTAL_MAX as f64;
    (in_range && depth >= 1.0 && depth.is_finite()).then_some((width as u64, depth as u64))
}

pub(super) fn check_sizes(width: u64, depth: u64, budget: &dyn Budget) -> Result<()> {
    require(width > 0 && depth > 0, "the width and depth must be at least 1")?;
    require(depth <= DEPTH_MAX || !budget.limits_apply(), "the depth must be at most 65536")
}

/// Checks the sizes and asks the budget for them. Returns the bytes of the counters.
pub(super) fn admit(width: u64, depth: u64, budget: &dyn Budget) -> Result<u64> {
    let bytes = width.saturating_mul(depth).saturating_mul(4);
    budget.allow_string(OVERHEAD_BYTES, bytes)?;
    check_sizes(width, depth, budget).map(|()| bytes)
}

/// With a probability of 2^-depth, an estimate is too high by more than this share of the total.
pub(super) fn error_of(grid: &Grid) -> f64 {
    (2.0 / grid.width as f64).min(1.0)
}

impl Plain {
    pub(super) fn new(width: u64, depth: u64, budget: &dyn Budget) -> Result<Self> {
        let counters = zeroed(admit(width, depth, budget)?)?;
        Ok(Self { grid: Grid::new(width, depth), counters, total: 0 })
    }

    /// Adds to one item after another, and tells `each` the estimate after it.
    pub(super) fn add_each<'a>(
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

    pub(super) fn estimate_each<'a>(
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
}
