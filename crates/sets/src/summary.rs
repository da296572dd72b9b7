//! The parameters and state of a filter or a whole set, as `BF.STATS` reports them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustbloom_core::Stats;
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::Rules;

pub struct Summary {
    pub family: FilterFamily,
    pub layout: String,
    pub error_rate: f64,
    pub estimated_error_rate: f64,
    pub items: u64,
    pub capacity: u64,
    pub layers: u64,
    pub bytes: u64,
    pub window: Option<Duration>,
    pub reserved_capacity: u64,
    pub format_version: Option<u8>,
    pub is_static: bool,
    /// Those that the filter stores.
    pub rules: Rules,
    pub exceptions: u64,
}

impl Summary {
    pub fn of(family: FilterFamily, stats: Stats) -> Self {
        Self {
            family,
            layout: stats.layout.into(),
            error_rate: stats.error_rate,
            estimated_error_rate: stats.estimated_error_rate,
            items: stats.items,
            capacity: stats.capacity,
            layers: stats.layers,
            bytes: stats.bytes,
            window: stats.window,
            reserved_capacity: stats.reserved_capacity,
            format_version: stats.format_version,
            is_static: stats.is_static,
            rules: Rules::of(&stats),
            exceptions: stats.exceptions,
        }
    }

    /// Combines the summaries of a set's shards. Counts and sizes are summed. An item is looked up
    /// in only one shard, so the target error rate and the number of layers are those of the worst
    /// shard, and the estimated error rate is the mean. The format version is the newest of any
    /// shard.
    pub fn of_shards(mut shards: Vec<Self>) -> Result<Self> {
        let count = shards.len() as f64;
        let mut total = shards.pop().context("the set has no filter")?;
        for shard in shards {
            ensure!(
                (shard.family, &shard.layout, shard.window)
                    == (total.family, &total.layout, total.window),
                "the shards differ in kind, layout or window; ask for each by its own name"
            );
            total.error_rate = total.error_rate.max(shard.error_rate);
            total.estimated_error_rate += shard.estimated_error_rate;
            total.items = total.items.saturating_add(shard.items);
            total.exceptions = total.exceptions.saturating_add(shard.exceptions);
            total.capacity = total.capacity.saturating_add(shard.capacity);
            total.reserved_capacity =
                total.reserved_capacity.saturating_add(shard.reserved_capacity);
            total.format_version = total.format_version.max(shard.format_version);
            total.is_static &= shard.is_static;
            total.layers = total.layers.max(shard.layers);
            total.bytes = total.bytes.saturating_add(shard.bytes);
        }
        total.estimated_error_rate /= count;
        Ok(total)
    }
}
