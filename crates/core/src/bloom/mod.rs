//! Bloom filters (Bloom, "Space/Time Trade-offs in Hash Coding with Allowable Errors", 1970).
//!
//! An item sets a few bits of an array, chosen by its hash. If one of them is unset the item was
//! never added. If all are set it probably was; how often that is wrong is the false positive rate,
//! which the commands call the error rate.
//!
//! [`Bloom`] is one type over all layouts: [`native`], [`native2`], [`ribbon`], [`redisbloom`],
//! [`valkey`] and [`window`].

/// Runs the body on whichever layout the filter has. A batch matches once, not once for each item.
macro_rules! on_layout {
    ($variant:expr, $filter:ident => $body:expr) => {
        on_layout!($variant, $filter => $body, $filter => $body)
    };
    ($variant:expr, $filter:ident => $body:expr, $window:pat => $windowed:expr) => {
        match $variant {
            Variant::Native1($filter) => $body,
            Variant::Native2($filter) => $body,
            Variant::Static($filter) => $body,
            Variant::RedisBloom($filter) => $body,
            Variant::Valkey($filter) => $body,
            Variant::Window($window) => $windowed,
        }
    };
}

/// The same for what a filter's Bloom layers can say on their own.
macro_rules! on_layers {
    ($variant:expr, $layers:ident => $body:expr, $ribbon:pat => $static:expr, $window:pat => $windowed:expr) => {
        match $variant {
            Variant::Native1($layers) | Variant::Native2(Native2 { layers: $layers, .. }) => $body,
            Variant::RedisBloom($layers) => $body,
            Variant::Valkey($layers) => $body,
            Variant::Static($ribbon) => $static,
            Variant::Window($window) => $windowed,
        }
    };
}

mod format;
mod merge;
mod native;
mod native2;
pub(crate) mod prehash;
mod redisbloom;
mod ribbon;
mod scalable;
pub mod valkey;
mod window;

use std::time::Duration;

use crate::base::budget::Budget;
use crate::base::error::{Result, require};
use crate::base::pace::Pace;
use crate::base::stats::Stats;
use crate::base::window::{SliceClock, Timed};
pub use crate::parts::growth::RATE_MAX;
use crate::storage::Stored;
pub use merge::{Merge, MergeFault};
use native::Blocked;
use native2::Native2;
use redisbloom::DoubleHashed;
use ribbon::Static;
pub(crate) use ribbon::{StaticBuilder, StaticSpec};
use scalable::Scalable;
use valkey::SipHashed;
use window::{Version, Window};

pub const EXPANSION_MAX: u32 = 32_768;

/// The layouts that a new filter can have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BloomLayout {
    Native1,
    Native2,
    RedisBloom,
    Valkey {
        /// Each layer's rate is this times the last one's.
        ratio: f64,
        /// `None` asks a server for a random one. Without a server it is the fixed one.
        seed: Option<valkey::Seed>,
    },
}

impl BloomLayout {
    /// The most items that a filter can be reserved for.
    pub fn capacity_max(self) -> u64 {
        match self {
            Self::Native1 | Self::Native2 => 1 << 40,
            Self::RedisBloom => 1 << 30,
            Self::Valkey { .. } => scalable::COUNT_MAX,
        }
    }

    /// The lowest rate that a setting gives. A `valkey` filter's rate must stay above
    /// [`valkey::RATE_FLOOR`] as it grows.
    pub fn default_rate_min(self) -> f64 {
        match self {
            Self::Native1 | Self::Native2 | Self::RedisBloom => 0.0,
            Self::Valkey { .. } => 1e-290,
        }
    }

    pub fn expansion_max(self) -> u32 {
        match self {
            Self::Native1 | Self::Native2 | Self::RedisBloom => EXPANSION_MAX,
            Self::Valkey { .. } => u32::MAX,
        }
    }
}

/// Everything that decides a new filter's bytes.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub layout: BloomLayout,
    pub rate: f64,
    pub capacity: u64,
    pub expansion: u32,
    /// Separate from `expansion`, because the `redisbloom` layout stores both.
    pub non_scaling: bool,
    pub seed: u64,
    /// In seconds. Only the native layout has windows.
    pub window: Option<u32>,
}

impl Spec {
    /// By how much each layer is larger than the last, if there may be more than one.
    pub fn growth(&self) -> Option<u32> {
        (!self.non_scaling && self.expansion > 0).then_some(self.expansion)
    }

