//! What everything else builds on: errors, arrays and their budget, arithmetic, statistics and
//! windows.

pub(crate) mod access;
pub mod array;
pub(crate) mod blocks;
pub mod budget;
pub mod checked_file;
pub mod error;
pub mod heap;
pub(crate) mod mapping;
pub mod matching;
pub(crate) mod math;
pub(crate) mod one_or_many;
pub mod pace;
pub mod region;
#[cfg(test)]
mod region_tests;
pub(crate) mod shared;
pub mod sparse;
pub mod spill_file;
pub mod stats;
pub mod window;
