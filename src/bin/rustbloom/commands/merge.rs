//! `merge`: the union or the intersection of sets in files, shard by shard.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rustbloom::{BloomFilter, Filter};

use crate::targets::files::TIMEOUT;
use crate::targets::store::{Store, open_settled, read_settled};
use crate::targets::{Files, Part, Shards, replace};

#[derive(clap::Args)]
pub struct Args {
    /// The filter files
    #[arg(value_name = "FILTER", num_args = 2.., required = true)]
    sources: Vec<PathBuf>,
    /// The filter file to write, which may be one of the sources
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    /// Keep only the items that are in every source
    #[arg(long)]
    intersect: bool,
    #[command(flatten)]
    shards: Shards,
}

pub fn run(args: &Args) -> Result<()> {
    let output = Files::for_writing(&args.output, TIMEOUT)?;
    let mut sources = Vec::new();
    for path in &args.sources {
        let files = Files::for_reading(path, TIMEOUT);
        sources.push((open_settled(&files, args.shards.shards)?, files));
    }
    let ((first, first_files), others) = sources.split_first().context("there is no source")?;
    for (found, files) in others.iter().filter(|(found, _)| found.exists && first.exists) {
        ensure!(
            found.shape == first.shape,
            "{} differs from {} in --shards, --lowercase or --trim",
            files.place(Part::Own),
            first_files.place(Part::Own)
        );
    }
    let combine = if args.intersect { BloomFilter::intersection } else { BloomFilter::union };
    replace(&output, first.shape, |part| {
        let read = |files: &Files, found| match read_settled(files, found, part)? {
            Filter::Bloom(bloom) => Ok(bloom),
            _ => bail!(
                "{} is a cuckoo filter, and only Bloom filters can be merged",
                files.place(part)
            ),
        };
        let mut merged = read(first_files, *first)?;
        for (found, files) in others {
            merged = combine(&merged, &read(files, *found)?).with_context(|| {
                format!(
                    "cannot merge {} and {}, which need the same --error and --seed, no --window \
                     or --static, and one --capacity that holds the result",
                    first_files.place(part),
                    files.place(part)
                )
            })?;
        }
        output.draft(part, &Filter::Bloom(merged))
    })
}
