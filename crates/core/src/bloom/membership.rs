//! What every layout of a Bloom filter provides.

use std::any::Any;
use std::ffi::CStr;

use super::Bloom;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::heap::HeapBlocks;
use crate::base::pace::Pace;
use crate::base::region::Region;
use crate::base::window::SliceClock;
use crate::rules::Items;
use crate::storage::{Dump, Format, Layout, RecordRun, Sink, Stamp};

/// The server's data type of every native Bloom filter.
pub(super) const TYPE_NAME: &CStr = c"rbloom-BF";

/// Only a layout with a window looks at the times that these methods take.
pub(super) trait Membership: Clone + HeapBlocks {
    /// Every format in which a release has stored this layout.
    const FORMATS: &'static [Format<Bloom>];

    fn contains(&self, item: &[u8], now_ms: u64) -> bool;

    /// A layout overrides this to prefetch.
    fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        items.for_each(|item| each(self.contains(item.as_ref(), now_ms)));
    }

    /// For items of which most are absent. Appends false for an item that is certainly absent. A
    /// layout overrides this if it can rule out most such items for less than a lookup costs.
    fn screen(&self, items: Items<'_>, may_hit: &mut Vec<bool>) {
        may_hit.extend(items.map(|_| true));
    }

    /// Returns whether the item is new.
    fn insert(&mut self, item: &[u8], time: AddTime, budget: &dyn Budget) -> Result<bool>;

    /// Acts as `insert` on one item after another, until `each` fails.
    fn insert_each<E>(
        &mut self,
        mut items: impl Iterator<Item: AsRef<[u8]>>,
        time: AddTime,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        items.try_for_each(|item| each(self.insert(item.as_ref(), time, budget)))
    }

    /// Empties the filter, or returns an empty one in another layout to take its place.
    fn reset(&mut self) -> Option<Bloom>;

    /// The server reads some of these fields after every write, so this must be cheap and inlined.
    fn summary(&self, now_ms: u64) -> Summary;

    fn estimated_rate(&self, now_ms: u64) -> f64;

    fn describe_layers(&self) -> Vec<LayerInfo>;

    fn clock(&self) -> Option<SliceClock> {
        None
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        None
    }

    /// The bit arrays that a merge reads, or why this filter cannot be a source.
    fn merge_source(&self) -> Result<&dyn Any, &'static str> {
        Err("its layout has no merge")
    }

    /// A filter in this layout, from sources whose type is that of its own [`Self::merge_source`].
    fn merged(&self, _: &[&dyn Any], _: Merge, _: &dyn Budget) -> Result<Bloom, MergeFault> {
        Err(MergeFault::of(0, "its layout has no merge"))
    }

    // The methods below serve those of `Stored` that have the same names.

    fn layout(&self) -> Layout {
        Layout::Native
    }

    fn bytes(&self) -> u64;

    fn dump(&self) -> Dump<'_>;

    fn save(&self, sink: &mut dyn Sink) {
        self.dump().save(sink);
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        None
    }

    fn uncounted_adds(&self, _later: Stamp) -> u64 {
        0
    }

    fn count_adds(&mut self, _later: Stamp) {}

    fn count_adds_by_bits(&mut self) -> bool {
        false
    }

    fn awaited_position(&self) -> Option<u64> {
        None
    }

    fn load_records(&mut self, _run: &RecordRun<'_>, _budget: &dyn Budget) -> Result<()> {
        Err(Error::Corrupt("the value has no records"))
    }
}

/// A filter's parameters and counts.
#[derive(Clone, Copy)]
pub struct Summary {
    /// How many adds were of new items. With a window, how many items have not expired.
    pub items: u64,
    /// Changes with every add that changed the filter. Only such adds are replicated.
    pub writes: u64,
    pub capacity: u64,
    pub reserved_capacity: u64,
    pub layers: u64,
    /// Has the filter grown beyond its first layer?
    pub has_grown: bool,
    /// `None` if the filter must not grow.
    pub expansion: Option<u32>,
    /// How many more items are sure to fit without growth.
    pub room: u64,
    pub target_rate: f64,
    /// `None` in another module's layout.
    pub format_version: Option<u8>,
    pub is_static: bool,
}

impl Summary {
    /// Could this many more items meet [`Error::Full`]?
    #[inline]
    pub fn may_fill(&self, items: usize) -> bool {
        self.expansion.is_none() && items as u64 > self.room
    }
}

/// When an add happens. Only a filter with a window cares.
#[derive(Clone, Copy)]
pub struct AddTime {
    pub now_ms: u64,
    /// Whether an item that is present starts its window again.
    pub refresh: bool,
}

impl AddTime {
    pub const TIMELESS: Self = Self { now_ms: 0, refresh: true };
}

/// A line of the `DEBUG` reply.
pub struct LayerInfo {
    pub bytes: u64,
    pub bits: u64,
    pub hashes: u64,
    pub hash_width: u32,
    pub capacity: u64,
    pub count: u64,
    pub rate: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    Union,
    Intersection,
}

/// Why there is no result, and which source is at fault, if one is.
pub struct MergeFault {
    pub source: Option<usize>,
    pub error: Error,
}

impl MergeFault {
    pub(super) fn of(source: usize, reason: &'static str) -> Self {
        Self { source: Some(source), error: Error::Mismatch(reason) }
    }
}

impl From<Error> for MergeFault {
    fn from(error: Error) -> Self {
        Self { source: None, error }
    }
}
