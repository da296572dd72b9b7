//! Bloom filters (Bloom, "Space/Time Trade-offs in Hash Coding with Allowable Errors", 1970).
//!
//! An item sets a few bits of an array, chosen by its hash. If one of those bits is unset, the item
//! was never added. If all are set, it probably was. How often that is wrong is the false positive
//! rate, which the commands call the error rate.
//!
//! [`Bloom`] is one type over all layouts. Each layout is a folder that implements [`Membership`].

layouts!($ Bloom {
    Blocked(Scalable<Blocked>),
    Growing(Growing),
    Static(Static, Box),
    Window(Window, Box),
    RedisBloom(Scalable<DoubleHashed>),
    Valkey(Scalable<SipHashed>, Box),
    Ruled(Ruled, Box),
});

mod blocked;
mod concurrent;
mod format;
mod growing;
mod membership;
mod overflow;
pub(crate) mod prehash;
mod redisbloom;
mod ribbon;
mod ruled;
mod scalable;
mod spec;
pub mod stripes;
pub mod valkey;
mod window;

use std::time::Duration;

use crate::base::budget::{Beside, Budget, Unlimited};
use crate::base::error::Result;
use crate::base::pace::Pace;
use crate::base::stats::Stats;
use crate::base::window::{SliceClock, Timed};
pub use crate::parts::growth::RATE_MAX;
use crate::rules::{Normalization, Rules};
use crate::storage::{Stored, layouts};
use blocked::Blocked;
pub(crate) use concurrent::Concurrent;
use growing::Growing;
use membership::Membership;
pub use membership::{AddTime, LayerInfo, Merge, MergeFault, Summary};
use redisbloom::DoubleHashed;
use ribbon::Static;
pub(crate) use ribbon::StaticSpec;
pub use ruled::Reason;
use ruled::Ruled;
pub(crate) use ruled::RuledBuilder;
use scalable::Scalable;
pub use spec::{BloomLayout, EXPANSION_MAX, Spec};
use valkey::SipHashed;
use window::{Version, Window};

