//! Estimates, read off a curve of value against position.
//!
//! The centroids lie side by side, each as wide as its weight. The curve is level across one of
//! weight 1, passes through the mean at the middle of a heavier one, and is straight in between.

use super::fold::Node;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) node: Node,
    /// The weight to its left.
    before: u64,
    /// From where to where the curve is at this centroid's mean.
    level: (f64, f64),
}

impl Point {
    fn after(&self) -> u64 {
        self.before + self.node.weight
    }
}

/// Never empty.
#[derive(Clone)]
pub(crate) struct Curve {
    pub(super) points: Vec<Point>,
    min: f64,
    max: f64,
    total: u64,
}

impl Curve {
    pub(super) fn new(centroids: impl Iterator<Item = Node>, min: f64, max: f64) -> Option<Self> {
        let (mut points, mut total) = (Vec::with_capacity(64), 0);
        for node in centroids {
            let (start, weight) = (total as i64 as f64, node.weight as i64 as f64);
            let level = if node.weight == 1 {
                (start, start + 1.0)
            } else {
                (start + weight / 2.0, start + weight / 2.0)
            };
            points.push(Point { node, before: total, level });
            total += node.weight;
        }
        (total > 0).then_some(Self { points, min, max, total })
    }

    /// The value below which the share `q` of the observations lies.
    pub(crate) fn quantile(&self, q: f64) -> f64 {
        match q {
            0.0 => self.min,
            1.0 => self.max,
            _ => self.value_at(q * self.total as f64),
        }
    }

    pub(crate) fn cdf(&self, value: f64) -> f64 {
        self.weight_below(value) / self.total as f64
    }

    /// -1 under the minimum, and the number of observations over the maximum.
    pub(crate) fn rank(&self, value: f64) -> i64 {
        if value < self.min { -1 } else { self.whole((self.weight_below(value) - 0.5).ceil()) }
    }

    pub(crate) fn reverse_rank(&self, value: f64) -> i64 {
        let total = self.total as i64;
        if value > self.max {
            -1
        } else {
            total - self.whole((self.weight_below(value) + 0.5).floor())
        }
    }

    pub(crate) fn value_of_rank(&self, rank: u64) -> f64 {
        match rank {
            0 => self.min,
            _ if rank >= self.total => f64::INFINITY,
            _ => self.value_at(rank as f64),
        }
    }

    pub(crate) fn value_of_reverse_rank(&self, rank: u64) -> f64 {
        match rank {
            0 => self.max,
            _ if rank >= self.total => f64::NEG_INFINITY,
            _ => self.value_at((self.total - rank - 1) as f64),
        }
    }

    /// The mean of the weight between two shares, of which `low` is the lower.
    pub(crate) fn trimmed_mean(&self, low: f64, high: f64) -> f64 {
        let start = ((low * self.total as f64) as u64).min(self.total - 1);
        let end = ((high * self.total as f64).ceil() as u64).clamp(start + 1, self.total);
        let weighted = |scale: f64| {
            let inside =
                |point: &Point| point.after().min(end).saturating_sub(point.before.max(start));
            self.points
                .iter()
                .map(|point| point.node.mean * (inside(point) as f64 / scale))
                .sum::<f64>()
        };
        let weight = (end - start) as f64;
        Some(weighted(1.0) / weight)
            .filter(|mean| mean.is_finite())
            .unwrap_or_else(|| weighted(weight))
    }

    fn whole(&self, position: f64) -> i64 {
        (position as u64).min(self.total) as i64
    }

    /// At a vertical step it is the upper value.
    fn value_at(&self, position: f64) -> f64 {
        let passed = self.points.partition_point(|point| point.level.0 <= position);
        let left = &self.points[passed.saturating_sub(1)];
        let from = left.level.1;
        match self.points.get(passed) {
            Some(right) if passed > 0 && position > from => {
                let share = (position - from) / (right.level.0 - from);
                let (low, high) = (left.node.mean, right.node.mean);
                (low * (1.0 - share) + high * share).max(low).min(high)
            }
            _ => left.node.mean,
        }
    }

    fn weight_below(&self, value: f64) -> f64 {
        if value < self.min || value > self.max {
            return if value < self.min { 0.0 } else { self.total as f64 };
        }
        let lower = self.points.partition_point(|point| point.node.mean < value);
        let equal = self.points[lower..].partition_point(|point| point.node.mean == value);
        let Some(right) = self.points.get(lower) else { return self.total as f64 };
        if equal > 0 {
            return (right.before + self.points[lower + equal - 1].after()) as f64 / 2.0;
        }
        let Some(left) = self.points[..lower].last() else { return 0.0 };
        // Halved where the differences would overflow.
        let scale = if (right.node.mean - left.node.mean).is_finite() { 1.0 } else { 0.5 };
        let [low, value, high] = [left.node.mean, value, right.node.mean].map(|it| it * scale);
        let (from, to) = (left.level.1, right.level.0);
        from + (to - from) * ((value - low) / (high - low))
    }
}
