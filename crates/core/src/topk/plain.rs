//! A Top-K without a window, as RedisBloom has it: the grid, and a min-heap of the `k` highest counts.

use super::heap::{Heap, PLACE_BYTES};
use super::keeper::{Cell, FINGERPRINT_SEED, Keeper, Located, Spec, own_count};
use crate::base::array::{Bytes, zeroed};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::cpu::Kernel;
use crate::cpu::batch::{answer_in_passes, for_each_prefetched};
use crate::hash::murmur::hash32;

pub(super) const OVERHEAD_BYTES: u64 = 160;

#[derive(Clone)]
pub struct Plain {
    pub(super) keeper: Keeper,
    pub(super) cells: Bytes,
    pub(super) heap: Heap,
}

heap_blocks!(Plain { keeper, cells, heap });

/// Checks the sizes and asks the budget for them. Returns the bytes of the grid.
pub(super) fn admit(spec: &Spec, budget: &dyn Budget) -> Result<u64> {
    let grid_bytes = spec.cells().saturating_mul(size_of::<Cell>() as u64);
    let bytes = grid_bytes.saturating_add(u64::from(spec.k) * PLACE_BYTES);
    spec.admit(budget, || budget.allow_string(OVERHEAD_BYTES, bytes)).map(|()| grid_bytes)
}

impl Plain {
    pub(super) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        Self::with_cells(spec, zeroed(admit(spec, budget)?)?)
    }

    pub(super) fn with_cells(spec: &Spec, cells: Bytes) -> Result<Self> {
        Ok(Self { keeper: Keeper::new(spec), cells, heap: Heap::new(spec.k)? })
    }

    pub(super) fn spec(&self) -> Spec {
        self.keeper.spec(self.heap.k())
    }

    #[inline(always)]
    pub(super) fn locate<'a>(&self, kernel: impl Kernel, item: &'a [u8]) -> Located<'a> {
        let (columns, fingerprint) =
            self.keeper.grid.locate(kernel, item, FINGERPRINT_SEED, self.cells.as_chunks::<8>().0);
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
        let estimate = self.keeper.add_one(kernel, &mut self.cells, located);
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
        let estimate = self.keeper.add(kernel, &mut self.cells, located, units);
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
            best = best.max(own_count(self.cells.as_chunks().0[at], located.fingerprint));
        });
        best
    }
}
