//! Stores a cuckoo filter as its layout says.

use super::scalable::Tables;
use super::{Cuckoo, FORMATS, Variant};
use crate::storage::{Dump, Format, Layout, Sink, Stored};

impl Stored for Cuckoo {
    const FORMATS: &'static [&'static [Format<Self>]] = FORMATS;

    fn layout(&self) -> Layout {
        on_layout!(&self.0, filter => filter.tables.layout())
    }

    fn bytes(&self) -> u64 {
        on_layout!(&self.0, filter => filter.tables.bytes())
    }

    fn save(&self, sink: &mut dyn Sink) {
        on_layout!(&self.0, filter => Tables::save(filter, sink));
    }

    fn dump(&self) -> Option<Dump<'_>> {
        on_layout!(&self.0, filter => Tables::dump(filter))
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut [u8]>> {
        on_layout!(&mut self.0, filter => filter.tables.peer_arrays_mut())
    }
}
