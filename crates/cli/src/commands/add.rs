//! `add`: adds lines to a file or a key.

use anyhow::Result;

use super::{SetAndLines, summarize};
use crate::input::{Input, Warnings};
use crate::sizing::{ERROR_RATE_DEFAULT, Sizing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: SetAndLines,
    #[command(flatten)]
    sizing: Sizing,
}

pub fn run(Args { job, sizing }: &Args) -> Result<()> {
    let mut input = Input::new(&job.files, &job.selection)?;
    let parameters = || Ok(sizing.parameters(ERROR_RATE_DEFAULT, sizing.capacity_for(&input)?));
    let mut set = job.target().open_or_create(sizing, parameters)?;
    input.normalize(set.shape().normalization);
    let items = input.each_batch("adding", Warnings::Items, |batch| set.add(batch.items))?;
    set.save()?;
    summarize(&job.filter, &*set, items);
    Ok(())
}
