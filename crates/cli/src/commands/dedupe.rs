//! `dedupe`: prints each line the first time it is seen.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustbloom_core::bloom::stripes::Stripes;
use rustbloom_core::rules::Rules;
use rustbloom_sets::console::warn;
use rustbloom_sets::interrupt::{self, Cleanup, uninterrupted};
use rustbloom_sets::{LayoutName, Set};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::printer::Printer;
use crate::amounts;
use crate::exact::{Table, chosen};
use crate::input::{InOrder, Input, Selection, Turn, Warnings};
use crate::sizing::{
    PIPE_CAPACITY, Sizing, layout_parser, revisit, seed_parser, window_for_revisit,
};
use crate::target::{Location, Target};

const ERROR_RATE_DEFAULT: f64 = 1e-6;

#[derive(clap::Args)]
pub struct Args {
    /// The lines; standard input if none is named, or for -
    files: Vec<PathBuf>,
    /// Remember lines across runs in this filter file, or with --server this key. It is created if it is missing
    #[arg(long, value_name = "FILTER")]
    state: Option<PathBuf>,
    /// Forget a line this long after it was printed, or up to a quarter later, such as 7d
    #[arg(long, value_name = "TIME", value_parser = amounts::window)]
    window: Option<Duration>,
    /// For a job that runs this often: a line is due again by then, and not before three quarters of it
    #[arg(long, value_name = "TIME", value_parser = revisit, conflicts_with = "window")]
    revisit: Option<Duration>,
    /// The share of new lines that may be lost [default: 0.000001]
    #[arg(long, value_name = "RATE", value_parser = amounts::rate)]
    error: Option<f64>,
    /// The distinct lines to expect, which saves memory and time [default: the lines of the files, but 1M for a pipe and at least that for --state]
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    capacity: Option<u64>,
    /// A secret seed keeps an adversary from choosing lines that collide
    #[arg(long, value_name = "N", value_parser = seed_parser())]
    seed: Option<u64>,
    /// The filter's layout: native1 grows by layers, native2 into a table, and native is the newest
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = layout_parser())]
    layout: Option<LayoutName>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> Result<()> {
    let Args { error, capacity, seed, layout, ref location, .. } = *args;
    let window = args.revisit.map(window_for_revisit).or(args.window);
    let sizing = Sizing { error, capacity, nonscaling: false, window, seed, layout };
    let input = Input::for_printing(&args.files, &args.selection)?;
    if let Some(state) = &args.state {
        return with_state(input, state, &sizing, args);
    }
    ensure!(
        location.server.server.is_none() && location.shards.shards.is_none(),
        "--server and --shards need --state"
    );
    let mut seen = sizing
        .parameters(ERROR_RATE_DEFAULT, sizing.capacity_for(&input)?, Rules::NONE)
        .build_bloom()?;
    let in_stripes =
        |stripes: &Stripes<'_>| print_new(&input, |items, turn| stripes.insert_all(items, turn));
    seen.in_stripes(in_stripes).unwrap_or_else(|| {
        let seen = Mutex::new(seen);
        print_new(&input, |items, turn| {
            let mut new = Vec::with_capacity(items.len());
            turn.in_order(&seen, |seen| Ok(seen.insert_all_no_refresh(items, |it| new.push(it))?))?;
            Ok(new)
        })
    })
}

/// `insert` adds a batch's items, and says of each whether it was new.
fn print_new(
    input: &Input,
    insert: impl Fn(&[&[u8]], &mut Turn<'_>) -> Result<Vec<bool>> + Sync,
) -> Result<()> {
    let printer = Mutex::default();
    let read = input.in_parallel("deduping", Warnings::Records, |batch, turn| {
        let new = insert(batch.items, turn)?;
        Printer::print_in_turn(&printer, turn, batch, &new)
    });
    read.map(drop)
}

fn with_state(mut input: Input, name: &Path, sizing: &Sizing, args: &Args) -> Result<()> {
    // A state outlives its first input, which may be small.
    let least = if sizing.capacity.is_some() { 1 } else { PIPE_CAPACITY };
    let rules = args.selection.normalization.get().into();
    let parameters = || {
        Ok(sizing.parameters(ERROR_RATE_DEFAULT, sizing.capacity_for(&input)?.max(least), rules))
    };
    let target = Target { name, location: &args.location, rules };
    // A state that does not meet --revisit gets an error below, not a warning about --window.
    let set = target.open_or_create(&Sizing { window: args.window, ..*sizing }, parameters)?;
    if let Some(revisit) = args.revisit {
        ensure_revisit(set.as_ref(), name, revisit)?;
    }
    ensure!(
        set.rules().matching.is_none(),
        "{} matches addresses, so it cannot tell which lines it has seen",
        name.display()
    );
    input.apply(set.rules());

    // A signal is the only end of `tail -f | rustbloom dedupe`, so a file is saved then too.
    let set = Arc::new(Mutex::new(set));
    let is_file = args.location.server.server.is_none();
    let on_signal = is_file.then(|| {
        let set = Arc::clone(&set);
        Cleanup::new(move || {
            interrupt::lock(&set).save().unwrap_or_else(|error| warn(format!("{error:#}")))
        })
    });
    let printed = print_then_mark(&input, &set);
    uninterrupted(|| {
        on_signal.into_iter().for_each(Cleanup::cancel);
        printed.and_then(|()| interrupt::lock(&set).save())
    })
}

/// A state keeps the window that it was created with, so lines would come due at the wrong time.
fn ensure_revisit(set: &dyn Set, name: &Path, revisit: Duration) -> Result<()> {
    let window = set.summary()?.window;
    let needed = window_for_revisit(revisit);
    ensure!(
        window == Some(needed),
        "{} has {}, and --revisit needs one of {} s: delete it, or name another --state",
        name.display(),
        window.map_or("no window".into(), |it| format!("a window of {} s", it.as_secs())),
        needed.as_secs()
    );
    Ok(())
}

/// In this order, so that no line is ever marked and not printed.
fn print_then_mark(input: &Input, set: &Mutex<Box<dyn Set>>) -> Result<()> {
    let mut printer = Printer::default();
    let mut in_batch = Table::default();
    let seed = fastrand::u64(..);
    let read = input.each_batch("deduping", Warnings::Records, |batch| {
        interrupt::checkpoint();
        let seen = interrupt::lock(set).contains(batch.items)?;
        in_batch.clear();
        let is_new = |(item, is_seen): (&&[u8], bool)| {
            !is_seen && in_batch.insert(xxh3_128_with_seed(item, seed))
        };
        let new: Vec<bool> = batch.items.iter().zip(seen).map(is_new).collect();
        printer.print(batch, &new)?;
        interrupt::lock(set).add(&chosen(batch.items, &new))
    });
    read.map(drop)
}
