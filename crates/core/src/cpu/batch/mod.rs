//! The two loops of batches: a ring that hides memory latency, and passes for sketches.
//!
//! Both are macros, because their early steps borrow the structure that a later one changes, and
//! all are compiled once for each kernel.

mod passes;
mod ring;

pub(crate) use passes::{PASS_ITEMS, Pass, answer_in_passes};
pub(crate) use ring::{PrefetchRing, Step, for_each_prefetched};
