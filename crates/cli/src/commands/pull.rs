//! `pull`: copies a set or a sketch from a server to files.

use std::path::PathBuf;

use anyhow::Result;
use rustbloom_client::Keys;
use rustbloom_sets::store::{open_settled, read_settled};
use rustbloom_sets::{Files, SketchStore, replace_by_copy};

use crate::target::Location;

#[derive(clap::Args)]
#[command(after_help = super::push::DEFAULT_SERVER)]
pub struct Args {
    /// The server's key
    key: String,
    /// The file to write
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    #[command(flatten)]
    location: Location,
}

pub fn run(Args { key, output, location }: &Args) -> Result<()> {
    let keys = Keys::connect(key, location.server.endpoint()?)?;
    let files = Files::for_writing(output, location.server.timeout)?;
    if keys.sketch_family()?.is_some() {
        return files.write_sketch(&keys.read_sketch()?);
    }
    let found = open_settled(&keys, location.shards.shards)?;
    replace_by_copy(&files, found.shape, |part| read_settled(&keys, found, part))
}
