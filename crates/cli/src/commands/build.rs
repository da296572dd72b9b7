//! `build`: builds a filter file from lines.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result};
use rustbloom::{BloomFilter, Family, Filter, Hasher};

use super::{Minimum, summarize};
use crate::exact::{Verdicts, chosen};
use crate::input::{Input, Selection, Warnings};
use crate::targets::files::TIMEOUT;
use crate::targets::parameters::ERROR_RATE_DEFAULT;
use crate::targets::{FileSet, Files, Parameters, Set, Shape, Shards, Sizing, by_shard};

/// Enough to even out the pace of the threads that hash and the one that adds.
const BATCHES_QUEUED: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The lines; standard input if none is named, or for -
    files: Vec<PathBuf>,
    /// The filter file to write
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    /// Build a cuckoo filter, from which `remove` can take items. It stores each distinct item once
    #[arg(long, conflicts_with_all = ["nonscaling", "window"])]
    cuckoo: bool,
    /// Build a static filter, in two thirds of a Bloom filter's memory. It can take later adds, but cannot be merged
    #[arg(long = "static", conflicts_with_all = ["cuckoo", "window", "capacity", "layout"])]
    is_static: bool,
    #[command(flatten)]
    minimum: Minimum,
    #[command(flatten)]
    shards: Shards,
    #[command(flatten)]
    sizing: Sizing,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<()> {
    let mut input = Input::new(&args.files, &args.selection)?;
    let shape = Shape { shards: args.shards.shards, normalization: args.selection.normalization };
    let files = Files::for_reading(&args.output, TIMEOUT);
    shape.filters().into_iter().try_for_each(|part| input.refuse_as_output(&files.path(part)))?;
    let fill = match (args.cuckoo, args.is_static) {
        (true, _) => fill_cuckoo,
        (_, true) => fill_static,
        _ => fill_bloom,
    };
    let (set, items) = fill(&mut input, &args.sizing, files, shape)?;
    args.minimum.check("the input", items)?;
    set.replace(&Files::for_writing(&args.output, TIMEOUT)?)?;
    summarize(&args.output, &set, items);
    Ok(())
}

/// The set, and the number of items that were read.
fn fill_bloom(
    input: &mut Input,
    sizing: &Sizing,
    files: Files,
    shape: Shape,
) -> Result<(FileSet, u64)> {
    if sizing.capacity.is_none() {
        input.spool_pipes().context("cannot count the input; give --capacity")?;
    }
    let parameters = sizing.parameters(ERROR_RATE_DEFAULT, sizing.capacity_for(input)?);
    let mut set = FileSet::empty(files, shape, parameters)?;
    // A filter that may fill must stop the reading at once, or later lines could give warnings.
    if input.threads > 1
        && !sizing.nonscaling
        && let Some(bloom) = set.only_bloom()
        && let Some(hasher) = bloom.hasher()
    {
        let items = add_on_own_thread(input, bloom, hasher)?;
        return Ok((set, items));
    }
    let items = input.each_batch("adding", Warnings::Items, |batch| set.add(batch.items))?;
    Ok((set, items))
}

/// One thread keeps the filter, and the others read and hash. If they took turns at it, its cache
/// lines would travel from core to core. Returns the number of items.
fn add_on_own_thread(input: &mut Input, bloom: &mut BloomFilter, hasher: Hasher) -> Result<u64> {
    input.threads -= 1;
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel(BATCHES_QUEUED);
        let add = move || receiver.iter().try_for_each(|it| bloom.insert_hashes(&it, |_| {}));
        let adder = thread::Builder::new()
            .spawn_scoped(scope, add)
            .context("cannot start a thread; try --threads 1")?;
        let sender = Mutex::new(sender);
        let read = input.in_parallel("adding", Warnings::Items, |batch, turn| {
            let hashes = hasher.hash_all(batch.items);
            turn.in_order(&sender, |sender| sender.send(hashes).ok().context("an add has failed"))
        });
        drop(sender);
        // Its error is of an earlier line than the reader's.
        adder
            .join()
            .unwrap_or_else(|panic| resume_unwind(panic))
            .context("cannot add to the filter")?;
        read
    })
}

fn fill_static(
    input: &mut Input,
    sizing: &Sizing,
    files: Files,
    shape: Shape,
) -> Result<(FileSet, u64)> {
    rayon::ThreadPoolBuilder::new().num_threads(input.threads).build_global()?;
    let options = sizing.parameters(ERROR_RATE_DEFAULT, 1).static_options();
    let mut builders = options.builders(shape.filters().len())?;
    let items = input.each_batch("hashing", Warnings::Items, |batch| {
        let added = by_shard(builders.len(), batch.items, |shard, items| {
            Ok(builders[shard].insert_all(items).map(|()| Vec::new())?)
        });
        added.map(drop)
    })?;
    let filters = builders.into_iter().map(|builder| Ok(Filter::Bloom(builder.build()?)));
    Ok((FileSet::new(files, shape, filters.collect::<Result<_>>()?), items))
}

/// Repeats are found exactly. The filter cannot tell one from a false positive, and after skipping
/// such an item its removal would take away another.
fn fill_cuckoo(
    input: &mut Input,
    sizing: &Sizing,
    files: Files,
    shape: Shape,
) -> Result<(FileSet, u64)> {
    input.spool_pipes()?;
    let distinct = Verdicts::distinct(input)?;
    let capacity = sizing.capacity.unwrap_or(distinct.yes_count);
    let parameters = sizing.parameters(ERROR_RATE_DEFAULT, capacity);
    let mut set =
        FileSet::empty(files, shape, Parameters { family: Family::Cuckoo, ..parameters })?;
    distinct.replay(input, "adding", |batch, is_first| set.add(&chosen(batch.items, is_first)))?;
    Ok((set, distinct.yes_count))
}
