//! A count-min sketch with a window. Each counter has a part for every live slice, and counts as
//! their sum. So it answers as a plain sketch would that had seen only those slices' events.
//!
//! ```text
//! seconds | slices | tick | width | depth | totals | counters, in pieces
//! ```

use std::ffi::CStr;

use super::plain::{check_sizes, error_of};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::base::window::SliceClock;
use crate::cpu::Kernel;
use crate::cpu::batch::for_each_prefetched;
use crate::parts::grid::{Columns, Grid};
use crate::parts::sliced::{Sliced, Totals};
use crate::storage::{Form, Sink, Source};

const OVERHEAD_BYTES: u64 = 160;

#[derive(Clone)]
pub(crate) struct Windowed {
    pub(super) clock: SliceClock,
    pub(super) grid: Grid,
    pub(super) counters: Sliced<4>,
    pub(super) totals: Totals,
}

heap_blocks!(Windowed { counters, totals });

impl Windowed {
    pub(super) fn new(
        width: u64,
        depth: u64,
        clock: SliceClock,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let (cells, window) = (width.saturating_mul(depth), clock.window);
        budget.allow(
            OVERHEAD_BYTES + Totals::bytes_for(1, window),
            Sliced::<4>::bytes_for(cells, window),
        )?;
        check_sizes(width, depth, budget)?;
        let (counters, totals) = (Sliced::new(cells, window)?, Totals::new(1, window)?);
        Ok(Self { clock, grid: Grid::new(width, depth), counters, totals })
    }

    #[inline(always)]
    fn locate(&self, kernel: impl Kernel, item: &[u8]) -> Columns {
        let (columns, _) = self.grid.hash(kernel, item, 0);
        self.counters.prefetch(&self.grid, columns);
        columns
    }

    pub(super) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], u64)>,
        mut each: impl FnMut(u32),
    ) {
        let (tick, mut events) = (self.clock.tick, 0_u64);
        for_each_prefetched!(
            items,
            |kernel, (item, increment)| (item, self.locate(kernel, item), increment),
            |(item, columns, increment)| {
                let (step, mut least) = (increment.try_into().unwrap_or(u32::MAX), u32::MAX.into());
                self.grid.each_cell(
                    kernel,
                    item,
                    columns,
                    #[inline(always)]
                    |cell| {
                        least = self.counters.raise(cell, tick, step).min(least);
                    },
                );
                events = events.saturating_add(increment);
                each(least as u32)
            }
        );
        self.totals.raise(tick, 0, events);
    }

    pub(super) fn estimate_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        now_ms: u64,
        mut each: impl FnMut(u32),
    ) {
        let tick = self.clock.at(now_ms).tick;
        for_each_prefetched!(items, |kernel, item| (item, self.locate(kernel, item)), |(
            item,
            columns,
        )| {
            let mut least = u32::MAX.into();
            self.grid.each_cell(
                kernel,
                item,
                columns,
                #[inline(always)]
                |cell| least = self.counters.sum(cell, tick).min(least),
            );
            each(least as u32)
        })
    }
}

impl Form for Windowed {
    const TYPE_NAME: &'static CStr = c"rbloom-CM";

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let clock = source.clock(version)?;
        let mut sketch = Self::new(source.unsigned()?, source.unsigned()?, clock, budget)?;
        source.pieces(sketch.totals.bytes_mut())?;
        source.pieces(sketch.counters.bytes_mut()).map(|()| sketch)
    }

    fn save(&self, sink: &mut dyn Sink) {
        sink.clock(self.clock);
        sink.unsigned(self.grid.width as u64);
        sink.unsigned(self.grid.depth as u64);
        sink.pieces(self.totals.bytes());
        sink.pieces(self.counters.bytes());
    }

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + (self.totals.bytes().len() + self.counters.bytes().len()) as u64
    }

    fn reset(&mut self) {
        self.counters.clear();
        self.totals.clear();
        self.clock.tick = 0;
    }

    fn total(&self, now_ms: u64) -> u64 {
        self.totals.total(self.clock.at(now_ms).tick)
    }

    fn error(&self) -> f64 {
        error_of(&self.grid)
    }

    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        Some(self.clock)
    }

    fn advance(&mut self, now_ms: u64) {
        self.clock = self.clock.at(now_ms);
    }
}
