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

use super::centroid::{Centroid, interleaved};
use crate::base::math::ln;

/// The nodes that a digest has room for: RedisBloom's rule, and part of the format.
pub(super) fn capacity_for(compression: u64) -> u64 {
    compression.saturating_mul(6).saturating_add(10)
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
                mean: within(mean, centroids[index - 1].mean, centroids[index + 1].mean),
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
    let nodes = interleaved(&refined(merged, total, compression), unmerged);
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
pub(super) fn real(weight: u64) -> f64 {
    weight as i64 as f64
}

/// Unlike `f64::max` and `min`, it picks the same one of 0 and -0 on every CPU. NaN becomes `low`.
#[inline(always)]
pub(super) fn within(value: f64, low: f64, high: f64) -> f64 {
    let value = if value >= low { value } else { low };
    if value > high { high } else { value }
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

    /// Each run's range of nodes and its weight, from the left.
    fn runs(&self, nodes: &[Centroid]) -> Vec<(Range<usize>, u64)> {
        let mut runs = Vec::new();
        let mut end = 0;
        while let Some(skipped) = nodes[end..].windows(2).position(|it| it[0].mean == it[1].mean) {
            let start = end + skipped;
            let equal = nodes[start..].iter().take_while(|node| node.mean == nodes[start].mean);
            let (len, weight) = equal.fold((0, 0), |(len, sum), node| (len + 1, sum + node.weight));
            end = start + len;
            if weight >= self.weight_max || len >= self.run_nodes_min {
                runs.push((start..end, weight));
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
        let Self { total, cost, weight_max, mut before, .. } = *self;
        let room = |position: u64| real(position) * real(total - position);
        let next_centroid = || {
            let (first, others) = nodes.split_first()?;
            let mut weight = first.weight;
            let mut offsets = 0.0;
            let mut len = 1;
            for next in others {
                let joint = weight + next.weight;
                let needed = real(joint) * cost;
                if joint > weight_max || needed > room(before) || needed > room(before + joint) {
                    break;
                }
                offsets += (next.mean - first.mean) * real(next.weight);
                (weight, len) = (joint, len + 1);
            }
            let group;
            (group, nodes) = nodes.split_at(len);
            before += weight;
            if len == 1 {
                // The sum turns -0 into 0, as it does below.
                return Some(Centroid { mean: first.mean + 0.0, weight });
            }
            let mut mean = first.mean + offsets / real(weight);
            if !mean.is_finite() {
                mean =
                    group.iter().map(|node| node.mean * (real(node.weight) / real(weight))).sum();
            }
            Some(Centroid { mean: within(mean, first.mean, group[len - 1].mean), weight })
        };
        self.centroids.extend(std::iter::from_fn(next_centroid));
        self.before = before;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replicas on different CPUs must store the same bits.
    #[test]
    fn the_mean_of_negative_zeros_is_zero() {
        let zero = Centroid { mean: -0.0, weight: 1 };
        let heavy = |mean| Centroid { mean, weight: 100_000 };
        for zeros in [&[zero][..], &[zero, zero]] {
            let total = 200_000 + zeros.len() as u64;
            let centroids = compress(&[heavy(-1.0), heavy(1.0)], zeros, total, 100);
            assert_eq!(centroids[1].mean.to_bits(), 0);
        }
    }
}
