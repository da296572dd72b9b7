//! An item's column in each row of a sketch: `MurmurHash2(item, seed = row) mod width`.

use super::murmur;
use crate::cpu::{Kernel, LANES, Lanes, prefetch};

/// Smaller grids stay in the core's own cache.
const PREFETCH_FROM_BYTES: usize = 256 << 10;

/// A row's width, fixed in advance so that a remainder takes two multiplications.
#[derive(Clone, Copy)]
pub(crate) struct Width {
    /// Both are 0 for a width that no 32-bit hash reaches.
    pub(crate) divisor: u32,
    pub(crate) reciprocal: u32,
}

impl Width {
    pub(crate) fn new(columns: u64) -> Self {
        let divisor = u32::try_from(columns).unwrap_or(0);
        Self { divisor, reciprocal: u32::MAX.checked_div(divisor).unwrap_or(0) }
    }

    /// The estimated quotient is exact or one too low.
    #[inline(always)]
    pub(crate) fn column(self, hash: u32) -> u32 {
        let quotient = ((u64::from(hash) * u64::from(self.reciprocal)) >> 32) as u32;
        let rest = hash - quotient * self.divisor;
        rest.min(rest.wrapping_sub(self.divisor))
    }
}

/// [`murmur::hash32`] under each seed, in one pass over the item.
#[inline(always)]
pub(crate) fn murmur_lanes(item: &[u8], seeds: Lanes) -> Lanes {
    let mut hashes = seeds.map(|seed| seed ^ item.len() as u32);
    let tail = murmur::each_scrambled(item, |word| {
        hashes = hashes.map(|hash| hash.wrapping_mul(murmur::M32) ^ word)
    });
    hashes.map(|hash| murmur::finish32(hash, tail))
}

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

    /// The first columns, and the item's hash under `spare_seed`. Asks for the cells as well.
    #[inline(always)]
    pub(crate) fn locate<Cell>(
        &self,
        kernel: impl Kernel,
        item: &[u8],
        spare_seed: u32,
        cells: &[Cell],
    ) -> (Columns, u32) {
        let hashes = kernel.murmur_lanes(item, [0, 1, 2, 3, 4, 5, 6, spare_seed]);
        let columns = kernel.columns(hashes, self.modulus);
        if size_of_val(cells) >= PREFETCH_FROM_BYTES {
            for (row, &column) in columns[..FIRST_ROWS].iter().enumerate() {
                prefetch(cells, row.min(self.depth - 1) * self.width + column as usize);
            }
        }
        (Columns(columns), hashes[FIRST_ROWS])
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
        // Apart from the rest, so that the usual depth compiles to straight code.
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
