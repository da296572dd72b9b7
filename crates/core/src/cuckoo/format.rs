//! Stores a cuckoo filter as its layout says.

use super::multiset::Multiset;
use super::{Cuckoo, FORMATS, Variant};
use crate::base::region::Region;
use crate::storage::{Dump, Format, Layout, Sink, Stored};

impl Stored for Cuckoo {
    const FORMATS: &'static [&'static [Format<Self>]] = FORMATS;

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
        on_layout!(&self.0, filter => filter.dump())
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        on_layout!(&mut self.0, filter => filter.peer_arrays_mut())
    }
}
