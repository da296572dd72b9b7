//! The stored formats of cuckoo filters.

use super::native::{self, NativeTables};
use super::redisbloom::RedisBloomTables;
use super::scalable::{Scalable, Tables};
use super::{Cuckoo, Variant};
use crate::base::error::Result;
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::storage::{ArraySource, Dump, Format, Header, Layout, Sink, Stored};

impl Stored for Cuckoo {
    const FORMATS: &'static [Format<Self>] = &[
        Format::native(c"rbloom-CF", native::TAG, Self::of_native),
        Format::peer(
            Layout::RedisBloom,
            (c"MBbloomCF", 4),
            |version, source, budget| {
                Scalable::load(version, source, budget).map(Variant::RedisBloom).map(Self)
            },
            Some(|header, arrays, budget| {
                Scalable::<RedisBloomTables>::from_header(header, arrays, budget)
                    .map(Variant::RedisBloom)
                    .map(Self)
            }),
        ),
        Format::native(c"rbloom-CF", native::CROWDED_TAG, Self::of_native),
    ];

    fn layout(&self) -> Layout {
        match self.0 {
            Variant::Native1(_) => Layout::Native,
            Variant::RedisBloom(_) => Layout::RedisBloom,
        }
    }

    fn bytes(&self) -> u64 {
        on_layout!(&self.0, filter => filter.tables.bytes())
    }

    fn save(&self, sink: &mut dyn Sink) {
        match &self.0 {
            Variant::Native1(filter) => filter.dump().save(sink),
            Variant::RedisBloom(filter) => filter.save(sink),
        }
    }

    fn dump(&self) -> Option<Dump<'_>> {
        match &self.0 {
            Variant::Native1(filter) => Some(filter.dump()),
            Variant::RedisBloom(filter) => filter.dump(),
        }
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut [u8]>> {
        match &mut self.0 {
            Variant::Native1(_) => None,
            Variant::RedisBloom(filter) => Some(filter.tables.slots_mut()),
        }
    }
}

impl Cuckoo {
    fn of_native(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Self> {
        Scalable::<NativeTables>::from_header(header, arrays).map(Variant::Native1).map(Self)
    }
}

impl HeapBlocks for Cuckoo {
    fn measure(&self, meter: &mut impl Meter) {
        on_layout!(&self.0, filter => filter.tables.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        on_layout!(&mut self.0, filter => filter.tables.defragment(mover));
    }
}
