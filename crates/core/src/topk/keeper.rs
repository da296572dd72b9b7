//! HeavyKeeper's grid, whatever holds its cells. Every step is part of the format.
//!
//! ```text
//! grid: depth rows of width cells; cell: u32 fingerprint | u32 count
//! ```

use super::decay::{Decay, Decayed, Generator};
use crate::base::budget::Budget;
use crate::base::error::{Result, require};
use crate::base::region::Region;
use crate::cpu::{Kernel, LANES};
use crate::parts::grid::{Columns, Grid};
use crate::storage::{Sink, Source, narrow};

/// RedisBloom's seed for an item's MurmurHash2 fingerprint.
pub(super) const FINGERPRINT_SEED: u32 = 1919;

/// Every add visits every row, so the depth bounds a command's time. Accuracy gains nothing beyond
/// about 20.
const DEPTH_MAX: u32 = 1024;

/// Saving writes every slot, used or not, and builds their records in one piece of memory. That
/// bounds `k`.
const K_MAX: u32 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spec {
    pub k: u32,
    pub width: u32,
    pub depth: u32,
    pub decay: f64,
}

impl Spec {
    /// Sizes that suit `k`. On skewed streams a width of 15 k finds over 99% of the true top `k`.
    /// The extra 200 columns keep a small `k` as accurate.
    pub fn defaults(k: u32) -> Self {
        Self { k, width: k.saturating_mul(15).saturating_add(200), depth: 7, decay: 0.9 }
    }

    pub(super) fn cells(&self) -> u64 {
        u64::from(self.width) * u64::from(self.depth)
    }

    /// Checks the sizes. `ask` asks the budget for them.
    pub(super) fn admit(
        &self,
        budget: &dyn Budget,
        ask: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        require(
            self.k > 0 && self.width > 0 && self.depth > 0,
            "k, width and depth must be at least 1",
        )?;
        require(self.decay > 0.0 && self.decay <= 1.0, "the decay must be above 0 and at most 1")?;
        ask()?;
        require(
            self.depth <= DEPTH_MAX || !budget.limits_apply(),
            "the depth must be at most 1024",
        )?;
        require(self.k <= K_MAX || !budget.limits_apply(), "k must be at most 16777216")
    }

    /// The fields that both forms begin with.
    pub(super) fn load(source: &mut dyn Source) -> Result<Self> {
        let mut size = || source.unsigned().and_then(narrow);
        Ok(Self { k: size()?, width: size()?, depth: size()?, decay: source.double()? })
    }

    pub(super) fn save(&self, sink: &mut dyn Sink) {
        [self.k, self.width, self.depth].into_iter().for_each(|size| sink.unsigned(size.into()));
        sink.double(self.decay);
    }
}

pub(super) type Cell = [u8; 8];

/// The owner's fingerprint, and its count.
#[inline(always)]
pub(super) fn unpack(cell: Cell) -> (u32, u32) {
    let word = u64::from_le_bytes(cell);
    (word as u32, (word >> 32) as u32)
}

#[inline(always)]
pub(super) fn pack(fingerprint: u32, count: u32) -> Cell {
    (u64::from(fingerprint) | u64::from(count) << 32).to_le_bytes()
}

/// The cell's count, if the item owns it.
#[inline(always)]
pub(super) fn own_count(cell: Cell, fingerprint: u32) -> u32 {
    let (owner, count) = unpack(cell);
    std::hint::select_unpredictable(owner == fingerprint, count, 0)
}

pub(super) const CELL_BYTES: usize = size_of::<Cell>();

/// The cells that writes go to.
pub(super) trait Cells {
    /// Makes the grid's cell `at` writable, and returns its place in [`Self::memory`]. Opening an
    /// earlier cell may move it, but opening a later one does not.
    fn open(&mut self, at: usize) -> usize;
    /// The memory that has the open cells.
    fn memory(&mut self) -> &mut [u8];

    #[inline(always)]
    fn cell_in(memory: &mut [u8], place: usize) -> &mut Cell {
        &mut memory.as_chunks_mut().0[place]
    }

    #[inline(always)]
    fn cell(&mut self, place: usize) -> &mut Cell {
        Self::cell_in(self.memory(), place)
    }

    /// [`Self::open`] for one pass.
    #[inline(always)]
    fn open_lanes(&mut self, indexes: &[usize]) -> [usize; LANES] {
        let mut places = [0; LANES];
        places.iter_mut().zip(indexes).for_each(|(place, &at)| *place = self.open(at));
        places
    }
}

/// A plain grid.
impl Cells for [u8] {
    #[inline(always)]
    fn open(&mut self, at: usize) -> usize {
        at
    }

    #[inline(always)]
    fn memory(&mut self) -> &mut [u8] {
        self
    }
}

/// A grid in either encoding. A place is an offset in bytes.
impl Cells for Region {
    #[inline(always)]
    fn open(&mut self, at: usize) -> usize {
        self.open(at * CELL_BYTES)
    }

    #[inline(always)]
    fn memory(&mut self) -> &mut [u8] {
        self.opened()
    }

