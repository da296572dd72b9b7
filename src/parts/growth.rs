//! How a native filter that grows shares out the error rate that it promised.

/// No chain has more layers or tables than this.
pub(crate) const LAYERS_MAX: usize = 65_535;

/// A requested rate above this is lowered to it.
pub(crate) const RATE_MAX: f64 = 0.25;

/// The rate that the next layer may have, after layers that have the rates `spent`.
///
/// Layer `i` gets one part in `i + 4` of what is left. So the shares fall as `1 / i^2` and not as
/// `2^-i`, and what rounding left unspent goes to all later layers.
pub(crate) fn later_rate(target: f64, spent: impl ExactSizeIterator<Item = f64>) -> f64 {
    let parts = spent.len() + 4;
    spent.fold(target, |left, rate| left - rate) / parts as f64
}

/// The chance that at least one of these layers calls an absent item present.
pub(crate) fn joint_rate(rates: impl Iterator<Item = f64>) -> f64 {
    rates.fold(0.0, |joint, rate| joint + (1.0 - joint) * rate.min(1.0))
}
