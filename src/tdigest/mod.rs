//! The merging t-digest, in RedisBloom's format (Dunning and Ertl, "Computing Extremely Accurate
//! Quantiles Using t-Digests", 2019).
//!
//! Observations are summarised as centroids, each a mean and a weight, and lighter towards the
//! tails. New values are buffered, and compressed into the centroids when the buffer is full.
//!
//! ```text
//! nodes: sorted centroids | buffered values (together at most 6 * compression + 10)
//! node:  f64 mean | u64 weight
//! ```
//!
//! Reads are not replicated, so they must not compress the digest. They compress a copy, which is
//! cached until the next write.

mod compress;
mod curve;
#[cfg(feature = "module")]
mod redisbloom;

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::base::budget::Budget;
use crate::base::error::{Error, Result, require};
use crate::base::heap::heap_blocks;
use compress::Centroid;
pub(crate) use curve::Curve;

#[cfg(feature = "module")]
pub(crate) const DEFAULT_COMPRESSION: u64 = 100;
const WEIGHT_MAX: u64 = i64::MAX as u64;
const OVERHEAD_BYTES: u64 = 136;

pub(crate) struct TDigest {
    compression: u64,
    min: f64,
    max: f64,
    /// The centroids of the last compression, sorted, and then what has come since.
    nodes: Vec<Centroid>,
    counts: Counts,
    curve: OnceLock<Curve>,
}

heap_blocks!(Centroid {});
heap_blocks!(TDigest { nodes, curve });

/// By hand, so that a copy has the room for its buffer that it was charged for.
impl Clone for TDigest {
    fn clone(&self) -> Self {
        let mut nodes = Vec::with_capacity(self.nodes.capacity());
        nodes.extend_from_slice(&self.nodes);
        Self { nodes, curve: OnceLock::new(), ..*self }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) merged_nodes: u64,
    pub(crate) unmerged_nodes: u64,
    pub(crate) merged_weight: u64,
    pub(crate) unmerged_weight: u64,
    pub(crate) compressions: u64,
}

/// RedisBloom's rule, and part of the format.
fn capacity_for(compression: u64) -> u64 {
    compression.saturating_mul(6).saturating_add(10)
}

fn bytes_for(compression: u64) -> u64 {
    capacity_for(compression).saturating_mul(size_of::<Centroid>() as u64)
}

impl TDigest {
    pub(crate) fn new(compression: u64, budget: &dyn Budget) -> Result<Self> {
        require(compression > 0, "the compression must be at least 1")?;
        budget.allow(OVERHEAD_BYTES, bytes_for(compression))?;
        let mut nodes = Vec::new();
        let capacity = usize::try_from(capacity_for(compression)).unwrap_or(usize::MAX);
        nodes
            .try_reserve_exact(capacity)
            .map_err(|_| Error::OutOfMemory(bytes_for(compression)))?;
        let (counts, curve) = (Counts::default(), OnceLock::new());
        Ok(Self { compression, min: f64::MAX, max: f64::MIN, nodes, counts, curve })
    }

    /// A new digest of all that `inputs` have seen.
    pub(crate) fn merged(inputs: &[&Self], compression: u64, budget: &dyn Budget) -> Result<Self> {
        let mut merged = Self::new(compression, budget)?;
        let total = inputs.iter().fold(0, |sum, it| it.observations().saturating_add(sum));
        for input in inputs {
            merged.check_room(input.observations())?;
            merged.compress();
            for &centroid in compress::refined(&input.centroids(), total, compression).iter() {
                merged.push(centroid);
            }
        }
        Ok(merged)
    }

    pub(crate) fn compression(&self) -> u64 {
        self.compression
    }

    /// How many nodes it has room for.
    pub(crate) fn capacity(&self) -> u64 {
        capacity_for(self.compression)
    }

    #[cfg(feature = "module")]
    pub(crate) fn counts(&self) -> Counts {
        self.counts
    }

    pub(crate) fn observations(&self) -> u64 {
        self.counts.merged_weight + self.counts.unmerged_weight
    }

    /// The least and the greatest observation.
    #[cfg(feature = "module")]
    pub(crate) fn extremes(&self) -> Option<(f64, f64)> {
        (self.observations() > 0).then_some((self.min, self.max))
    }

    /// Adds all values or none.
    pub(crate) fn add(&mut self, values: &[f64]) -> Result<()> {
        require(values.iter().all(|value| value.is_finite()), "a value must be finite")?;
        self.check_room(values.len() as u64)?;
        self.curve.take();
        values.iter().for_each(|&mean| self.push(Centroid { mean, weight: 1 }));
        Ok(())
    }

    #[cfg(feature = "module")]
    pub(crate) fn reset(&mut self) {
        self.nodes.clear();
        self.curve.take();
        (self.min, self.max, self.counts) = (f64::MAX, f64::MIN, Counts::default());
    }

    /// `None` if the digest is empty. It is kept until the next write, if the budget has room.
    pub(crate) fn curve(&self, budget: &dyn Budget) -> Option<Cow<'_, Curve>> {
        if let Some(kept) = self.curve.get() {
            return Some(Cow::Borrowed(kept));
        }
        let curve = Curve::new(&self.centroids(), self.min, self.max)?;
        Some(match budget.allow_cache(curve.bytes()) {
            true => Cow::Borrowed(self.curve.get_or_init(|| curve)),
            false => Cow::Owned(curve),
        })
    }

    /// The nodes as compressing would leave them.
    fn centroids(&self) -> Cow<'_, [Centroid]> {
        match self.nodes.split_at(self.counts.merged_nodes as usize) {
            (merged, []) => merged.into(),
            (merged, unmerged) => {
                compress::compress(merged, unmerged, self.observations(), self.compression).into()
            }
        }
    }

    fn check_room(&self, weight: u64) -> Result<()> {
        if weight <= WEIGHT_MAX - self.observations() { Ok(()) } else { Err(Error::Overflow) }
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

    pub(crate) fn compress(&mut self) {
        if self.counts.unmerged_nodes > 0 {
            self.compress_now();
        }
    }

    fn compress_now(&mut self) {
        let merged_weight = self.observations();
        let centroids = self.centroids().into_owned();
        self.nodes.clear();
        self.nodes.extend(centroids);
        let (merged_nodes, compressions) =
            (self.nodes.len() as u64, self.counts.compressions.saturating_add(1));
        self.counts = Counts { merged_nodes, merged_weight, compressions, ..Counts::default() };
    }
}
