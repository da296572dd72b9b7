//! Weighted sums of count-min sketches of one size.

use super::CountMin;
use super::plain::Plain;
use super::window::Windowed;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::window::{Sketch, SliceClock};
use crate::storage::{Form, on_form};

/// How many counters are summed at a time, so that the sums stay in cache.
const STRIDE: usize = 1024;

impl CountMin {
    /// The sum of one or more sources, all plain or all of one window. It takes the place of
    /// `destination`, and has its form: a plain one gets the sources' present window.
    pub(crate) fn merged(
        destination: Option<&Self>,
        sources: &[(&Self, i64)],
        now_ms: u64,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let model = destination.unwrap_or(sources[0].0);
        let (width, depth) = model.dimensions();
        if sources.iter().any(|(source, _)| source.dimensions() != (width, depth)) {
            return Err(Error::Mismatch("the sketches differ in width or depth"));
        }
        let clocks =
            sources.iter().map(|(source, _)| source.clock()).chain(model.clock().map(Some));
        let clock = SliceClock::of_merge(clocks, now_ms)?;
        let Some(clock) = clock.filter(|_| model.clock().is_some()) else {
            return flat_sum(Plain::new(width, depth, budget)?, sources, now_ms).map(Self::Plain);
        };
        let sources: Vec<_> =
            sources.iter().filter_map(|(it, weight)| Some((it.as_windowed()?, *weight))).collect();
        sliced_sum(Windowed::new(width, depth, clock, budget)?, &sources).map(Self::windowed)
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

fn narrow<T: TryFrom<i64>>(sum: i64) -> Result<T> {
    sum.try_into().or(Err(Error::Overflow))
}

fn flat_sum(mut merged: Plain, sources: &[(&CountMin, i64)], now_ms: u64) -> Result<Plain> {
    let mut total = 0;
    for &(source, weight) in sources {
        add(&mut total, on_form!(source, form => form.total(now_ms)), weight)?;
    }
    merged.total = narrow(total)?;
    for (stride, targets) in merged.counters.as_chunks_mut().0.chunks_mut(STRIDE).enumerate() {
        let (mut sums, first) = ([0; STRIDE], stride * STRIDE);
        for &(source, weight) in sources {
            match source {
                CountMin::Plain(form) => {
                    for (sum, &counter) in
                        sums.iter_mut().zip(&form.counters.as_chunks().0[first..])
                    {
                        add(sum, u32::from_le_bytes(counter).into(), weight)?;
                    }
                }
                CountMin::Windowed(form) => {
                    let tick = form.clock.at(now_ms).tick;
                    for (sum, cell) in sums.iter_mut().zip(first..first + targets.len()) {
                        add(sum, form.counters.sum(cell, tick), weight)?;
                    }
                }
            }
        }
        for (target, sum) in targets.iter_mut().zip(sums) {
            *target = narrow::<u32>(sum)?.to_le_bytes();
        }
    }
    Ok(merged)
}

fn sliced_sum(mut merged: Windowed, sources: &[(&Windowed, i64)]) -> Result<Windowed> {
    let SliceClock { window, tick } = merged.clock;
    for age in 0..window.ring_len() {
        let mut total = 0;
        for &(source, weight) in sources {
            add(&mut total, source.totals.of_age(tick, age), weight)?;
        }
        merged.totals.raise(tick, age, narrow(total)?);
    }
    let mut sums = vec![0; window.ring_len()];
    for cell in 0..merged.grid.cells() {
        for &(source, weight) in sources {
            let (youngest, parts) = source.counters.live(cell, tick);
            for (sum, &part) in sums[youngest..].iter_mut().zip(parts) {
                add(sum, u32::from_le_bytes(part).into(), weight)?;
            }
        }
        // An empty cell is left alone, so that its page need not become resident.
        if sums.iter().any(|&sum| sum != 0) {
            for (part, sum) in merged.counters.open_all(cell, tick).iter_mut().zip(&mut sums) {
                *part = narrow::<u32>(std::mem::take(sum))?.to_le_bytes();
            }
        }
    }
    Ok(merged)
}
