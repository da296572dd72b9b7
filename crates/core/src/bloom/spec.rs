//! The parameters of a new Bloom filter.

use crate::base::error::{Result, require};
use crate::parts::growth::RATE_MAX;
use crate::rules::Rules;
use crate::storage::LayoutName;

/// The key of the `valkey` layout's two hashes.
pub type Seed = [u8; 32];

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
        /// `None` asks the server for a random seed. Outside a server it means the fixed seed.
        seed: Option<Seed>,
    },
}

impl BloomLayout {
    /// `valkey` gives that layout's parameters.
    pub fn named(name: LayoutName, valkey: impl FnOnce() -> Self) -> Self {
        match name {
            LayoutName::Native1 => Self::Native1,
            LayoutName::Native | LayoutName::Native2 => Self::Native2,
            LayoutName::RedisBloom => Self::RedisBloom,
            LayoutName::Valkey => valkey(),
        }
    }

    /// The name of a native layout, with its version.
    pub fn native_name(self) -> Option<LayoutName> {
        match self {
            Self::Native1 => Some(LayoutName::Native1),
            Self::Native2 => Some(LayoutName::Native2),
            Self::RedisBloom | Self::Valkey { .. } => None,
        }
    }

    /// The most items that a filter can be reserved for.
    pub fn capacity_max(self) -> u64 {
        match self {
            Self::Native1 | Self::Native2 => 1 << 40,
            Self::RedisBloom => 1 << 30,
            Self::Valkey { .. } => i64::MAX as u64,
        }
    }

    /// The lowest rate that a setting gives. A `valkey` filter's rate must stay above 2^-1022 as it
    /// grows.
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
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// Only the native layout has rules.
    pub rules: Rules,
}

impl Spec {
    /// A filter in the newest native layout that doubles, and has no other option.
    pub fn native(capacity: u64, rate: f64) -> Self {
        Self {
            layout: BloomLayout::Native2,
            rate,
            capacity,
            expansion: 2,
            non_scaling: false,
            seed: 0,
            window: None,
            rules: Rules::NONE,
        }
    }

    /// The factor by which each layer is larger than the last. `None` if the filter must not grow.
    pub fn growth(&self) -> Option<u32> {
        (!self.non_scaling && self.expansion > 0).then_some(self.expansion)
    }

    /// Checks the ranges, and caps the rate at [`RATE_MAX`] in every layout but `valkey`.
    pub(super) fn validated(&self) -> Result<Self> {
        require(self.rate > 0.0 && self.rate < 1.0, "the error rate must lie between 0 and 1")?;
        require(
            (1..=self.layout.capacity_max()).contains(&self.capacity),
            "the capacity must be 1 to 2^40",
        )?;
        require(
            self.expansion <= self.layout.expansion_max(),
            "the expansion must be at most 32768",
        )?;
        require(
            self.rules.is_none() || self.layout.native_name().is_some(),
            "only a filter in the native layout can have rules",
        )?;
        require(
            self.window.is_none() || self.layout.native_name().is_some(),
            "only a filter in the native layout can have a window",
        )?;
        require(
            self.rules.matching.is_none() || self.window.is_none(),
            "a filter that matches addresses cannot have a window, since its ranges would not expire",
        )?;
        if let BloomLayout::Valkey { .. } = self.layout {
            return Ok(*self);
        }
        Ok(Self { rate: self.rate.min(RATE_MAX), ..*self })
    }
}
