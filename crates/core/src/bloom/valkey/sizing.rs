//! valkey-bloom's sizes: that of a layer, that of a key as reported and limited, and how far a
//! filter can grow.

use std::f64::consts::LN_2;

use crate::base::error::{Error, Result};
use crate::bloom::scalable::COUNT_MAX;

/// What valkey-bloom's `Size` counts for the filter and for each layer.
pub(super) const OVERHEAD_BYTES: (u64, u64) = (48, 208);

/// More layers than valkey-bloom's default memory limit has room for.
pub(super) const LAYERS_MAX: usize = 1 << 20;

/// A layer's rate must be above this.
pub const RATE_FLOOR: f64 = f64::MIN_POSITIVE;

pub const DEGRADES: Error = Error::Invalid("false positive degrades to 0 on scale out");

/// A pointer for each layer, in a list that doubles from 4.
pub(super) fn list_bytes(layers: usize) -> u64 {
    8 * if layers <= 1 { 1 } else { layers.next_power_of_two().max(4) as u64 }
}

pub(super) fn overhead_bytes(layers: usize) -> u64 {
    OVERHEAD_BYTES.0 + list_bytes(layers) + layers as u64 * OVERHEAD_BYTES.1
}

/// Uses the platform's logarithm, because the result is stored and must equal valkey-bloom's.
pub(super) fn bytes_for(capacity: u64, rate: f64) -> u64 {
    (capacity as f64 * rate.ln() / (-8.0 * (LN_2 * LN_2))).ceil() as u64
}

pub(super) fn hashes_for(capacity: u64, bytes: u64) -> u32 {
    (((8 * bytes) as f64 / capacity as f64 * LN_2).round() as u32).max(1)
}

/// May there be a further layer like this?
pub(super) fn check_growth(capacity: u64, rate: f64) -> Result<()> {
    match (rate > RATE_FLOOR, capacity <= COUNT_MAX) {
        (false, _) => Err(DEGRADES),
        (_, false) => Err(Error::CannotGrow),
        _ => Ok(()),
    }
}

/// The parameters that decide the sizes of all layers.
#[derive(Clone, Copy, PartialEq)]
pub struct Chain {
    /// Of the first layer.
    pub capacity: u64,
    pub rate: f64,
    pub ratio: f64,
    /// `None` if the filter must not grow.
    pub expansion: Option<u32>,
}

/// What ends a filter's growth.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Rate,
    Memory,
}

impl Chain {
    /// How many items the filter can take within a size of `limit`. Counting stops at `enough`.
    pub fn reach(&self, limit: u64, enough: u64) -> (u64, Bound) {
        let mut items = 0_u64;
        let mut capacity = self.capacity;
        let mut arrays = 0_u64;
        for index in 0..LAYERS_MAX {
            let rate = self.rate * crate::base::math::power(self.ratio, index as u64);
            if rate <= RATE_FLOOR {
                return (items, Bound::Rate);
            }
            arrays = arrays.saturating_add(bytes_for(capacity, rate));
            if items >= enough
                || capacity > COUNT_MAX
                || arrays.saturating_add(overhead_bytes(index + 1)) > limit
            {
                break;
            }
            items = (items + capacity).min(COUNT_MAX);
            capacity = self.expansion.map_or(u64::MAX, |by| capacity.saturating_mul(by.into()));
        }
        (items, Bound::Memory)
    }
}
