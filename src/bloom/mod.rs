//! Bloom filters: sets that can be added to and asked, and that grow by adding layers.

mod chain;
mod compat;
mod native;

use std::ffi::CStr;
use std::ops::ControlFlow;

use crate::buffer::{Allocations, Budget};
use crate::codec::{Sink, Source};
use crate::dump::native::{Header, Kind, OTHER_KIND, Stamp, VERSION};
use crate::dump::{Array, Filter, TakeArray};
use crate::error::{Result, require};
use crate::growth::RATE_MAX;
use crate::stored::{Format, Layout};
use chain::Chain;
use compat::Scattered;
use native::Blocked;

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
}

impl Spec {
    /// By how much each layer is larger than the last, if there may be more than one.
    pub(crate) fn growth(&self) -> Option<u32> {
        (!self.non_scaling && self.expansion > 0).then_some(self.expansion)
    }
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
    Native(Chain<Blocked>),
    Compat(Chain<Scattered>),
}

/// Looks at the layout once for each call, never for each item.
macro_rules! on_chain {
    ($variant:expr, $chain:ident => $body:expr) => {
        match $variant {
            Variant::Native($chain) => $body,
            Variant::Compat($chain) => $body,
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
        Ok(Self(match spec.layout {
            Layout::Native => Variant::Native(Chain::<Blocked>::new(&spec, budget)?),
            Layout::RedisBloom => Variant::Compat(Chain::<Scattered>::new(&spec, budget)?),
        }))
    }

    pub(crate) fn contains(&self, item: &[u8]) -> bool {
        on_chain!(&self.0, chain => chain.contains(item))
    }

    pub(crate) fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        each: impl FnMut(bool),
    ) {
        on_chain!(&self.0, chain => chain.contains_each(items, each));
    }

    /// Returns whether the item is new.
    pub(crate) fn insert(&mut self, item: &[u8], budget: &dyn Budget) -> Result<bool> {
        on_chain!(&mut self.0, chain => chain.insert(item, budget))
    }

    /// Acts as `insert` on one item after another, until `each` says to stop. Once one new item
    /// is refused, so are all later ones.
    pub(crate) fn insert_each(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>) -> ControlFlow<()>,
    ) {
        on_chain!(&mut self.0, chain => chain.insert_each(items, budget, each));
    }

    /// Could this many more items meet [`crate::Error::Full`]?
    pub(crate) fn may_fill(&self, items: usize) -> bool {
        on_chain!(&self.0, chain => chain.may_fill(items as u64))
    }

    /// How many additions were of new items.
    pub(crate) fn items(&self) -> u64 {
        on_chain!(&self.0, chain => chain.items)
    }

    pub(crate) fn capacity(&self) -> u64 {
        on_chain!(&self.0, chain => chain.capacity())
    }

    pub(crate) fn expansion(&self) -> Option<u32> {
        on_chain!(&self.0, chain => chain.expansion)
    }

    pub(crate) fn layer_count(&self) -> u64 {
        on_chain!(&self.0, chain => chain.layers.len() as u64)
    }

    pub(crate) fn describe_layers(&self) -> Vec<LayerInfo> {
        on_chain!(&self.0, chain => chain.describe_layers())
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
        if matches!(self.0, Variant::Compat(_)) { Layout::RedisBloom } else { Layout::Native }
    }

    fn bytes(&self) -> u64 {
        on_chain!(&self.0, chain => chain.bytes())
    }

    fn allocations(&mut self, visitor: &mut impl Allocations) {
        on_chain!(&mut self.0, chain => chain.allocations(visitor));
    }

    fn header(&self) -> Vec<u8> {
        on_chain!(&self.0, chain => chain.header())
    }

    fn arrays(&self) -> Vec<&dyn Array> {
        on_chain!(&self.0, chain => chain.arrays())
    }

    fn stamp(&self) -> Option<Stamp> {
        match &self.0 {
            Variant::Native(chain) => Some(chain.stamp()),
            Variant::Compat(_) => None,
        }
    }

    fn from_native(header: &Header<'_>, take: TakeArray<'_>) -> Result<Self> {
        match header.kind {
            Kind::Bloom => Chain::<Blocked>::from_header(header, take).map(Variant::Native),
            _ => Err(OTHER_KIND),
        }
        .map(Self)
    }

    fn from_compat_header(header: &[u8], budget: &dyn Budget) -> Result<Self> {
        Chain::<Scattered>::from_header(header, budget).map(Variant::Compat).map(Self)
    }

    fn compat_arrays(&mut self) -> Vec<&mut [u8]> {
        let Variant::Compat(chain) = &mut self.0 else { return Vec::new() };
        chain.layers.iter_mut().map(|layer| &mut *layer.bits).collect()
    }

    fn save_compat(&self, sink: &mut dyn Sink) {
        if let Variant::Compat(chain) = &self.0 {
            chain.save(sink);
        }
    }

    fn load_compat(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        Chain::load(version, source, budget).map(Variant::Compat).map(Self)
    }
}
