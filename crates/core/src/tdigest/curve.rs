//! Estimates, read off a curve of value against position.
//!
//! The centroids lie side by side, each as wide as its weight. The curve is level across one that
//! is a single observation or has a neighbour of the same mean. It passes through the mean at the
//! middle of any other, and is straight in between.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::centroid::Centroid;
use super::compress::{real, within};
use crate::base::budget::Budget;
use crate::base::heap::heap_blocks;

#[derive(Clone, Copy)]
pub(super) struct Point {
    mean: f64,
    /// The weight up to and including this centroid.
    end: u64,
}

/// Never empty.
pub struct Curve<'a> {
    points: Cow<'a, [Point]>,
    min: f64,
    max: f64,
    total: u64,
}

heap_blocks!(Point {});

pub(super) type Points = Box<[Point]>;

pub(super) fn points_of(centroids: &[Centroid]) -> Points {
    let mut total = 0;
    let point = |node: &Centroid| {
        total += node.weight;
        Point { mean: node.mean, end: total }
    };
    centroids.iter().map(point).collect()
}

/// The points in the cache. New ones are kept there if the budget has room.
pub(super) fn cached<'a>(
    cache: &'a OnceLock<Points>,
    budget: &dyn Budget,
    new: impl FnOnce() -> Points,
) -> Cow<'a, [Point]> {
    if let Some(kept) = cache.get() {
        return Cow::Borrowed(kept);
    }
    let points = new();
    match budget.allow_cache(size_of_val(&*points) as u64) {
        true => Cow::Borrowed(cache.get_or_init(|| points)),
        false => Cow::Owned(points.into()),
    }
}

impl<'a> Curve<'a> {
    /// `None` if there are no points.
    pub(super) fn new(points: Cow<'a, [Point]>, (min, max): (f64, f64)) -> Option<Self> {
        Some(Self { total: points.last()?.end, points, min, max })
    }

    /// The value below which the share `q` of the observations lies.
    pub fn quantile(&self, q: f64) -> f64 {
        match q {
            0.0 => self.min,
            1.0 => self.max,
            _ => self.value_at(q * real(self.total)),
        }
    }

    pub fn cdf(&self, value: f64) -> f64 {
        self.weight_below(value) / real(self.total)
    }

    /// The weight to the left of a centroid.
    fn start(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(0, |previous| self.points[previous].end)
    }

    /// The range of positions over which the curve equals a centroid's mean.
    fn level(&self, index: usize) -> (f64, f64) {
        let Point { mean, end } = self.points[index];
        let start = self.start(index);
        let is_equal = |other: usize| self.points.get(other).is_some_and(|it| it.mean == mean);
        if end - start == 1 || is_equal(index.wrapping_sub(1)) || is_equal(index + 1) {
            return (real(start), real(end));
        }
        let middle = real(start) + real(end - start) / 2.0;
        (middle, middle)
    }

    /// At a vertical step it is the upper value.
    fn value_at(&self, position: f64) -> f64 {
        let last = self.points.len() - 1;
        let whole = position as i64 as u64;
        let index = self.points.partition_point(|it| it.end <= whole).min(last);
        let (start, end) = self.level(index);
        let (left, from, to) = if position < start && index > 0 {
            (index - 1, self.level(index - 1).1, start)
        } else if position > end && index < last {
            (index, end, self.level(index + 1).0)
        } else {
            return self.points[index].mean;
        };
        let share = (position - from) / (to - from);
        let low = self.points[left].mean;
        let high = self.points[left + 1].mean;
        within(low * (1.0 - share) + high * share, low, high)
    }

    fn weight_below(&self, value: f64) -> f64 {
        if value < self.min || value > self.max {
            return if value < self.min { 0.0 } else { real(self.total) };
        }
        let lower = self.points.partition_point(|point| point.mean < value);
        let equal = self.points[lower..].partition_point(|point| point.mean == value);
        let Some(right) = self.points.get(lower) else { return real(self.total) };
        if equal > 0 {
            return (self.start(lower) + self.points[lower + equal - 1].end) as f64 / 2.0;
        }
        let Some(left) = self.points[..lower].last() else { return 0.0 };
        // Halved where the differences would overflow.
        let scale = if (right.mean - left.mean).is_finite() { 1.0 } else { 0.5 };
        let [low, value, high] = [left.mean, value, right.mean].map(|it| it * scale);
        let from = self.level(lower - 1).1;
        let to = self.level(lower).0;
        from + (to - from) * ((value - low) / (high - low))
    }

    /// -1 under the minimum, and the number of observations over the maximum.
    pub fn rank(&self, value: f64) -> i64 {
        if value < self.min { -1 } else { self.whole((self.weight_below(value) - 0.5).ceil()) }
    }

    pub fn reverse_rank(&self, value: f64) -> i64 {
        let total = self.total as i64;
        if value > self.max {
            -1
        } else {
            total - self.whole((self.weight_below(value) + 0.5).floor())
        }
    }

    pub fn value_of_rank(&self, rank: u64) -> f64 {
        match rank {
            0 => self.min,
            _ if rank >= self.total => f64::INFINITY,
            _ => self.value_at(rank as f64),
        }
    }

    pub fn value_of_reverse_rank(&self, rank: u64) -> f64 {
        match rank {
            0 => self.max,
            _ if rank >= self.total => f64::NEG_INFINITY,
            _ => self.value_at((self.total - rank - 1) as f64),
        }
    }

    /// The mean of the weight between two shares, of which `low` is the lower.
    pub fn trimmed_mean(&self, low: f64, high: f64) -> f64 {
        let start = ((low * real(self.total)) as u64).min(self.total - 1);
        let end = ((high * real(self.total)).ceil() as u64).clamp(start + 1, self.total);
        let weighted = |scale: f64| {
            let inside = |index: usize| {
                self.points[index].end.min(end).saturating_sub(self.start(index).max(start))
            };
            let terms = self.points.iter().enumerate();
            terms.map(|(index, point)| point.mean * (inside(index) as f64 / scale)).sum::<f64>()
        };
        let weight = (end - start) as f64;
        Some(weighted(1.0) / weight)
            .filter(|mean| mean.is_finite())
            .unwrap_or_else(|| weighted(weight))
    }

    fn whole(&self, position: f64) -> i64 {
        (position as u64).min(self.total) as i64
    }
}
