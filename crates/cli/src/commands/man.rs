//! `man`: writes the man pages.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::Cli;

#[derive(clap::Args)]
pub struct Args {
    /// Where to put rustbloom.1 and a page for each subcommand, such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn run(Args { folder }: &Args) -> Result<()> {
    let written =
        fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))
}
