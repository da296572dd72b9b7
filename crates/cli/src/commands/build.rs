//! `build`: builds a filter file from lines.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rustbloom_core::Filter;
use rustbloom_core::bloom::stripes::Stripes;
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::Rules;
use rustbloom_sets::{FileSet, Files, Parameters, Part, Route, Set, Shape, TIMEOUT, by_shard};

use super::{Minimum, summarize};
use crate::blocklist::{BlocklistOptions, except_all, except_its_exceptions};
use crate::exact::{Memory, Verdicts, chosen};
use crate::input::{Input, Selection, Warnings};
use crate::sizing::{Sizing, default_rate};
use crate::target::Shards;

#[derive(clap::Args)]
pub struct Args {
    /// The lines; standard input if none is named, or for -
    files: Vec<PathBuf>,
    /// The filter file to write
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    /// Build a cuckoo filter, from which `remove` can take items. It stores each distinct item once
    #[arg(long, conflicts_with_all = ["nonscaling", "window", "matching", "except"])]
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
    blocklist: BlocklistOptions,
    #[command(flatten)]
    selection: Selection,
}

struct NewSet<'a> {
    files: Files,
    shape: Shape,
    sizing: &'a Sizing,
    rules: Rules,
}

pub fn run(args: &Args) -> Result<()> {
    let mut input = Input::new(&args.files, &args.selection)?;
    let mut allow_list = args.blocklist.allow_list(&args.files, &args.selection)?;
    let rules = args.blocklist.rules(&args.selection);
    let shape = Shape::new(args.shards.shards, rules);
    let files = Files::for_reading(&args.output, TIMEOUT);
    for input in allow_list.iter_mut().chain([&mut input]) {
        shape
            .filters()
            .into_iter()
            .chain([Part::Own])
            .try_for_each(|part| input.refuse_as_output(&files.path(part)))?;
        input.read_entries(rules);
    }
    // The threads that read have lowercased and trimmed the items already. So unless the filters
    // match addresses, they are filled without rules and adopt them afterwards.
    let filling = rules.matching.map_or(Rules::NONE, |_| rules);
    let new = NewSet { files, shape, sizing: &args.sizing, rules: filling };
    let fill = match (args.cuckoo, args.is_static) {
        (true, _) => fill_cuckoo,
        (_, true) => fill_static,
        _ => fill_bloom,
    };
    let (set, items) = fill(&mut input, new)?;
    args.minimum.check("the input", items)?;
    let mut set = set.adopting(rules.normalization);
    except_its_exceptions(&mut set, &input)?;
    allow_list.iter().try_for_each(|it| except_all(&mut set, it).map(drop))?;
    set.replace(&Files::for_writing(&args.output, TIMEOUT)?)?;
    summarize(&args.output, &set, items);
    Ok(())
}

/// Returns the filled set, and the number of items that were read.
fn fill_bloom(
    input: &mut Input,
    NewSet { files, shape, sizing, rules }: NewSet<'_>,
) -> Result<(FileSet, u64)> {
    if sizing.capacity.is_none() {
        input.spool_pipes().context("cannot count the input; give --capacity")?;
    }
    let parameters = sizing.parameters(default_rate(rules), sizing.capacity_for(input)?, rules);
    let mut set = FileSet::empty(files, shape, parameters)?;
    let in_stripes = |stripes: &Stripes<'_>| {
        input.in_parallel("adding", Warnings::Items, |batch, turn| {
            stripes.insert_all(batch.items, turn).map(drop).context("cannot add to the filter")
        })
    };
    // A non-scaling filter can fill up, and reading must then stop at once. Later batches that are
    // under way in other stripes could warn about their lines.
    let bloom = set.only_bloom().filter(|_| !sizing.nonscaling);
    let items = bloom.and_then(|bloom| bloom.in_stripes(in_stripes)).unwrap_or_else(|| {
        input.each_batch("adding", Warnings::Items, |batch| set.add(batch.items))
    })?;
    Ok((set, items))
}

fn fill_static(
    input: &mut Input,
    NewSet { files, shape, sizing, rules }: NewSet<'_>,
) -> Result<(FileSet, u64)> {
    rayon::ThreadPoolBuilder::new().num_threads(input.threads).build_global()?;
    let options = sizing.parameters(default_rate(rules), 1, rules).static_options();
    let mut builders = options.builders(shape.filters().len())?;
    let items = input.each_batch("hashing", Warnings::Items, |batch| {
        let added =
            by_shard(Route::of_writes(builders.len(), rules), batch.items, |shard, items| {
                builders[shard].insert_all(items).map(|()| Vec::new())
            });
        Ok(added.map(drop)?)
    })?;
    let filters = builders.into_iter().map(|builder| Ok(Filter::Bloom(builder.build()?)));
    Ok((FileSet::new(files, shape, filters.collect::<Result<_>>()?), items))
}

/// Finds repeats exactly, with a join on disk. The filter itself cannot tell a repeat from a false
/// positive. If a false positive were skipped as a repeat, removing it later would remove another
/// item.
fn fill_cuckoo(
    input: &mut Input,
    NewSet { files, shape, sizing, rules }: NewSet<'_>,
) -> Result<(FileSet, u64)> {
    input.spool_pipes()?;
    let distinct = Verdicts::distinct(input, Memory::DEFAULT)?;
    let capacity = sizing.capacity.unwrap_or(distinct.yes_count);
    let parameters = sizing.parameters(default_rate(rules), capacity, rules);
    let mut set =
        FileSet::empty(files, shape, Parameters { family: FilterFamily::Cuckoo, ..parameters })?;
    distinct.replay(input, "adding", |batch, is_first| set.add(&chosen(batch.items, is_first)))?;
    Ok((set, distinct.yes_count))
}
