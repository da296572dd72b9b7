//! `push`: copies a set or a sketch from files to a server.

use std::path::PathBuf;

use anyhow::Result;
use rustbloom_client::Keys;
use rustbloom_sets::store::{Store, open_settled, read_settled};
use rustbloom_sets::{Files, Part, SketchStore, replace_by_copy};

use super::Minimum;
use crate::target::Location;

pub const DEFAULT_SERVER: &str =
    "Without --server, the URL is that in RUSTBLOOM_SERVER, or else redis://127.0.0.1:6379.";

#[derive(clap::Args)]
#[command(after_help = DEFAULT_SERVER)]
pub struct Args {
    /// The filter or sketch file to read
    filter: PathBuf,
    /// The server's key
    key: String,
    #[command(flatten)]
    minimum: Minimum,
    #[command(flatten)]
    location: Location,
}

pub fn run(Args { filter, key, minimum, location }: &Args) -> Result<()> {
    let keys = Keys::connect(key, location.server.endpoint()?)?;
    let files = Files::for_reading(filter, location.server.timeout);
    if files.sketch_family()?.is_some() {
        let sketch = files.read_sketch()?;
        minimum.refuse_fewer(&files.place(Part::Own), sketch.stats().total)?;
        return keys.write_sketch(&sketch);
    }
    let found = open_settled(&files, location.shards.shards)?;
    let parts = found.shape.filters();
    let read = |part| read_settled(&files, found, part);

    // A bad shard must be found before the server's set changes. The set may not fit in memory, so
    // all shards but the first are read twice.
    let mut first = Some(read(parts[0])?);
    let mut items = first.as_ref().map_or(0, |filter| filter.stats().items);
    for &part in &parts[1..] {
        items = items.saturating_add(read(part)?.stats().items);
    }
    minimum.check(&files.place(Part::Own), items)?;

    parts.iter().try_for_each(|&part| keys.check_replaceable(part))?;
    replace_by_copy(&keys, found.shape, |part| first.take().map_or_else(|| read(part), Ok))
}
