//! A count-min sketch with a window. Each counter has a part for every live slice, and its value is
//! their sum. So the sketch answers as a plain one would that had seen only those slices' events.
//!
//! ```text
//! seconds | slices | tick | width | depth | cell size | totals | counters, in pieces
//! ```
//!
//! Parts lie in words of 8 bytes. As many neighbouring counters as fit share a word, from its
//! lowest bit.

use std::ffi::CStr;

use super::redisbloom::load_cell_size;
use super::sizes::{CellSize, OutOfRange, Sizes};
use crate::base::access::RandomAccess;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::base::pace::Pace;
use crate::base::window::SliceClock;
use crate::cpu::Kernel;
use crate::cpu::batch::for_each_prefetched;
use crate::parts::grid::{Columns, Grid};
use crate::parts::sliced::{Sliced, Totals};
use crate::storage::{Form, Sink, Source};

const OVERHEAD_BYTES: u64 = 160;

#[derive(Clone)]
pub struct Windowed {
    pub(super) clock: SliceClock,
    pub(super) grid: Grid,
    pub(super) cell: CellSize,
    pub(super) counters: Sliced<8>,
    pub(super) totals: Totals,
}

heap_blocks!(Windowed { counters, totals });

impl Windowed {
    pub(super) fn new(sizes: Sizes, clock: SliceClock, budget: &dyn Budget) -> Result<Self> {
        let words = sizes.bytes().div_ceil(8);
        let window = clock.window;
        Sliced::<8>::deferring(words, window, budget).allow(
            OVERHEAD_BYTES + Totals::bytes_for(1, window),
            Sliced::<8>::bytes_for(words, window),
        )?;
        sizes.check(budget)?;
        let counters = Sliced::empty(words, window)?;
        let totals = Totals::plain(1, window)?;
        Ok(Self {
            clock,
            grid: Grid::new(sizes.width, sizes.depth),
            cell: sizes.cell,
            counters,
            totals,
        })
    }

    pub(super) fn sizes(&self) -> Sizes {
        Sizes::of(&self.grid, self.cell)
    }

    /// The index of the counter's words in `counters`, and its lowest bit in each word.
    #[inline(always)]
    fn place(&self, at: usize) -> (usize, usize) {
        let offset = at * self.cell.bytes();
        (offset / 8, offset % 8 * 8)
    }

    /// The age and count of each of the counter's live parts.
    #[inline(always)]
    pub(super) fn parts(&self, at: usize, tick: u64) -> impl Iterator<Item = (usize, u64)> {
        let (words, shift) = self.place(at);
        let max = self.cell.max();
        let (youngest, words) = self.counters.live(words, tick);
        (youngest..).zip(words.iter().map(move |&word| u64::from_le_bytes(word) >> shift & max))
    }

    #[inline(always)]
    pub(super) fn counter(&self, at: usize, tick: u64) -> u64 {
        let (words, shift) = self.place(at);
        sum(self.counters.live(words, tick).1, shift, self.cell.max())
    }

    /// Raises one part, which stops at its maximum. Returns the counter's value before.
    #[inline(always)]
    pub(super) fn raise(&mut self, at: usize, age: usize, rise: u64) -> u64 {
        let (words, shift) = self.place(at);
        let max = self.cell.max();
        let words = self.counters.open_all(words, self.clock.tick);
        let before = sum(words, shift, max);
        let old = u64::from_le_bytes(words[age]);
        words[age] = (old + (rise.min(max - (old >> shift & max)) << shift)).to_le_bytes();
        before
    }

    #[inline(always)]
    fn locate(&self, kernel: impl Kernel, item: &[u8]) -> Columns {
        let (columns, _) = self.grid.hash(kernel, item, 0);
        self.grid.prefetch(
            columns,
            self.counters.bytes().prefetchable().len(),
            #[inline(always)]
            |at| self.counters.prefetch(self.place(at).0),
        );
        columns
    }

