//! Solves one segment's equations, by Gaussian elimination of one equation at a time.

use super::layer::{Equation, WIDTH};
use crate::cpu::with_kernel;

/// A segment starts with one spare row for this many items. More rows would mean fewer failed
/// tries, but a larger filter.
const ITEMS_PER_SPARE_ROW: usize = 100;

/// After this many failures the segment grows.
const TRIES_PER_SIZE: u8 = 2;

/// The system in echelon form: row `i` holds the one equation that starts there, or zeros.
#[derive(Default)]
pub(super) struct Solver {
    rows: Vec<(u64, u32)>,
}

impl Solver {
    /// Appends the solution to `words`, and returns its blocks and seed. `None` if the segment has
    /// millions of items, which happens only with items that were chosen to collide.
    pub(super) fn solve(
        &mut self,
        hashes: &[u128],
        columns: usize,
        words: &mut Vec<u8>,
    ) -> Option<(u16, u8)> {
        let mut blocks = (hashes.len() + hashes.len() / ITEMS_PER_SPARE_ROW).div_ceil(WIDTH);
        with_kernel!(|_kernel| {
            for seed in 0..=u8::MAX {
                let size = u16::try_from(blocks).ok()?;
                if self.eliminate(hashes, size, seed, columns) {
                    self.substitute_back(columns, words);
                    return Some((size, seed));
                }
                if (seed % TRIES_PER_SIZE) + 1 == TRIES_PER_SIZE {
                    blocks += blocks.div_ceil(WIDTH);
                }
            }
            None
        })
    }

    /// False if the equations contradict each other.
    #[inline(always)]
    fn eliminate(&mut self, hashes: &[u128], blocks: u16, seed: u8, columns: usize) -> bool {
        self.rows.clear();
        self.rows.resize(usize::from(blocks) * WIDTH, (0, 0));
        for &hash in hashes {
            let Equation { mut start, mut coefficients, mut result } =
                Equation::of(hash as u64, blocks, seed, columns);
            loop {
                let row = &mut self.rows[start];
                if row.0 == 0 {
                    *row = (coefficients, result);
                    break;
                }
                (coefficients, result) = (coefficients ^ row.0, result ^ row.1);
                match (coefficients, result) {
                    (0, 0) => break,
                    (0, _) => return false,
                    _ => {}
                }
                let skipped = coefficients.trailing_zeros();
                (start, coefficients) = (start + skipped as usize, coefficients >> skipped);
            }
        }
        true
    }

    /// From the last row to the first. A row without an equation gets zeros.
    #[inline(always)]
    fn substitute_back(&self, columns: usize, words: &mut Vec<u8>) {
        let first = words.len();
        words.resize(first + self.rows.len() / 8 * columns, 0);
        let blocks = words[first..].as_chunks_mut::<8>().0.chunks_mut(columns);
        // For each column, the 64 rows from the current one on.
        let mut windows = [0_u64; 32];
        for (block, rows) in blocks.zip(self.rows.chunks(WIDTH)).rev() {
            for &(coefficients, result) in rows.iter().rev() {
                for (column, window) in windows[..columns].iter_mut().enumerate() {
                    *window <<= 1;
                    let bit = (*window & coefficients).count_ones() ^ result >> column;
                    *window |= u64::from(bit & 1);
                }
            }
            block.iter_mut().zip(windows).for_each(|(word, window)| *word = window.to_le_bytes());
        }
    }
}
