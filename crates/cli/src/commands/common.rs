//! `common`: prints the lines of one file that are in another, or the others, exactly.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::printer::Printer;
use crate::exact::{Memory, Verdicts};
use crate::input::{FirstSelection, Input, Selection, is_stdin};
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// The lines to look for; - for standard input
    #[arg(value_name = "A")]
    first: PathBuf,
    /// The lines to print; - for standard input
    #[arg(value_name = "B")]
    second: PathBuf,
    /// Print the lines of B that are not in A
    #[arg(long, short = 'v')]
    invert: bool,
    /// Print only how many lines there are to print
    #[arg(long, short = 'c')]
    count: bool,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    first_selection: FirstSelection,
}

pub fn run(args: &Args) -> Result<()> {
    let Args { ref first, ref second, invert, count, memory, .. } = *args;
    ensure!(!(is_stdin(first) && is_stdin(second)), "only one of A and B can be standard input");
    let open = |path, selection: &Selection| {
        let input = Input::for_printing(std::slice::from_ref(path), selection);
        input.map(|input| input.with_threads_max(memory.threads_max()))
    };
    let mut second = open(second, &args.selection)?;
    let first = open(first, &args.first_selection.or(&args.selection)?)?;
    if invert {
        second.keep_lacking();
    }
    if count {
        let common = Verdicts::common(&first, &second, memory)?;
        let lines = if invert { common.no_count() } else { common.yes_count };
        return print(format!("{lines}\n").as_bytes());
    }
    second.spool_pipes()?;
    let mut printer = Printer::default();
    Verdicts::common(&first, &second, memory)?.replay(&second, "printing", |batch, is_common| {
        printer.print(batch, &is_common.iter().map(|&it| it != invert).collect::<Vec<_>>())
    })
}
