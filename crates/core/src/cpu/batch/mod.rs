//! The two kinds of batch loop: a ring that hides memory latency, and passes for sketches.
//!
//! Both are macros, for two reasons. Their early steps borrow the structure that a later step
//! changes, and every step is compiled once for each kernel.

mod passes;
mod ring;

pub(crate) use passes::{PASS_ITEMS, Pass, answer_in_passes};
pub(crate) use ring::{ONE_STAGE, PrefetchRing, Step, TWO_STAGES, for_each_prefetched};
