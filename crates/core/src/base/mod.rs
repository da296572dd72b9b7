//! What everything else builds on: errors, arrays and their budget, arithmetic, statistics and
//! windows.

pub(crate) mod array;
pub(crate) mod blocks;
pub(crate) mod budget;
pub(crate) mod error;
pub(crate) mod heap;
pub(crate) mod math;
pub(crate) mod pace;
pub(crate) mod region;
pub(crate) mod stats;
pub(crate) mod window;
