//! rustbloom's filters and sketches, and their stored formats.
//!
//! Programs depend on the `rustbloom` package, which re-exports the documented names of this crate.
//! The hidden modules serve the Redis module and the command, and may change in any release.

mod api;
#[doc(hidden)]
pub mod base;
#[doc(hidden)]
pub mod bloom;
#[doc(hidden)]
pub mod cms;
#[doc(hidden)]
pub mod cpu;
#[doc(hidden)]
pub mod cuckoo;
mod hash;
mod parts;
#[doc(hidden)]
pub mod rules;
#[doc(hidden)]
pub mod storage;
#[doc(hidden)]
pub mod tdigest;
#[doc(hidden)]
pub mod topk;

pub use api::{
    BloomFilter, BloomOptions, ConcurrentBloomFilter, CountMinSketch, CuckooFilter, CuckooOptions,
    Family, Filter, Item, Layout, MappedFilter, Sketch, StaticBuilder, StaticOptions, TDigest,
    TopK,
};
#[doc(hidden)]
pub use api::{Hasher, Hashes, batches, exhaustive};
pub use base::error::Error;
pub use base::matching::Match;
pub use base::stats::{SketchStats, Stats};
pub use bloom::Reason;
pub use rules::list::{ListLine, ListReader};
