//! A t-digest without a window, as RedisBloom has it.
//!
//! ```text
//! nodes: sorted centroids | buffered values (together at most 6 * compression + 10)
//! node:  f64 mean | u64 weight
//! ```
//!
//! A digest within the size limit of sparse arrays allocates its nodes as values arrive. A larger
//! one allocates them all when it is created.
//!
//! Reads are not replicated, so they must not compress the digest. They compress a copy, which is
//! cached until the next write.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::centroid::Centroid;
use super::compress::{self, capacity_for};
use super::curve::{Curve, Points, cached, points_of};
use crate::base::array::charged;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::{Error, Result, require};
use crate::base::heap::heap_blocks;
use crate::base::sparse::may_defer;

pub(super) const WEIGHT_MAX: u64 = i64::MAX as u64;
pub(super) const OVERHEAD_BYTES: u64 = 136;
pub(super) const NODE_BYTES: usize = size_of::<Centroid>();

pub struct Plain {
    pub(super) compression: u64,
    pub(super) min: f64,
    pub(super) max: f64,
    /// The centroids of the last compression, sorted, and then what has come since.
    pub(super) nodes: Vec<Centroid>,
    pub(super) counts: Counts,
    curve: OnceLock<Points>,
}

heap_blocks!(Centroid {});
heap_blocks!(Plain { nodes, curve });

/// Written by hand, so that a copy keeps the spare capacity for its buffer that it was charged for.
impl Clone for Plain {
    fn clone(&self) -> Self {
        let mut nodes = Vec::with_capacity(self.nodes.capacity());
        nodes.extend_from_slice(&self.nodes);
        Self { nodes, curve: OnceLock::new(), ..*self }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub merged_nodes: u64,
    pub unmerged_nodes: u64,
    pub merged_weight: u64,
    pub unmerged_weight: u64,
    pub compressions: u64,
}

pub(super) fn bytes_for(compression: u64) -> u64 {
    capacity_for(compression).saturating_mul(NODE_BYTES as u64)
}

/// How far an estimate's rank may be off, as a share of the observations.
pub(super) fn error_of(compression: u64) -> f64 {
    1.0 / compression as f64
}

impl Plain {
    pub(super) fn new(compression: u64, budget: &dyn Budget) -> Result<Self> {
        require(compression > 0, "the compression must be at least 1")?;
        let bytes = bytes_for(compression);
        Deferring::array(bytes, NODE_BYTES, budget).allow(OVERHEAD_BYTES, bytes)?;
        let mut nodes = Vec::new();
        if !may_defer(bytes, NODE_BYTES) {
            let capacity = usize::try_from(capacity_for(compression)).unwrap_or(usize::MAX);
            nodes.try_reserve_exact(capacity).or(Err(Error::OutOfMemory(bytes)))?;
        }
        let counts = Counts::default();
        let curve = OnceLock::new();
        Ok(Self { compression, min: f64::MAX, max: f64::MIN, nodes, counts, curve })
    }

    /// The nodes to allocate for this many more: a size class of the allocator, or all of them.
    fn room_for(&self, more: u64) -> usize {
        let needed = (self.nodes.len() as u64).saturating_add(more).min(self.capacity());
        (charged(needed * NODE_BYTES as u64) / NODE_BYTES as u64).min(self.capacity()) as usize
    }

    #[inline]
    fn has_room_for(&self, more: u64) -> bool {
        more <= (self.nodes.capacity() - self.nodes.len()) as u64
    }

    /// The memory that this many more nodes would allocate.
    #[inline]
    pub(super) fn growth(&self, more: u64) -> u64 {
        if self.has_room_for(more) {
            return 0;
        }
        (self.room_for(more).saturating_sub(self.nodes.capacity()) * NODE_BYTES) as u64
    }

    #[inline]
    pub(super) fn reserve(&mut self, more: u64) {
        if !self.has_room_for(more) {
            self.nodes.reserve_exact(self.room_for(more).saturating_sub(self.nodes.len()));
        }
    }

