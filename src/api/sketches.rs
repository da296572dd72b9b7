use std::iter::once;

use super::Item;
use crate::base::budget::Unlimited;
use crate::base::error::{Error, Result};
use crate::{cms, tdigest, topk};

macro_rules! opaque_debug {
    ($($type:ident),*) => {$(
        impl std::fmt::Debug for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($type)).finish_non_exhaustive()
            }
        }
    )*};
}
opaque_debug!(TopK, CountMinSketch, TDigest);

/// The `k` most frequent items of a stream, in about 1 kB for each.
///
/// ```
/// let mut hot = rustbloom::TopK::new(2)?;
/// for page in ["/a", "/b", "/a", "/c", "/a", "/c"] {
///     hot.add(page, 1);
/// }
/// assert_eq!(hot.list(), [(&b"/a"[..], 3), (&b"/c"[..], 2)]);
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone)]
pub struct TopK(topk::TopK);

impl TopK {
    /// With sizes that suit `k`.
    pub fn new(k: u32) -> Result<Self> {
        topk::TopK::new(&topk::Spec::defaults(k), &Unlimited).map(Self)
    }

    /// As `TOPK.RESERVE key k width depth decay`.
    pub fn with_sizes(k: u32, width: u32, depth: u32, decay: f64) -> Result<Self> {
        topk::TopK::new(&topk::Spec { k, width, depth, decay }, &Unlimited).map(Self)
    }

    /// Counts an item so many times. Returns the item that this expelled from the list.
    pub fn add(&mut self, item: impl Item, times: u32) -> Option<Vec<u8>> {
        self.0.add(item.item_bytes().as_ref(), times).map(Vec::from)
    }

    /// Is the item in the list?
    pub fn contains(&self, item: impl Item) -> bool {
        self.0.contains(item.item_bytes().as_ref())
    }

    /// The listed items and their estimated counts, the most frequent first.
    pub fn list(&self) -> Vec<(&[u8], u32)> {
        self.0.ranking()
    }
}

/// Counts for any number of distinct items in a fixed size: never too low, and rarely much too
/// high. A count stops at `u32::MAX`.
///
/// ```
/// let mut hits = rustbloom::CountMinSketch::new(0.001, 0.01)?;
/// hits.add("/a", 3);
/// assert_eq!(hits.count("/a"), 3);
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone)]
pub struct CountMinSketch(cms::CountMin);

impl CountMinSketch {
    /// A count is too high by more than `error` times the total with at most this `probability`.
    pub fn new(error: f64, probability: f64) -> Result<Self> {
        let sizes = cms::dimensions_for(error, probability);
        let (width, depth) =
            sizes.ok_or(Error::Invalid("the error and probability must lie between 0 and 1"))?;
        cms::CountMin::new(width, depth, &Unlimited).map(Self)
    }

    /// Raises an item's count, and returns the new estimate.
    pub fn add(&mut self, item: impl Item, increment: u64) -> u32 {
        let mut estimate = 0;
        self.0.add_each(once((item.item_bytes().as_ref(), increment)), |it| estimate = it);
        estimate
    }

    /// The item's estimated count.
    pub fn count(&self, item: impl Item) -> u32 {
        let mut estimate = 0;
        self.0.estimate_each(once(item.item_bytes().as_ref()), |it| estimate = it);
        estimate
    }

    /// Adds the counts of a sketch with the same parameters.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.0 = self.0.weighted_sum(&[(&self.0, 1), (&other.0, 1)], &Unlimited)?;
        Ok(())
    }
}

/// Quantiles of a stream of numbers in a fixed size, most accurate near the ends.
///
/// ```
/// let mut latency = rustbloom::TDigest::new(100)?;
/// for ms in 1..=1000 {
///     latency.add(f64::from(ms))?;
/// }
/// assert!(latency.quantile(0.99).is_some_and(|p99| (p99 - 990.0).abs() < 2.0));
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone)]
pub struct TDigest(tdigest::TDigest);

impl TDigest {
    /// A higher `compression` is more accurate, and takes about 100 bytes a unit. 100 is usual.
    pub fn new(compression: u32) -> Result<Self> {
        tdigest::TDigest::new(compression.into(), &Unlimited).map(Self)
    }

    /// Adds an observation, which must be finite.
    pub fn add(&mut self, value: f64) -> Result<()> {
        self.0.add(&[value])
    }

    /// The value below which the share `q` of the observations lies. `None` if there are none, or
    /// `q` is not 0 to 1.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        self.0.curve(&Unlimited).filter(|_| (0.0..=1.0).contains(&q)).map(|curve| curve.quantile(q))
    }

    /// The share of the observations below `value`. `None` if there are none, or it is NaN.
    pub fn cdf(&self, value: f64) -> Option<f64> {
        self.0.curve(&Unlimited).filter(|_| !value.is_nan()).map(|curve| curve.cdf(value))
    }

    /// Adds what another digest has seen.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.0 = tdigest::TDigest::merged(&[&self.0, &other.0], self.0.compression(), &Unlimited)?;
        Ok(())
    }
}
