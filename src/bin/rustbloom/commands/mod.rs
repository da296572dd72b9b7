//! A file for each subcommand, and what several of them share.

mod add;
mod build;
mod dedupe;
mod filter;
mod info;
mod plan;
mod pull;
mod push;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;

use crate::cli::Command;
use crate::input::Input;
use crate::targets::Set;

/// Where a filter starts when its input cannot be counted. It grows from there.
const PIPE_CAPACITY: u64 = 1_000_000;

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Plan(known) => plan::run(&known),
        Command::Build { files, output, sizing, shards } => {
            build::run(&files, &output, &sizing, shards)
        }
        Command::Info { filter } => info::run(&filter),
        Command::Filter { target, invert } => filter::run(&target, invert),
        Command::Dedupe { files, error, capacity } => dedupe::run(&files, error, capacity),
        Command::Add { target, sizing } => add::run(&target, &sizing),
        Command::Push { filter, remote } => push::run(&filter, &remote),
        Command::Pull { remote, output } => pull::run(&remote, &output),
    }
}

/// A progress bar would get mixed up with lines that are printed to the same terminal.
fn printing_input(files: &[PathBuf]) -> Result<Input> {
    Input::new(files, !io::stdout().is_terminal())
}

fn capacity_for(input: &Input, given: Option<u64>) -> Result<u64> {
    given.map_or_else(|| Ok(input.count()?.unwrap_or(PIPE_CAPACITY).max(1)), Ok)
}

fn fill(mut set: Set, input: &Input) -> Result<()> {
    input.each_batch("adding", |items| set.add(items))?;
    set.save()
}