    /// Fills a new digest with all that `inputs` have seen, which is at most [`WEIGHT_MAX`].
    pub(super) fn absorb(&mut self, inputs: &[&Self]) {
        let total = inputs.iter().map(|it| it.observations()).sum();
        for input in inputs {
            self.compress();
            let centroids = input.centroids();
            let centroids = compress::refined(&centroids, total, self.compression);
            self.reserve(centroids.len() as u64);
            centroids.iter().for_each(|&centroid| self.push(centroid));
        }
    }

    /// How many nodes it has room for.
    pub(super) fn capacity(&self) -> u64 {
        capacity_for(self.compression)
    }

    pub(super) fn observations(&self) -> u64 {
        self.counts.merged_weight + self.counts.unmerged_weight
    }

    /// The least and the greatest observation.
    pub(super) fn extremes(&self) -> Option<(f64, f64)> {
        (self.observations() > 0).then_some((self.min, self.max))
    }

    /// The values are finite, and there is room for their weight.
    pub(super) fn add(&mut self, values: &[f64]) {
        self.curve.take();
        self.reserve(values.len() as u64);
        values.iter().for_each(|&mean| self.push(Centroid { mean, weight: 1 }));
    }

    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        if may_defer(bytes_for(self.compression), NODE_BYTES) {
            self.nodes.shrink_to_fit();
        }
        self.curve.take();
        (self.min, self.max, self.counts) = (f64::MAX, f64::MIN, Counts::default());
    }

    /// `None` if the digest is empty. The curve is cached until the next write, if the budget has
    /// room.
    pub(super) fn curve(&self, budget: &dyn Budget) -> Option<Curve<'_>> {
        let extremes = self.extremes()?;
        Curve::new(cached(&self.curve, budget, || points_of(&self.centroids())), extremes)
    }

    /// The nodes as compressing would leave them.
    pub(super) fn centroids(&self) -> Cow<'_, [Centroid]> {
        match self.nodes.split_at(self.counts.merged_nodes as usize) {
            (merged, []) => merged.into(),
            (merged, unmerged) => {
                compress::compress(merged, unmerged, self.observations(), self.compression).into()
            }
        }
    }

    #[inline]
    fn push(&mut self, node: Centroid) {
        if self.nodes.len() as u64 >= self.capacity() - 1 {
            self.compress_now();
        }
        if node.mean < self.min {
            self.min = node.mean;
        }
        if node.mean > self.max {
            self.max = node.mean;
        }
        self.nodes.push(node);
        self.counts.unmerged_nodes += 1;
        self.counts.unmerged_weight += node.weight;
    }

    pub(super) fn compress(&mut self) {
        if self.counts.unmerged_nodes > 0 {
            self.compress_now();
        }
    }

    /// Compresses even if the buffer is empty, since stored centroids may fill every node.
    pub(super) fn compress_now(&mut self) {
        let merged_weight = self.observations();
        let (merged, unmerged) = self.nodes.split_at(self.counts.merged_nodes as usize);
        let centroids = compress::compress(merged, unmerged, merged_weight, self.compression);
        self.nodes.clear();
        self.reserve(centroids.len() as u64);
        self.nodes.extend(centroids);
        let merged_nodes = self.nodes.len() as u64;
        let compressions = self.counts.compressions.saturating_add(1);
        self.counts = Counts { merged_nodes, merged_weight, compressions, ..Counts::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::budget::Unlimited;

    /// Stored data may fill every node, with any weights. One node more would not load again.
    #[test]
    fn adds_to_a_full_digest_stay_within_its_capacity() {
        let mut random = fastrand::Rng::with_seed(27);
        for round in 0..2000 {
            let mut digest = Plain::new(1 + round % 8, &Unlimited).unwrap();
            let len = digest.capacity();
            let steepness = random.u64(..10);
            let node = |at: u64| Centroid {
                mean: at as f64,
                weight: 1 << (steepness * at.min(len - 1 - at)).min(56),
            };
            digest.nodes.extend((0..len).map(node));
            let merged_weight = digest.nodes.iter().map(|it| it.weight).sum();
            digest.counts = Counts { merged_nodes: len, merged_weight, ..Counts::default() };
            for added in 1..=2 * len {
                digest.add(&[(3.0 * random.f64() - 1.0) * len as f64]);
                assert!(digest.nodes.len() as u64 <= len, "round {round}, add {added}");
                assert_eq!(digest.observations(), merged_weight + added);
            }
        }
    }
}
