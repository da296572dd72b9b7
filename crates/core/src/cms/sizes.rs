//! A count-min sketch's sizes, and what happens when a counter would leave its range.

use crate::base::budget::Budget;
use crate::base::error::{Result, require};
use crate::parts::grid::Grid;

/// Replies give counts as signed integers.
pub(super) const TOTAL_MAX: u64 = i64::MAX as u64;

/// Every item visits every row, so the depth bounds a command's time. The lowest probability asks
/// for only 149 rows.
const DEPTH_MAX: u64 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub width: u64,
    pub depth: u64,
    pub cell: CellSize,
}

/// The bytes of a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellSize {
    One = 1,
    Two = 2,
    Four = 4,
    Eight = 8,
}

/// Why an increment did not count in full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOfRange {
    Overflow,
    Underflow,
}

impl CellSize {
    /// The only cell size that RedisBloom 8.8 has. Such a counter stops at its maximum, and stays
    /// there. With any other size, an increment that does not fit is refused, as in RedisBloom
    /// 8.12.
    pub const DEFAULT: Self = Self::Four;

    pub fn new(bytes: u64) -> Option<Self> {
        [Self::One, Self::Two, Self::Four, Self::Eight].into_iter().find(|&it| it as u64 == bytes)
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self as usize
    }

    #[inline(always)]
    pub(super) fn max(self) -> u64 {
        (u64::MAX >> (64 - 8 * self.bytes())).min(TOTAL_MAX)
    }

    /// The reply to an add that has left this estimate.
    #[inline(always)]
    pub fn outcome(self, estimate: u64) -> Result<u64, OutOfRange> {
        if self == Self::DEFAULT && estimate == self.max() {
            Err(OutOfRange::Overflow)
        } else {
            Ok(estimate)
        }
    }

    /// Was an increment with this outcome applied? Counters of the default size take one that overflows.
    #[inline(always)]
    pub fn has_taken(self, outcome: Result<u64, OutOfRange>) -> bool {
        outcome.is_ok() || (self == Self::DEFAULT && outcome == Err(OutOfRange::Overflow))
    }
}

impl Sizes {
    /// With counters of the default size.
    pub fn new((width, depth): (u64, u64)) -> Self {
        Self { width, depth, cell: CellSize::DEFAULT }
    }

    pub(super) fn of(grid: &Grid, cell: CellSize) -> Self {
        Self { width: grid.width as u64, depth: grid.depth as u64, cell }
    }

    /// The bytes of a plain sketch's counters.
    pub(super) fn bytes(&self) -> u64 {
        self.width.saturating_mul(self.depth).saturating_mul(self.cell as u64)
    }

    pub(super) fn check(&self, budget: &dyn Budget) -> Result<()> {
        require(self.width > 0 && self.depth > 0, "the width and depth must be at least 1")?;
        require(
            self.depth <= DEPTH_MAX || (self.depth <= u32::MAX.into() && !budget.limits_apply()),
            "the depth must be at most 65536",
        )
    }

    /// With a probability of at most 2^-depth, an estimate is too high by more than this share of
    /// the total.
    pub(super) fn error(&self) -> f64 {
        (2.0 / self.width as f64).min(1.0)
    }
}

/// The width and depth at which an estimate is too high by more than `error` of the total with at
/// most this `probability`. In single precision, as RedisBloom works it out.
pub fn dimensions_for(error: f64, probability: f64) -> Option<(u64, u64)> {
    let width = (2.0 / error).ceil();
    let depth = ((probability as f32).log10() / 0.5_f32.log10()).ceil();
    let in_range = error > 0.0 && error < 1.0 && width < TOTAL_MAX as f64;
    (in_range && depth >= 1.0 && depth.is_finite()).then_some((width as u64, depth as u64))
}
