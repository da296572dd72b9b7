//! A count-min sketch without a window, as RedisBloom has it.
//!
//! ```text
//! counters: depth rows of width counters, each of 1, 2, 4 or 8 bytes
//! ```

use std::ops::Range;

use super::sizes::{CellSize, OutOfRange, Sizes, TOTAL_MAX};
use crate::base::access::RandomAccess;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::cpu::batch::answer_in_passes;
use crate::cpu::{Kernel, prefetch};
use crate::parts::grid::{Columns, Grid};

pub(super) const OVERHEAD_BYTES: u64 = 56;

/// The width is derived from the other fields. Leaving it out keeps a sketch's memory no larger
/// than in RedisBloom.
#[derive(Clone)]
pub struct Plain {
    pub(super) counters: Region,
    pub(super) total: u64,
    depth: u32,
    pub(super) cell: CellSize,
}

heap_blocks!(Plain { counters });

/// Checks the sizes and asks the budget for them. Returns the bytes of the counters.
pub(super) fn admit(sizes: Sizes, budget: &dyn Budget) -> Result<u64> {
    budget.allow_string(OVERHEAD_BYTES, sizes.bytes())?;
    sizes.check(budget).map(|()| sizes.bytes())
}

#[inline(always)]
fn count_in(cell: &[u8]) -> u64 {
    match *cell {
        [count] => count.into(),
        [low, high] => u16::from_le_bytes([low, high]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => u64::from_le_bytes(cell.try_into().expect("a cell has 1, 2, 4 or 8 bytes")),
    }
}

#[inline(always)]
fn raise(counter: &mut [u8; 4], rise: u64) -> u32 {
    let raised = u32::from_le_bytes(*counter).saturating_add(rise.try_into().unwrap_or(u32::MAX));
    *counter = raised.to_le_bytes();
    raised
}

impl Plain {
    pub(super) fn new(sizes: Sizes, budget: &dyn Budget) -> Result<Self> {
        let unit = sizes.cell.bytes();
        let bytes = admit(sizes, &Deferring::array(sizes.bytes(), unit, budget))?;
        Ok(Self::with_counters(sizes, Region::empty(bytes, unit)?, 0))
    }

    pub(super) fn with_counters(sizes: Sizes, counters: Region, total: u64) -> Self {
        Self { counters, total, depth: sizes.depth as u32, cell: sizes.cell }
    }

    #[inline]
    pub(super) fn cells(&self) -> usize {
        self.counters.len() >> self.cell.bytes().ilog2()
    }

    #[inline]
    pub(super) fn sizes(&self) -> Sizes {
        let depth = self.depth.max(1).into();
        Sizes { width: self.cells() as u64 / depth, depth, cell: self.cell }
    }

    #[inline]
    fn grid(&self) -> Grid {
        let Sizes { width, depth, .. } = self.sizes();
        Grid::new(width, depth)
    }

    /// Visits the counts of these cells in order, until `visit` fails.
    #[inline(always)]
    pub(super) fn try_each_count(
        &self,
        cells: Range<usize>,
        visit: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let size = self.cell.bytes();
        let bytes = self.counters.read(size * cells.start..size * cells.end);
        bytes.chunks_exact(size).map(count_in).try_for_each(visit)
    }

    #[inline(always)]
    fn counter(&self, at: usize) -> u64 {
        count_in(self.counters.unit(at * self.cell.bytes(), self.cell.bytes()))
    }

    /// The count must fit in a cell.
    #[inline(always)]
    pub(super) fn set_counter(&mut self, at: usize, count: u64) {
        let start = self.counters.open(at * self.cell.bytes());
        let cell = &mut self.counters.opened()[start..];
        match self.cell {
            CellSize::One => cell[0] = count as u8,
            CellSize::Two => cell[..2].copy_from_slice(&(count as u16).to_le_bytes()),
            CellSize::Four => cell[..4].copy_from_slice(&(count as u32).to_le_bytes()),
            CellSize::Eight => cell[..8].copy_from_slice(&count.to_le_bytes()),
        }
    }

    pub(super) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], i64)> + Clone,
        mut each: impl FnMut(Result<u64, OutOfRange>),
    ) {
        let grid = self.grid();
        let cell = self.cell;
        // The usual batch has a loop of its own, in which the cell size and the encoding are fixed.
        let is_usual = cell == CellSize::DEFAULT && items.clone().all(|(_, by)| by >= 0);
        let Some(bytes) = self.counters.as_plain_mut().filter(|_| is_usual) else {
            return answer_in_passes!(
                items,
                |kernel, (item, by)| (item, self.locate(kernel, &grid, item), by),
                |(item, columns, by)| self.add(kernel, &grid, item, columns, by),
                each
            );
        };
        let counters = bytes.as_chunks_mut::<4>().0;
        let mut total = self.total;
        answer_in_passes!(
            items,
            |kernel, (item, rise)| (item, grid.locate(kernel, item, counters), rise as u64),
            |(item, columns, rise)| {
                let mut least = u32::MAX;
                grid.each_cell(kernel, item, columns, |at| {
                    least = least.min(raise(&mut counters[at], rise))
                });
                total = (total + rise).min(TOTAL_MAX);
                least
            },
            |least: u32| each(CellSize::DEFAULT.outcome(least.into()))
        );
        self.total = total;
    }

    #[inline(always)]
    fn locate(&self, kernel: impl Kernel, grid: &Grid, item: &[u8]) -> Columns {
        let (columns, _) = grid.hash(kernel, item, 0);
        let counters = self.counters.prefetchable();
        let size = self.cell.bytes();
        grid.prefetch(
            columns,
            counters.len(),
            #[inline(always)]
            |at| prefetch(counters, at * size),
        );
        columns
    }

    #[inline(always)]
    fn add(
        &mut self,
        kernel: impl Kernel,
        grid: &Grid,
        item: &[u8],
        columns: Columns,
        increment: i64,
    ) -> Result<u64, OutOfRange> {
        self.counters.settle();
        let estimate = match u64::try_from(increment) {
            Ok(rise) if self.cell == CellSize::DEFAULT => {
                self.add_saturating(kernel, grid, item, columns, rise)
            }
            _ => self.add_checked(kernel, grid, item, columns, increment)?,
        };
        self.cell.outcome(estimate)
    }

    #[inline(always)]
    fn add_saturating(
        &mut self,
        kernel: impl Kernel,
        grid: &Grid,
        item: &[u8],
        columns: Columns,
        rise: u64,
    ) -> u64 {
        let mut least = u32::MAX;
        grid.each_cell(kernel, item, columns, |at| {
            let start = self.counters.open(4 * at);
            let counter = self.counters.opened()[start..].first_chunk_mut().expect("it is open");
            least = least.min(raise(counter, rise));
        });
        self.total = (self.total + rise).min(TOTAL_MAX);
        least.into()
    }

    /// Changes all of the item's counters, or none.
    #[inline(always)]
    fn add_checked(
        &mut self,
        kernel: impl Kernel,
        grid: &Grid,
        item: &[u8],
        columns: Columns,
        increment: i64,
    ) -> Result<u64, OutOfRange> {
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
        let grid = self.grid();
        let Some(bytes) = self.counters.as_plain().filter(|_| self.cell == CellSize::DEFAULT)
        else {
            return answer_in_passes!(
                items,
                |kernel, item| (item, self.locate(kernel, &grid, item)),
                |(item, columns)| least_of(
                    kernel,
                    &grid,
                    item,
                    columns,
                    #[inline(always)]
                    |at| self.counter(at)
                ),
                each
            );
        };
        let counters = bytes.as_chunks::<4>().0;
        answer_in_passes!(
            items,
            |kernel, item| (item, grid.locate(kernel, item, counters)),
            |(item, columns)| least_of(
                kernel,
                &grid,
                item,
                columns,
                #[inline(always)]
                |at| u32::from_le_bytes(counters[at]).into()
            ),
            each
        )
    }
}

/// The item's estimate.
#[inline(always)]
fn least_of(
    kernel: impl Kernel,
    grid: &Grid,
    item: &[u8],
    columns: Columns,
    counter: impl Fn(usize) -> u64,
) -> u64 {
    let mut least = u64::MAX;
    grid.each_cell(
        kernel,
        item,
        columns,
        #[inline(always)]
        |at| least = least.min(counter(at)),
    );
    least
}
