//! The rows and columns of a sketch, and an item's cell in each row.
//!
//! Its column is `MurmurHash2(item, seed = row) mod width`, as in RedisBloom. One pass over the
//! item hashes it for [`LANES`] rows at once.

use crate::cpu::{Kernel, LANES, Lanes, prefetch};
use crate::hash::range::Width;

/// Smaller grids stay in the core's own cache.
const PREFETCH_FROM_BYTES: usize = 256 << 10;

/// Cells stored row after row.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub(crate) width: usize,
    pub(crate) depth: usize,
    modulus: Width,
}

/// An item's columns in the first rows: as many as one pass gave.
#[derive(Clone, Copy, Default)]
pub(crate) struct Columns(Lanes);

/// The rows of the first pass. Its last lane is left for a fingerprint.
const FIRST_ROWS: usize = LANES - 1;

impl Grid {
    /// The caller has allocated `width * depth` cells, and neither is 0.
    pub(crate) fn new(width: u64, depth: u64) -> Self {
        Self { width: width as usize, depth: depth as usize, modulus: Width::new(width) }
    }

    /// The item's columns in the first rows. Prefetches its cells.
    #[inline(always)]
    pub(crate) fn locate<Cell>(&self, kernel: impl Kernel, item: &[u8], cells: &[Cell]) -> Columns {
        let (columns, _) = self.hash(kernel, item, 0);
        self.prefetch(
            columns,
            size_of_val(cells),
            #[inline(always)]
            |at| prefetch(cells, at),
        );
        columns
    }

    /// The item's columns in the first rows, and its hash under `spare_seed`.
    #[inline(always)]
    pub(crate) fn hash(&self, kernel: impl Kernel, item: &[u8], spare_seed: u32) -> (Columns, u32) {
        let hashes = kernel.murmur_lanes(item, [0, 1, 2, 3, 4, 5, 6, spare_seed]);
        (Columns(kernel.columns(hashes, self.modulus)), hashes[FIRST_ROWS])
    }

    /// Visits the cells of the first rows, if all cells take so many `bytes` that prefetching pays.
    #[inline(always)]
    pub(crate) fn prefetch(&self, columns: Columns, bytes: usize, visit: impl Fn(usize)) {
        if bytes >= PREFETCH_FROM_BYTES {
            for (row, &column) in columns.0[..FIRST_ROWS].iter().enumerate() {
                visit(row.min(self.depth - 1) * self.width + column as usize);
            }
        }
    }

    pub(crate) fn cells(&self) -> usize {
        self.width * self.depth
    }

    /// Visits the item's cells in order, as many rows at a time as one pass hashed.
    #[inline(always)]
    pub(crate) fn each_pass(
        &self,
        kernel: impl Kernel,
        item: &[u8],
        first: Columns,
        mut visit: impl FnMut(&[usize]),
    ) {
        let indexes = |first_row: usize, columns: Lanes| -> [usize; LANES] {
            std::array::from_fn(|lane| (first_row + lane) * self.width + columns[lane] as usize)
        };
        if self.depth < FIRST_ROWS {
            return visit(&indexes(0, first.0)[..self.depth]);
        }
        // The first pass has its own call, so that the usual depth compiles to code without a loop.
        visit(&indexes(0, first.0)[..FIRST_ROWS]);
        let mut row = FIRST_ROWS;
        while row < self.depth {
            let seeds = std::array::from_fn(|lane| (row + lane) as u32);
            let columns = kernel.columns(kernel.murmur_lanes(item, seeds), self.modulus);
            visit(&indexes(row, columns)[..LANES.min(self.depth - row)]);
            row += LANES;
        }
    }

    /// Visits the index of the item's cell in each row, in order.
    #[inline(always)]
    pub(crate) fn each_cell(
        &self,
        kernel: impl Kernel,
        item: &[u8],
        first: Columns,
        mut visit: impl FnMut(usize),
    ) {
        self.each_pass(
            kernel,
            item,
            first,
            #[inline(always)]
            |indexes| {
                for &index in indexes {
                    visit(index);
                }
            },
        );
    }
}
