//! How a growing native filter divides its target false positive rate among its layers. Part of
//! format version 1.

/// No filter has more layers or tables than this.
pub(crate) const LAYERS_MAX: usize = 65_535;

/// A requested rate above this is lowered to it.
pub const RATE_MAX: f64 = 0.25;

/// The rate that the next layer may have, after layers that have the rates `spent`.
///
/// Layer `i` gets `1 / (i + 4)` of what is left, which makes the shares fall as `1 / i^2`. Halving
/// them, as is usual, would make the last and largest layers cost the most bits an item. The 4
/// keeps the first, small layers from taking much.
pub(crate) fn later_rate(target: f64, spent: impl ExactSizeIterator<Item = f64>) -> f64 {
    let parts = spent.len() + 4;
    spent.fold(target, |left, rate| left - rate) / parts as f64
}

/// The chance that at least one of these layers calls an absent item present.
pub(crate) fn joint_rate(rates: impl Iterator<Item = f64>) -> f64 {
    rates.fold(0.0, |joint, rate| joint + (1.0 - joint) * rate.min(1.0))
}

/// How many distinct items a layer has been offered when it has counted `count` and its rate is
/// `rate`. False positives go uncounted, but the bits are as if they had been added.
///
/// Near capacity the rate rises as the count to the power `probes * ln 2`. So its mean while the
/// layer filled is about `rate / (probes + 1)` times `1 / ln 2`, which is the 1.4.
pub(crate) fn distinct_items(count: f64, rate: f64, probes: f64) -> f64 {
    count * (1.0 + 1.4 * rate / (probes + 1.0))
}