impl Bloom {
    pub fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        let spec = &spec.validated()?;
        if !spec.rules.is_none() {
            let budget = Beside::new(ruled::overhead_bytes(spec.rules), budget);
            return Ok(Ruled::new(Self::new(&ruled::inner_spec(spec), &budget)?, spec.rules).into());
        }
        Ok(match (spec.layout, spec.window) {
            (BloomLayout::Native1, None) => Scalable::<Blocked>::new(spec, budget)?.into(),
            (BloomLayout::Native2, None) => Growing::new(spec, budget)?.into(),
            (BloomLayout::Native1, Some(seconds)) => {
                Window::new(spec, seconds, Version::Native1, budget)?.into()
            }
            (BloomLayout::Native2, Some(seconds)) => {
                Window::new(spec, seconds, Version::Native2, budget)?.into()
            }
            (BloomLayout::RedisBloom, _) => Scalable::<DoubleHashed>::new(spec, budget)?.into(),
            (BloomLayout::Valkey { ratio, seed }, _) => {
                let seed = seed.unwrap_or(valkey::FIXED_SEED);
                Scalable::<SipHashed>::new(spec, ratio, seed, budget)?.into()
            }
        })
    }

    /// The size of the native filter that [`Self::new`] would make. Nothing is allocated.
    pub(crate) fn initial_native_bytes(spec: &Spec) -> Result<u64> {
        let spec = spec.validated()?;
        match spec.window {
            _ if !spec.rules.is_none() => Ok(ruled::overhead_bytes(spec.rules)
                + Self::initial_native_bytes(&ruled::inner_spec(&spec))?),
            None => Scalable::<Blocked>::initial_bytes(&spec),
            Some(seconds) => Window::initial_bytes(&spec, seconds),
        }
    }

    /// Moves the filter out, and leaves the smallest one behind.
    fn take(&mut self) -> Self {
        let smallest = Self::new(&Spec::native(1, RATE_MAX), &Unlimited);
        std::mem::replace(self, smallest.expect("it takes under 1 kB"))
    }

    /// There is at least one source. The result has the first one's layout.
    pub fn merged(sources: &[&Self], how: Merge, budget: &dyn Budget) -> Result<Self, MergeFault> {
        if let Some(merged) = ruled::merged(sources, how, budget) {
            return merged;
        }
        let mut arrays = Vec::with_capacity(sources.len());
        for (index, source) in sources.iter().enumerate() {
            let own = on_layout!(&source.0, filter => filter.merge_source());
            arrays.push(own.map_err(|reason| MergeFault::of(index, reason))?);
            if arrays[index].type_id() != arrays[0].type_id() {
                return Err(MergeFault::of(index, "its layout differs from the first source's"));
            }
        }
        on_layout!(&sources[0].0, first => first.merged(&arrays, how, budget))
    }

    #[inline(always)]
    pub fn contains(&self, item: &[u8], now_ms: u64) -> bool {
        on_layout!(&self.0, filter => filter.contains(item, now_ms))
    }

    pub fn contains_each(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        each: impl FnMut(bool),
    ) {
        on_layout!(&self.0, filter => filter.contains_each(items, now_ms, each));
    }

    /// Returns whether the item is new.
    #[inline]
    pub fn insert(&mut self, item: &[u8], time: AddTime, budget: &dyn Budget) -> Result<bool> {
        on_layout!(&mut self.0, filter => filter.insert(item, time, budget))
    }

    /// Acts as `insert` on one item after another, until `each` fails.
    pub fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        time: AddTime,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        on_layout!(&mut self.0, filter => filter.insert_each(items, time, budget, each))
    }

    /// It is inlined, so a caller pays only for the fields that it reads.
    #[inline(always)]
    pub fn summary(&self, now_ms: u64) -> Summary {
        on_layout!(&self.0, filter => filter.summary(now_ms))
    }

    /// [`Summary::writes`]. A filter with rules has an arm of its own, because its summary is not
    /// inlined. In one shared match, the compiler would work out every field for every layout.
    #[inline(always)]
    pub fn writes(&self) -> u64 {
        match &self.0 {
            Variant::Ruled(filter) => filter.summary(0).writes,
            _ => self.summary(0).writes,
        }
    }

    /// The summary as of the last write, and the reported size. The layout is matched only once.
    #[inline(always)]
    pub fn summary_and_bytes(&self) -> (Summary, u64) {
        on_layout!(&self.0, filter => (filter.summary(0), filter.bytes()))
    }

    #[inline]
    pub fn has_window(&self) -> bool {
        self.clock().is_some()
    }

    pub fn stats(&self, now_ms: u64) -> Stats {
        let summary = self.summary(now_ms);
        let Rules { normalization: Normalization { trim, lowercase }, matching } = self.rules();
        Stats {
            layout: self.layout().name(),
            error_rate: summary.target_rate,
            estimated_error_rate: on_layout!(&self.0, filter => filter.estimated_rate(now_ms)),
            items: summary.items,
            capacity: summary.capacity,
            layers: summary.layers,
            bytes: self.bytes(),
            window: self.clock().map(|clock| Duration::from_secs(clock.window.seconds.into())),
            reserved_capacity: summary.reserved_capacity,
            format_version: summary.format_version,
            is_static: summary.is_static,
            lowercase,
            trim,
            matching,
            exceptions: self.exception_count(),
        }
    }

    pub fn describe_layers(&self) -> Vec<LayerInfo> {
        on_layout!(&self.0, filter => filter.describe_layers())
    }
}

impl Timed for Bloom {
    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        on_layout!(&self.0, filter => filter.clock())
    }

    #[inline]
    fn pace_mut(&mut self) -> Option<&mut Pace> {
        on_layout!(&mut self.0, filter => filter.pace_mut())
    }

    fn reset(&mut self) {
        if let Some(replacement) = on_layout!(&mut self.0, filter => filter.reset()) {
            *self = replacement;
        }
    }
}
