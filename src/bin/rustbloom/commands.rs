//! What each subcommand does.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustbloom::{BloomFilter, Filter};

use crate::amounts::{show_bytes, show_rate};
use crate::cli::{Command, Remote, Shards, Sizing, Target};
use crate::input::Input;
use crate::server::Server;
use crate::set::{Blueprint, Set};
use crate::{files, plan};

/// Where a filter starts when its input cannot be counted. It grows from there.
const PIPE_CAPACITY: u64 = 1_000_000;

/// Marks an error as one of writing to standard output.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to standard output")]
pub struct Output;

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Plan(known) => print(plan::describe(&known)?.as_bytes()),
        Command::Build { files, output, sizing, shards } => build(&files, &output, &sizing, shards),
        Command::Info { filter } => print(describe(&files::read(&filter)?).as_bytes()),
        Command::Filter { target, invert } => filter(&target, invert),
        Command::Dedupe { files, error, capacity } => dedupe(&files, error, capacity),
        Command::Add { target, sizing } => add(&target, &sizing),
        Command::Push { filter, remote } => push(&filter, &remote),
        Command::Pull { remote, output } => pull(&remote, &output),
    }
}

fn print(bytes: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes).and_then(|()| output.flush()).context(Output)
}

fn print_lines<'a>(buffer: &mut Vec<u8>, lines: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    buffer.clear();
    for line in lines {
        buffer.extend_from_slice(line);
        buffer.push(b'\n');
    }
    print(buffer)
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

fn build(files: &[PathBuf], output: &Path, sizing: &Sizing, shards: Shards) -> Result<()> {
    let mut input = Input::new(files, true)?;
    if sizing.capacity.is_none() {
        input.spool_pipes()?;
    }
    let blueprint =
        Blueprint { sizing, shards, total_capacity: &|| capacity_for(&input, sizing.capacity) };
    fill(Set::empty_files(output, &blueprint)?, &input)
}

fn add(target: &Target, sizing: &Sizing) -> Result<()> {
    let (input, shards) = (Input::new(&target.files, true)?, target.shards);
    let blueprint =
        Blueprint { sizing, shards, total_capacity: &|| capacity_for(&input, sizing.capacity) };
    fill(Set::open(&target.filter, target.server.as_deref(), shards, Some(&blueprint))?, &input)
}

fn filter(target: &Target, invert: bool) -> Result<()> {
    let (input, mut buffer) = (printing_input(&target.files)?, Vec::new());
    let mut set = Set::open(&target.filter, target.server.as_deref(), target.shards, None)?;
    input.each_batch("filtering", |items| {
        let answered = items.iter().zip(set.contains(items)?);
        print_lines(&mut buffer, answered.filter(|&(_, found)| found != invert).map(|(&it, _)| it))
    })
}

fn dedupe(files: &[PathBuf], error: f64, capacity: Option<u64>) -> Result<()> {
    let (input, mut buffer) = (printing_input(files)?, Vec::new());
    let mut seen = BloomFilter::new(capacity_for(&input, capacity)?, error)?;
    input.each_batch("deduping", |items| {
        let mut answers = Vec::with_capacity(items.len());
        seen.insert_all(items, |is_new| answers.push(is_new))?;
        print_lines(&mut buffer, items.iter().zip(answers).filter(|it| it.1).map(|(&it, _)| it))
    })
}

fn push(path: &Path, remote: &Remote) -> Result<()> {
    let mut server = Server::connect(&remote.server)?;
    let mut parts = remote.shards.paths(path).into_iter().zip(remote.shards.keys(&remote.key));
    parts.try_for_each(|(path, key)| server.push(&files::read(&path)?, &key))
}

fn pull(remote: &Remote, output: &Path) -> Result<()> {
    let mut server = Server::connect(&remote.server)?;
    let parts = remote.shards.paths(output).into_iter().zip(remote.shards.keys(&remote.key));
    Set::Files(parts.map(|(path, key)| Ok((path, server.pull(&key)?))).collect::<Result<_>>()?)
        .save()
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
