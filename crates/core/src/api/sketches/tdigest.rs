use super::Timed;
use crate::api::family::Family;
use crate::base::budget::Unlimited;
use crate::base::error::Result;
use crate::base::pace::Now;
use crate::base::window::Window;
use crate::tdigest::{self, Curve, Destination};

sketch! {
    /// Quantiles of a stream of numbers in a fixed size, most accurate near the ends. Every estimate is
    /// `None` while it is empty.
    ///
    /// ```
    /// let mut latency = rustbloom::TDigest::new(100)?;
    /// for ms in 1..=1000 {
    ///     latency.add(f64::from(ms))?;
    /// }
    /// assert!(latency.quantile(0.99).is_some_and(|p99| (p99 - 990.0).abs() < 2.0));
    /// # Ok::<(), rustbloom::Error>(())
    /// ```
    TDigest(tdigest::TDigest), Family::TDigest
}

impl TDigest {
    /// A higher `compression` is more accurate, and takes about 100 bytes a unit. 100 is usual.
    pub fn new(compression: u32) -> Result<Self> {
        tdigest::TDigest::new(compression.into(), None, &Unlimited).map(Timed::new).map(Self)
    }

    fn empty_like(&self, window: Window) -> Result<tdigest::TDigest> {
        tdigest::TDigest::new(self.compression(), Some(window), &Unlimited)
    }

    /// As it was made with.
    pub fn compression(&self) -> u64 {
        self.0.sketch.compression()
    }

    /// Adds an observation, which must be finite.
    pub fn add(&mut self, value: f64) -> Result<()> {
        self.0.sketch.admit(&[value], &Unlimited)?;
        self.0.for_adding().add(&[value]);
        Ok(())
    }

    fn estimate<T>(&self, is_valid: bool, read: impl FnOnce(&Curve<'_>) -> T) -> Option<T> {
        self.0
            .sketch
            .curve(self.0.now_ms(), &Unlimited)
            .filter(|_| is_valid)
            .map(|curve| read(&curve))
    }

    /// The least observation, exactly.
    pub fn min(&self) -> Option<f64> {
        self.0.sketch.extremes(self.0.now_ms()).map(|(min, _)| min)
    }

    /// The greatest observation, exactly.
    pub fn max(&self) -> Option<f64> {
        self.0.sketch.extremes(self.0.now_ms()).map(|(_, max)| max)
    }

    /// The value below which the share `q` of the observations lies. `None` unless `q` is 0 to 1.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        self.estimate((0.0..=1.0).contains(&q), |curve| curve.quantile(q))
    }

    /// The share of the observations below `value`, with half of those equal to it. `None` for NaN.
    pub fn cdf(&self, value: f64) -> Option<f64> {
        self.estimate(!value.is_nan(), |curve| curve.cdf(value))
    }

    /// The value's place from the bottom, counting from 0. It is -1 under the least. `None` for NaN.
    pub fn rank(&self, value: f64) -> Option<i64> {
        self.estimate(!value.is_nan(), |curve| curve.rank(value))
    }

    /// [`Self::rank`] from the top.
    pub fn reverse_rank(&self, value: f64) -> Option<i64> {
        self.estimate(!value.is_nan(), |curve| curve.reverse_rank(value))
    }

    /// The value at this place from the bottom. It is infinite beyond the last.
    pub fn value_of_rank(&self, rank: u64) -> Option<f64> {
        self.estimate(true, |curve| curve.value_of_rank(rank))
    }

    /// [`Self::value_of_rank`] from the top.
    pub fn value_of_reverse_rank(&self, rank: u64) -> Option<f64> {
        self.estimate(true, |curve| curve.value_of_reverse_rank(rank))
    }

    /// The mean of the observations between two quantiles. `None` unless 0 ≤ `low` < `high` ≤ 1.
    pub fn trimmed_mean(&self, low: f64, high: f64) -> Option<f64> {
        self.estimate(0.0 <= low && low < high && high <= 1.0, |curve| {
            curve.trimmed_mean(low, high)
        })
    }

    /// Adds the observations of a digest with the same window. If only `other` has a window, this
    /// adds the observations that are now in that window.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let own = Some(Destination { digest: &self.0.sketch, is_kept: true });
        self.0.sketch = tdigest::TDigest::merged(
            own,
            &[&other.0.sketch],
            self.compression(),
            Now::wall(self.0.wall_ms()),
            &Unlimited,
        )?;
        Ok(())
    }
}
