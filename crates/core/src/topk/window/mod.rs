//! A Top-K with a window. Each live slice has its own HeavyKeeper grid. The grids are interleaved,
//! so that the slices' cells for one position lie side by side.
//!
//! Items are ranked by their count over the whole window. Summing each slice's list would miss those
//! that are steady, and just under every slice's bursts. A candidate has a count of its own for each
//! slice, which starts from the grid's estimates and is exact from then on.

mod candidates;
mod format;

use std::cmp::Reverse;

use super::keeper::{Cell, Cells, FINGERPRINT_SEED, Keeper, Located, Spec, own_count};
use crate::base::access::RandomAccess;
use crate::base::budget::Budget;
use crate::base::error::{Result, require};
use crate::base::heap::heap_blocks;
use crate::base::window::{RING_MAX, SliceClock};
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::{Kernel, LANES};
use crate::hash::murmur::hash32;
use crate::parts::sliced::{Sliced, Totals};
use candidates::{BYTES_PER_K, Candidates};

const OVERHEAD_BYTES: u64 = 384;

/// When a slice expires every candidate is ranked again, in two passes: the first lowers all counts,
/// and the second lets spares into the list. Opening a slice takes this many steps of that, and each
/// later add a few more. Part of the format.
const STEPS_ON_ADVANCE: usize = 4096;
const STEPS_ON_ADD: usize = 16;

#[derive(Clone)]
pub struct Windowed {
    pub(super) clock: SliceClock,
    pub(super) keeper: Keeper,
    pub(super) cells: Sliced<8>,
    pub(super) totals: Totals,
    candidates: Candidates,
    /// Each candidate's count in each slice.
    counts: Sliced<4>,
    /// The steps of ranking that remain since a slice expired.
    steps_left: usize,
}

heap_blocks!(Windowed { cells, totals, candidates, counts });

/// The open slice's cells, and its tick.
struct Open<'a>(&'a mut Sliced<8>, u64);

impl Cells for Open<'_> {
    #[inline(always)]
    fn open(&mut self, at: usize) -> usize {
        self.0.open(at, self.1)
    }

    #[inline(always)]
    fn open_lanes(&mut self, indexes: &[usize]) -> [usize; LANES] {
        self.0.open_lanes(indexes, self.1)
    }

    #[inline(always)]
    fn memory(&mut self) -> &mut [u8] {
        self.0.words_mut().as_flattened_mut()
    }
}

#[inline(always)]
pub(super) fn sum(counts: &[u32]) -> u32 {
    counts.iter().fold(0, |sum, &count| sum.saturating_add(count))
}

impl Windowed {
    pub(super) fn new(spec: &Spec, clock: SliceClock, budget: &dyn Budget) -> Result<Self> {
        let window = clock.window;
        let members = 2 * u64::from(spec.k);
        let beside_grid = Totals::bytes_for(1, window)
            + Sliced::<4>::bytes_for(members, window)
            + u64::from(spec.k) * BYTES_PER_K;
        let bytes = Sliced::<8>::bytes_for(spec.cells(), window).saturating_add(beside_grid);
        let deferring = Sliced::<8>::deferring(spec.cells(), window, budget);
        spec.admit(budget, || deferring.allow(OVERHEAD_BYTES, bytes))?;
        require(members < u32::MAX.into(), "k is too large for a window")?;
        Ok(Self {
            clock,
            keeper: Keeper::new(spec),
            cells: Sliced::empty(spec.cells(), window)?,
            totals: Totals::plain(1, window)?,
            candidates: Candidates::new(spec.k)?,
            counts: Sliced::plain(members, window)?,
            steps_left: 0,
        })
    }

    pub(super) fn spec(&self) -> Spec {
        self.keeper.spec(self.candidates.k())
    }

