//! `common`: prints the lines of one file that are in another, exactly.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::printer::Printer;
use crate::amounts;
use crate::exact::{MEMORY_MIN, Verdicts};
use crate::input::{Input, Selection};

#[derive(clap::Args)]
pub struct Args {
    /// The lines to look for; - for standard input
    #[arg(value_name = "A")]
    first: PathBuf,
    /// The lines to print; - for standard input
    #[arg(value_name = "B")]
    second: PathBuf,
    /// The most memory to take, from 16MB
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = memory)]
    memory: u64,
    #[command(flatten)]
    selection: Selection,
}

fn memory(text: &str) -> Result<u64, &'static str> {
    Some(amounts::bytes(text)?).filter(|&bytes| bytes >= MEMORY_MIN).ok_or("expected at least 16MB")
}

pub fn run(Args { first, second, memory, selection }: &Args) -> Result<()> {
    ensure!([first, second] != [Path::new("-"); 2], "only one of A and B can be standard input");
    let open = |path| {
        let input = Input::for_printing(std::slice::from_ref(path), selection);
        input.map(|input| input.with_threads_max((memory / MEMORY_MIN) as usize))
    };
    let first = open(first)?;
    let mut second = open(second)?;
    let mut printer = Printer::default();
    second.spool_pipes()?;
    let common = Verdicts::common(&first, &second, *memory)?;
    common.replay(&second, "printing", |batch, is_common| printer.print(batch, is_common))
}
