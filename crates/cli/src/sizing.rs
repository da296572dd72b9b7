//! The parameters of filters that are yet to be made.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use rustbloom::{BloomFilter, BloomOptions, CuckooOptions, Family, Filter, Layout, StaticOptions};

use super::Summary;
use crate::amounts::{self, show_rate};
use crate::input::Input;

pub const ERROR_RATE_DEFAULT: f64 = 0.01;
/// Where a filter starts when its input cannot be counted. It grows from there.
pub const PIPE_CAPACITY: u64 = 1_000_000;

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "A new filter")]
pub struct Sizing {
    /// The share of absent items that may seem present [default: 0.01]
    #[arg(long, value_name = "RATE", value_parser = amounts::rate)]
    pub error: Option<f64>,
    /// The distinct items to expect; more make it grow [default: the lines of the input, or 1M for `add` from a pipe]
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    pub capacity: Option<u64>,
    /// Make a slightly smaller filter that refuses items beyond its capacity
    #[arg(long)]
    pub nonscaling: bool,
    /// Items expire this long after their last add, or up to a quarter later, such as 7d
    #[arg(long, value_name = "TIME", value_parser = amounts::window)]
    pub window: Option<Duration>,
    /// A secret seed keeps an adversary from choosing items that collide
    #[arg(long, value_name = "N", value_parser = seed_parser())]
    pub seed: Option<u64>,
    /// native1 makes a Bloom filter that release 0.1.0 can read [default: native, or a server's own setting]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    pub layout: Option<LayoutName>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LayoutName {
    Native,
    Native1,
    Native2,
}

impl LayoutName {
    /// As `LAYOUT` takes it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Native1 => "native1",
            Self::Native2 => "native2",
        }
    }

    fn version(self) -> (Layout, u8) {
        match self {
            Self::Native1 => (Layout::Native1, 1),
            Self::Native | Self::Native2 => (Layout::Native2, 2),
        }
    }
}

/// What a server takes too.
pub fn seed_parser() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(..=i64::MAX as u64)
}

impl Sizing {
    /// The capacity that was given, or else the number of items in the input.
    pub fn capacity_for(&self, input: &Input) -> Result<u64> {
        self.capacity.map_or_else(|| Ok(input.count()?.unwrap_or(PIPE_CAPACITY)), Ok)
    }

    /// For one Bloom filter that holds the whole set.
    pub fn parameters(&self, error_rate_default: f64, capacity: u64) -> Parameters {
        let Self { nonscaling, window, seed, layout, .. } = *self;
        let error_rate = self.error.unwrap_or(error_rate_default);
        Parameters {
            family: Family::Bloom,
            error_rate,
            capacity: capacity.max(1),
            nonscaling,
            window,
            seed,
            layout,
        }
    }

    pub fn is_given(&self) -> bool {
        self.error.is_some()
            || self.capacity.is_some()
            || self.nonscaling
            || self.window.is_some()
            || self.seed.is_some()
            || self.layout.is_some()
    }

    /// The options that an existing set does not meet, or that its stats cannot show it to meet.
    pub fn unmet_by(&self, set: &Summary) -> Vec<String> {
        let is_other_rate = |rate: f64| (rate / set.error_rate - 1.0).abs() > 1e-9;
        let window = set.window.map_or("none".into(), |window| format!("{} s", window.as_secs()));
        [
            self.error
                .is_some_and(is_other_rate)
                .then(|| format!("--error (it has {})", show_rate(set.error_rate))),
            self.capacity
                .is_some_and(|it| it > set.capacity)
                .then(|| format!("--capacity (it has {})", set.capacity)),
            self.window
                .is_some_and(|it| Some(it) != set.window)
                .then(|| format!("--window (it has {window})")),
            self.nonscaling.then(|| "--nonscaling".into()),
            self.seed.map(|_| "--seed".into()),
            self.layout
                .filter(|it| {
                    // Version 3 is `native2` with an exact table.
                    let version = set.format_version.map(|version| version.min(2));
                    set.family == Family::Bloom && Some(it.version().1) != version
                })
                .map(|_| "--layout".into()),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// Everything that decides one new filter.
#[derive(Clone, Copy)]
pub struct Parameters {
    pub family: Family,
    pub error_rate: f64,
    pub capacity: u64,
    pub nonscaling: bool,
    pub window: Option<Duration>,
    pub seed: Option<u64>,
    pub layout: Option<LayoutName>,
}

impl Parameters {
    /// For one shard's share of the items, and four standard deviations of it.
    pub fn for_shard(self, shards: Option<u32>) -> Self {
        let Some(count) = shards.filter(|&count| count > 1) else { return self };
        let share = self.capacity.div_ceil(count.into());
        Self { capacity: share + 4 * share.isqrt() + 4, ..self }
    }

    pub fn expansion(&self) -> u32 {
        if self.nonscaling { 0 } else { 2 }
    }

    fn bloom_options(&self) -> BloomOptions {
        let options = BloomOptions::new(self.capacity, self.error_rate);
        let options = options.expansion(self.expansion()).seed(self.seed.unwrap_or(0));
        let options = self.layout.map_or(options, |it| options.layout(it.version().0));
        self.window.map_or(options, |window| options.window(window))
    }

    fn cuckoo_options(&self) -> CuckooOptions {
        CuckooOptions::new(self.capacity, self.error_rate).seed(self.seed.unwrap_or(0))
    }

    pub fn static_options(&self) -> StaticOptions {
        StaticOptions::new(self.error_rate).nonscaling(self.nonscaling).seed(self.seed.unwrap_or(0))
    }

    pub fn bytes(&self) -> Result<u64> {
        Ok(match self.family {
            Family::Cuckoo => self.cuckoo_options().bytes()?,
            _ => self.bloom_options().bytes()?,
        })
    }

    pub fn build_bloom(&self) -> Result<BloomFilter> {
        Ok(self.bloom_options().build()?)
    }

    pub fn build(&self) -> Result<Filter> {
        Ok(match self.family {
            Family::Cuckoo => Filter::Cuckoo(self.cuckoo_options().build()?),
            _ => Filter::Bloom(self.build_bloom()?),
        })
    }
}
