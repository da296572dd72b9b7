//! Probabilistic data structures, as a library and as a Redis module.

mod bloom;
mod buffer;
mod cms;
mod codec;
mod cpu;
mod cuckoo;
mod dump;
mod error;
mod fingerprints;
mod growth;
mod hash;
mod lookahead;
mod math;
mod payload;
mod protocol;
#[cfg(feature = "module")]
mod server;
mod stats;
mod stored;
mod tdigest;
mod topk;

pub use error::Error;
pub use stats::Stats;
