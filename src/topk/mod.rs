//! The `k` most frequent items, in RedisBloom's format (Gong and others, "HeavyKeeper: An Accurate
//! Algorithm for Finding Top-k Elephant Flows", 2018).
//!
//! An item has one cell in each row of a grid. It counts up in cells that it owns, and decays the
//! counts of other owners with a chance that falls as they rise. So frequent items keep their
//! cells, and rare ones lose them. A min-heap lists the `k` items with the highest counts.
//!
//! ```text
//! grid: depth rows of width cells; cell: u32 fingerprint | u32 count
//! ```

#[cfg(feature = "module")]
mod batch;
mod decay;
mod heap;
#[cfg(feature = "module")]
mod redisbloom;

use crate::base::array::{Bytes, zeroed};
#[cfg(feature = "module")]
use crate::base::array::{clear, is_zero};
use crate::base::budget::Budget;
use crate::base::error::{Result, require};
use crate::base::heap::heap_blocks;
use crate::cpu::{Kernel, LANES, with_kernel};
use crate::hash::murmur::hash32;
use crate::parts::grid::{Columns, Grid};
use decay::{Decay, Decayed, Generator};
use heap::{Heap, PLACE_BYTES};

/// RedisBloom's seed for an item's MurmurHash2 fingerprint. Part of the format.
const FINGERPRINT_SEED: u32 = 1919;
const CELL_BYTES: u64 = 8;
const OVERHEAD_BYTES: u64 = 160;

/// Every addition visits every row, so depth is time. Accuracy gains nothing beyond about 20.
const DEPTH_MAX: u32 = 1024;

/// Saving writes every place, used or not, and builds their records in one piece of memory.
const K_MAX: u32 = 1 << 24;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spec {
    pub(crate) k: u32,
    pub(crate) width: u32,
    pub(crate) depth: u32,
    pub(crate) decay: f64,
}

impl Spec {
    /// Sizes that suit `k`. On skewed streams a width of 15 k finds over 99% of the true top `k`.
    /// The added 200 keep a small `k` as good.
    pub(crate) fn defaults(k: u32) -> Self {
        Self { k, width: k.saturating_mul(15).saturating_add(200), depth: 7, decay: 0.9 }
    }

    /// Checks the sizes and asks the budget for them. Returns the bytes of the grid.
    fn admit(&self, budget: &dyn Budget) -> Result<u64> {
        require(
            self.k > 0 && self.width > 0 && self.depth > 0,
            "k, width and depth must be at least 1",
        )?;
        require(self.decay > 0.0 && self.decay <= 1.0, "the decay must be above 0 and at most 1")?;
        let grid_bytes = (u64::from(self.width) * u64::from(self.depth)).saturating_mul(CELL_BYTES);
        let list_bytes = u64::from(self.k) * PLACE_BYTES;
        budget.allow_string(OVERHEAD_BYTES, grid_bytes.saturating_add(list_bytes))?;
        require(
            self.depth <= DEPTH_MAX || !budget.limits_apply(),
            "the depth must be at most 1024",
        )?;
        require(self.k <= K_MAX || !budget.limits_apply(), "k must be at most 16777216")?;
        Ok(grid_bytes)
    }
}

#[derive(Clone)]
pub(crate) struct TopK {
    grid: Grid,
    cells: Bytes,
    heap: Heap,
    decay: Decay,
    generator: Generator,
}

heap_blocks!(TopK { cells, heap, decay });

#[derive(Clone, Copy, Default)]
struct Located<'a> {
    item: &'a [u8],
    columns: Columns,
    fingerprint: u32,
}

#[inline(always)]
fn unpack(cell: [u8; 8]) -> (u32, u32) {
    let word = u64::from_le_bytes(cell);
    (word as u32, (word >> 32) as u32)
}

#[inline(always)]
fn pack(fingerprint: u32, count: u32) -> [u8; 8] {
    (u64::from(fingerprint) | u64::from(count) << 32).to_le_bytes()
}

