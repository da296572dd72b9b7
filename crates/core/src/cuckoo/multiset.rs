//! What every layout of a cuckoo filter provides.

use std::ffi::CStr;

use super::{Cuckoo, InsertMode, Settings};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::HeapBlocks;
use crate::base::region::Region;
use crate::base::stats::Stats;
use crate::storage::{Dump, Format, Layout, Sink};

/// The server's data type of every native cuckoo filter.
pub(super) const TYPE_NAME: &CStr = c"rbloom-CF";

/// The methods serve those of [`Cuckoo`] and of `Stored` that have the same names.
pub(super) trait Multiset: Clone + HeapBlocks {
    /// Every format in which a release has stored this layout.
    const FORMATS: &'static [Format<Cuckoo>];

    fn contains(&self, item: &[u8]) -> bool;
    fn contains_each(&self, items: impl Iterator<Item: AsRef<[u8]>>, each: impl FnMut(bool));
    fn count(&self, item: &[u8]) -> u64;

    fn insert(&mut self, item: &[u8], mode: InsertMode, budget: &dyn Budget) -> Result<bool>;
    fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        mode: InsertMode,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>, usize) -> Result<(), E>,
    ) -> Result<(), E>;

    fn remove(&mut self, item: &[u8]) -> bool;
    fn remove_each(&mut self, items: impl Iterator<Item: AsRef<[u8]>>, each: impl FnMut(bool));

    fn compact(&mut self);
    fn can_compact(&self) -> bool;
    fn reset(&mut self);

    /// The server reads some of these fields for every write, so this must be cheap and inlined.
    fn summary(&self) -> Summary;
    fn stats(&self) -> Stats;

    fn layout(&self) -> Layout;
    fn bytes(&self) -> u64;
    fn dump(&self) -> Option<Dump<'_>>;
    fn save(&self, sink: &mut dyn Sink);

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        None
    }
}

/// A filter's parameters and counts.
#[derive(Clone, Copy)]
pub struct Summary {
    /// The copies held.
    pub items: u64,
    /// Deletes since the last compaction.
    pub deletes: u64,
    pub settings: Settings,
    pub tables: usize,
    pub first_buckets: u64,
}
