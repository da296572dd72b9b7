//! `info`: describes a set.

use std::path::PathBuf;

use anyhow::Result;
use rustbloom::Family;
use serde_json::json;

use crate::amounts::{show_bytes, show_rate};
use crate::normalization::Normalization;
use crate::output::print;
use crate::targets::{Location, Shape, Summary, Target};

#[derive(clap::Args)]
pub struct Args {
    /// A filter file, or with --server a key
    filter: PathBuf,
    /// Print one JSON object, with the field names of BF.STATS
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

pub fn run(Args { filter: name, json, location }: &Args) -> Result<()> {
    let set =
        Target { name, location, normalization: Normalization::default() }.open_for_reading()?;
    let describe = if *json { as_json } else { as_table };
    print(describe(&set.summary()?, set.shape()).as_bytes())
}

fn kind(summary: &Summary) -> &'static str {
    if summary.family == Family::Cuckoo { "cuckoo" } else { "Bloom" }
}

fn as_table(summary: &Summary, shape: Shape) -> String {
    let rows = [
        ("kind", Some(kind(summary).into())),
        ("layout", Some(summary.layout.clone())),
        ("static", summary.is_static.then(|| "yes".into())),
        ("items", Some(summary.items.to_string())),
        ("capacity", Some(summary.capacity.to_string())),
        ("layers", Some(summary.layers.to_string())),
        ("error rate", Some(show_rate(summary.error_rate))),
        ("estimated now", Some(format!("{:.2e}", summary.estimated_error_rate))),
        ("memory", Some(show_bytes(summary.bytes))),
        ("window", summary.window.map(|window| format!("{} s", window.as_secs()))),
        ("shards", shape.shards.map(|count| count.to_string())),
        ("lowercase", shape.normalization.lowercase.then(|| "yes".into())),
        ("trim", shape.normalization.trim.then(|| "yes".into())),
    ];
    rows.into_iter().filter_map(|(name, value)| Some(format!("{name:<15}{}\n", value?))).collect()
}

fn as_json(summary: &Summary, shape: Shape) -> String {
    let object = json!({
        "kind": kind(summary).to_lowercase(),
        "layout": summary.layout,
        "error_rate": summary.error_rate,
        "estimated_error_rate": summary.estimated_error_rate,
        "items": summary.items,
        "capacity": summary.capacity,
        "layers": summary.layers,
        "bytes": summary.bytes,
        "window": summary.window.map(|window| window.as_secs()),
        "static": summary.is_static,
        "reserved_capacity": summary.reserved_capacity,
        "format_version": summary.format_version,
        "shards": shape.shards,
        "lowercase": shape.normalization.lowercase,
        "trim": shape.normalization.trim,
    });
    format!("{object}\n")
}
