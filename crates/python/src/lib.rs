//! The extension behind `rustbloom.local`. Doc comments on classes and methods are their docstrings.
//!
//! Each object keeps its value behind a lock, because batches run without the GIL. No thread waits
//! for such a lock while it holds the GIL.

mod arguments;
mod bloom;
mod cms;
mod cuckoo;
mod errors;
mod filter;
mod items;
mod long_list;
mod objects;
mod results;
mod sketch;
mod tdigest;
mod topk;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        bloom::BloomFilter, cms::CountMinSketch, cuckoo::CuckooFilter, errors::Error,
        filter::Filter, sketch::Sketch, tdigest::TDigest, topk::TopK,
    };
}
