//! Cuckoo filters (Fan, Andersen, Kaminsky and Mitzenmacher, "Cuckoo Filter: Practically Better
//! Than Bloom", 2014).
//!
//! An item is stored as a short hash, its fingerprint, in one of two buckets of a table. Unlike a
//! Bloom filter's bits, a fingerprint belongs to one add, so items can be counted and deleted.
//!
//! [`Cuckoo`] is one type over all layouts. Each layout is a folder that implements [`Multiset`].

layouts!($ Cuckoo {
    Packed(Packed),
    RedisBloom(Scalable<RedisBloomTables>),
    Ruled(Ruled, Box),
});

mod format;
#[cfg(test)]
mod model_tests;
mod multiset;
mod packed;
mod redisbloom;
mod ruled;
mod scalable;

use crate::base::budget::{Beside, Budget};
use crate::base::error::{Result, require, verify};
use crate::base::pace::Pace;
use crate::base::stats::Stats;
use crate::base::window::{SliceClock, Timed};
pub use crate::parts::fingerprints::RATE_MIN;
use crate::parts::growth::RATE_MAX;
use crate::rules::Normalization;
use crate::storage::{LayoutName, layouts};
use multiset::Multiset;
pub use multiset::Summary;
use packed::Packed;
use packed::sizing::{default_rate, leanest_bucket_size};
pub use redisbloom::HEADER_BYTES as REDISBLOOM_HEADER_BYTES;
use redisbloom::RedisBloomTables;
use ruled::Ruled;
use scalable::Scalable;

pub const EXPANSION_MAX: u16 = 32_768;

/// Tables below this size stay in the core's own cache.
const PREFETCH_FROM_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub bucket_size: u8,
    /// `MAXITERATIONS`: how many fingerprints one insert may move.
    pub moves_max: u16,
    /// A filter rounds this up to a power of two. 0 forbids growth.
    pub expansion: u16,
}

impl Settings {
    fn validated(self) -> Result<Self> {
        verify(self.bucket_size > 0, "the bucket size is 0")?;
        verify(self.expansion.count_ones() <= 1, "the expansion is no power of two")?;
        Ok(self)
    }

    fn fields(self) -> [u16; 3] {
        [self.bucket_size.into(), self.moves_max, self.expansion]
    }
}

/// The layouts that a new filter can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CuckooLayout {
    Native1,
    RedisBloom,
}

impl CuckooLayout {
    pub fn named(name: LayoutName) -> Self {
        if name == LayoutName::RedisBloom { Self::RedisBloom } else { Self::Native1 }
    }

    /// The name of a native layout, with its version.
    pub fn native_name(self) -> Option<LayoutName> {
        (self == Self::Native1).then_some(LayoutName::Native1)
    }

    /// The most items that a filter can be reserved for.
    pub fn capacity_max(self) -> u64 {
        match self {
            Self::Native1 => 1 << 40,
            Self::RedisBloom => 1 << 30,
        }
    }
}

/// Everything that decides a new filter's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spec {
    pub layout: CuckooLayout,
    pub capacity: u64,
    pub settings: Settings,
    /// This field and those below are for the native layout only. By default the rate follows from
    /// the bucket size.
    pub rate: Option<f64>,
    pub seed: u64,
    pub normalization: Normalization,
}

impl Spec {
    pub fn target_rate(&self) -> f64 {
        self.rate.map_or(default_rate(self.settings.bucket_size), |rate| rate.min(RATE_MAX))
    }

