//! The stored formats of Bloom filters.

use super::native::{self, Blocked};
use super::redisbloom::DoubleHashed;
use super::scalable::Scalable;
use super::window::{self, Window};
use super::{Bloom, Variant};
#[cfg(feature = "module")]
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::storage::{Dump, Format, Layout, Sink, Stored};

impl Stored for Bloom {
    const FORMATS: &'static [Format<Self>] = &[
        Format::native(c"rbloom-BF", native::TAG, |header, arrays| {
            Scalable::<Blocked>::from_header(header, arrays).map(Variant::Native1).map(Self)
        }),
        Format::native(c"rbloom-BF", window::TAG, |header, arrays| {
            Window::from_header(header, arrays).map(Variant::Window1).map(Self)
        }),
        Format::peer(
            Layout::RedisBloom,
            (c"MBbloom--", 4),
            |version, source, budget| {
                Scalable::load(version, source, budget).map(Variant::RedisBloom).map(Self)
            },
            Some(|header, arrays, budget| {
                Scalable::<DoubleHashed>::from_header(header, arrays, budget)
                    .map(Variant::RedisBloom)
                    .map(Self)
            }),
        ),
    ];

    fn layout(&self) -> Layout {
        match self.0 {
            Variant::Native1(_) | Variant::Window1(_) => Layout::Native,
            Variant::RedisBloom(_) => Layout::RedisBloom,
        }
    }

    fn bytes(&self) -> u64 {
        on_layout!(&self.0, filter => filter.bytes())
    }

    fn save(&self, sink: &mut dyn Sink) {
        match &self.0 {
            Variant::Native1(filter) => filter.dump().save(sink),
            Variant::Window1(window) => window.dump().save(sink),
            Variant::RedisBloom(filter) => filter.save(sink),
        }
    }

    fn dump(&self) -> Option<Dump<'_>> {
        Some(on_layout!(&self.0, filter => filter.dump()))
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut [u8]>> {
        match &mut self.0 {
            Variant::Native1(_) | Variant::Window1(_) => None,
            Variant::RedisBloom(filter) => {
                Some(filter.layers.iter_mut().map(|it| it.bits.plain_mut()).collect())
            }
        }
    }
}

#[cfg(feature = "module")]
impl HeapBlocks for Bloom {
    fn measure(&self, meter: &mut impl Meter) {
        on_layout!(&self.0, filter => filter.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        on_layout!(&mut self.0, filter => filter.defragment(mover));
    }
}