impl TopK {
    pub(crate) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        Self::with_cells(spec, zeroed(spec.admit(budget)?)?)
    }

    fn with_cells(spec: &Spec, cells: Bytes) -> Result<Self> {
        Ok(Self {
            grid: Grid::new(spec.width.into(), spec.depth.into()),
            cells,
            heap: Heap::new(spec.k)?,
            decay: Decay::new(spec.decay),
            generator: Generator(0),
        })
    }

    pub(crate) fn add(&mut self, item: &[u8], units: u32) -> Option<Bytes> {
        with_kernel!(|kernel| match units {
            1 => self.count_once(kernel, &self.locate(kernel, item)),
            _ => self.increment(kernel, &self.locate(kernel, item), units),
        })
    }

    /// Is the item in the list?
    #[inline(always)]
    pub(crate) fn contains(&self, item: &[u8]) -> bool {
        self.heap.find(item, hash32(item, FINGERPRINT_SEED)).is_some()
    }

    /// The listed items by falling count.
    pub(crate) fn ranking(&self) -> Vec<(&[u8], u32)> {
        self.heap.ranking()
    }

    #[inline(always)]
    fn locate<'a>(&self, kernel: impl Kernel, item: &'a [u8]) -> Located<'a> {
        let (columns, fingerprint) =
            self.grid.locate(kernel, item, FINGERPRINT_SEED, self.cells.as_chunks::<8>().0);
        Located { item, columns, fingerprint }
    }

    #[inline(always)]
    fn count_once(&mut self, kernel: impl Kernel, located: &Located<'_>) -> Option<Bytes> {
        let estimate = self.add_one(kernel, located);
        if estimate < self.heap.least_count() {
            return None;
        }
        self.heap.offer(located.item, located.fingerprint, estimate)
    }

    /// Adds `units` at once. Decay cannot empty a cell that holds a few hundred, however large the
    /// increment. But the increment is certain, so the item counts for at least its listed count
    /// plus `units`.
    #[inline(always)]
    fn increment(
        &mut self,
        kernel: impl Kernel,
        located: &Located<'_>,
        units: u32,
    ) -> Option<Bytes> {
        let estimate = match units {
            0 => return None,
            1 => self.add_one(kernel, located),
            _ => self.add_many(kernel, located, units),
        };
        // Where no chance is involved, results stay RedisBloom's to the byte.
        let count = match self.decay.is_random() {
            true => estimate
                .max(self.heap.count_of(located.item, located.fingerprint).saturating_add(units)),
            false => estimate,
        };
        if count < self.heap.least_count() {
            return None;
        }
        if count > estimate {
            self.claim_cell(kernel, located, count);
        }
        self.heap.offer(located.item, located.fingerprint, count)
    }

    /// Writes `count` to a cell that the item owns, or else over its cell with the lowest count, if
    /// that is lower. Estimates and later single adds then go on from it.
    #[inline(always)]
    fn claim_cell(&mut self, kernel: impl Kernel, located: &Located<'_>, count: u32) {
        let (cells, mut cheapest) = (self.cells.as_chunks_mut().0, (u32::MAX, 0));
        self.grid.each_cell(kernel, located.item, located.columns, |at| {
            let (owner, held) = unpack(cells[at]);
            cheapest = cheapest.min((if owner == located.fingerprint { 0 } else { held }, at));
        });
        if cheapest.0 < count {
            cells[cheapest.1] = pack(located.fingerprint, count);
        }
    }

    /// Returns the item's estimate.
    #[inline(always)]
    fn add_one(&mut self, kernel: impl Kernel, located: &Located<'_>) -> u32 {
        let (cells, mut best) = (self.cells.as_chunks_mut().0, 0);
        self.grid.each_pass(
            kernel,
            located.item,
            located.columns,
            #[inline(always)]
            |indexes| {
                let (mut held, mut thresholds) = ([[0; 8]; LANES], [0; LANES]);
                for (lane, &at) in indexes.iter().enumerate() {
                    held[lane] = cells[at];
                    thresholds[lane] = self.decay.threshold_at(unpack(cells[at]).1);
                }
                let decays = (self.generator.lanes(), thresholds);
                best = best.max(kernel.count_in_cells(
                    &mut held,
                    indexes.len(),
                    located.fingerprint,
                    decays,
                ));
                for (&at, cell) in indexes.iter().zip(held) {
                    cells[at] = cell;
                }
            },
        );
        best
    }

    #[inline(always)]
    fn add_many(&mut self, kernel: impl Kernel, located: &Located<'_>, units: u32) -> u32 {
        let (cells, mut best) = (self.cells.as_chunks_mut().0, 0);
        self.grid.each_cell(kernel, located.item, located.columns, |at| {
            let (owner, count) = unpack(cells[at]);
            let own_count = if owner == located.fingerprint || count == 0 {
                count.saturating_add(units)
            } else {
                match self.decay.apply(count, units, &mut self.generator) {
                    Decayed::DownTo(left) => return cells[at] = pack(owner, left),
                    Decayed::Emptied(units_left) => units_left,
                }
            };
            cells[at] = pack(located.fingerprint, own_count);
            best = best.max(own_count);
        });
        best
    }
}

#[cfg(feature = "module")]
impl TopK {
    pub(crate) fn spec(&self) -> Spec {
        let (width, depth) = (self.grid.width as u32, self.grid.depth as u32);
        Spec { k: self.heap.k(), width, depth, decay: self.decay.base }
    }

    pub(crate) fn reset(&mut self) {
        clear(&mut self.cells);
        self.heap.clear();
        self.generator = Generator(0);
    }

    /// Nothing has been counted, so its sizes say all there is.
    pub(crate) fn is_empty(&self) -> bool {
        self.generator.0 == 0 && self.heap.is_empty() && is_zero(&self.cells)
    }
}
