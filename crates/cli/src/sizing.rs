//! The options that size a new filter.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::Rules;
use rustbloom_sets::{LayoutName, NATIVE_LAYOUTS, Parameters, Summary, layout_version, show_rate};

use crate::amounts;
use crate::input::Input;

const ERROR_RATE_DEFAULT: f64 = 0.01;
/// One false positive on a domain blocks everything at that domain.
const MATCHING_RATE_DEFAULT: f64 = 1e-6;
/// The initial capacity when the input is a pipe, and so cannot be counted. The filter grows if it
/// needs more.
pub const PIPE_CAPACITY: u64 = 1_000_000;

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "A new filter")]
pub struct Sizing {
    /// The share of absent items that may seem present [default: 0.01, or with --match 0.000001]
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
    /// A Bloom filter's layout: native1 grows by layers, native2 into a table, and native is the newest [default: native, or a server's own setting]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = layout_parser())]
    pub layout: Option<LayoutName>,
}

pub fn default_rate(rules: Rules) -> f64 {
    rules.matching.map_or(ERROR_RATE_DEFAULT, |_| MATCHING_RATE_DEFAULT)
}

pub fn layout_parser() -> impl TypedValueParser<Value = LayoutName> {
    PossibleValuesParser::new(NATIVE_LAYOUTS.map(LayoutName::word))
        .map(|word| LayoutName::parse(word.as_bytes()).expect("clap accepts only these words"))
}

/// Accepts the seeds that a server accepts.
pub fn seed_parser() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(..=i64::MAX as u64)
}

/// Parses `--revisit`, which must leave room for the shortest window.
pub fn revisit(text: &str) -> Result<Duration, &'static str> {
    let revisit = amounts::duration(text)?;
    (revisit.as_secs() >= 2).then_some(revisit).ok_or("expected a time of at least 2s")
}

/// Three quarters of `revisit`, in whole seconds. An item lasts up to 1.25 windows, so it is gone
/// after 15/16 of `revisit`. The rest is slack for a job that starts late or runs slowly.
pub fn window_for_revisit(revisit: Duration) -> Duration {
    Duration::from_secs((revisit * 3 / 4).as_secs())
}

impl Sizing {
    /// The capacity that was given, or else the number of items in the input.
    pub fn capacity_for(&self, input: &Input) -> Result<u64> {
        self.capacity.map_or_else(|| Ok(input.count()?.unwrap_or(PIPE_CAPACITY)), Ok)
    }

    /// The parameters of a single Bloom filter that holds the whole set.
    pub fn parameters(&self, error_rate_default: f64, capacity: u64, rules: Rules) -> Parameters {
        let Self { nonscaling, window, seed, layout, .. } = *self;
        let error_rate = self.error.unwrap_or(error_rate_default);
        Parameters {
            family: FilterFamily::Bloom,
            error_rate,
            capacity: capacity.max(1),
            nonscaling,
            window,
            seed,
            layout,
            rules,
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

    /// Lists the given options that an existing set does not satisfy. `--nonscaling` and `--seed`
    /// are always listed, because a summary does not show them.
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
                    let asked = layout_version(*it).1;
                    // Version 3 is `native2` with an exact table. Version 4 can hold either layout.
                    let is_met = set.format_version.is_some_and(|it| it > 3 || it.min(2) == asked);
                    set.family == FilterFamily::Bloom && !is_met
                })
                .map(|_| "--layout".into()),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
