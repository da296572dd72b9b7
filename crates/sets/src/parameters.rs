//! The parameters of a filter that is about to be created.

use std::time::Duration;

use anyhow::Result;
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::{Normalization, Rules};
pub use rustbloom_core::storage::LayoutName;
use rustbloom_core::{BloomFilter, BloomOptions, CuckooOptions, Filter, Layout, StaticOptions};

/// The layouts in which the library makes filters.
pub const NATIVE_LAYOUTS: [LayoutName; 3] =
    [LayoutName::Native, LayoutName::Native1, LayoutName::Native2];

/// The library's name for one of [`NATIVE_LAYOUTS`], and its format version.
pub fn layout_version(name: LayoutName) -> (Layout, u8) {
    if name == LayoutName::Native1 { (Layout::Native1, 1) } else { (Layout::Native2, 2) }
}

/// Items spread unevenly, so a shard's capacity is an equal share plus four standard deviations.
/// A capacity of 0 stays, to be refused.
pub(crate) fn shard_capacity(capacity: u64, shards: u32) -> u64 {
    let share = capacity.div_ceil(shards.into());
    if shards == 1 || capacity == 0 { capacity } else { share + 4 * share.isqrt() + 4 }
}

/// All the settings of one new filter.
#[derive(Clone, Copy)]
pub struct Parameters {
    pub family: FilterFamily,
    pub error_rate: f64,
    pub capacity: u64,
    pub nonscaling: bool,
    pub window: Option<Duration>,
    pub seed: Option<u64>,
    pub layout: Option<LayoutName>,
    pub rules: Rules,
}

impl Parameters {
    /// The parameters for one of `shards` shards.
    pub fn for_shard(self, shards: Option<u32>) -> Self {
        Self { capacity: shard_capacity(self.capacity, shards.unwrap_or(1)), ..self }
    }

    pub fn expansion(&self) -> u32 {
        if self.nonscaling { 0 } else { 2 }
    }

    fn bloom_options(&self) -> BloomOptions {
        let Rules { normalization: Normalization { trim, lowercase }, matching } = self.rules;
        let options = BloomOptions::new(self.capacity, self.error_rate);
        let options = options.lowercase(lowercase).trim(trim).matching(matching);
        let options = options.expansion(self.expansion()).seed(self.seed.unwrap_or(0));
        let options = self.layout.map_or(options, |it| options.layout(layout_version(it).0));
        self.window.map_or(options, |window| options.window(window))
    }

    fn cuckoo_options(&self) -> CuckooOptions {
        let Normalization { trim, lowercase } = self.rules.normalization;
        let options =
            CuckooOptions::new(self.capacity, self.error_rate).seed(self.seed.unwrap_or(0));
        options.lowercase(lowercase).trim(trim)
    }

    pub fn static_options(&self) -> StaticOptions {
        let Rules { normalization: Normalization { trim, lowercase }, matching } = self.rules;
        let options = StaticOptions::new(self.error_rate).nonscaling(self.nonscaling);
        options.seed(self.seed.unwrap_or(0)).lowercase(lowercase).trim(trim).matching(matching)
    }

    pub fn bytes(&self) -> Result<u64> {
        Ok(match self.family {
            FilterFamily::Bloom => self.bloom_options().bytes()?,
            FilterFamily::Cuckoo => self.cuckoo_options().bytes()?,
        })
    }

    pub fn build_bloom(&self) -> Result<BloomFilter> {
        Ok(self.bloom_options().build()?)
    }

    pub fn build(&self) -> Result<Filter> {
        Ok(match self.family {
            FilterFamily::Bloom => Filter::Bloom(self.build_bloom()?),
            FilterFamily::Cuckoo => Filter::Cuckoo(self.cuckoo_options().build()?),
        })
    }
}

/// Formats a rate, with an exponent if it is very small. A server parses the text back to exactly
/// the same number.
pub fn show_rate(rate: f64) -> String {
    if rate < 1e-6 { format!("{rate:e}") } else { rate.to_string() }
}
