//! The public Rust API: thin, documented faces on the structures that the module uses.

mod bloom;
mod cuckoo;
#[doc(hidden)]
pub mod exhaustive;
mod family;
mod filter;
mod item;
mod prehash;
mod sketches;
mod static_filter;

pub use bloom::{BloomFilter, BloomOptions, Layout};
pub use cuckoo::{CuckooFilter, CuckooOptions};
pub use family::Family;
pub use filter::Filter;
pub use item::Item;
pub use prehash::Hasher;
pub use sketches::{CountMinSketch, Sketch, TDigest, TopK};
pub use static_filter::{StaticBuilder, StaticOptions};
