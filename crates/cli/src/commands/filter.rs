//! `filter`: prints the lines that are probably in a set, or the others.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use rustbloom_sets::Reader;

use super::SetAndLines;
use super::printer::Printer;
use crate::input::{InOrder, Input, Warnings};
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
    let set = job.target().open_for_reading()?;
    input.apply(set.rules());
    if *invert {
        input.keep_lacking();
    }
    let set = set.into_reader();
    let printer = Mutex::default();
    let total = AtomicUsize::new(0);
    input.in_parallel("filtering", Warnings::Items, |batch, turn| {
        let mut chosen = match &set {
            Reader::Files(look_up) => look_up(batch.items)?,
            Reader::Server(keys) => turn.in_order(keys, |keys| keys.contains(batch.items))?,
        };
        if *invert {
            let answers = chosen.iter_mut().zip(batch.items);
            answers.for_each(|(found, item)| *found = !*found || item.is_empty());
        }
        if *count {
            total.fetch_add(chosen.iter().filter(|&&is_chosen| is_chosen).count(), Relaxed);
            return Ok(());
        }
        Printer::print_in_turn(&printer, turn, batch, &chosen)
    })?;
    if *count { print(format!("{}\n", total.into_inner()).as_bytes()) } else { Ok(()) }
}
