//! `build`: builds a filter file from lines.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{capacity_for, fill};
use crate::cli::{Shards, Sizing};
use crate::input::Input;
use crate::targets::{Parameters, Set};

pub fn run(files: &[PathBuf], output: &Path, sizing: &Sizing, shards: Shards) -> Result<()> {
    let mut input = Input::new(files, true)?;
    if sizing.capacity.is_none() {
        input.spool_pipes()?;
    }
    let parameters =
        Parameters { sizing, shards, total_capacity: &|| capacity_for(&input, sizing.capacity) };
    fill(Set::empty_files(output, &parameters)?, &input)
}
