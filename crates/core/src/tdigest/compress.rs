//! Compression: one pass from the left, in which a centroid absorbs its neighbours while it is
//! light enough for its position.
//!
//! Real data has ties and gaps, and a centroid that straddles one is wrong by its whole weight. So
//! two rules are added to Dunning's size rule, which keeps the tails fine. Here `c` is the
//! compression.
//!
//! First, no centroid grows past `1 / 2c` of the weight.
//!
//! Second, the `c` heaviest *runs* of equal values are kept apart from their neighbours. Each run
//! is stored as two centroids of the same mean, which tells the curve to be level there.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::f64::consts::PI;
use std::ops::Range;

use crate::base::math::ln;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Centroid {
    /// Finite.
    pub(super) mean: f64,
    /// At least 1.
    pub(super) weight: u64,
}

/// The nodes that a digest has room for: RedisBloom's rule, and part of the format.
pub(super) fn capacity_for(compression: u64) -> u64 {
    compression.saturating_mul(6).saturating_add(10)
}

/// A total order, so the result does not depend on the sorting algorithm.
pub(super) fn sort(nodes: &mut [Centroid]) {
    nodes.sort_unstable_by(|a, b| a.mean.total_cmp(&b.mean).then(a.weight.cmp(&b.weight)));
}

/// Maps the bits of a double to an integer of the same order, and back.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn sorted(nodes: &[Centroid]) -> Vec<Centroid> {
    if nodes.iter().any(|node| node.weight > 1) {
        let mut nodes = nodes.to_vec();
        sort(&mut nodes);
        return nodes;
    }
    // Plain observations can be sorted as integers, which is faster.
    let mut keys: Vec<i64> =
        nodes.iter().map(|it| flip_negative(it.mean.to_bits() as i64)).collect();
    keys.sort_unstable();
    let node = |key| Centroid { mean: f64::from_bits(flip_negative(key) as u64), weight: 1 };
    keys.into_iter().map(node).collect()
}

fn interleaved(a: &[Centroid], b: &[Centroid]) -> Vec<Centroid> {
    let mut nodes = Vec::with_capacity(a.len() + b.len());
    let mut in_a = 0;
    let mut in_b = 0;
    while let (Some(from_a), Some(from_b)) = (a.get(in_a), b.get(in_b)) {
        let takes_a = from_a.mean <= from_b.mean;
        nodes.push(*std::hint::select_unpredictable(takes_a, from_a, from_b));
        (in_a, in_b) = (in_a + usize::from(takes_a), in_b + usize::from(!takes_a));
    }
    nodes.extend_from_slice(&a[in_a..]);
    nodes.extend_from_slice(&b[in_b..]);
    nodes
}

/// Splits each centroid that is far too heavy for a digest of weight `total`. The pieces are spread
/// over the centroid's range, and together keep its mean.
///
/// RedisBloom's centroids are that heavy, as are those of a lower compression. If they were left
/// whole, later values from within their range would pile up beside them.
pub(super) fn refined(centroids: &[Centroid], total: u64, compression: u64) -> Cow<'_, [Centroid]> {
    let piece_max = (total / (2 * compression)).max(1);
    // How far to either side of its mean a centroid is to be spread, if at all.
    let spread = |index: usize| {
        let Centroid { mean, weight } =
            Some(centroids[index]).filter(|it| it.weight / 2 > piece_max)?;
        let reach = |other: &Centroid| {
            (mean - other.mean).abs() * (real(weight) / real(weight + other.weight))
        };
        let spread =
            reach(centroids.get(index.checked_sub(1)?)?).min(reach(centroids.get(index + 1)?));
        spread.is_normal().then_some(spread)
    };
    if (0..centroids.len()).all(|index| spread(index).is_none()) {
        return centroids.into();
    }
    let mut refined = Vec::new();
    for (index, &centroid) in centroids.iter().enumerate() {
        let Some(spread) = spread(index) else {
            refined.push(centroid);
            continue;
        };
        let mut done = 0;
        while done < centroid.weight {
            let weight = piece_max.min(centroid.weight - done);
            let offset = (2.0 * real(done) + real(weight)) / real(centroid.weight) - 1.0;
            let mean = centroid.mean + spread * offset;
            refined.push(Centroid {
                mean: mean.max(centroids[index - 1].mean).min(centroids[index + 1].mean),
                weight,
            });
            done += weight;
        }
    }
    // Rounding may have swapped the pieces of two neighbours.
    refined.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    refined.into()
}

