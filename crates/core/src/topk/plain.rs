//! A Top-K without a window, as RedisBloom has it: the grid, and a min-heap of the `k` highest counts.

use super::heap::{Heap, PLACE_BYTES};
use super::keeper::{CELL_BYTES, FINGERPRINT_SEED, Keeper, Located, Spec, own_count};
use crate::base::access::RandomAccess;
use crate::base::array::Bytes;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::cpu::batch::{answer_in_passes, for_each_prefetched};
use crate::cpu::{Kernel, prefetch, with_kernel};
use crate::hash::murmur::hash32;

pub(super) const OVERHEAD_BYTES: u64 = 160;

#[derive(Clone)]
pub struct Plain {
    pub(super) keeper: Keeper,
    pub(super) cells: Region,
    pub(super) heap: Heap,
}

heap_blocks!(Plain { cells, heap });

fn grid_bytes(spec: &Spec) -> u64 {
    spec.cells().saturating_mul(CELL_BYTES as u64)
}

/// Checks the sizes and asks the budget for them. Returns the bytes of the grid.
pub(super) fn admit(spec: &Spec, budget: &dyn Budget) -> Result<u64> {
    let grid_bytes = grid_bytes(spec);
    let bytes = grid_bytes.saturating_add(u64::from(spec.k) * PLACE_BYTES);
    spec.admit(budget, || budget.allow_string(OVERHEAD_BYTES, bytes)).map(|()| grid_bytes)
}

impl Plain {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let bytes = admit(spec, &Deferring::array(grid_bytes(spec), CELL_BYTES, budget))?;
        Self::with_cells(spec, Region::empty(bytes, CELL_BYTES)?)
    }

    pub(super) fn with_cells(spec: &Spec, cells: Region) -> Result<Self> {
        Ok(Self { keeper: Keeper::new(spec), cells, heap: Heap::new(spec.k)? })
    }

    pub(super) fn spec(&self) -> Spec {
        self.keeper.spec(self.heap.k())
    }

    #[inline(always)]
    pub(super) fn locate<'a>(&self, kernel: impl Kernel, item: &'a [u8]) -> Located<'a> {
        let (columns, fingerprint) = self.keeper.grid.hash(kernel, item, FINGERPRINT_SEED);
        let cells = self.cells.prefetchable();
        self.keeper.grid.prefetch(
            columns,
            cells.len(),
            #[inline(always)]
            |at| prefetch(cells, at * CELL_BYTES),
        );
        Located { item, columns, fingerprint }
    }

    pub(super) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(Option<&[u8]>),
    ) {
        for_each_prefetched!(items, |kernel, item| self.locate(kernel, item), |located| each(
            self.count_once(kernel, &located).as_deref()
        ))
    }

    pub(super) fn increment_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], u32)>,
        mut each: impl FnMut(Option<&[u8]>),
    ) {
        for_each_prefetched!(
            items,
            |kernel, (item, units)| (self.locate(kernel, item), units),
            |(located, units)| each(self.increment(kernel, &located, units).as_deref())
        )
    }

    #[inline(always)]
    pub(super) fn count_once(
        &mut self,
        kernel: impl Kernel,
        located: &Located<'_>,
    ) -> Option<Bytes> {
        let estimate = self.add_to_grid(kernel, located, 1);
        let estimate = self.after_takeover(kernel, located, estimate, 1);
        if estimate < self.heap.least_count() {
            return None;
        }
        self.heap.offer(located.item, located.fingerprint, estimate)
    }

    /// Adds `units` at once. Decay cannot empty a cell that holds a few hundred, however large the
    /// increment. But the increment is certain, so the item counts for at least its listed count
    /// plus `units`.
    #[inline(always)]
    pub(super) fn increment(
        &mut self,
        kernel: impl Kernel,
        located: &Located<'_>,
        units: u32,
    ) -> Option<Bytes> {
        if units == 0 {
            return None;
        }
        let estimate = self.add_to_grid(kernel, located, units);
        let estimate = self.after_takeover(kernel, located, estimate, units);
        // Where no chance is involved, results stay RedisBloom's to the byte.
        let count = match self.keeper.decay.is_random() {
            true => estimate
                .max(self.heap.count_of(located.item, located.fingerprint).saturating_add(units)),
            false => estimate,
        };
        if count < self.heap.least_count() {
            return None;
        }
        if count > estimate {
            self.keeper.claim_cell(kernel, &mut self.cells, located, count);
        }
        self.heap.offer(located.item, located.fingerprint, count)
    }

    /// The encoding is matched once, and not for each row.
    #[inline(always)]
    fn add_to_grid(&mut self, kernel: impl Kernel, located: &Located<'_>, units: u32) -> u32 {
        match self.cells.as_plain_mut() {
            Some(bytes) => self.keeper.add(kernel, bytes, located, units),
            None => self.add_to_sparse_grid(*located, units),
        }
    }

    #[cold]
    #[inline(never)]
    fn add_to_sparse_grid(&mut self, located: Located<'_>, units: u32) -> u32 {
        self.cells.settle();
        with_kernel!(|kernel| self.keeper.add(kernel, &mut self.cells, &located, units))
    }

    /// Gives an item that owns no cell its chance of one, and returns the estimate after that.
    #[inline(always)]
    fn after_takeover(
        &mut self,
        kernel: impl Kernel,
        located: &Located<'_>,
        estimate: u32,
        units: u32,
    ) -> u32 {
        if !self.keeper.may_take_over(estimate, units) {
            return estimate;
        }
        let heap = &self.heap;
        let &Located { item, fingerprint, .. } = located;
        let count = move || heap.count_of(item, fingerprint).saturating_add(units);
        self.keeper.take_over(kernel, &mut self.cells, *located, units, count)
    }

    /// Is the item's name stored?
    pub(super) fn knows(&self, item: &[u8]) -> bool {
        self.heap.find(item, hash32(item, FINGERPRINT_SEED)).is_some()
    }

    pub(super) fn contains_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(bool),
    ) {
        answer_in_passes!(
            items,
            |_kernel, item| (item, hash32(item, FINGERPRINT_SEED)),
            |(item, fingerprint)| self.heap.find(item, fingerprint).is_some(),
            each
        )
    }

    /// As in RedisBloom, the estimate is 0 for a listed item whose cells have decayed below every
    /// count in the list.
    pub(super) fn count_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(u32),
    ) {
        for_each_prefetched!(items, |kernel, item| self.locate(kernel, item), |located| {
            let best = self.estimate(kernel, &located);
            let is_stale = best < self.heap.least_count()
                && self.heap.find(located.item, located.fingerprint).is_some();
            each(if is_stale { 0 } else { best })
        })
    }

    #[inline(always)]
    pub(super) fn estimate(&self, kernel: impl Kernel, located: &Located<'_>) -> u32 {
        let mut best = 0;
        self.keeper.grid.each_cell(kernel, located.item, located.columns, |at| {
            let cell = self.cells.unit(at * CELL_BYTES, CELL_BYTES).as_chunks().0[0];
            best = best.max(own_count(cell, located.fingerprint));
        });
        best
    }
}
