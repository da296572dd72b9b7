//! `add`: adds lines to a file or a key.

use anyhow::Result;

use super::{capacity_for, fill};
use crate::cli::{Sizing, Target};
use crate::input::Input;
use crate::targets::{Parameters, Set};

pub fn run(target: &Target, sizing: &Sizing) -> Result<()> {
    let (input, shards) = (Input::new(&target.files, true)?, target.shards);
    let parameters =
        Parameters { sizing, shards, total_capacity: &|| capacity_for(&input, sizing.capacity) };
    fill(Set::open(&target.filter, target.server.as_deref(), shards, Some(&parameters))?, &input)
}
