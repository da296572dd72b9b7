//! RedisBloom's fields for a t-digest, which is always saved compressed.
//!
//! ```text
//! compression | min | max | capacity | merged nodes | unmerged nodes | compressions
//! merged weight | unmerged weight | the means | the weights
//! ```

use std::ffi::CStr;

use super::centroid::{self, Centroid};
use super::compress::capacity_for;
use super::plain::{OVERHEAD_BYTES, Plain, WEIGHT_MAX, bytes_for, error_of};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::storage::{Form, Sink, Source};

/// Stored data may have a small digest with more centroids than its capacity. The size rule kept
/// such a digest under this many centroids, at any weights.
const OVERFULL_NODES_MAX: u64 = 64;

/// Rounded down, so that weights near the limit do not add up to more when they are loaded.
fn stored_weight(weight: u64) -> f64 {
    let nearest = weight as f64;
    if nearest as u64 > weight { nearest.next_down() } else { nearest }
}

/// Early releases of RedisBloom stored fractional weights. RedisBloom truncates those as it loads,
/// and so do we.
fn loaded_weight(source: &mut dyn Source) -> Result<u64> {
    let weight = source.double()?;
    verify((0.0..WEIGHT_MAX as f64).contains(&weight), "a weight is out of range")?;
    Ok(weight as u64)
}

impl Form for Plain {
    const TYPE_NAME: &'static CStr = c"TDIS-TYPE";

    fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + bytes_for(self.compression)
    }

    /// Compressed, as RedisBloom's loader needs it.
    fn save(&self, sink: &mut dyn Sink) {
        let centroids = self.centroids();
        let compressions =
            self.counts.compressions.saturating_add((self.counts.unmerged_nodes > 0).into());
        [self.compression as f64, self.min, self.max].into_iter().for_each(|it| sink.double(it));
        [self.capacity(), centroids.len() as u64, 0, compressions]
            .into_iter()
            .for_each(|it| sink.unsigned(it));
        let weights = centroids.iter().map(|centroid| stored_weight(centroid.weight));
        sink.double(stored_weight(weights.clone().map(|weight| weight as u64).sum()));
        sink.double(0.0);
        centroids
            .iter()
            .map(|centroid| centroid.mean)
            .chain(weights)
            .for_each(|it| sink.double(it));
    }

    fn load(_version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let compression = source.double()?;
        let min = source.double()?;
        let max = source.double()?;
        let capacity = source.unsigned()?;
        let merged = source.unsigned()?;
        let unmerged = source.unsigned()?;
        let compressions = source.unsigned()?;
        let claimed_weight = loaded_weight(source)? + loaded_weight(source)?;
        verify(
            compression >= 1.0
                && compression.fract() == 0.0
                && capacity == capacity_for(compression as u64),
            "the compression is out of range",
        )?;
        let nodes_max = capacity.max(OVERFULL_NODES_MAX);
        verify(merged.saturating_add(unmerged) <= nodes_max, "there are too many nodes")?;
        verify(!min.is_nan() && !max.is_nan(), "an extreme is not a number")?;
        let mut digest = Self::new(compression as u64, budget)?;
        budget.allow_memory(digest.growth(merged))?;
        digest.reserve(merged);
        // RedisBloom can store a mean that is not a number. Any finite one will do in its place.
        let finite = |mean: f64| if mean.is_nan() { min } else { mean }.clamp(f64::MIN, f64::MAX);
        for _ in 0..merged {
            digest.nodes.push(Centroid { mean: finite(source.double()?), weight: 0 });
        }
        let mut total: u64 = 0;
        for node in &mut digest.nodes {
            node.weight = loaded_weight(source)?;
            total = total.saturating_add(node.weight);
        }
        verify(total.max(claimed_weight) <= WEIGHT_MAX, "the weights add up to too much")?;
        digest.nodes.retain(|node| node.weight > 0);
        // RedisBloom saves a lone observation without its node, but the value survives as the
        // minimum.
        if (merged, unmerged) == (0, 1) {
            digest.nodes.push(Centroid { mean: finite(min), weight: 1 });
            total = 1;
        }
        if !digest.nodes.is_sorted_by(|a, b| a.mean <= b.mean) {
            centroid::sort(&mut digest.nodes);
        }
        (digest.min, digest.max) = (min, max);
        digest.counts.merged_nodes = digest.nodes.len() as u64;
        (digest.counts.merged_weight, digest.counts.compressions) = (total, compressions);
        if digest.counts.merged_nodes > capacity {
            digest.compress_now();
        }
        Ok(digest)
    }

    fn reset(&mut self) {
        self.clear();
    }

    fn total(&self, _now_ms: u64) -> u64 {
        self.observations()
    }

    fn error(&self) -> f64 {
        error_of(self.compression)
    }
}
