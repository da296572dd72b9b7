//! Weighted sums of count-min sketches of one size.

use super::CountMin;
use super::plain::Plain;
use super::sizes::TOTAL_MAX;
use super::window::Windowed;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::pace::Now;
use crate::base::window::{SliceClock, Timed};
use crate::storage::{Form, on_form};

/// How many counters are summed at a time, so that the sums stay in cache.
const STRIDE: usize = 1024;

impl CountMin {
    /// The sum of one or more sources, which are all plain or all of one window.
    ///
    /// The result replaces `destination`, and has its form. A plain destination gets the sum of the
    /// sources' current windows.
    pub fn merged(
        destination: Option<&Self>,
        sources: &[(&Self, i64)],
        now: Now,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let model = destination.unwrap_or(sources[0].0);
        let sizes = model.sizes();
        if let Some(other) =
            sources.iter().map(|(source, _)| source.sizes()).find(|&it| it != sizes)
        {
            return Err(Error::Mismatch(match other.cell == sizes.cell {
                true => "the sketches differ in width or depth",
                false => "the sketches differ in cell size",
            }));
        }
        let clocks =
            sources.iter().map(|(source, _)| source.clock()).chain(model.clock().map(Some));
        let clock = SliceClock::of_merge(clocks, now)?;
        let Some(clock) = clock.filter(|_| model.clock().is_some()) else {
            return flat_sum(Plain::new(sizes, budget)?, sources, now, budget).map(Self::Plain);
        };
        let sources: Vec<_> = sources
            .iter()
            .filter_map(|(source, weight)| Some((source.as_windowed()?, *weight)))
            .map(|(source, weight)| (source, clock.tick_for(source.clock, now), weight))
            .collect();
        sliced_sum(Windowed::new(sizes, clock, budget)?, &sources, budget).map(Self::windowed)
    }
}

#[inline(always)]
fn add(sum: &mut i64, value: u64, weight: i64) -> Result<()> {
    *sum = (value as i64)
        .checked_mul(weight)
        .and_then(|term| sum.checked_add(term))
        .ok_or(Error::Overflow)?;
    Ok(())
}

#[inline(always)]
fn within(sum: i64, max: u64) -> Result<u64> {
    u64::try_from(sum).ok().filter(|&sum| sum <= max).ok_or(Error::Overflow)
}

fn flat_sum(
    mut merged: Plain,
    sources: &[(&CountMin, i64)],
    now: Now,
    budget: &dyn Budget,
) -> Result<Plain> {
    merged.counters.expand(budget)?;
    let cells = merged.cells();
    let mut total = 0;
    for &(source, weight) in sources {
        add(&mut total, on_form!(source, form => form.total(source.time_ms(now))), weight)?;
    }
    merged.total = within(total, TOTAL_MAX)?;
    for stride in (0..cells).step_by(STRIDE).map(|first| first..cells.min(first + STRIDE)) {
        let mut sums = [0; STRIDE];
        for &(source, weight) in sources {
            let mut sums = sums.iter_mut();
            let mut add_next = |count| sums.next().map_or(Ok(()), |sum| add(sum, count, weight));
            match source {
                CountMin::Plain(form) => form.try_each_count(stride.clone(), add_next)?,
                CountMin::Windowed(form) => {
                    let tick = form.clock.present(now).tick;
                    stride.clone().try_for_each(|at| add_next(form.counter(at, tick)))?
                }
            }
        }
        for (at, sum) in stride.zip(sums) {
            merged.set_counter(at, within(sum, merged.cell.max())?);
        }
    }
    merged.counters.shrink(merged.cell.bytes());
    Ok(merged)
}

/// Each source comes with the tick at which to read it, and its weight.
fn sliced_sum(
    mut merged: Windowed,
    sources: &[(&Windowed, u64, i64)],
    budget: &dyn Budget,
) -> Result<Windowed> {
    merged.counters.expand(budget)?;
    let window = merged.clock.window;
    for age in 0..window.ring_len() {
        let mut total = 0;
        for &(source, tick, weight) in sources {
            add(&mut total, source.totals.of_age(tick, age), weight)?;
        }
        merged.totals.raise(merged.clock.tick, age, within(total, TOTAL_MAX)?);
    }
    let mut sums = vec![0; window.ring_len()];
    for at in 0..merged.grid.cells() {
        for &(source, tick, weight) in sources {
            source.parts(at, tick).try_for_each(|(age, part)| add(&mut sums[age], part, weight))?;
        }
        // An empty counter is left alone, so that its page need not become resident.
        let mut room = merged.cell.max();
        for (age, sum) in sums.iter_mut().enumerate().filter(|(_, sum)| **sum != 0) {
            let part = within(std::mem::take(sum), room)?;
            merged.raise(at, age, part);
            room -= part;
        }
    }
    merged.counters.shrink();
    Ok(merged)
}
