//! `info`: describes a set or a sketch.

use std::path::PathBuf;

use anyhow::Result;
use rustbloom_core::exhaustive::{AnyFamily, FilterFamily, SketchFamily};
use rustbloom_core::rules::Rules;
use rustbloom_sets::{Lookup, SketchSummary, Summary, show_rate};
use serde_json::json;

use crate::amounts::show_bytes;
use crate::output::print;
use crate::target::{Described, Location, Target};

#[derive(clap::Args)]
pub struct Args {
    /// A filter or sketch file, or with --server a key
    filter: PathBuf,
    /// Print one JSON object, with the field names of the STATS commands
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

pub fn run(Args { filter: name, json, location }: &Args) -> Result<()> {
    let target = Target { name, location, rules: Rules::NONE };
    let text = match (target.open_for_describing()?, json) {
        (Described::Set(set), true) => as_json(&set.summary()?, &*set),
        (Described::Set(set), false) => as_table(&set.summary()?, &*set),
        (Described::Sketch(sketch), true) => sketch_as_json(&sketch),
        (Described::Sketch(sketch), false) => sketch_as_table(&sketch),
    };
    print(text.as_bytes())
}

pub(super) fn kind(family: impl Into<AnyFamily>) -> &'static str {
    match family.into() {
        AnyFamily::Filter(FilterFamily::Bloom) => "Bloom",
        AnyFamily::Filter(FilterFamily::Cuckoo) => "cuckoo",
        AnyFamily::Sketch(SketchFamily::TopK) => "Top-K",
        AnyFamily::Sketch(SketchFamily::CountMin) => "count-min",
        AnyFamily::Sketch(SketchFamily::TDigest) => "t-digest",
    }
}

fn table<'a>(rows: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    rows.into_iter().filter_map(|(name, value)| Some(format!("{name:<15}{}\n", value?))).collect()
}

fn as_table(summary: &Summary, set: &dyn Lookup) -> String {
    let rules = set.rules();
    let rows = [
        ("kind", Some(kind(summary.family).into())),
        ("layout", Some(summary.layout.clone())),
        ("static", summary.is_static.then(|| "yes".into())),
        ("items", Some(summary.items.to_string())),
        ("capacity", Some(summary.capacity.to_string())),
        ("layers", Some(summary.layers.to_string())),
        ("error rate", Some(show_rate(summary.error_rate))),
        ("estimated now", Some(format!("{:.2e}", summary.estimated_error_rate))),
        ("memory", Some(show_bytes(summary.bytes))),
        ("window", summary.window.map(|window| format!("{} s", window.as_secs()))),
        ("shards", set.shape().shards.map(|count| count.to_string())),
        ("lowercase", rules.normalization.lowercase.then(|| "yes".into())),
        ("trim", rules.normalization.trim.then(|| "yes".into())),
        ("match", rules.matching.map(|it| it.name().into())),
        ("exceptions", (summary.exceptions > 0).then(|| summary.exceptions.to_string())),
    ];
    table(rows)
}

fn as_json(summary: &Summary, set: &dyn Lookup) -> String {
    let rules = set.rules();
    let object = json!({
        "kind": kind(summary.family).to_lowercase(),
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
        "shards": set.shape().shards,
        "lowercase": rules.normalization.lowercase,
        "trim": rules.normalization.trim,
        "match": rules.matching.map(|it| it.name()),
        "exceptions": summary.exceptions,
    });
    format!("{object}\n")
}

fn sketch_as_table(sketch: &SketchSummary) -> String {
    let head =
        [("kind", Some(kind(sketch.family).into())), ("layout", Some(sketch.layout.clone()))];
    let sizes = sketch.sizes.iter().map(|&(name, size)| (name, Some(size.to_string())));
    table(head.into_iter().chain(sizes).chain([
        ("window", sketch.window.map(|seconds| format!("{seconds} s"))),
        ("slices", sketch.slices.map(|count| count.to_string())),
        ("total", Some(sketch.total.to_string())),
        ("error", Some(format!("{:.2e} of the total", sketch.error))),
        ("memory", Some(show_bytes(sketch.bytes))),
    ]))
}

fn sketch_as_json(sketch: &SketchSummary) -> String {
    let mut object = json!({
        "kind": kind(sketch.family).to_lowercase(),
        "layout": sketch.layout,
        "window": sketch.window,
        "slices": sketch.slices,
        "total": sketch.total,
        "bytes": sketch.bytes,
        "error": sketch.error,
        "format_version": sketch.format_version,
    });
    for &(name, size) in &sketch.sizes {
        object[name] = if size.fract() == 0.0 { json!(size as u64) } else { json!(size) };
    }
    format!("{object}\n")
}