    #[inline(always)]
    fn cell_in(memory: &mut [u8], place: usize) -> &mut Cell {
        memory[place..].first_chunk_mut().expect("the cell is open")
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Located<'a> {
    pub(super) item: &'a [u8],
    pub(super) columns: Columns,
    pub(super) fingerprint: u32,
}

#[derive(Clone)]
pub(super) struct Keeper {
    pub(super) grid: Grid,
    pub(super) decay: Decay,
    pub(super) generator: Generator,
}

impl Keeper {
    pub(super) fn new(spec: &Spec) -> Self {
        let grid = Grid::new(spec.width.into(), spec.depth.into());
        Self { grid, decay: Decay::new(spec.decay), generator: Generator(0) }
    }

    pub(super) fn spec(&self, k: u32) -> Spec {
        Spec {
            k,
            width: self.grid.width as u32,
            depth: self.grid.depth as u32,
            decay: self.decay.base,
        }
    }

    /// An item shares each of its cells with about this share of all events.
    pub(super) fn error(&self) -> f64 {
        1.0 / self.grid.width as f64
    }

    /// Counts the item, and returns its estimate. `units` is at least 1.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        kernel: impl Kernel,
        cells: &mut (impl Cells + ?Sized),
        located: &Located<'_>,
        units: u32,
    ) -> u32 {
        match units {
            1 => self.add_one(kernel, cells, located),
            _ => self.add_many(kernel, cells, located, units),
        }
    }

    /// Writes `count` to a cell that the item owns, or else over its cell with the lowest count, if
    /// that is lower. Estimates and later single adds then go on from it.
    #[inline(always)]
    pub(super) fn claim_cell(
        &self,
        kernel: impl Kernel,
        cells: &mut (impl Cells + ?Sized),
        located: &Located<'_>,
        count: u32,
    ) {
        let (held, at) = self.cheapest_cell(kernel, cells, located);
        if held < count {
            *cells.cell(at) = pack(located.fingerprint, count);
        }
    }

    /// Is [`Self::take_over`] worth a call, after an add of `units` that gave this estimate?
    #[inline(always)]
    pub(super) fn may_take_over(&self, estimate: u32, units: u32) -> bool {
        // The draw comes first, because the CPU can predict that it fails.
        self.generator.allows_takeover(units) && estimate == 0
    }

    /// Lets in an item whose cells all hold counts that are too high to decay. By chance the item
    /// takes its lowest cell, and starts there from `count`, which it is known to have. Returns its
    /// estimate.
    #[cold]
    #[inline(never)]
    pub(super) fn take_over(
        &self,
        kernel: impl Kernel,
        cells: &mut (impl Cells + ?Sized),
        located: Located<'_>,
        units: u32,
        count: impl FnOnce() -> u32,
    ) -> u32 {
        let (held, at) = self.cheapest_cell(kernel, cells, &located);
        if !self.decay.yields(held, units, self.generator) {
            return 0;
        }
        let count = count();
        *cells.cell(at) = pack(located.fingerprint, count);
        count
    }

    /// The lowest count that another item has in one of this item's cells, and that cell's place.
    /// A cell that the item owns counts as 0.
    #[inline(always)]
    fn cheapest_cell(
        &self,
        kernel: impl Kernel,
        cells: &mut (impl Cells + ?Sized),
        located: &Located<'_>,
    ) -> (u32, usize) {
        let mut cheapest = (u32::MAX, usize::MAX);
        self.grid.each_cell(kernel, located.item, located.columns, |at| {
            let at = cells.open(at);
            let (owner, held) = unpack(*cells.cell(at));
            cheapest = cheapest.min((if owner == located.fingerprint { 0 } else { held }, at));
        });
        cheapest
    }

    #[inline(always)]
    fn add_one<C: Cells + ?Sized>(
        &mut self,
        kernel: impl Kernel,
        cells: &mut C,
        located: &Located<'_>,
    ) -> u32 {
        let mut best = 0;
        self.grid.each_pass(
            kernel,
            located.item,
            located.columns,
            #[inline(always)]
            |indexes| {
                let places = &cells.open_lanes(indexes)[..indexes.len()];
                let memory = cells.memory();
                let mut held = [[0; 8]; LANES];
                let mut thresholds = [0; LANES];
                for (lane, &at) in places.iter().enumerate() {
                    held[lane] = *C::cell_in(memory, at);
                    thresholds[lane] = self.decay.threshold_at(unpack(held[lane]).1);
                }
                let decays = (self.generator.lanes(), thresholds);
                best = best.max(kernel.count_in_cells(
                    &mut held,
                    indexes.len(),
                    located.fingerprint,
                    decays,
                ));
                for (&at, cell) in places.iter().zip(held) {
                    *C::cell_in(memory, at) = cell;
                }
            },
        );
        best
    }

    #[inline(always)]
    fn add_many(
        &mut self,
        kernel: impl Kernel,
        cells: &mut (impl Cells + ?Sized),
        located: &Located<'_>,
        units: u32,
    ) -> u32 {
        let mut best = 0;
        self.grid.each_cell(kernel, located.item, located.columns, |at| {
            let at = cells.open(at);
            let cell = cells.cell(at);
            let (owner, count) = unpack(*cell);
            let own_count = if owner == located.fingerprint || count == 0 {
                count.saturating_add(units)
            } else {
                match self.decay.apply(count, units, &mut self.generator) {
                    Decayed::DownTo(left) => return *cell = pack(owner, left),
                    Decayed::Emptied(units_left) => units_left,
                }
            };
            *cell = pack(located.fingerprint, own_count);
            best = best.max(own_count);
        });
        best
    }
}
