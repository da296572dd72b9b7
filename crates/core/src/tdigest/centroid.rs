//! A digest's nodes, and how its buffered ones are put in order among its centroids.

use std::hint::select_unpredictable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Centroid {
    /// Finite.
    pub(super) mean: f64,
    /// At least 1.
    pub(super) weight: u64,
}

const BLANK: Centroid = Centroid { mean: 0.0, weight: 0 };

/// From this many plain observations on, it pays to sort them as integers.
const AS_INTEGERS_FROM: usize = 16;

/// How many binary searches run side by side, since each step of one has to wait for the step before.
const SEARCHES: usize = 8;

/// A total order, so the result does not depend on the sorting algorithm.
pub(super) fn sort(nodes: &mut [Centroid]) {
    if nodes.len() < AS_INTEGERS_FROM || nodes.iter().any(|node| node.weight > 1) {
        return nodes.sort_unstable_by_key(key);
    }
    let mut keys: Vec<i64> =
        nodes.iter().map(|it| flip_negative(it.mean.to_bits() as i64)).collect();
    keys.sort_unstable();
    for (node, key) in nodes.iter_mut().zip(keys) {
        node.mean = f64::from_bits(flip_negative(key) as u64);
    }
}

/// Orders as `total_cmp` of the means does, and then by weight.
#[inline(always)]
fn key(node: &Centroid) -> i128 {
    i128::from(flip_negative(node.mean.to_bits() as i64)) << 64 | i128::from(node.weight)
}

/// Maps the bits of a double to an integer of the same order, and back.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// All nodes in order. Of equal means, those of `merged`, which is sorted, come first.
///
/// It is a counting sort into the gaps between the centroids. Few gaps get more than one node.
pub(super) fn interleaved(merged: &[Centroid], unmerged: &[Centroid]) -> Vec<Centroid> {
    let gaps = gaps_of(unmerged, merged);
    // First each gap's length, and then the position of its next node.
    let mut slots = vec![0; merged.len() + 1];
    gaps.iter().for_each(|&gap| slots[gap] += 1);
    let mut nodes = vec![BLANK; merged.len() + unmerged.len() + 1];
    let mut unsorted = vec![0..0; unmerged.len() / 2 + 1];
    let mut unsorted_len = 0;
    let mut start = 0;
    for (slot, &after) in slots.iter_mut().zip(merged.iter().chain([&BLANK])) {
        let end = start + std::mem::replace(slot, start);
        // Always written, since a branch could not be predicted.
        unsorted[unsorted_len] = start..end;
        unsorted_len += usize::from(end > start + 1);
        nodes[end] = after;
        start = end + 1;
    }
    nodes.pop();
    for (&gap, &node) in gaps.iter().zip(unmerged) {
        nodes[slots[gap]] = node;
        slots[gap] += 1;
    }
    for gap in unsorted.drain(..unsorted_len) {
        match &mut nodes[gap] {
            [a, b] => (*a, *b) = select_unpredictable(key(a) <= key(b), (*a, *b), (*b, *a)),
            more => sort(more),
        }
    }
    nodes
}

/// For each node, how many of the sorted centroids have no greater mean.
fn gaps_of(nodes: &[Centroid], centroids: &[Centroid]) -> Vec<usize> {
    let mut gaps = Vec::with_capacity(nodes.len().next_multiple_of(SEARCHES));
    for nodes in nodes.chunks(SEARCHES) {
        let means: [f64; SEARCHES] = std::array::from_fn(|at| nodes[at.min(nodes.len() - 1)].mean);
        let mut firsts = [0; SEARCHES];
        let mut left = centroids.len() + 1;
        while let half @ 1.. = left / 2 {
            let middles = &centroids[half - 1..];
            for (first, mean) in firsts.iter_mut().zip(means) {
                *first = select_unpredictable(middles[*first].mean <= mean, *first + half, *first);
            }
            left -= half;
        }
        gaps.extend(firsts);
    }
    gaps.truncate(nodes.len());
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_two_plain_sorts_give() {
        let mut random = fastrand::Rng::with_seed(62);
        for round in 0..5000 {
            let spread = 1 << random.u8(..10);
            let mut nodes = |len_max: usize, weight_max: u64| -> Vec<Centroid> {
                let len = random.usize(..len_max);
                let node = |_| {
                    let sign = if random.bool() { 1.0 } else { -1.0 };
                    Centroid {
                        mean: sign * f64::from(random.u32(..spread)),
                        weight: random.u64(1..=weight_max),
                    }
                };
                (0..len).map(node).collect()
            };
            let mut merged = nodes(1 + round % 40, 9);
            let unmerged = nodes(100, 1 + round as u64 % 2);
            merged.sort_by(|a, b| a.mean.partial_cmp(&b.mean).unwrap());
            let mut expected = unmerged.clone();
            expected.sort_by(|a, b| a.mean.total_cmp(&b.mean).then(a.weight.cmp(&b.weight)));
            expected.splice(..0, merged.iter().copied());
            expected.sort_by(|a, b| a.mean.partial_cmp(&b.mean).unwrap());
            let bits = |nodes: &[Centroid]| -> Vec<_> {
                nodes.iter().map(|it| (it.mean.to_bits(), it.weight)).collect()
            };
            assert_eq!(bits(&interleaved(&merged, &unmerged)), bits(&expected), "round {round}");
        }
    }
}
