//! Probabilistic data structures, as a library and as a Redis module.

mod bloom;
mod buffer;
mod codec;
mod cpu;
mod dump;
mod error;
mod growth;
mod hash;
mod lookahead;
mod math;
mod protocol;
#[cfg(feature = "module")]
mod server;
mod stored;

pub use error::Error;
