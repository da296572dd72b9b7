//! `info`: describes a filter.

use std::path::Path;

use anyhow::Result;
use rustbloom::Filter;

use crate::amounts::{show_bytes, show_rate};
use crate::output::print;
use crate::targets::files;

pub fn run(path: &Path) -> Result<()> {
    print(describe(&files::read(path)?).as_bytes())
}

fn describe(filter: &Filter) -> String {
    let stats = filter.stats();
    let kind = if matches!(filter, Filter::Cuckoo(_)) { "cuckoo" } else { "Bloom" };
    let rows = [
        ("kind", Some(kind.into())),
        ("layout", Some(stats.layout.into())),
        ("items", Some(stats.items.to_string())),
        ("capacity", Some(stats.capacity.to_string())),
        ("layers", Some(stats.layers.to_string())),
        ("error rate", Some(show_rate(stats.error_rate))),
        ("estimated now", Some(format!("{:.2e}", stats.estimated_error_rate))),
        ("memory", Some(show_bytes(stats.bytes))),
        ("window", stats.window.map(|window| format!("{} s", window.as_secs()))),
    ];
    rows.into_iter().filter_map(|(name, value)| Some(format!("{name:<15}{}\n", value?))).collect()
}
