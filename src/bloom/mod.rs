//! Bloom filters: sets that can be added to and asked, and that grow by adding layers.

mod merge;
mod native;
mod redisbloom;
mod scalable;
mod window;

use std::ffi::CStr;
use std::time::Duration;

use crate::base::array::Allocations;
use crate::base::budget::Budget;
use crate::base::error::{Result, require};
use crate::base::stats::Stats;
use crate::parts::growth::RATE_MAX;
use crate::storage::codec::{Sink, Source};
use crate::storage::dump::native::{Header, Kind, OTHER_KIND, Stamp, VERSION};
use crate::storage::dump::{Array, Filter, TakeArray};
use crate::storage::stored::{Format, Layout};
pub(crate) use merge::{Merge, MergeFault};
use native::Blocked;
use redisbloom::DoubleHashed;
use scalable::{Scalable, Scheme};
use window::Window;

pub(crate) const EXPANSION_MAX: u32 = 32_768;

/// Everything that decides a new filter's bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spec {
    pub(crate) layout: Layout,
    pub(crate) rate: f64,
    pub(crate) capacity: u64,
    pub(crate) expansion: u32,
    /// Apart from `expansion`, because the `redisbloom` layout stores both.
    pub(crate) non_scaling: bool,
    pub(crate) seed: u64,
    /// In seconds. Only the native layout has windows.
    pub(crate) window: Option<u32>,
}

impl Spec {
    /// By how much each layer is larger than the last, if there may be more than one.
    pub(crate) fn growth(&self) -> Option<u32> {
        (!self.non_scaling && self.expansion > 0).then_some(self.expansion)
    }
}

/// When an add happens. Only a filter with a window cares.
#[derive(Clone, Copy)]
pub(crate) struct AddTime {
    pub(crate) now_ms: u64,
    /// Whether an item that is present starts its window again.
    pub(crate) refresh: bool,
}

impl AddTime {
    pub(crate) const TIMELESS: Self = Self { now_ms: 0, refresh: true };
}

pub(crate) struct LayerInfo {
    pub(crate) bytes: u64,
    pub(crate) bits: u64,
    pub(crate) hashes: u64,
    pub(crate) hash_width: u32,
    pub(crate) capacity: u64,
    pub(crate) count: u64,
    pub(crate) rate: f64,
}

#[derive(Clone)]
pub(crate) struct Bloom(Variant);

#[derive(Clone)]
enum Variant {
    Native(Scalable<Blocked>),
    RedisBloom(Scalable<DoubleHashed>),
    Window(Window),
}

/// Looks at the layout once for each call, never for each item.
macro_rules! on_layout {
    ($variant:expr, $filter:ident => $body:expr) => {
        on_layout!($variant, $filter => $body, $filter => $body)
    };
    ($variant:expr, $filter:ident => $body:expr, $window:pat => $windowed:expr) => {
        match $variant {
            Variant::Native($filter) => $body,
            Variant::RedisBloom($filter) => $body,
            Variant::Window($window) => $windowed,
        }
    };
}

