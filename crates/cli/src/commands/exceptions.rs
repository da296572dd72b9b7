//! `exceptions`: prints a set's exceptions.

use std::path::PathBuf;

use anyhow::Result;
use rustbloom_core::rules::Rules;

use crate::output::print;
use crate::target::{Location, Target};

#[derive(clap::Args)]
pub struct Args {
    /// A filter file, or with --server a key
    filter: PathBuf,
    #[command(flatten)]
    location: Location,
}

pub fn run(Args { filter: name, location }: &Args) -> Result<()> {
    let set = Target { name, location, rules: Rules::NONE }.open_for_reading()?;
    let lines = set.exceptions()?.into_iter().flat_map(|item| item.into_iter().chain(*b"\n"));
    print(&lines.collect::<Vec<_>>())
}