/// The centroids of `merged`, which is sorted, and `unmerged`. Their weights add up to `total`.
pub(super) fn compress(
    merged: &[Centroid],
    unmerged: &[Centroid],
    total: u64,
    compression: u64,
) -> Vec<Centroid> {
    let nodes = interleaved(&refined(merged, total, compression), &sorted(unmerged));
    // A third of the capacity must stay free. If it would not, the two extra rules are relaxed
    // first, and then the size rule. The size rule alone lets very uneven weights fill a small
    // digest.
    let centroids_max = capacity_for(compression) / 3 * 2;
    let mut resolution = compression;
    let mut leeway = 1.0;
    loop {
        let centroids = Pass::new(total, compression, resolution, leeway).over(&nodes);
        if centroids.len() as u64 <= centroids_max {
            return centroids;
        }
        match resolution {
            0 => leeway *= 2.0,
            _ => resolution -= resolution.div_ceil(8),
        }
    }
}

/// Weights never pass `i64::MAX`, and a signed conversion is a single instruction.
fn real(weight: u64) -> f64 {
    weight as i64 as f64
}

struct Pass {
    total: u64,
    /// Dunning's rule `w * compression / (2 pi N ln N) <= q (1 - q)`, multiplied through by `N^2`,
    /// is `w * cost <= before * after`.
    cost: f64,
    weight_max: u64,
    runs_max: usize,
    /// This many equal nodes count as a run whatever their weight, which catches a common value
    /// that starts late.
    run_nodes_min: usize,
    centroids: Vec<Centroid>,
    /// The weight of those centroids.
    before: u64,
}

impl Pass {
    /// `resolution` is the `c` of the two extra rules. The size rule allows `leeway` times its weight.
    fn new(total: u64, compression: u64, resolution: u64, leeway: f64) -> Self {
        Self {
            total,
            cost: compression as f64 * real(total) / (2.0 * PI * ln(real(total))) / leeway,
            weight_max: total / (2 * resolution).max(1),
            runs_max: resolution as usize,
            run_nodes_min: capacity_for(compression).div_ceil(2 * compression) as usize,
            centroids: Vec::new(),
            before: 0,
        }
    }

    fn over(mut self, nodes: &[Centroid]) -> Vec<Centroid> {
        self.centroids.reserve_exact(nodes.len());
        let mut done = 0;
        for (run, weight) in self.runs(nodes) {
            self.absorb(&nodes[done..run.start]);
            let mean = nodes[run.end - 1].mean;
            self.centroids
                .extend([Centroid { mean, weight: 1 }, Centroid { mean, weight: weight - 1 }]);
            (done, self.before) = (run.end, self.before + weight);
        }
        self.absorb(&nodes[done..]);
        self.centroids
    }

    /// The index and weight of each run, from the left.
    fn runs(&self, nodes: &[Centroid]) -> Vec<(Range<usize>, u64)> {
        let mut runs = Vec::new();
        let mut end = 0;
        for equal in nodes.chunk_by(|a, b| a.mean == b.mean) {
            end += equal.len();
            if equal.len() > 1 {
                let weight = equal.iter().map(|node| node.weight).sum();
                if weight >= self.weight_max || equal.len() >= self.run_nodes_min {
                    runs.push((end - equal.len()..end, weight));
                }
            }
        }
        if runs.len() > self.runs_max {
            runs.select_nth_unstable_by_key(self.runs_max, |(run, weight)| {
                (Reverse(*weight), run.start)
            });
            runs.truncate(self.runs_max);
            runs.sort_unstable_by_key(|(run, _)| run.start);
        }
        runs
    }

    /// Makes centroids of the nodes between two runs.
    fn absorb(&mut self, mut nodes: &[Centroid]) {
        let total = self.total;
        let room = |position: u64| real(position) * real(total - position);
        while let Some((first, others)) = nodes.split_first() {
            let mut weight = first.weight;
            let mut offsets = 0.0;
            let mut len = 1;
            let room_at_start = room(self.before);
            for next in others {
                let joint = weight + next.weight;
                let needed = real(joint) * self.cost;
                if joint > self.weight_max
                    || needed > room_at_start
                    || needed > room(self.before + joint)
                {
                    break;
                }
                offsets += (next.mean - first.mean) * real(next.weight);
                (weight, len) = (joint, len + 1);
            }
            let group;
            (group, nodes) = nodes.split_at(len);
            let mut mean = first.mean + offsets / real(weight);
            if !mean.is_finite() {
                mean =
                    group.iter().map(|node| node.mean * (real(node.weight) / real(weight))).sum();
            }
            self.centroids
                .push(Centroid { mean: mean.max(first.mean).min(group[len - 1].mean), weight });
            self.before += weight;
        }
    }
}
