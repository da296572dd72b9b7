//! A t-digest with a window: a plain digest for each live slice.
//!
//! Estimates come from all their centroids side by side, so joining them loses no accuracy. Slices are
//! saved as they stand, with their buffers, so replicas agree to the byte.
//!
//! ```text
//! seconds | slices | tick | compression
//! for each age: min | max | merged nodes | all nodes | compressions | the nodes, in pieces
//! ```

use std::ffi::CStr;
use std::sync::OnceLock;

use super::centroid::Centroid;
use super::curve::{Curve, Points, cached, points_of};
use super::plain::{Counts, NODE_BYTES, OVERHEAD_BYTES, Plain, WEIGHT_MAX, bytes_for, error_of};
use crate::base::array::{Bytes, zeroed};
use crate::base::budget::{Budget, Deferring, Unlimited};
use crate::base::error::{Result, verify};
use crate::base::heap::heap_blocks;
use crate::base::pace::{Now, Pace};
use crate::base::window::SliceClock;
use crate::storage::{Form, Sink, Source};

pub struct Windowed {
    clock: SliceClock,
    /// The newest comes first.
    slices: Vec<Plain>,
    cache: OnceLock<Points>,
    /// How many slices were live at the first read since the last write. `cache` holds the curve of
    /// that many, so a read that finds another number bypasses it.
    cached_slices: OnceLock<u8>,
}

heap_blocks!(Windowed { slices, cache });

impl Clone for Windowed {
    fn clone(&self) -> Self {
        Self::of(self.clock, self.slices.clone())
    }
}

/// The least and the greatest observation.
pub(super) fn extremes(digests: &[Plain]) -> Option<(f64, f64)> {
    let lesser = |a: f64, b: f64| if b < a { b } else { a };
    digests
        .iter()
        .filter_map(Plain::extremes)
        .reduce(|a, b| (lesser(a.0, b.0), -lesser(-a.1, -b.1)))
}

impl Windowed {
    pub(super) fn new(compression: u64, clock: SliceClock, budget: &dyn Budget) -> Result<Self> {
        let len = clock.window.ring_len();
        let each = bytes_for(compression).saturating_add(OVERHEAD_BYTES);
        let deferring = Deferring::array(bytes_for(compression), NODE_BYTES, budget).times(len);
        deferring.allow(OVERHEAD_BYTES, each.saturating_mul(len as u64))?;
        let mut slices = Vec::with_capacity(len);
        for _ in 0..len {
            slices.push(Plain::new(compression, &Unlimited)?);
        }
        Ok(Self::of(clock, slices))
    }

    fn of(clock: SliceClock, slices: Vec<Plain>) -> Self {
        Self { clock, slices, cache: OnceLock::new(), cached_slices: OnceLock::new() }
    }

    fn drop_cache(&mut self) {
        self.cache.take();
        self.cached_slices.take();
    }

    /// How many of its slices have expired by this tick.
    fn lag(&self, tick: u64) -> usize {
        (tick - self.clock.tick).min(self.slices.len() as u64) as usize
    }

    pub(super) fn live(&self, now_ms: u64) -> &[Plain] {
        &self.slices[..self.slices.len() - self.lag(self.clock.at(now_ms).tick)]
    }

    pub(super) fn add(&mut self, values: &[f64]) {
        self.drop_cache();
        self.slices[0].add(values);
    }

    /// Fills a new digest slice by slice, from others of its window whose clocks are no later.
    pub(super) fn absorb(&mut self, inputs: &[&Self], now: Now) {
        let lag_of = |input: &Self| input.lag(self.clock.tick_for(input.clock, now));
        let lags: Vec<_> = inputs.iter().copied().map(lag_of).collect();
        for (age, slice) in self.slices.iter_mut().enumerate() {
            let parts = inputs
                .iter()
                .zip(&lags)
                .filter_map(|(input, &lag)| input.slices.get(age.checked_sub(lag)?));
            slice.absorb(&parts.collect::<Vec<_>>());
            slice.compress();
        }
    }

