//! The sizes of native tables. Replicas size their own, so this is part of format version 1.

use super::repeats::BUCKET_BITS;
use crate::base::error::{Error, Result};
use crate::parts::fingerprints::{PartialKey, Slots, WIDTH_MAX};
use crate::parts::growth::{self, RATE_MAX};

/// With shorter fingerprints a bucket has too few alternates for the table to fill.
pub(super) const WIDTH_MIN: u8 = 8;

/// The first table's share of the target rate. It is above the load of the default buckets of 2,
/// 0.82, which lets a default filter start with 8-bit fingerprints.
const FIRST_SHARE: f64 = 0.85;

/// The share of slots in use at capacity. Each is a little below the load at which Fan and others
/// saw eviction fail: 50%, 84%, 95% and 98% for buckets of 1, 2, 4 and 8.
fn load(bucket_size: u8) -> f64 {
    match bucket_size {
        1 => 0.40,
        2 => 0.82,
        3 => 0.91,
        4 => 0.94,
        5..8 => 0.95,
        _ => 0.96,
    }
}

/// The target when none is given: the rate of RedisBloom's one-byte fingerprints in a full table.
pub(crate) fn default_rate(bucket_size: u8) -> f64 {
    (2.0 * f64::from(bucket_size) / 255.0).min(RATE_MAX)
}

pub(super) fn first_table(
    capacity: u64,
    bucket_size: u8,
    rate: f64,
    can_grow: bool,
) -> Result<PartialKey> {
    let base_buckets = PartialKey::base_buckets_for(capacity, bucket_size, load(bucket_size));
    let share = if can_grow { rate * FIRST_SHARE } else { rate };
    (WIDTH_MIN..=WIDTH_MAX)
        .map(|base_width| PartialKey { base_buckets, base_width, doublings: 0, extra_width: 0 })
        .find(|hashing| is_addressable(hashing) && hashing.error_rate(capacity) <= share)
        .ok_or(Error::OutOfMemory(Slots::bytes_for(base_buckets, bucket_size, WIDTH_MIN)))
}

/// The table after `last`, given the rates of all tables so far when full.
pub(super) fn next_table(
    last: &PartialKey,
    first_capacity: u64,
    expansion: u16,
    target: f64,
    spent: impl ExactSizeIterator<Item = f64>,
) -> Result<PartialKey> {
    let grown = PartialKey { doublings: last.doublings + expansion.ilog2() as u8, ..*last };
    let share = growth::later_rate(target, spent);
    (last.extra_width..=WIDTH_MAX - last.base_width)
        .map(|extra_width| PartialKey { extra_width, ..grown })
        .find(|it| is_addressable(it) && it.error_rate(first_capacity << it.doublings) <= share)
        .ok_or(Error::CannotGrow)
}

pub(super) fn is_addressable(hashing: &PartialKey) -> bool {
    u32::from(hashing.doublings) < BUCKET_BITS
        && hashing.base_buckets <= 1 << (BUCKET_BITS - u32::from(hashing.doublings))
}

/// The bucket size that takes the least memory. Above 8, the higher load saves less than the wider
/// fingerprints cost.
pub(crate) fn leanest_bucket_size(capacity: u64, rate: f64, can_grow: bool) -> u8 {
    let bytes = |bucket_size| {
        let table = first_table(capacity, bucket_size, rate, can_grow);
        table.map_or(u64::MAX, |it| Slots::bytes_for(it.buckets(), bucket_size, it.width()))
    };
    (1..=(capacity / 2).min(8) as u8).min_by_key(|&bucket_size| bytes(bucket_size)).unwrap_or(1)
}
