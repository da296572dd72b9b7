//! The statistics of filters and of sketches.

use std::time::Duration;

use super::matching::Match;

/// A filter's target error rate, and how it stands now.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// `"native"`, `"redisbloom"` or `"valkey"`.
    pub layout: &'static str,
    /// The share of absent items that the filter may call present, however far it grows.
    pub error_rate: f64,
    /// That share as the filter stands, worked out from its counts.
    pub estimated_error_rate: f64,
    /// The items that it holds.
    pub items: u64,
    /// How many it can hold before it must grow again.
    pub capacity: u64,
    /// One, and one more for each time its capacity has grown.
    pub layers: u64,
    /// Its size in memory.
    pub bytes: u64,
    /// How long an item stays, if it expires.
    pub window: Option<Duration>,
    /// The capacity that it was made with.
    pub reserved_capacity: u64,
    /// The version of a native format: 1 for `native1` and 2 for `native2`. It is higher for a filter
    /// that has rules, exceptions, or items which were chosen to collide. `None` in another module's
    /// layout.
    pub format_version: Option<u8>,
    /// Whether it was built from all its items at once.
    pub is_static: bool,
    /// Whether it puts each item in lower case.
    pub lowercase: bool,
    /// Whether it removes the white space around each item.
    pub trim: bool,
    /// What its entries cover, if that is more than equal bytes.
    pub matching: Option<Match>,
    /// How many exceptions it has.
    pub exceptions: u64,
}

/// How a Top-K, a count-min sketch or a t-digest stands.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SketchStats {
    /// `"native"` with a window, and else `"redisbloom"`.
    pub layout: &'static str,
    /// How long an event counts, if it expires.
    pub window: Option<Duration>,
    /// How many slices the window has.
    pub slices: Option<u8>,
    /// The events that count now. A Top-K without a window knows only a lower bound.
    pub total: u64,
    /// Its size in memory.
    pub bytes: u64,
    /// By what share of the total a count or a rank may be off.
    pub error: f64,
    /// The version of the native format. `None` in RedisBloom's layout.
    pub format_version: Option<u8>,
}