    /// Checks the ranges, and caps the rate at [`RATE_MAX`], which valkey-bloom does not.
    fn validated(&self) -> Result<Self> {
        require(self.rate > 0.0 && self.rate < 1.0, "the error rate must lie between 0 and 1")?;
        require(
            (1..=self.layout.capacity_max()).contains(&self.capacity),
            "the capacity must be 1 to 2^40",
        )?;
        require(
            self.expansion <= self.layout.expansion_max(),
            "the expansion must be at most 32768",
        )?;
        if let BloomLayout::Valkey { .. } = self.layout {
            return Ok(*self);
        }
        Ok(Self { rate: self.rate.min(RATE_MAX), ..*self })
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

#[derive(Clone)]
pub struct Bloom(Variant);

#[derive(Clone)]
enum Variant {
    Native1(Scalable<Blocked>),
    RedisBloom(Scalable<DoubleHashed>),
    Native2(Native2),
    Static(Box<Static>),
    Valkey(Box<Scalable<SipHashed>>),
    Window(Window),
}

impl Bloom {
    pub fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let spec = spec.validated()?;
        Ok(Self(match (spec.layout, spec.window) {
            (BloomLayout::Native1, None) => {
                Variant::Native1(Scalable::<Blocked>::new(&spec, budget)?)
            }
            (BloomLayout::Native1, Some(seconds)) => {
                Variant::Window(Window::new(&spec, seconds, Version::Native1, budget)?)
            }
            (BloomLayout::Native2, None) => {
                Variant::Native2(Scalable::<Blocked>::new(&spec, budget)?.into())
            }
            (BloomLayout::Native2, Some(seconds)) => {
                Variant::Window(Window::new(&spec, seconds, Version::Native2, budget)?)
            }
            (BloomLayout::RedisBloom, _) => {
                Variant::RedisBloom(Scalable::<DoubleHashed>::new(&spec, budget)?)
            }
            (BloomLayout::Valkey { ratio, seed }, _) => {
                let seed = seed.unwrap_or(valkey::FIXED_SEED);
                Variant::Valkey(Scalable::<SipHashed>::new(&spec, ratio, seed, budget)?.into())
            }
        }))
    }

    /// The size of the filter that [`Self::new`] would make. Nothing is allocated.
    pub(crate) fn initial_bytes(spec: &Spec) -> Result<u64> {
        let spec = spec.validated()?;
        match (spec.layout, spec.window) {
            (BloomLayout::Native1 | BloomLayout::Native2, None) => {
                Scalable::<Blocked>::initial_bytes(&spec)
            }
            (BloomLayout::Native1 | BloomLayout::Native2, Some(seconds)) => {
                Window::initial_bytes(&spec, seconds)
            }
            (BloomLayout::RedisBloom, _) => Scalable::<DoubleHashed>::initial_bytes(&spec),
            (BloomLayout::Valkey { .. }, _) => Ok(Scalable::<SipHashed>::initial_bytes(&spec)),
        }
    }

    /// There is at least one source. The result has the first one's version.
    pub fn merged(sources: &[&Self], how: Merge, budget: &dyn Budget) -> Result<Self, MergeFault> {
        let (mut native, mut redisbloom, mut valkey) = (Vec::new(), Vec::new(), Vec::new());
        for (index, source) in sources.iter().enumerate() {
            match &source.0 {
                Variant::Native1(filter) => native.push(filter),
                Variant::RedisBloom(filter) => redisbloom.push(filter),
                Variant::Valkey(filter) => valkey.push(&**filter),
                Variant::Native2(filter) if filter.overflow.is_started() => {
                    return Err(MergeFault::of(index, merge::GROWN));
                }
                Variant::Native2(filter) => native.push(&filter.layers),
                Variant::Static(_) => return Err(MergeFault::of(index, merge::STATIC)),
                Variant::Window(_) => return Err(MergeFault::of(index, "it has a window")),
            }
            if source.layout() != sources[0].layout() {
                return Err(MergeFault::of(index, "its layout differs from the first source's"));
            }
        }
        Ok(Self(match sources[0].0 {
            Variant::Native1(_) => Variant::Native1(merge::merge(&native, how, budget)?),
            Variant::Native2(_) => Variant::Native2(merge::merge(&native, how, budget)?.into()),
            Variant::RedisBloom(_) => Variant::RedisBloom(merge::merge(&redisbloom, how, budget)?),
            Variant::Valkey(_) => Variant::Valkey(merge::merge(&valkey, how, budget)?.into()),
            Variant::Static(_) | Variant::Window(_) => unreachable!("it was refused above"),
        }))
    }

    #[inline]
    pub fn contains(&self, item: &[u8], now_ms: u64) -> bool {
        on_layout!(&self.0, filter => filter.contains(item), window => window.contains(item, now_ms))
    }

    pub fn contains_each(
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
    pub fn insert(&mut self, item: &[u8], time: AddTime, budget: &dyn Budget) -> Result<bool> {
        on_layout!(&mut self.0,
            filter => filter.insert(item, budget),
            window => window.insert(item, time, budget))
    }

    /// Acts as `insert` on one item after another, until `each` fails.
    pub fn insert_each<E>(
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

    /// How many adds were of new items. With a window, how many items have not expired.
    pub fn items(&self, now_ms: u64) -> u64 {
        on_layers!(&self.0, layers => layers.items, it => it.items, window => window.items(now_ms))
    }

    /// In seconds.
    #[inline]
    pub fn window(&self) -> Option<u32> {
        on_layout!(&self.0, _plain => None, window => Some(window.clock.window_seconds()))
    }

    pub fn target_rate(&self) -> f64 {
        on_layers!(&self.0, layers => layers.target_rate(), it => it.spec.rate, window => window.rate)
    }

    pub fn capacity(&self) -> u64 {
        on_layout!(&self.0, filter => filter.capacity())
    }

    pub fn reserved_capacity(&self) -> u64 {
        on_layers!(&self.0, it => it.layers[0].capacity, it => it.reserved_capacity(), it => it.reserved_capacity())
    }

    pub fn layer_count(&self) -> u64 {
        on_layout!(&self.0, filter => filter.layer_count())
    }

    pub fn stats(&self, now_ms: u64) -> Stats {
        Stats {
            layout: self.layout().name(),
            error_rate: self.target_rate(),
            estimated_error_rate: on_layout!(&self.0, it => it.estimated_rate(), it => it.estimated_rate(now_ms)),
            items: self.items(now_ms),
            capacity: self.capacity(),
            layers: self.layer_count(),
            bytes: self.bytes(),
            window: self.window().map(|seconds| Duration::from_secs(seconds.into())),
            reserved_capacity: self.reserved_capacity(),
            format_version: self.format_version(),
            is_static: matches!(self.0, Variant::Static(_)),
        }
    }
}

impl Timed for Bloom {
    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        on_layout!(&self.0, _plain => None, window => Some(window.clock.in_slices()))
    }

    #[inline]
    fn pace_mut(&mut self) -> Option<&mut Pace> {
        on_layout!(&mut self.0, _plain => None, window => Some(&mut window.clock.pace))
    }

    /// Back to the first layer, empty. A static filter becomes an ordinary one.
    fn reset(&mut self) {
        match &mut self.0 {
            Variant::Native1(filter) => filter.reset(),
            Variant::Native2(filter) => filter.reset(),
            Variant::Static(filter) => self.0 = Variant::Native2(filter.emptied()),
            Variant::RedisBloom(filter) => filter.reset(),
            Variant::Valkey(filter) => filter.reset(),
            Variant::Window(window) => window.reset(),
        }
    }
}

impl Bloom {
    /// A counter that moves with every insert that changed the filter, and so must be propagated.
    #[inline]
    pub fn write_count(&self) -> u64 {
        on_layers!(&self.0, layers => layers.items, it => it.items, window => window.clock.writes().into())
    }

    /// Could this many more items meet [`crate::Error::Full`]?
    pub fn may_fill(&self, items: usize) -> bool {
        on_layers!(&self.0,
            layers => layers.may_fill(items as u64),
            it => it.expansion().is_none(),
            it => it.expansion().is_none())
    }

    /// Does it hold more than it was reserved for?
    #[inline]
    pub fn has_grown(&self) -> bool {
        match &self.0 {
            Variant::Native1(filter) => filter.layer_count() > 1,
            Variant::Native2(filter) => {
                filter.overflow.is_started() || filter.layers.layer_count() > 1
            }
            Variant::Static(filter) => filter.overflow.is_started(),
            Variant::RedisBloom(filter) => filter.layer_count() > 1,
            Variant::Valkey(filter) => filter.layer_count() > 1,
            Variant::Window(window) => window.layer_count() > 1,
        }
    }

    pub fn expansion(&self) -> Option<u32> {
        on_layout!(&self.0, filter => filter.expansion())
    }

    /// What it was made with, if it is in the `valkey` layout.
    pub fn valkey_parameters(&self) -> Option<(valkey::Chain, valkey::Seed)> {
        self.as_valkey().map(Scalable::parameters)
    }

    pub fn describe_layers(&self) -> Vec<LayerInfo> {
        on_layout!(&self.0, filter => filter.describe_layers())
    }
}
