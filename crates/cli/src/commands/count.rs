//! `count`: prints the number of distinct items, exactly.

use std::path::PathBuf;

use anyhow::Result;

use crate::exact::{Memory, Verdicts};
use crate::input::{Input, Selection};
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// The lines; standard input if none is named, or for -
    files: Vec<PathBuf>,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(Args { files, memory, selection }: &Args) -> Result<()> {
    let input = Input::new(files, selection)?.with_threads_max(memory.threads_max());
    print(format!("{}\n", Verdicts::distinct(&input, *memory)?.yes_count).as_bytes())
}