    #[inline(always)]
    pub(super) fn locate<'a>(&self, kernel: impl Kernel, item: &'a [u8]) -> Located<'a> {
        let (columns, fingerprint) = self.keeper.grid.hash(kernel, item, FINGERPRINT_SEED);
        self.keeper.grid.prefetch(
            columns,
            self.cells.bytes().prefetchable().len(),
            #[inline(always)]
            |at| self.cells.prefetch(at),
        );
        Located { item, columns, fingerprint }
    }

    pub(super) fn increment_each<'a>(
        &mut self,
        items: impl Iterator<Item = (&'a [u8], u32)>,
        mut each: impl FnMut(Option<&[u8]>),
    ) {
        for_each_prefetched!(
            items,
            |kernel, (item, units)| (self.locate(kernel, item), units),
            |(located, units)| each(self.increment(kernel, &located, units))
        )
    }

    /// Returns the item that this expelled from the list.
    #[inline(always)]
    pub(super) fn increment(
        &mut self,
        kernel: impl Kernel,
        located: &Located<'_>,
        units: u32,
    ) -> Option<&[u8]> {
        if units == 0 {
            return None;
        }
        if self.steps_left > 0 {
            self.rank_again(STEPS_ON_ADD);
        }
        let tick = self.clock.tick;
        self.totals.raise(tick, 0, units.into());
        self.cells.settle();
        let mut cells = Open(&mut self.cells, tick);
        let estimate = self.keeper.add(kernel, &mut cells, located, units);
        // Decay cannot empty a cell that holds a few hundred, but the increment is certain.
        if units > estimate.max(1) {
            self.keeper.claim_cell(kernel, &mut cells, located, units);
        }
        let (member, count) = match self.candidates.find(located.item, located.fingerprint) {
            Some(member) => {
                (member, self.counts.raise(member, tick, units).min(u32::MAX.into()) as u32)
            }
            None => {
                if self.keeper.may_take_over(estimate, units) {
                    let cells = &mut Open(&mut self.cells, tick);
                    self.keeper.take_over(kernel, cells, *located, units, move || units);
                }
                let member = self.consider(kernel, located, estimate.max(units))?;
                (member, self.count_of(member, tick))
            }
        };
        let expelled = self.candidates.rank(member, count)?;
        (self.count_of(expelled, tick) > 0).then(|| &*self.candidates.members()[expelled].name)
    }

    /// Admits an item that has `count` in the open slice, if its estimate is high enough.
    #[inline(always)]
    fn consider(
        &mut self,
        kernel: impl Kernel,
        located: &Located<'_>,
        count: u32,
    ) -> Option<usize> {
        let tick = self.clock.tick;
        let threshold = self.candidates.threshold();
        // Most items fall short. Four slices, the usual number, show that in one vector.
        let mut best = [0; 4];
        let mut rest = u64::from(count);
        self.keeper.grid.each_cell(
            kernel,
            located.item,
            located.columns,
            #[inline(always)]
            |at| {
                let own = |&cell: &Cell| own_count(cell, located.fingerprint);
                let older = self.cells.older(at);
                match <&[Cell; 4]>::try_from(older) {
                    Ok(four) => best
                        .iter_mut()
                        .zip(four)
                        .for_each(|(best, cell)| *best = own(cell).max(*best)),
                    Err(_) => rest += older.iter().map(|cell| u64::from(own(cell))).sum::<u64>(),
                }
            },
        );
        if rest + u64::from(sum(&best)) <= threshold.into() {
            return None;
        }
        let mut counts = [0; RING_MAX];
        let counts = &mut counts[..self.clock.window.ring_len()];
        counts[0] = count;
        self.raise_to_estimates(kernel, located, tick, counts);
        (sum(counts) > threshold).then(|| self.admit(located, counts))
    }

    /// Raises each count, by age, to the most that the item has in one cell of that slice.
    #[inline(always)]
    pub(super) fn raise_to_estimates(
        &self,
        kernel: impl Kernel,
        located: &Located<'_>,
        tick: u64,
        counts: &mut [u32],
    ) {
        self.keeper.grid.each_cell(
            kernel,
            located.item,
            located.columns,
            #[inline(always)]
            |at| {
                let (youngest, cells) = self.cells.live(at, tick);
                for (count, &cell) in counts[youngest..].iter_mut().zip(cells) {
                    *count = own_count(cell, located.fingerprint).max(*count);
                }
            },
        );
    }

    fn admit(&mut self, located: &Located<'_>, counts: &[u32]) -> usize {
        let member = self.candidates.admit(located.item.into(), located.fingerprint);
        for (word, count) in self.counts.open_all(member, self.clock.tick).iter_mut().zip(counts) {
            *word = count.to_le_bytes();
        }
        member
    }

    /// For a merge, which offers items by falling count.
    pub(super) fn append(&mut self, located: &Located<'_>, counts: &[u32]) {
        let member = self.admit(located, counts);
        self.candidates.rank(member, sum(counts));
    }

    /// Each candidate's name, and the age and count of each of its live slices.
    pub(super) fn named_counts(
        &self,
        tick: u64,
    ) -> impl Iterator<Item = (&[u8], impl Iterator<Item = (usize, u32)>)> {
        self.candidates.members().iter().enumerate().map(move |(index, member)| {
            let (youngest, words) = self.counts.live(index, tick);
            (&*member.name, (youngest..).zip(words.iter().map(|&word| u32::from_le_bytes(word))))
        })
    }

    #[inline(always)]
    fn count_of(&self, member: usize, tick: u64) -> u32 {
        self.counts.sum(member, tick).min(u32::MAX.into()) as u32
    }

    fn open_slice(&mut self, clock: SliceClock) {
        // Each pass runs over all `2k` indexes. A new ranking starts from where an unfinished one
        // stands.
        let pass = 2 * self.candidates.k() as usize;
        (self.clock, self.steps_left) = (clock, 2 * pass + self.steps_left % pass);
        self.rank_again(STEPS_ON_ADVANCE);
    }

    #[cold]
    fn rank_again(&mut self, steps: usize) {
        for _ in 0..steps.min(self.steps_left) {
            self.steps_left -= 1;
            let member = self.steps_left % (2 * self.candidates.k() as usize);
            if member < self.candidates.members().len() {
                self.candidates.rank(member, self.count_of(member, self.clock.tick));
            }
        }
    }

    /// Is the first half of the candidates the list at this tick?
    fn is_ranked(&self, tick: u64) -> bool {
        tick == self.clock.tick && self.steps_left == 0
    }

    /// Orders members as the list does. Among equal counts, those that are listed come first.
    fn order_of(&self, member: usize, tick: u64) -> (Reverse<u32>, bool, usize) {
        (Reverse(self.count_of(member, tick)), !self.candidates.is_listed(member), member)
    }

    /// The top `k` candidates, unsorted except that the lowest comes last. Some may have a count of
    /// 0.
    fn first_k(&self, tick: u64) -> Vec<(Reverse<u32>, bool, usize)> {
        let mut all: Vec<_> =
            (0..self.candidates.members().len()).map(|it| self.order_of(it, tick)).collect();
        let k = all.len().min(self.candidates.k() as usize);
        if k > 0 {
            all.select_nth_unstable(k - 1);
        }
        all.truncate(k);
        all
    }

    pub(super) fn ranking(&self, now_ms: u64) -> Vec<(&[u8], u32)> {
        let mut first = self.first_k(self.clock.at(now_ms).tick);
        first.sort_unstable();
        let named = first
            .into_iter()
            .map(|(Reverse(count), _, it)| (&*self.candidates.members()[it].name, count));
        named.filter(|&(_, count)| count > 0).collect()
    }

    /// Is the item's name stored?
    pub(super) fn knows(&self, item: &[u8]) -> bool {
        self.candidates.find(item, hash32(item, FINGERPRINT_SEED)).is_some()
    }

    pub(super) fn contains_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        let tick = self.clock.at(now_ms).tick;
        let last = if self.is_ranked(tick) { None } else { self.first_k(tick).pop() };
        for item in items {
            each(self.candidates.find(item, hash32(item, FINGERPRINT_SEED)).is_some_and(
                |member| {
                    let order @ (Reverse(count), is_spare, _) = self.order_of(member, tick);
                    count > 0 && last.map_or(!is_spare, |last| order <= last)
                },
            ));
        }
    }

    pub(super) fn count_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        now_ms: u64,
        mut each: impl FnMut(u32),
    ) {
        let tick = self.clock.at(now_ms).tick;
        let mut counts = [0; RING_MAX];
        let counts = &mut counts[..self.clock.window.ring_len()];
        for_each_prefetched!(items, |kernel, item| self.locate(kernel, item), |located| {
            each(match self.candidates.find(located.item, located.fingerprint) {
                Some(member) => self.count_of(member, tick),
                None => {
                    counts.fill(0);
                    self.raise_to_estimates(kernel, &located, tick, counts);
                    sum(counts)
                }
            })
        })
    }
}
