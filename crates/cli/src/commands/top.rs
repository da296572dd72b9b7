//! `top`: the most frequent lines.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use rustbloom_sets::console::warn;
use serde_json::json;

use super::{FIXED_MEMORY_THREADS, chart};
use crate::frequent::{Counted, ENTRIES_MAX, Frequent};
use crate::input::{Input, Selection, Warnings};
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// The lines; standard input if none is named, or for -
    files: Vec<PathBuf>,
    /// How many to print, up to 65536
    #[arg(short, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=ENTRIES_MAX as i64 / 2))]
    k: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<()> {
    let input = Input::new(&args.files, &args.selection)?.with_threads_max(FIXED_MEMORY_THREADS);
    let mut frequent = Frequent::new(args.k as usize);
    let total = input.each_batch("counting", Warnings::Items, |batch| {
        frequent.add_all(batch.items);
        Ok(())
    })?;
    let top = frequent.top();
    if top.iter().any(|it| it.missed > 0 || it.count < frequent.floor) {
        warn(format!(
            "there are too many distinct items to count them all: a count may be up to {0} too low, \
             and an item that came up to {0} times may be missing",
            frequent.floor
        ));
    }
    print(&match (args.json, io::stdout().is_terminal()) {
        (true, _) => as_json(&top, total).into(),
        (_, true) => as_chart(&top, total).into(),
        _ => top
            .iter()
            .flat_map(|it| [format!("{}\t", it.count).as_bytes(), it.item, b"\n"].concat())
            .collect::<Vec<_>>(),
    })
}

fn as_chart(top: &[Counted<'_>], total: u64) -> String {
    let line = |it: &Counted<'_>| {
        format!("{} {}\n", chart::row(it.count, top[0].count, total), chart::harmless(it.item))
    };
    top.iter().map(line).chain([format!("{total} in all\n")]).collect()
}

fn as_json(top: &[Counted<'_>], total: u64) -> String {
    let entry = |it: &Counted<'_>| {
        let mut entry = json!({"item": String::from_utf8_lossy(it.item), "count": it.count, "error": it.missed});
        // A JSON string cannot hold invalid UTF-8, so give the exact bytes in hexadecimal too.
        if str::from_utf8(it.item).is_err() {
            entry["hex"] =
                it.item.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
        }
        entry
    };
    format!("{}\n", json!({"total": total, "items": top.iter().map(entry).collect::<Vec<_>>()}))
}
