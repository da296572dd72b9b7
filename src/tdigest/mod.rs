//! The merging t-digest (Dunning and Ertl, 2019), in RedisBloom's format.
//!
//! Reads are not replicated, so they must not fold the digest. They fold a copy, and keep it until
//! the next write.

mod curve;
mod fold;
mod format;

use std::sync::OnceLock;

use crate::buffer::Budget;
use crate::error::{Error, Result, require};
pub(crate) use curve::Curve;
use fold::Node;

pub(crate) const DEFAULT_COMPRESSION: u64 = 100;
const WEIGHT_MAX: u64 = i64::MAX as u64;
const OVERHEAD_BYTES: u64 = 136;

#[derive(Clone)]
pub(crate) struct TDigest {
    compression: u64,
    min: f64,
    max: f64,
    /// The centroids of the last fold and what has come since, in no order that matters.
    nodes: Vec<Node>,
    counts: Counts,
    curve: OnceLock<Option<Curve>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) merged_nodes: u64,
    pub(crate) unmerged_nodes: u64,
    pub(crate) merged_weight: u64,
    pub(crate) unmerged_weight: u64,
    pub(crate) folds: u64,
}

fn capacity_for(compression: u64) -> u64 {
    compression.saturating_mul(6).saturating_add(10)
}

fn bytes_for(compression: u64) -> u64 {
    capacity_for(compression).saturating_mul(size_of::<Node>() as u64)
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
        for input in inputs {
            merged.check_room(input.observations())?;
            merged.fold();
            input.centroids().for_each(|centroid| merged.push(centroid));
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

    pub(crate) fn counts(&self) -> Counts {
        self.counts
    }

    pub(crate) fn observations(&self) -> u64 {
        self.counts.merged_weight + self.counts.unmerged_weight
    }

    /// The least and the greatest observation.
    pub(crate) fn extremes(&self) -> Option<(f64, f64)> {
        (self.observations() > 0).then_some((self.min, self.max))
    }

    /// Adds all values or none.
    pub(crate) fn add(&mut self, values: &[f64]) -> Result<()> {
        require(values.iter().all(|value| value.is_finite()), "a value must be finite")?;
        self.check_room(values.len() as u64)?;
        self.curve.take();
        values.iter().for_each(|&mean| self.push(Node { mean, weight: 1 }));
        Ok(())
    }

    pub(crate) fn reset(&mut self) {
        self.nodes.clear();
        self.curve.take();
        (self.min, self.max, self.counts) = (f64::MAX, f64::MIN, Counts::default());
    }

    /// `None` if the digest is empty.
    pub(crate) fn curve(&self) -> Option<&Curve> {
        let build = || {
            let mut nodes = self.nodes.clone();
            self.curve_of(&mut nodes)
        };
        self.curve.get_or_init(build).as_ref()
    }

    /// The same, but quicker after a few additions: it leaves the nodes sorted for the next time.
    pub(crate) fn curve_sorting_in_place(&mut self) -> Option<&Curve> {
        if self.curve.get().is_none() {
            let mut nodes = std::mem::take(&mut self.nodes);
            self.curve = self.curve_of(&mut nodes).into();
            self.nodes = nodes;
        }
        self.curve()
    }

    fn curve_of(&self, nodes: &mut [Node]) -> Option<Curve> {
        if self.counts.unmerged_nodes == 0 {
            return Curve::new(nodes.iter().copied(), self.min, self.max);
        }
        fold::sort(nodes);
        Curve::new(
            fold::centroids(nodes, self.observations(), self.compression),
            self.min,
            self.max,
        )
    }

    /// The nodes as a fold would leave them.
    fn centroids(&self) -> impl Iterator<Item = Node> + Clone {
        self.curve().into_iter().flat_map(|curve| &curve.points).map(|point| point.node)
    }

    fn check_room(&self, weight: u64) -> Result<()> {
        if weight <= WEIGHT_MAX - self.observations() { Ok(()) } else { Err(Error::Overflow) }
    }

    #[inline]
    fn push(&mut self, node: Node) {
        if self.nodes.len() as u64 >= self.capacity() - 1 {
            self.fold_now();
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

    fn fold(&mut self) {
        if self.counts.unmerged_nodes > 0 {
            self.fold_now();
        }
    }

    fn fold_now(&mut self) {
        let merged_weight = self.observations();
        fold::sort(&mut self.nodes);
        let centroids: Vec<Node> =
            fold::centroids(&self.nodes, merged_weight, self.compression).collect();
        self.nodes.clear();
        self.nodes.extend(centroids);
        let (merged_nodes, folds) = (self.nodes.len() as u64, self.counts.folds.saturating_add(1));
        self.counts = Counts { merged_nodes, merged_weight, folds, ..Counts::default() };
    }
}
