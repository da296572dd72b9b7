//! The public Rust API: thin, documented faces on the structures that the module uses.

mod bloom;
mod concurrent;
mod cuckoo;
#[doc(hidden)]
pub mod exhaustive;
mod family;
mod filter;
mod item;
mod mapped;
mod prehash;
#[cfg(feature = "serde")]
mod serde;
mod sketches;
mod static_filter;

pub use bloom::{BloomFilter, BloomOptions, Layout};
pub use concurrent::ConcurrentBloomFilter;
pub use cuckoo::{CuckooFilter, CuckooOptions};
pub use family::Family;
pub use filter::Filter;
pub use item::{Item, batches};
pub use mapped::MappedFilter;
pub use prehash::{Hasher, Hashes};
pub use sketches::{CountMinSketch, Sketch, TDigest, TopK};
pub use static_filter::{StaticBuilder, StaticOptions};
