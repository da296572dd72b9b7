//! The stored formats of Bloom filters.

use super::native::{self, Blocked};
use super::native2::{self, Native2};
use super::redisbloom::DoubleHashed;
use super::ribbon::{self, Static};
use super::scalable::Scalable;
use super::valkey::{self, SipHashed};
use super::window::{self, Window};
use super::{Bloom, Variant};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::storage::{ArraySource, Dump, Format, Header, Layout, RecordRun, Sink, Stamp, Stored};

impl Stored for Bloom {
    const FORMATS: &'static [Format<Self>] = &[
        Format::native(c"rbloom-BF", native::TAG, |header, arrays| {
            Scalable::<Blocked>::from_body(header.body()?, header.stamp, arrays)
                .map(Variant::Native1)
                .map(Self)
        }),
        Format::native(c"rbloom-BF", window::TAG_1, Self::of_window),
        Format::native(c"rbloom-BF", native2::TAG, Self::of_native2),
        Format::native(c"rbloom-BF", window::TAG_2, Self::of_window),
        Format::native(c"rbloom-BF", ribbon::TAG, Self::of_static),
        Format::peer(
            Layout::RedisBloom,
            (c"MBbloom--", 4),
            |version, source, budget| {
                Scalable::<DoubleHashed>::load(version, source, budget)
                    .map(Variant::RedisBloom)
                    .map(Self)
            },
            Some(|header, arrays, budget| {
                Scalable::<DoubleHashed>::from_header(header, arrays, budget)
                    .map(Variant::RedisBloom)
                    .map(Self)
            }),
        ),
        Format::peer(
            Layout::Valkey,
            (c"bloomfltr", 1),
            |version, source, budget| {
                Scalable::<SipHashed>::load(version, source, budget).map(Self::of_valkey)
            },
            None,
        ),
        // While its chunks arrive it is a native value.
        Format::native(c"rbloom-BF", valkey::TAG, |header, arrays| {
            Scalable::<SipHashed>::from_header(header, arrays).map(Self::of_valkey)
        }),
        Format::native(c"rbloom-BF", native2::CROWDED_TAG, Self::of_native2),
        Format::native(c"rbloom-BF", ribbon::CROWDED_TAG, Self::of_static),
        Format::native(c"rbloom-BF", window::CROWDED_TAG, Self::of_window),
    ];

    fn layout(&self) -> Layout {
        match self.0 {
            Variant::Native1(_) | Variant::Native2(_) | Variant::Static(_) | Variant::Window(_) => {
                Layout::Native
            }
            Variant::RedisBloom(_) => Layout::RedisBloom,
            Variant::Valkey(_) => Layout::Valkey,
        }
    }

    fn bytes(&self) -> u64 {
        on_layout!(&self.0, filter => filter.bytes())
    }

    fn save(&self, sink: &mut dyn Sink) {
        match &self.0 {
            Variant::Native1(filter) => filter.dump().save(sink),
            Variant::Native2(filter) => filter.dump().save(sink),
            Variant::Static(filter) => filter.dump().save(sink),
            Variant::Window(window) => window.dump().save(sink),
            Variant::RedisBloom(filter) => filter.save(sink),
            Variant::Valkey(filter) => filter.save(sink),
        }
    }

    fn dump(&self) -> Option<Dump<'_>> {
        Some(on_layout!(&self.0, filter => filter.dump()))
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut [u8]>> {
        match &mut self.0 {
            Variant::Native1(_)
            | Variant::Native2(_)
            | Variant::Static(_)
            | Variant::Window(_)
            | Variant::Valkey(_) => None,
            Variant::RedisBloom(filter) => {
                Some(filter.layers.iter_mut().map(|it| it.bits.plain_mut()).collect())
            }
        }
    }

    /// A static filter's adds go to its table, which counts its own entries as they arrive. A
    /// window's dump is refused after any add.
    fn uncounted_adds(&self, later: Stamp) -> u64 {
        on_layers!(&self.0, layers => layers.adds_until(later.items), _ => 0, _ => 0)
    }

    fn count_adds(&mut self, later: Stamp) {
        match &mut self.0 {
            Variant::Native1(layers) | Variant::Native2(Native2 { layers, .. }) => {
                layers.count_adds(later);
            }
            Variant::Valkey(layers) => layers.count_adds_until(later.items),
            Variant::Static(_) | Variant::Window(_) | Variant::RedisBloom(_) => {}
        }
    }

    fn count_adds_by_bits(&mut self) -> bool {
        let Variant::RedisBloom(filter) = &mut self.0 else { return false };
        filter.count_adds_by_bits()
    }

    fn awaited_position(&self) -> Option<u64> {
        match &self.0 {
            Variant::Native2(filter) => filter.overflow.awaited_position(),
            Variant::Static(filter) => filter.overflow.awaited_position(),
            Variant::Native1(_)
            | Variant::Window(_)
            | Variant::RedisBloom(_)
            | Variant::Valkey(_) => None,
        }
    }

    fn load_records(&mut self, run: &RecordRun<'_>, budget: &dyn Budget) -> Result<()> {
        match &mut self.0 {
            Variant::Native2(filter) => {
                filter.overflow.load_records(run, filter.layers.bytes(), budget)
            }
            Variant::Static(filter) => {
                filter.overflow.load_records(run, filter.fixed_bytes(), budget)
            }
            Variant::Native1(_)
            | Variant::Window(_)
            | Variant::RedisBloom(_)
            | Variant::Valkey(_) => Ok(()),
        }
    }
}

impl Bloom {
    fn of_native2(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Self> {
        Native2::from_header(header, arrays).map(Variant::Native2).map(Self)
    }

    fn of_static(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Self> {
        Static::from_header(header, arrays).map(Box::new).map(Variant::Static).map(Self)
    }

    fn of_window(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Self> {
        Window::from_header(header, arrays).map(Variant::Window).map(Self)
    }

    fn of_valkey(filter: Scalable<SipHashed>) -> Self {
        Self(Variant::Valkey(filter.into()))
    }

    /// Of a native format.
    pub(super) fn format_version(&self) -> Option<u8> {
        match &self.0 {
            Variant::Native1(_) => Some(native::TAG.version),
            Variant::Native2(filter) => Some(filter.overflow.tag(native2::TAG).version),
            Variant::Static(filter) => Some(filter.overflow.tag(ribbon::TAG).version),
            Variant::Window(window) => Some(window.tag().version),
            Variant::RedisBloom(_) | Variant::Valkey(_) => None,
        }
    }
}

impl Bloom {
    pub(super) fn as_valkey(&self) -> Option<&Scalable<SipHashed>> {
        if let Variant::Valkey(filter) = &self.0 { Some(filter) } else { None }
    }

    /// The filter in the one string that valkey-bloom's AOF rewrites have.
    pub fn from_valkey_blob(blob: &[u8], budget: &dyn Budget) -> Result<Self> {
        Scalable::from_blob(blob, budget).map(Self::of_valkey)
    }

    /// `None` in any other layout.
    pub fn valkey_blob(&self) -> Option<Vec<u8>> {
        self.as_valkey().map(Scalable::blob)
    }
}

impl HeapBlocks for Bloom {
    fn measure(&self, meter: &mut impl Meter) {
        if let Variant::Static(boxed) = &self.0 {
            meter.add(std::slice::from_ref(&**boxed));
        }
        self.as_valkey().into_iter().for_each(|boxed| meter.add(std::slice::from_ref(boxed)));
        on_layout!(&self.0, filter => filter.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        on_layout!(&mut self.0, filter => filter.defragment(mover));
    }
}