    pub(super) fn curve(&self, now_ms: u64, budget: &dyn Budget) -> Option<Curve<'_>> {
        let live = self.live(now_ms);
        let extremes = extremes(live)?;
        let new = || {
            let mut centroids = Vec::new();
            live.iter().for_each(|slice| centroids.extend_from_slice(&slice.centroids()));
            centroids.sort_by(|a, b| a.mean.total_cmp(&b.mean));
            points_of(&centroids)
        };
        let slices = live.len() as u8;
        let points = match *self.cached_slices.get_or_init(|| slices) == slices {
            true => cached(&self.cache, budget, new),
            false => new().into_vec().into(),
        };
        Curve::new(points, extremes)
    }
}

/// Fills an empty slice. `room` is the weight that it may have.
fn load_slice(
    slice: &mut Plain,
    source: &mut dyn Source,
    room: u64,
    budget: &dyn Budget,
) -> Result<()> {
    (slice.min, slice.max) = (source.double()?, source.double()?);
    let merged_nodes = source.unsigned()?;
    let nodes = source.unsigned()?;
    let compressions = source.unsigned()?;
    verify(slice.min.is_finite() && slice.max.is_finite(), "an extreme is not a number")?;
    verify(merged_nodes <= nodes && nodes <= slice.capacity(), "there are too many nodes")?;
    budget.allow_memory(slice.growth(nodes))?;
    slice.reserve(nodes);
    let mut bytes: Bytes = zeroed(nodes * NODE_BYTES as u64)?;
    source.pieces(&mut bytes)?;
    let node = |&[mean, weight]: &[[u8; 8]; 2]| Centroid {
        mean: f64::from_le_bytes(mean),
        weight: u64::from_le_bytes(weight),
    };
    slice.nodes.extend(bytes.as_chunks().0.as_chunks().0.iter().map(node));
    let (merged, unmerged) = slice.nodes.split_at(merged_nodes as usize);
    let weight = |nodes: &[Centroid]| nodes.iter().map(|it| it.weight).fold(0, u64::saturating_add);
    verify(weight(&slice.nodes) <= room, "the weights add up to too much")?;
    verify(
        slice.nodes.iter().all(|it| it.mean.is_finite() && it.weight > 0)
            && merged.is_sorted_by(|a, b| a.mean <= b.mean),
        "a node is out of range or out of order",
    )?;
    let merged_weight = weight(merged);
    let unmerged_weight = weight(unmerged);
    let unmerged_nodes = nodes - merged_nodes;
    slice.counts =
        Counts { merged_nodes, unmerged_nodes, merged_weight, unmerged_weight, compressions };
    Ok(())
}

impl Form for Windowed {
    const TYPE_NAME: &'static CStr = c"rbloom-TD";

    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let clock = source.clock(version)?;
        let mut digest = Self::new(source.unsigned()?, clock, budget)?;
        let mut room = WEIGHT_MAX;
        for slice in &mut digest.slices {
            load_slice(slice, source, room, budget)?;
            room -= slice.observations();
        }
        Ok(digest)
    }

    fn save(&self, sink: &mut dyn Sink) {
        sink.clock(self.clock);
        sink.unsigned(self.slices[0].compression);
        for Plain { min, max, nodes, counts, .. } in &self.slices {
            [*min, *max].into_iter().for_each(|it| sink.double(it));
            [counts.merged_nodes, nodes.len() as u64, counts.compressions]
                .into_iter()
                .for_each(|it| sink.unsigned(it));
            let words =
                nodes.iter().flat_map(|it| [it.mean.to_le_bytes(), it.weight.to_le_bytes()]);
            sink.pieces(words.collect::<Vec<_>>().as_flattened());
        }
    }

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES
            + self.slices.len() as u64 * (OVERHEAD_BYTES + bytes_for(self.slices[0].compression))
    }

    fn reset(&mut self) {
        self.slices.iter_mut().for_each(Plain::clear);
        self.clock = SliceClock::new(self.clock.window);
        self.drop_cache();
    }

    fn total(&self, now_ms: u64) -> u64 {
        self.live(now_ms).iter().map(Plain::observations).sum()
    }

    fn error(&self) -> f64 {
        error_of(self.slices[0].compression)
    }

    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        Some(self.clock)
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        Some(&mut self.clock.pace)
    }

    fn advance(&mut self, now_ms: u64) {
        let clock = self.clock.at(now_ms);
        let lag = self.lag(clock.tick);
        self.slices.rotate_right(lag);
        self.slices[..lag].iter_mut().for_each(Plain::clear);
        self.clock = clock;
        self.drop_cache();
    }
}
