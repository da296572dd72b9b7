//! The tests of the public API. They are one program, so that the library's generic code is
//! compiled and linked once.

mod addresses;
mod bloom;
mod common;
mod concurrent;
mod crowding;
mod cuckoo;
mod files;
mod library;
mod lists;
mod mapped;
mod rules;
#[cfg(feature = "serde")]
mod serde;
#[cfg(feature = "sets")]
mod sets;
mod sketch_files;
mod sketches;
mod static_filter;
mod stripes;
mod tdigest;
mod topk_recall;
mod window;
mod windowed_sketches;
