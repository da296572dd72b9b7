//! The table under native cuckoo filters and sliding windows (Fan, Andersen, Kaminsky and
//! Mitzenmacher, "Cuckoo Filter: Practically Better Than Bloom", 2014).
//!
//! An item is stored as a short hash, its fingerprint, in one of two candidate buckets. If both are
//! full, other fingerprints are evicted to their own alternate buckets.

mod eviction;
mod partial_key;
mod slots;

pub(crate) use eviction::{Buckets, SlotIndex, make_room};
pub(crate) use partial_key::{BaseHash, Candidates, PartialKey};
pub(crate) use slots::{Slots, WIDTH_MAX};

/// Lower rates would leave later tables no room for wider fingerprints.
pub const RATE_MIN: f64 = 1e-12;
