//! A quotient table that stores a prefix of each item's hash, and grows one page at a time.
//!
//! So the table is never half empty, and a lookup reads one page at any size. The idea is from Pagh,
//! Segev and Wieder, "How to Approximate a Set Without Knowing Its Size in Advance" (2013). The
//! self-delimiting entries are from Dayan and others, "InfiniFilter" (2023).

mod depths;
mod directory;
mod image;
mod mapped;
mod page;
mod records;
mod sizing;
mod slabs;
mod table;

pub(crate) use records::Arrival;
pub(crate) use sizing::{ITEMS_MAX, Shape};
pub(crate) use slabs::PAGES_MAX;
pub(crate) use table::Table;
