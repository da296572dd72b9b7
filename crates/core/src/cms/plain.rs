//! A count-min sketch without a window, as RedisBloom has it.
//!
//! ```text
//! counters: depth rows of width counters, each of 1, 2, 4 or 8 bytes
//! ```

use super::sizes::{CellSize, OutOfRange, Sizes, TOTAL_MAX};
use crate::base::array::{Bytes, zeroed};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::cpu::batch::answer_in_passes;
use crate::cpu::{Kernel, prefetch};
use crate::parts::grid::{Columns, Grid};

pub(super) const OVERHEAD_BYTES: u64 = 56;

#[derive(Clone)]
pub struct Plain {
    pub(super) grid: Grid,
    pub(super) cell: CellSize,
    pub(super) counters: Bytes,
    pub(super) total: u64,
}

heap_blocks!(Plain { counters });

/// Checks the sizes and asks the budget for them. Returns the bytes of the counters.
pub(super) fn admit(sizes: Sizes, budget: &dyn Budget) -> Result<u64> {
    budget.allow_string(OVERHEAD_BYTES, sizes.bytes())?;
    sizes.check(budget).map(|()| sizes.bytes())
}

impl Plain {
    pub(super) fn new(sizes: Sizes, budget: &dyn Budget) -> Result<Self> {
        Ok(Self::with_counters(sizes, zeroed(admit(sizes, budget)?)?, 0))
    }

    pub(super) fn with_counters(
        Sizes { width, depth, cell }: Sizes,
        counters: Bytes,
        total: u64,
    ) -> Self {
        Self { grid: Grid::new(width, depth), cell, counters, total }
    }

    pub(super) fn sizes(&self) -> Sizes {
        Sizes::of(&self.grid, self.cell)
    }

    #[inline(always)]
    pub(super) fn counter(&self, at: usize) -> u64 {
        match self.cell.bytes() {
            1 => self.counters[at].into(),
            2 => u16::from_le_bytes(self.counters.as_chunks().0[at]).into(),
            4 => u32::from_le_bytes(self.counters.as_chunks().0[at]).into(),
            _ => u64::from_le_bytes(self.counters.as_chunks().0[at]),
        }
    }

    /// The count must fit in a cell.
    #[inline(always)]
    pub(super) fn set_counter(&mut self, at: usize, count: u64) {
        match self.cell.bytes() {
            1 => self.counters[at] = count as u8,
            2 => self.counters.as_chunks_mut().0[at] = (count as u16).to_le_bytes(),
            4 => self.counters.as_chunks_mut().0[at] = (count as u32).to_le_bytes(),
            _ => self.counters.as_chunks_mut().0[at] = count.to_le_bytes(),
        }
    }

    #[inline(always)]
    fn locate(&self, kernel: impl Kernel, item: &[u8]) -> Columns {
        let (columns, _) = self.grid.hash(kernel, item, 0);
        let size = self.cell.bytes();
        self.grid.prefetch(
            columns,
            self.counters.len(),
            #[inline(always)]
            |at| prefetch(&self.counters, at * size),
        );
        columns
    }

    pub(super) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], i64)>,
        mut each: impl FnMut(Result<u64, OutOfRange>),
    ) {
        answer_in_passes!(
            items,
            |kernel, (item, increment)| (item, self.locate(kernel, item), increment),
            |(item, columns, increment)| self.add(kernel, item, columns, increment),
            each
        )
    }

    #[inline(always)]
    fn add(
        &mut self,
        kernel: impl Kernel,
        item: &[u8],
        columns: Columns,
        increment: i64,
    ) -> Result<u64, OutOfRange> {
        let estimate = match u64::try_from(increment) {
            Ok(rise) if self.cell == CellSize::DEFAULT => {
                self.add_saturating(kernel, item, columns, rise)
            }
            _ => self.add_checked(kernel, item, columns, increment)?,
        };
        self.cell.outcome(estimate)
    }

    #[inline(always)]
    fn add_saturating(
        &mut self,
        kernel: impl Kernel,
        item: &[u8],
        columns: Columns,
        rise: u64,
    ) -> u64 {
        let step = rise.try_into().unwrap_or(u32::MAX);
        let mut least = u32::MAX;
        let counters = self.counters.as_chunks_mut().0;
        self.grid.each_cell(kernel, item, columns, |at| {
            let raised = u32::from_le_bytes(counters[at]).saturating_add(step);
            counters[at] = raised.to_le_bytes();
            least = least.min(raised);
        });
        self.total = (self.total + rise).min(TOTAL_MAX);
        least.into()
    }

    /// Changes all of the item's counters, or none.
    #[inline(always)]
    fn add_checked(
        &mut self,
        kernel: impl Kernel,
        item: &[u8],
        columns: Columns,
        increment: i64,
    ) -> Result<u64, OutOfRange> {
        let grid = self.grid;
        let cell = self.cell;
        let mut fits = true;
        let mut least = u64::MAX;
        let changed = |count: u64| match cell.outcome(count) {
            // A saturated counter's true count is unknown, so lowering it could make an estimate
            // too low.
            Err(_) => Some(count),
            Ok(_) => count.checked_add_signed(increment).filter(|&count| count <= cell.max()),
        };
        grid.each_cell(
            kernel,
            item,
            columns,
            #[inline(always)]
            |at| fits &= changed(self.counter(at)).is_some(),
        );
        let total =
            self.total.checked_add_signed(increment).filter(|&total| fits && total <= TOTAL_MAX);
        self.total = total.ok_or(if increment < 0 {
            OutOfRange::Underflow
        } else {
            OutOfRange::Overflow
        })?;
        grid.each_cell(
            kernel,
            item,
            columns,
            #[inline(always)]
            |at| {
                let count = changed(self.counter(at)).unwrap_or_default();
                self.set_counter(at, count);
                least = least.min(count);
            },
        );
        Ok(least)
    }

    pub(super) fn estimate_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(u64),
    ) {
        answer_in_passes!(
            items,
            |kernel, item| (item, self.locate(kernel, item)),
            |(item, columns)| self.estimate(kernel, item, columns),
            each
        )
    }

    #[inline(always)]
    fn estimate(&self, kernel: impl Kernel, item: &[u8], columns: Columns) -> u64 {
        let mut least = u64::MAX;
        if self.cell == CellSize::DEFAULT {
            // The cell size is matched once, and not for each row.
            let counters = self.counters.as_chunks().0;
            self.grid.each_cell(
                kernel,
                item,
                columns,
                #[inline(always)]
                |at| least = least.min(u32::from_le_bytes(counters[at]).into()),
            );
        } else {
            self.grid.each_cell(
                kernel,
                item,
                columns,
                #[inline(always)]
                |at| least = least.min(self.counter(at)),
            );
        }
        least
    }
}
