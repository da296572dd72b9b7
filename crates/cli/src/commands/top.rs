//! `top`: the most frequent lines, or those with the largest sums.

use std::io::{self, IsTerminal};
use std::iter::repeat;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rustbloom_sets::console::warn;
use serde_json::{Value, json};

use super::{FIXED_MEMORY_THREADS, chart};
use crate::amounts::rounded;
use crate::frequent::{Counted, ENTRIES_MAX, Frequent};
use crate::input::{Column, Input, NumberOptions, Selection, Warnings, column};
use crate::output::print;

#[derive(clap::Args)]
#[command(mut_arg("decimal", |arg| arg.requires("weight")))]
pub struct Args {
    /// The lines; standard input if none is named, or for -
    files: Vec<PathBuf>,
    /// How many to print, up to 65536
    #[arg(short, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=ENTRIES_MAX as i64 / 2))]
    k: u32,
    /// Add up this column, field or JSON member for each item, in place of counting its lines
    #[arg(long, value_name = "COLUMN", value_parser = column, requires = "part")]
    weight: Option<Column>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    numbers: NumberOptions,
}

pub fn run(args: &Args) -> Result<()> {
    let input = Input::weighted(&args.files, &args.selection, args.weight.clone(), args.numbers)?;
    let mut frequent = Frequent::new(args.k as usize);
    let mut total = 0.0;
    input.with_threads_max(FIXED_MEMORY_THREADS).each_batch(
        "counting",
        Warnings::Items,
        |batch| {
            if args.weight.is_some() {
                frequent.add_all(batch.items, batch.numbers.iter().copied());
                total += batch.numbers.iter().sum::<f64>();
            } else {
                frequent.add_all(batch.items, repeat(1.0));
                total += batch.items.len() as f64;
            }
            ensure!(total.is_finite(), "the weights add up to more than a number can hold");
            Ok(())
        },
    )?;
    let top = frequent.top();
    if top.iter().any(|it| it.missed > 0.0 || it.count < frequent.floor) {
        warn(format!(
            "there are too many distinct items to count them all: a count may be up to {0} too low, \
             and an item whose count is up to {0} may be missing",
            sum(frequent.floor)
        ));
    }
    print(&match (args.json, io::stdout().is_terminal()) {
        (true, _) => as_json(&top, total).into(),
        (_, true) => as_chart(&top, total).into(),
        _ => top
            .iter()
            .flat_map(|it| [format!("{}\t", sum(it.count)).as_bytes(), it.item, b"\n"].concat())
            .collect::<Vec<_>>(),
    })
}

/// A whole sum is an integer. Any other is rounded, so that 0.1 and 0.2 make 0.3, but keeps its units.
fn sum(value: f64) -> Value {
    let value = if value.fract() == 0.0 || value >= 1e11 { value } else { rounded(value, 12) };
    let is_integer = value.fract() == 0.0 && value < u64::MAX as f64;
    if is_integer { (value as u64).into() } else { value.into() }
}

fn as_chart(top: &[Counted<'_>], total: f64) -> String {
    let counts: Vec<_> = top.iter().map(|it| sum(it.count).to_string()).collect();
    let width = counts.iter().map(String::len).max().unwrap_or(0);
    let line = |(it, count): (&Counted<'_>, &String)| {
        let bar = chart::bar(it.count, top[0].count, total);
        format!("{count:>width$} {bar} {}\n", chart::harmless(it.item))
    };
    top.iter().zip(&counts).map(line).chain([format!("{} in all\n", sum(total))]).collect()
}

fn as_json(top: &[Counted<'_>], total: f64) -> String {
    let entry = |it: &Counted<'_>| {
        let mut entry = json!({"item": String::from_utf8_lossy(it.item), "count": sum(it.count), "error": sum(it.missed)});
        // A JSON string cannot hold invalid UTF-8, so give the exact bytes in hexadecimal too.
        if str::from_utf8(it.item).is_err() {
            entry["hex"] =
                it.item.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
        }
        entry
    };
    format!(
        "{}\n",
        json!({"total": sum(total), "items": top.iter().map(entry).collect::<Vec<_>>()})
    )
}
