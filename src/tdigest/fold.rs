//! Folding: one pass from the left, in which a centroid absorbs its neighbours while it is light
//! enough for its place. Those near the ends stay small, and the outermost absorb nothing.

use std::f64::consts::PI;

use crate::math::ln;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Node {
    /// Finite.
    pub(super) mean: f64,
    /// At least 1.
    pub(super) weight: u64,
}

/// A total order, so the result does not depend on how often or in what state nodes were sorted.
pub(super) fn sort(nodes: &mut [Node]) {
    nodes.sort_by(|a, b| a.mean.total_cmp(&b.mean).then(a.weight.cmp(&b.weight)));
}

/// The centroids of sorted nodes whose weights add up to `total`.
pub(super) fn centroids(
    mut nodes: &[Node],
    total: u64,
    compression: u64,
) -> impl Iterator<Item = Node> {
    // The rule `w * compression / (2 pi N ln N) <= q (1 - q)`, multiplied through by `N^2`.
    let real = |weight: u64| weight as i64 as f64;
    let cost = compression as f64 * real(total) / (2.0 * PI * ln(real(total)));
    let room = move |position: u64| real(position) * real(total - position);
    let mut before = 0;
    std::iter::from_fn(move || {
        let (first, others) = nodes.split_first()?;
        let (mut weight, mut offsets, mut len) = (first.weight, 0.0, 1);
        let room_at_start = room(before);
        for next in others {
            let joint = weight + next.weight;
            let needed = real(joint) * cost;
            if needed > room_at_start || needed > room(before + joint) {
                break;
            }
            offsets += (next.mean - first.mean) * real(next.weight);
            (weight, len) = (joint, len + 1);
        }
        let (group, rest) = nodes.split_at(len);
        (nodes, before) = (rest, before + weight);
        let mut mean = first.mean + offsets / real(weight);
        if !mean.is_finite() {
            mean = group.iter().map(|node| node.mean * (real(node.weight) / real(weight))).sum();
        }
        Some(Node { mean: mean.max(first.mean).min(group[len - 1].mean), weight })
    })
}