    /// A window takes no negative increment, because that could outlive the events that it
    /// cancelled.
    pub(super) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], i64)>,
        mut each: impl FnMut(Result<u64, OutOfRange>),
    ) {
        for_each_prefetched!(
            items,
            |kernel, (item, increment)| (item, self.locate(kernel, item), increment),
            |(item, columns, increment)| each(match increment.try_into() {
                Ok(rise) => self.add(kernel, item, columns, rise),
                Err(_) => Err(OutOfRange::Underflow),
            })
        );
    }

    #[inline(always)]
    fn add(
        &mut self,
        kernel: impl Kernel,
        item: &[u8],
        columns: Columns,
        rise: u64,
    ) -> Result<u64, OutOfRange> {
        self.counters.settle();
        let grid = self.grid;
        let tick = self.clock.tick;
        let mut least = u64::MAX;
        if self.cell != CellSize::DEFAULT {
            let mut most = 0;
            grid.each_cell(
                kernel,
                item,
                columns,
                #[inline(always)]
                |at| most = self.counter(at, tick).max(most),
            );
            if most + rise > self.cell.max() || self.totals.total(tick) + rise > Totals::MAX {
                return Err(OutOfRange::Overflow);
            }
        }
        grid.each_cell(
            kernel,
            item,
            columns,
            #[inline(always)]
            |at| least = least.min(self.raise(at, 0, rise)),
        );
        self.totals.raise(tick, 0, rise);
        self.cell.outcome((least + rise).min(self.cell.max()))
    }

    pub(super) fn estimate_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        now_ms: u64,
        mut each: impl FnMut(u64),
    ) {
        let tick = self.clock.at(now_ms).tick;
        for_each_prefetched!(items, |kernel, item| (item, self.locate(kernel, item)), |located| {
            let mut least = u64::MAX;
            self.grid.each_cell(
                kernel,
                located.0,
                located.1,
                #[inline(always)]
                |at| least = self.counter(at, tick).min(least),
            );
            each(least)
        })
    }
}

/// Sums a counter's parts. The usual five parts are summed without a loop.
#[inline(always)]
fn sum(words: &[[u8; 8]], shift: usize, max: u64) -> u64 {
    let add =
        |sum: u64, &word: &[u8; 8]| sum.saturating_add(u64::from_le_bytes(word) >> shift & max);
    let total = match <&[_; 5]>::try_from(words) {
        Ok(five) => five.iter().fold(0, add),
        Err(_) => words.iter().fold(0, add),
    };
    total.min(max)
}

impl Form for Windowed {
    const TYPE_NAME: &'static CStr = c"rbloom-CM";

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let clock = source.clock(version)?;
        let sizes = Sizes {
            width: source.unsigned()?,
            depth: source.unsigned()?,
            cell: load_cell_size(source)?,
        };
        let mut sketch = Self::new(sizes, clock, budget)?;
        sketch.totals.load(source, budget)?;
        sketch.counters.load(source, budget).map(|()| sketch)
    }

    fn save(&self, sink: &mut dyn Sink) {
        sink.clock(self.clock);
        sink.unsigned(self.grid.width as u64);
        sink.unsigned(self.grid.depth as u64);
        sink.unsigned(self.cell.bytes() as u64);
        self.totals.save(sink);
        self.counters.save(sink);
    }

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + (self.totals.bytes().len() + self.counters.bytes().len()) as u64
    }

    fn reset(&mut self) {
        self.counters.clear();
        self.totals.clear();
        self.clock = SliceClock::new(self.clock.window);
    }

    fn total(&self, now_ms: u64) -> u64 {
        self.totals.total(self.clock.at(now_ms).tick)
    }

    fn error(&self) -> f64 {
        self.sizes().error()
    }

    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        Some(self.clock)
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        Some(&mut self.clock.pace)
    }

    fn advance(&mut self, now_ms: u64) {
        self.clock = self.clock.at(now_ms);
    }
}
