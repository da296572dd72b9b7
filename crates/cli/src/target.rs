//! One set of items, kept in one filter or several, in files or on a server.

mod description;
mod file_set;
pub mod files;
mod key_set;
mod keys;
pub mod parameters;
mod replace;
mod server;
mod sketches;
pub mod store;
mod summary;

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::normalization::Normalization;
use crate::output::warn;
pub use description::{Part, SHARDS_MAX, Shape};
pub use file_set::FileSet;
pub use files::Files;
use key_set::KeySet;
pub use keys::Keys;
pub use parameters::{Parameters, Sizing};
pub use replace::replace;
use server::ServerOptions;
pub use sketches::{SketchStore, SketchSummary};
pub use summary::Summary;

/// Its items come in their normal form. Answers are in their order.
pub trait Set: Send {
    fn shape(&self) -> Shape;
    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>>;
    fn add(&mut self, items: &[&[u8]]) -> Result<()>;
    fn is_cuckoo(&self) -> bool;
    /// For a cuckoo set only. Says which items were there.
    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>>;
    fn summary(&self) -> Result<Summary>;
    fn save(&self) -> Result<()>;
    fn into_reader(self: Box<Self>) -> Reader;
}

/// A set that several threads ask.
pub enum Reader {
    Files(FileSet),
    /// One connection serves them all.
    Server(Mutex<Box<dyn Set>>),
}

#[derive(Args, Clone, Copy)]
pub struct Shards {
    /// Spread a new set over the keys KEY:0 to KEY:N-1, or the files FILTER.0 to FILTER.N-1. An item belongs to number CRC-32(item) mod N. The set remembers N
    #[arg(long, value_name = "N", help_heading = None::<&str>, value_parser = clap::value_parser!(u32).range(1..=SHARDS_MAX.into()))]
    pub shards: Option<u32>,
}

/// Whether a name is a file's or a key's, and how to get there.
#[derive(Args)]
pub struct Location {
    #[command(flatten)]
    pub shards: Shards,
    #[command(flatten)]
    pub server: ServerOptions,
}

/// A set that the command line names, and the normalization that it asks for.
pub struct Target<'a> {
    pub name: &'a Path,
    pub location: &'a Location,
    pub normalization: Normalization,
}

pub enum Described {
    Set(Box<dyn Set>),
    Sketch(SketchSummary),
}

pub enum Place {
    Files(Files),
    Keys(Keys),
}

impl Target<'_> {
    pub fn open_for_reading(&self) -> Result<Box<dyn Set>> {
        self.open(self.place(|name, timeout| Ok(Files::for_reading(name, timeout)))?)
    }

    /// The sketch that it names, or else the set.
    pub fn open_for_describing(&self) -> Result<Described> {
        let place = self.place(|name, timeout| Ok(Files::for_reading(name, timeout)))?;
        let sketch = match &place {
            Place::Files(it) => it.sketch_family()?.map(|family| it.sketch_summary(family)),
            Place::Keys(it) => it.sketch_family()?.map(|family| it.sketch_summary(family)),
        };
        sketch.map_or_else(|| self.open(place).map(Described::Set), |it| it.map(Described::Sketch))
    }

    pub fn open_for_writing(&self) -> Result<Box<dyn Set>> {
        self.open(self.place(Files::for_writing)?)
    }

    /// `parameters` is asked only if the set is missing. Else `sizing` is held against the set.
    pub fn open_or_create(
        &self,
        sizing: &Sizing,
        parameters: impl FnOnce() -> Result<Parameters>,
    ) -> Result<Box<dyn Set>> {
        let shape =
            Shape { shards: self.location.shards.shards, normalization: self.normalization };
        let place = self.place(Files::for_writing)?;
        let (found, ()) = match &place {
            Place::Files(files) => store::open(files, shape.shards, |_| Ok(()))?,
            Place::Keys(keys) => store::open(keys, shape.shards, |_| Ok(()))?,
        };
        match place {
            place if found.exists => {
                self.open(place).inspect(|set| self.warn_of_unmet(sizing, &**set))
            }
            Place::Files(files) => Ok(Box::new(FileSet::empty(files, shape, parameters()?)?)),
            Place::Keys(keys) => {
                let parameters = parameters()?.for_shard(shape.shards);
                replace::create(&keys, shape, |part| {
                    keys.server.reserve(&keys.key(part), &parameters)
                })?;
                self.open(Place::Keys(keys))
            }
        }
    }

    pub fn place(&self, files: fn(&Path, Duration) -> Result<Files>) -> Result<Place> {
        let options = &self.location.server;
        if options.server.is_none() {
            ensure!(!options.has_tls_files(), "--cert and --cacert need --server");
            return files(self.name, options.timeout).map(Place::Files);
        }
        Keys::connect(self.name.to_str().context("the key is not UTF-8")?, options).map(Place::Keys)
    }

    fn open(&self, place: Place) -> Result<Box<dyn Set>> {
        let set: Box<dyn Set> = match place {
            Place::Files(files) => Box::new(FileSet::open(files, self.location.shards.shards)?),
            Place::Keys(keys) => Box::new(KeySet::open(keys, self.location.shards.shards)?),
        };
        if self.normalization.lowercase && !set.shape().normalization.lowercase {
            warn(format!(
                "{} was made without --lowercase, so only this input is lowercased, and an item with capitals may be missed",
                self.name.display()
            ));
        }
        Ok(set)
    }

    fn warn_of_unmet(&self, sizing: &Sizing, set: &dyn Set) {
        // A user who may add need not be allowed the stats.
        let summary = sizing.is_given().then(|| set.summary().ok()).flatten();
        if let Some(unmet) = summary.map(|it| sizing.unmet_by(&it)).filter(|it| !it.is_empty()) {
            warn(format!(
                "{} exists already, so these have no effect: {}",
                self.name.display(),
                unmet.join(", ")
            ));
        }
    }
}

/// Hands each shard its items, and puts any answers back in the items' order.
pub fn by_shard(
    shards: usize,
    items: &[&[u8]],
    mut ask: impl FnMut(usize, &[&[u8]]) -> Result<Vec<bool>>,
) -> Result<Vec<bool>> {
    if shards == 1 {
        return ask(0, items);
    }
    let mut indexes = vec![Vec::new(); shards];
    for (index, item) in items.iter().enumerate() {
        indexes[crc32fast::hash(item) as usize % shards].push(index);
    }
    let mut in_order = vec![false; items.len()];
    for (shard, indexes) in indexes.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let own: Vec<_> = indexes.iter().map(|&index| items[index]).collect();
        indexes.iter().zip(ask(shard, &own)?).for_each(|(&index, answer)| in_order[index] = answer);
    }
    Ok(in_order)
}
