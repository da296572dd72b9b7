//! Many items at a time, as a server's commands bring them.

use std::hint::select_unpredictable;

use super::heap::MEMBER_BYTES;
use super::{FINGERPRINT_SEED, Located, TopK, unpack};
use crate::base::array::Bytes;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::cpu::Kernel;
use crate::cpu::batch::for_each_prefetched;
use crate::hash::murmur::hash32;
use crate::storage::Stored;

impl TopK {
    /// Asks the budget for the most that listing these items could take.
    pub(crate) fn admit_items<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]> + Clone,
        budget: &dyn Budget,
    ) -> Result<()> {
        let ask = |items: &mut dyn Iterator<Item = u64>| {
            let (sum, longest) =
                items.fold((0, 0), |(sum, longest), len| (sum + len, len.max(longest)));
            match sum.min(longest.saturating_mul(self.heap.k().into())) {
                0 => Ok(()),
                more => budget.allow(self.bytes(), more),
            }
        };
        let bytes = |item: &[u8]| item.len() as u64 + MEMBER_BYTES;
        // Only near a limit is it worth finding out which are listed already.
        ask(&mut items.clone().map(bytes))
            .or_else(|_| ask(&mut items.filter(|item| !self.contains(item)).map(bytes)))
    }

    /// Counts each item once, and tells `each` whom that expelled from the list.
    pub(crate) fn add_each<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(Option<Bytes>),
    ) {
        for_each_prefetched!(items, |kernel, item| self.locate(kernel, item), |located| each(
            self.count_once(kernel, &located)
        ))
    }

    /// Raises each item's count, and tells `each` whom that expelled from the list.
    pub(crate) fn increment_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], u32)>,
        mut each: impl FnMut(Option<Bytes>),
    ) {
        for_each_prefetched!(
            items,
            |kernel, (item, units)| (self.locate(kernel, item), units),
            |(located, units)| each(self.increment(kernel, &located, units))
        )
    }

    pub(crate) fn contains_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(bool),
    ) {
        for_each_prefetched!(
            items,
            |_kernel, item| (item, hash32(item, FINGERPRINT_SEED)),
            |(item, fingerprint)| each(self.heap.find(item, fingerprint).is_some())
        )
    }

    /// Tells `each` the estimate for one item after another, listed or not.
    pub(crate) fn count_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(u32),
    ) {
        for_each_prefetched!(items, |kernel, item| self.locate(kernel, item), |located| each(
            self.estimate(kernel, located)
        ))
    }

    /// As in RedisBloom it is 0 for a listed item whose cells have decayed below the whole list.
    #[inline(always)]
    fn estimate(
        &self,
        kernel: impl Kernel,
        Located { item, columns, fingerprint }: Located<'_>,
    ) -> u32 {
        let mut best = 0;
        self.grid.each_cell(kernel, item, columns, |at| {
            let (owner, count) = unpack(self.cells.as_chunks().0[at]);
            best = best.max(select_unpredictable(owner == fingerprint, count, 0));
        });
        let is_stale =
            best < self.heap.least_count() && self.heap.find(item, fingerprint).is_some();
        if is_stale { 0 } else { best }
    }
}
