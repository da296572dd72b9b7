//! What everything else builds on: errors, arrays and their budget, arithmetic, statistics and
//! windows.

pub mod array;
pub(crate) mod blocks;
pub mod budget;
pub mod error;
pub mod heap;
pub(crate) mod math;
pub mod pace;
pub mod region;
pub mod spill_file;
pub mod stats;
pub mod window;
