//! `filter`: prints the lines that are probably in a set, or the others.

use anyhow::Result;

use super::SetAndLines;
use super::printer::Printer;
use crate::input::{Input, Warnings};
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// Print the lines that are certainly not in the filter
    #[arg(long, short = 'v')]
    invert: bool,
    /// Print only how many lines there are to print
    #[arg(long, short = 'c')]
    count: bool,
    #[command(flatten)]
    job: SetAndLines,
}

pub fn run(Args { invert, count, job }: &Args) -> Result<()> {
    let mut input = Input::for_printing(&job.files, &job.selection)?;
    let mut set = job.target().open_for_reading()?;
    input.normalize(set.shape().normalization);
    let (mut printer, mut total) = (Printer::default(), 0);
    input.each_batch("filtering", Warnings::Items, |batch| {
        let chosen = set.contains(batch.items)?.into_iter().map(|found| found != *invert);
        if *count {
            total += chosen.filter(|&is_chosen| is_chosen).count();
            return Ok(());
        }
        printer.print(batch, chosen)
    })?;
    if *count { print(format!("{total}\n").as_bytes()) } else { Ok(()) }
}
