//! Bloom and cuckoo filters, top-k lists, count-min sketches and t-digests: the structures behind
//! the rustbloom Redis module, for use inside a program.
//!
//! | To | Use |
//! |---|---|
//! | ask "have I seen this?", for good or within a window | [`BloomFilter`] |
//! | ask it of items that are all known in advance, in the least memory | [`StaticOptions`] |
//! | block domains, URLs and address ranges, with an allow-list | [`BloomOptions::matching`], [`ListReader`] |
//! | fill one filter from several threads | [`ConcurrentBloomFilter`] |
//! | ask a filter's file without reading it | [`MappedFilter`] |
//! | also remove and count | [`CuckooFilter`] |
//! | list the most frequent items | [`TopK`] |
//! | estimate any item's count | [`CountMinSketch`] |
//! | estimate quantiles | [`TDigest`] |
//!
//! Strings, bytes, integers and your own types can be [`Item`]s. All of these can be written
//! to a file, which the `rustbloom` command can push to a server. All but a cuckoo filter and a static
//! one can have a window, after which they forget.
//!
//! ```
//! use rustbloom::BloomFilter;
//!
//! let mut blocked = BloomFilter::new(100_000, 0.001)?;
//! blocked.insert_all(&["evil.example", "spam.example"], |_is_new| {})?;
//!
//! let mut file = Vec::new();
//! blocked.write_to(&mut file)?;
//! assert!(BloomFilter::read_from(&file[..])?.contains("evil.example"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Depend on it with `default-features = false`. The default features are the module, which needs
//! libclang and sets a global allocator, and the command. The feature `serde` lets every filter and
//! sketch be serialised. The feature `sets` adds `FilterSet` and `MappedSet`, for sets with shards.

#[cfg(all(feature = "module", any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "module")]
mod protocol;
#[cfg(feature = "module")]
mod server;

pub use rustbloom_core::{
    BloomFilter, BloomOptions, ConcurrentBloomFilter, CountMinSketch, CuckooFilter, CuckooOptions,
    Error, Family, Filter, Item, Layout, ListLine, ListReader, MappedFilter, Match, Reason, Sketch,
    SketchStats, StaticBuilder, StaticOptions, Stats, TDigest, TopK,
};
#[cfg(feature = "module")]
use rustbloom_core::{base, bloom, cms, cpu, cuckoo, rules, storage, tdigest, topk};
#[cfg(feature = "sets")]
pub use rustbloom_sets::{FilterSet, MappedSet};