impl Bloom {
    pub(crate) fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        require(spec.rate > 0.0 && spec.rate < 1.0, "the error rate must lie between 0 and 1")?;
        require(
            (1..=spec.layout.capacity_max()).contains(&spec.capacity),
            "the capacity must be 1 to 2^40",
        )?;
        require(spec.expansion <= EXPANSION_MAX, "the expansion must be at most 32768")?;
        let spec = Spec { rate: spec.rate.min(RATE_MAX), ..*spec };
        Ok(Self(match (spec.window, spec.layout) {
            (Some(seconds), _) => Variant::Window(Window::new(&spec, seconds, budget)?),
            (_, Layout::Native) => Variant::Native(Scalable::<Blocked>::new(&spec, budget)?),
            (_, Layout::RedisBloom) => {
                Variant::RedisBloom(Scalable::<DoubleHashed>::new(&spec, budget)?)
            }
        }))
    }

    /// There is at least one source.
    pub(crate) fn merged(
        sources: &[&Self],
        how: Merge,
        budget: &dyn Budget,
    ) -> Result<Self, MergeFault> {
        let (mut native, mut compat) = (Vec::new(), Vec::new());
        for (index, source) in sources.iter().enumerate() {
            match &source.0 {
                Variant::Native(filter) if compat.is_empty() => native.push(filter),
                Variant::RedisBloom(filter) if native.is_empty() => compat.push(filter),
                Variant::Window(_) => return Err(MergeFault::of(index, "it has a window")),
                _ => {
                    return Err(MergeFault::of(
                        index,
                        "its layout differs from the first source's",
                    ));
                }
            }
        }
        Ok(Self(match compat.is_empty() {
            true => Variant::Native(merge::merge(&native, how, budget)?),
            false => Variant::RedisBloom(merge::merge(&compat, how, budget)?),
        }))
    }

    #[inline]
    pub(crate) fn contains(&self, item: &[u8], now_ms: u64) -> bool {
        on_layout!(&self.0, filter => filter.contains(item), window => window.contains(item, now_ms))
    }

    pub(crate) fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        each: impl FnMut(bool),
    ) {
        on_layout!(&self.0,
            filter => filter.contains_each(items, each),
            window => window.contains_each(items, now_ms, each));
    }

    /// Returns whether the item is new.
    #[inline]
    pub(crate) fn insert(
        &mut self,
        item: &[u8],
        time: AddTime,
        budget: &dyn Budget,
    ) -> Result<bool> {
        on_layout!(&mut self.0,
            filter => filter.insert(item, budget),
            window => window.insert(item, time, budget))
    }

    /// Acts as `insert` on one item after another, until `each` fails.
    pub(crate) fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        time: AddTime,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        on_layout!(&mut self.0,
            filter => filter.insert_each(items, budget, each),
            window => window.insert_each(items, time, budget, each))
    }

    /// Back to the first layer, empty.
    pub(crate) fn reset(&mut self) {
        on_layout!(&mut self.0, filter => filter.reset());
    }

    /// Differs after an insert that changed anything.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        on_layout!(&self.0, filter => filter.items, window => window.writes)
    }

    /// Could this many more items meet [`crate::Error::Full`]?
    pub(crate) fn may_fill(&self, items: usize) -> bool {
        on_layout!(&self.0, filter => filter.may_fill(items as u64), it => it.expansion().is_none())
    }

    /// How many additions were of new items, or with a window how many are alive.
    pub(crate) fn items(&self, now_ms: u64) -> u64 {
        on_layout!(&self.0, filter => filter.items, window => window.items(now_ms))
    }

    /// In seconds.
    #[inline]
    pub(crate) fn window(&self) -> Option<u32> {
        on_layout!(&self.0, _chain => None, window => Some(window.seconds))
    }

    /// With a window, its own time: the start of the quarter that had the latest write.
    pub(crate) fn tick_start_ms(&self) -> Option<u64> {
        on_layout!(&self.0, _chain => None, window => Some(window.tick_start_ms()))
    }

    /// With a window, the latest time that it is known to have been written at.
    pub(crate) fn latest_ms(&self) -> u64 {
        on_layout!(&self.0, _chain => 0, window => window.latest_ms())
    }

    pub(crate) fn target_rate(&self) -> f64 {
        on_layout!(&self.0, filter => Scheme::target_rate(filter), window => window.rate)
    }

    pub(crate) fn capacity(&self) -> u64 {
        on_layout!(&self.0, filter => filter.capacity())
    }

    pub(crate) fn expansion(&self) -> Option<u32> {
        on_layout!(&self.0, filter => filter.expansion())
    }

    pub(crate) fn layer_count(&self) -> u64 {
        on_layout!(&self.0, filter => filter.layer_count())
    }

    pub(crate) fn stats(&self, now_ms: u64) -> Stats {
        Stats {
            layout: self.layout().name(),
            error_rate: self.target_rate(),
            estimated_error_rate: on_layout!(&self.0, it => it.estimated_rate(), it => it.estimated_rate(now_ms)),
            items: self.items(now_ms),
            capacity: self.capacity(),
            layers: self.layer_count(),
            bytes: self.bytes(),
            window: self.window().map(|seconds| Duration::from_secs(seconds.into())),
        }
    }

    pub(crate) fn describe_layers(&self) -> Vec<LayerInfo> {
        on_layout!(&self.0, filter => filter.describe_layers())
    }
}

impl Filter for Bloom {
    const FAMILY: &'static str = "bloom";
    const FORMATS: &'static [Format] = &[
        Format { layout: Layout::Native, type_name: c"rbloom-BF", version: VERSION as u32 },
        Format { layout: Layout::RedisBloom, type_name: c"MBbloom--", version: 4 },
    ];
    const LOAD_COMMAND: &'static CStr = c"BF.LOADCHUNK";

    fn layout(&self) -> Layout {
        if matches!(self.0, Variant::RedisBloom(_)) { Layout::RedisBloom } else { Layout::Native }
    }

    fn bytes(&self) -> u64 {
        on_layout!(&self.0, filter => filter.bytes())
    }

    fn allocations(&mut self, visitor: &mut impl Allocations) {
        on_layout!(&mut self.0, filter => filter.allocations(visitor));
    }

    fn header(&self) -> Vec<u8> {
        on_layout!(&self.0, filter => filter.header())
    }

    fn arrays(&self) -> Vec<&dyn Array> {
        on_layout!(&self.0, filter => filter.arrays())
    }

    fn stamp(&self) -> Option<Stamp> {
        match &self.0 {
            Variant::Native(filter) => Some(filter.stamp()),
            Variant::Window(window) => Some(window.stamp()),
            Variant::RedisBloom(_) => None,
        }
    }

    fn from_native(header: &Header<'_>, take: TakeArray<'_>) -> Result<Self> {
        match header.kind {
            Kind::Bloom => Scalable::<Blocked>::from_header(header, take).map(Variant::Native),
            Kind::Window => Window::from_header(header, take).map(Variant::Window),
            Kind::Cuckoo => Err(OTHER_KIND),
        }
        .map(Self)
    }

    fn from_compat_header(header: &[u8], budget: &dyn Budget) -> Result<Self> {
        Scalable::<DoubleHashed>::from_header(header, budget).map(Variant::RedisBloom).map(Self)
    }

    fn compat_arrays(&mut self) -> Vec<&mut [u8]> {
        let Variant::RedisBloom(filter) = &mut self.0 else { return Vec::new() };
        filter.layers.iter_mut().map(|layer| &mut *layer.bits).collect()
    }

    fn save_compat(&self, sink: &mut dyn Sink) {
        if let Variant::RedisBloom(filter) = &self.0 {
            filter.save(sink);
        }
    }

    fn load_compat(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        Scalable::load(version, source, budget).map(Variant::RedisBloom).map(Self)
    }
}
