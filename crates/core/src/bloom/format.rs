//! Stores a Bloom filter as its layout says.

use super::membership::Membership;
use super::{Bloom, FORMATS, Variant};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::region::Region;
use crate::storage::{Dump, Format, Layout, RecordRun, Sink, Stamp, Stored};

impl Stored for Bloom {
    const FORMATS: &'static [&'static [Format<Self>]] = FORMATS;

    #[inline]
    fn layout(&self) -> Layout {
        on_layout!(&self.0, filter => filter.layout())
    }

    fn bytes(&self) -> u64 {
        on_layout!(&self.0, filter => filter.bytes())
    }

    fn save(&self, sink: &mut dyn Sink) {
        on_layout!(&self.0, filter => filter.save(sink));
    }

    fn dump(&self) -> Option<Dump<'_>> {
        Some(on_layout!(&self.0, filter => filter.dump()))
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        on_layout!(&mut self.0, filter => filter.peer_arrays_mut())
    }

    fn uncounted_adds(&self, later: Stamp) -> u64 {
        on_layout!(&self.0, filter => filter.uncounted_adds(later))
    }

    fn count_adds(&mut self, later: Stamp) {
        on_layout!(&mut self.0, filter => filter.count_adds(later));
    }

    fn count_adds_by_bits(&mut self) -> bool {
        on_layout!(&mut self.0, filter => filter.count_adds_by_bits())
    }

    fn awaited_position(&self) -> Option<u64> {
        on_layout!(&self.0, filter => filter.awaited_position())
    }

    fn load_records(&mut self, run: &RecordRun<'_>, budget: &dyn Budget) -> Result<()> {
        on_layout!(&mut self.0, filter => filter.load_records(run, budget))
    }
}
