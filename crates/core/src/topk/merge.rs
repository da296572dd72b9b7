//! Merges of Top-Ks of one size. Replicas repeat a plain merge, so every step is part of the
//! format.
//!
//! Each cell goes to the owner whose counts there add up to the most. Then every item that a source
//! names is ranked, by the sum of its listed counts or by the merged cells, whichever is higher.
//! Looking each item up in each source would take time in the square of the number of sources.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::TopK;
use super::heap::MEMBER_BYTES;
use super::keeper::{CELL_BYTES, Cell, Spec, pack, unpack};
use super::plain::Plain;
use super::window::{Windowed, sum};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::pace::Now;
use crate::base::window::{SliceClock, Timed};
use crate::cpu::Portable;
use crate::storage::Form;

/// The sources' cells are read this much at a time.
const STRIDE_BYTES: usize = 1 << 10;

impl TopK {
    /// There is at least one source. All are plain, or all of one window.
    pub fn merged(sources: &[&Self], now: Now, budget: &dyn Budget) -> Result<Self> {
        let spec = sources[0].spec();
        sources.iter().try_for_each(|source| check_alike(&spec, &source.spec()))?;
        match SliceClock::of_merge(sources.iter().map(|it| it.clock()), now)? {
            None => {
                let sources: Vec<_> = sources.iter().filter_map(|it| it.as_plain()).collect();
                merge_plain(Plain::new(&spec, budget)?, &sources, budget).map(Self::Plain)
            }
            Some(clock) => {
                let sources: Vec<_> = sources
                    .iter()
                    .filter_map(|it| it.as_windowed())
                    .map(|source| (source, clock.tick_for(source.clock, now)))
                    .collect();
                merge_windowed(Windowed::new(&spec, clock, budget)?, &sources, budget)
                    .map(Self::windowed)
            }
        }
    }
}

fn check_alike(a: &Spec, b: &Spec) -> Result<()> {
    let differences = [
        (a.k != b.k, "the sketches differ in k"),
        (a.width != b.width, "the sketches differ in width"),
        (a.depth != b.depth, "the sketches differ in depth"),
        (a.decay != b.decay, "the sketches differ in decay"),
    ];
    differences.into_iter().find(|it| it.0).map_or(Ok(()), |(_, how)| Err(Error::Mismatch(how)))
}

/// The cell of the owner with the highest summed count, or `None` if all cells are empty. `owners`
/// is scratch space.
fn heaviest(cells: impl Iterator<Item = Cell>, owners: &mut Vec<(u32, u32)>) -> Option<Cell> {
    owners.clear();
    owners.extend(cells.map(unpack).filter(|&(_, count)| count > 0));
    owners.sort_unstable();
    let sums = owners
        .chunk_by(|a, b| a.0 == b.0)
        .map(|own| (own.iter().fold(0, |sum, it| it.1.saturating_add(sum)), own[0].0));
    sums.max().map(|(count, owner)| pack(owner, count))
}

fn merge_plain(mut merged: Plain, sources: &[&Plain], budget: &dyn Budget) -> Result<Plain> {
    let mut owners = Vec::new();
    for (index, stride) in merged.cells.expand(budget)?.chunks_mut(STRIDE_BYTES).enumerate() {
        let range = index * STRIDE_BYTES..index * STRIDE_BYTES + stride.len();
        let parts: Vec<_> = sources.iter().map(|it| it.cells.read(range.clone())).collect();
        for (at, target) in stride.as_chunks_mut().0.iter_mut().enumerate() {
            if let Some(cell) = heaviest(parts.iter().map(|it| it.as_chunks().0[at]), &mut owners) {
                *target = cell;
            }
        }
    }
    let mut listed = BTreeMap::<&[u8], u32>::new();
    for (name, count) in sources.iter().flat_map(|source| source.heap.ranking()) {
        let sum = listed.entry(name).or_default();
        *sum = sum.saturating_add(count);
    }
    let estimate = |name| merged.estimate(Portable, &merged.locate(Portable, name));
    let mut ranked: Vec<_> =
        listed.into_iter().map(|(name, sum)| (Reverse(estimate(name).max(sum)), name)).collect();
    ranked.sort_unstable();
    ranked.truncate(merged.heap.k() as usize);
    for &(Reverse(count), name) in &ranked {
        budget.allow(merged.bytes(), name.len() as u64 + MEMBER_BYTES)?;
        let located = merged.locate(Portable, name);
        merged.keeper.claim_cell(Portable, &mut merged.cells, &located, count);
        merged.heap.offer(name, located.fingerprint, count);
    }
    merged.cells.shrink(CELL_BYTES);
    Ok(merged)
}

/// Each source comes with the tick at which to read it.
fn merge_windowed(
    mut merged: Windowed,
    sources: &[(&Windowed, u64)],
    budget: &dyn Budget,
) -> Result<Windowed> {
    merged.cells.expand(budget)?;
    let tick = merged.clock.tick;
    let ages = merged.clock.window.ring_len();
    let mut owners = Vec::new();
    for at in 0..merged.keeper.grid.cells() {
        for age in 0..ages {
            if let Some(cell) = heaviest(
                sources.iter().map(|&(it, own_tick)| it.cells.word(at, own_tick, age)),
                &mut owners,
            ) {
                merged.cells.open_all(at, tick)[age] = cell;
            }
        }
    }
    merged.cells.shrink();
    let mut named = BTreeMap::<&[u8], Vec<u32>>::new();
    for &(source, own_tick) in sources {
        (0..ages)
            .for_each(|age| merged.totals.raise(tick, age, source.totals.of_age(own_tick, age)));
        for (name, counts) in source.named_counts(own_tick) {
            let sums = named.entry(name).or_insert_with(|| vec![0; ages]);
            counts.for_each(|(age, count)| sums[age] = sums[age].saturating_add(count));
        }
    }
    let mut ranked: Vec<_> = named.into_iter().collect();
    for (name, counts) in &mut ranked {
        merged.raise_to_estimates(Portable, &merged.locate(Portable, name), tick, counts);
    }
    ranked.sort_by_cached_key(|(_, counts)| Reverse(sum(counts)));
    for (name, counts) in
        ranked.iter().take(2 * merged.spec().k as usize).filter(|it| sum(&it.1) > 0)
    {
        budget.allow(merged.bytes(), name.len() as u64 + MEMBER_BYTES)?;
        merged.append(&merged.locate(Portable, name), counts);
    }
    Ok(merged)
}
