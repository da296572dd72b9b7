//! How a filter or a whole set stands, in the terms of `BF.STATS`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustbloom::{Family, Filter};

use crate::amounts::{show_bytes, show_rate};

pub struct Summary {
    pub family: Family,
    pub layout: String,
    pub error_rate: f64,
    pub estimated_error_rate: f64,
    pub items: u64,
    pub capacity: u64,
    pub layers: u64,
    pub bytes: u64,
    pub window: Option<Duration>,
    /// `None` if a server does not tell.
    pub reserved_capacity: Option<u64>,
    pub format_version: Option<u8>,
    pub is_static: bool,
}

pub fn family_of(filter: &Filter) -> Family {
    if matches!(filter, Filter::Cuckoo(_)) { Family::Cuckoo } else { Family::Bloom }
}

impl Summary {
    pub fn of(filter: &Filter) -> Self {
        let stats = filter.stats();
        Self {
            family: family_of(filter),
            layout: stats.layout.into(),
            error_rate: stats.error_rate,
            estimated_error_rate: stats.estimated_error_rate,
            items: stats.items,
            capacity: stats.capacity,
            layers: stats.layers,
            bytes: stats.bytes,
            window: stats.window,
            reserved_capacity: Some(stats.reserved_capacity),
            format_version: stats.format_version,
            is_static: stats.is_static,
        }
    }

    /// Counts add up. An item meets one shard, so the target rate and the layers are the worst shard's,
    /// and the estimate is the mean. The version is the newest.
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
            total.capacity = total.capacity.saturating_add(shard.capacity);
            total.reserved_capacity = total
                .reserved_capacity
                .zip(shard.reserved_capacity)
                .map(|(a, b)| a.saturating_add(b));
            total.format_version = total.format_version.max(shard.format_version);
            total.is_static &= shard.is_static;
            total.layers = total.layers.max(shard.layers);
            total.bytes = total.bytes.saturating_add(shard.bytes);
        }
        total.estimated_error_rate /= count;
        Ok(total)
    }

    pub fn in_brief(&self) -> String {
        let (rate, memory) = (show_rate(self.error_rate), show_bytes(self.bytes));
        format!("about {} items at an error rate of {rate}, in {memory}", self.items)
    }
}