    /// Takes the bucket size that needs the least memory at the target rate.
    pub fn choose_bucket_size(&mut self) -> Result<()> {
        self.validate()?;
        let can_grow = self.settings.expansion > 0;
        self.settings.bucket_size =
            leanest_bucket_size(self.capacity, self.target_rate(), can_grow);
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        require(
            (1..=self.layout.capacity_max()).contains(&self.capacity),
            "the capacity must be 1 to 2^40",
        )?;
        require(
            self.rate.is_none_or(|rate| (RATE_MIN..1.0).contains(&rate)),
            "the error rate must be at least 1e-12 and below 1",
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InsertMode {
    Always,
    IfAbsent,
}

impl Cuckoo {
    pub fn new(spec: &Spec, budget: &dyn Budget) -> Result<Self> {
        spec.validate()?;
        let mut spec = *spec;
        if spec.settings.expansion > 0 {
            spec.settings.expansion =
                spec.settings.expansion.min(EXPANSION_MAX).next_power_of_two();
        }
        Ok(match spec.layout {
            CuckooLayout::Native1 if spec.normalization.is_none() => {
                Packed::new(&spec, budget)?.into()
            }
            CuckooLayout::Native1 => {
                let inner = Packed::new(&spec, &Beside::new(ruled::OVERHEAD_BYTES, budget))?;
                Self::from(inner).adopting(spec.normalization)
            }
            CuckooLayout::RedisBloom => Scalable::new(RedisBloomTables::new(&spec, budget)?).into(),
        })
    }

    /// The size of the native filter that [`Self::new`] would make. Nothing is allocated.
    pub(crate) fn initial_native_bytes(spec: &Spec) -> Result<u64> {
        spec.validate()?;
        let overhead = if spec.normalization.is_none() { 0 } else { ruled::OVERHEAD_BYTES };
        Ok(overhead + Packed::initial_bytes(spec)?)
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        on_layout!(&self.0, filter => filter.contains(item))
    }

    pub fn contains_each(&self, items: impl Iterator<Item: AsRef<[u8]>>, each: impl FnMut(bool)) {
        on_layout!(&self.0, filter => filter.contains_each(items, each));
    }

    /// Never fewer than the copies that are stored.
    pub fn count(&self, item: &[u8]) -> u64 {
        on_layout!(&self.0, filter => filter.count(item))
    }

    /// Returns whether a copy was stored.
    #[inline]
    pub fn insert(&mut self, item: &[u8], mode: InsertMode, budget: &dyn Budget) -> Result<bool> {
        on_layout!(&mut self.0, filter => filter.insert(item, mode, budget))
    }

    /// Acts as `insert` on one item after another, until `each` fails. `each` also gets the number
    /// of tables at that point.
    pub fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        mode: InsertMode,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        on_layout!(&mut self.0, filter => filter.insert_each(items, mode, budget, each))
    }

    /// Removes one copy, and says whether there was one.
    #[inline]
    pub fn remove(&mut self, item: &[u8]) -> bool {
        on_layout!(&mut self.0, filter => filter.remove(item))
    }

    pub fn compact(&mut self) {
        on_layout!(&mut self.0, filter => filter.compact());
    }

    pub fn stats(&self) -> Stats {
        on_layout!(&self.0, filter => filter.stats())
    }

    /// Would [`Self::compact`] change anything?
    pub fn can_compact(&self) -> bool {
        on_layout!(&self.0, filter => filter.can_compact())
    }

    pub fn remove_each(&mut self, items: impl Iterator<Item: AsRef<[u8]>>, each: impl FnMut(bool)) {
        on_layout!(&mut self.0, filter => filter.remove_each(items, each));
    }

    /// It is inlined, so a caller pays only for the fields that it reads.
    #[inline(always)]
    pub fn summary(&self) -> Summary {
        on_layout!(&self.0, filter => filter.summary())
    }

    /// [`Summary::tables`] alone, for the path of single items.
    #[inline(always)]
    pub fn tables(&self) -> usize {
        on_layout!(&self.0, filter => filter.summary().tables)
    }
}

/// No cuckoo filter has a window.
impl Timed for Cuckoo {
    fn clock(&self) -> Option<SliceClock> {
        None
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        None
    }

    fn reset(&mut self) {
        on_layout!(&mut self.0, filter => filter.reset());
    }
}
