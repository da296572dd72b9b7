//! Cuckoo hashing of fingerprints, on which native cuckoo filters and sliding windows are built.

mod eviction;
mod partial_key;
mod slots;

pub(crate) use eviction::{Buckets, SlotIndex, make_room};
pub(crate) use partial_key::{BaseHash, Candidates, PartialKey};
pub(crate) use slots::{Slots, WIDTH_MAX};

/// Lower rates would leave later tables no room for wider fingerprints.
pub(crate) const RATE_MIN: f64 = 1e-12;
