//! A filter's statistics.

use std::time::Duration;

/// A filter's target error rate, and how it stands now.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// `"native"` or `"redisbloom"`.
    pub layout: &'static str,
    /// The share of absent items that the filter may call present, however far it grows.
    pub error_rate: f64,
    /// That share as the filter stands, worked out from its counts.
    pub estimated_error_rate: f64,
    /// The items that it holds.
    pub items: u64,
    /// How many it can hold before it must grow again.
    pub capacity: u64,
    /// One, and one more for each time it has grown.
    pub layers: u64,
    /// Its size in memory.
    pub bytes: u64,
    /// How long an item stays, if it expires.
    pub window: Option<Duration>,
}
