//! `merge`: the union or the intersection of sets, shard by shard, or the merge of sketches.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::Rules;
use rustbloom_core::{BloomFilter, Filter, Sketch};
use rustbloom_sets::store::{open_settled, read_settled};
use rustbloom_sets::{Files, Part, SketchStore, replace_by_copy};

use super::info::kind;
use crate::target::{Location, Place, Target};

#[derive(clap::Args)]
pub struct Args {
    /// The filter or sketch files, or with --server the keys
    #[arg(value_name = "FILTER", num_args = 2.., required = true)]
    sources: Vec<PathBuf>,
    /// The file to write, or with --server the key. It may be one of the sources
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    /// Keep only the items that are in every source
    #[arg(long)]
    intersect: bool,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> Result<()> {
    let Args { sources, output, location, .. } = args;
    match (Target { name: output, location, rules: Rules::NONE }).place(Files::for_writing)? {
        Place::Files(output) => {
            let open = |path: &PathBuf| Files::for_reading(path, location.server.timeout);
            merge(args, &sources.iter().map(open).collect::<Vec<_>>(), &output)
        }
        Place::Keys(output) => {
            let open =
                |key: &PathBuf| Ok(output.named(key.to_str().context("a key is not UTF-8")?));
            merge(args, &sources.iter().map(open).collect::<Result<Vec<_>>>()?, &output)
        }
    }
}

fn merge<S: SketchStore>(args: &Args, sources: &[S], output: &S) -> Result<()> {
    for source in sources {
        if source.sketch_family()?.is_some() {
            ensure!(
                !args.intersect,
                "{} is a sketch, and has no intersection",
                source.place(Part::Own)
            );
            let sketches = sources.iter().map(S::read_sketch).collect::<Result<Vec<_>>>()?;
            return output.write_sketch(&Sketch::merged(&sketches).context("cannot merge")?);
        }
    }
    merge_sets(args, sources, output)
}

fn merge_sets<S: SketchStore>(args: &Args, stores: &[S], output: &S) -> Result<()> {
    let open = |store| Ok((open_settled(store, args.location.shards.shards)?, store));
    let sources = stores.iter().map(open).collect::<Result<Vec<_>>>()?;
    let ((first, first_store), others) = sources.split_first().context("there is no source")?;
    for (found, store) in others.iter().filter(|(found, _)| found.exists && first.exists) {
        ensure!(
            found.shape.shards == first.shape.shards,
            "{} differs from {} in --shards",
            store.place(Part::Own),
            first_store.place(Part::Own)
        );
    }
    let combine = if args.intersect { BloomFilter::intersection } else { BloomFilter::union };
    first.shape.filters().into_iter().try_for_each(|part| output.check_replaceable(part))?;
    let merge_part = |part| {
        let read = |store: &S, found| match read_settled(store, found, part)? {
            Filter::Bloom(bloom) => Ok(bloom),
            other => bail!(
                "{} is a {} filter, and only Bloom filters can be merged",
                store.place(part),
                kind(FilterFamily::of(&other))
            ),
        };
        let mut merged = read(first_store, *first)?;
        let rules = first.shape.rules.or(Rules::of(&merged.stats()));
        for (found, store) in others {
            let source = read(store, *found)?;
            ensure!(
                found.shape.rules.or(Rules::of(&source.stats())) == rules,
                "{} differs from {} in --lowercase, --trim or --match",
                store.place(Part::Own),
                first_store.place(Part::Own)
            );
            merged = combine(&merged, &source).with_context(|| {
                format!(
                    "cannot merge {} and {}, which need the same --error and --seed, no --window \
                     or --static, and one --capacity that holds the result",
                    first_store.place(part),
                    store.place(part)
                )
            })?;
        }
        Ok(Filter::Bloom(merged))
    };
    if !S::IS_SHORT_OF_ROOM {
        return replace_by_copy(output, first.shape, merge_part);
    }
    // This store takes each shard as it comes. So all are merged first, since a later one may be
    // refused, or be read from the output.
    let merged = first.shape.filters().into_iter().map(merge_part);
    let mut merged = merged.collect::<Result<Vec<_>>>()?.into_iter();
    replace_by_copy(output, first.shape, |_| merged.next().context("a shard is missing"))
}
