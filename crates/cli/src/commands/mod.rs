//! The subcommands, one in each file, and the options and helpers that several of them share.

pub mod add;
pub mod build;
mod chart;
pub mod check;
pub mod common;
pub mod completions;
pub mod count;
pub mod dedupe;
pub mod exceptions;
pub mod filter;
pub mod info;
pub mod man;
pub mod merge;
pub mod plan;
mod printer;
pub mod pull;
pub mod push;
pub mod quantiles;
pub mod remove;
pub mod top;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use rustbloom_sets::console::{remark, warn};
use rustbloom_sets::{Set, show_rate};

use crate::amounts::{self, show_bytes};
use crate::cli::Command;
use crate::input::Selection;
use crate::target::{Location, Target};

/// The thread limit of `top` and `quantiles`: one thread reads while the other counts.
const FIXED_MEMORY_THREADS: usize = 2;

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(args) => return check::run(&args),
        Command::Plan(args) => plan::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Info(args) => info::run(&args),
        Command::Filter(args) => filter::run(&args),
        Command::Dedupe(args) => dedupe::run(&args),
        Command::Common(args) => common::run(&args),
        Command::Count(args) => count::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Quantiles(args) => quantiles::run(&args),
        Command::Add(args) => add::run(&args),
        Command::Remove(args) => remove::run(&args),
        Command::Exceptions(args) => exceptions::run(&args),
        Command::Merge(args) => merge::run(&args),
        Command::Push(args) => push::run(&args),
        Command::Pull(args) => pull::run(&args),
        Command::Completions(args) => completions::run(&args),
        Command::Man(args) => man::run(&args),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// The arguments of a subcommand that looks lines up in a set, or changes the set with them.
#[derive(Args)]
struct SetAndLines {
    /// A filter file, or with --server a key
    filter: PathBuf,
    /// The lines; standard input if none is named, or for -
    files: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    location: Location,
}

impl SetAndLines {
    fn target(&self) -> Target<'_> {
        Target {
            name: &self.filter,
            location: &self.location,
            rules: self.selection.normalization.get().into(),
        }
    }
}

/// `--min-items`, which stops a failed download from silently replacing a list with an empty one.
#[derive(Args)]
struct Minimum {
    /// With fewer items than this, fail and change nothing
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    min_items: Option<u64>,
}

impl Minimum {
    fn refuse_fewer(&self, what: &str, items: u64) -> Result<()> {
        let least = self.min_items.unwrap_or(0);
        ensure!(
            items >= least,
            "{what} has {items} items, but --min-items is {least}; nothing was changed"
        );
        Ok(())
    }

    fn check(&self, what: &str, items: u64) -> Result<()> {
        self.refuse_fewer(what, items)?;
        if items == 0 {
            warn(format!(
                "{what} has no items, so the filter matches nothing; --min-items 1 makes this an error"
            ));
        }
        Ok(())
    }
}

/// On a terminal, reports the set's size and error rate after `items` items were read.
fn summarize(name: &Path, set: &dyn Set, items: u64) {
    if io::stderr().is_terminal()
        && let Ok(summary) = set.summary()
    {
        remark(format!(
            "read {items} items; {} has about {} items at an error rate of {}, in {}",
            name.display(),
            summary.items,
            show_rate(summary.error_rate),
            show_bytes(summary.bytes)
        ));
    }
}
