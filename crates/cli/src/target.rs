//! Opens or creates the set that the command line names, in files or on a server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rustbloom_client::{KeySet, Keys};
use rustbloom_core::rules::Rules;
use rustbloom_sets::console::warn;
use rustbloom_sets::{
    FileSet, Files, Lookup, Parameters, ReadOnlySet, ReadingFiles, SHARDS_MAX, Set, Shape,
    SketchStore, SketchSummary, store,
};

use crate::server_options::ServerOptions;
use crate::sizing::Sizing;

#[derive(Args, Clone, Copy)]
pub struct Shards {
    /// Spread a new set over the keys KEY:0 to KEY:N-1, or the files FILTER.0 to FILTER.N-1. An item belongs to number CRC-32(item) mod N, or with --match to that of its site. The set remembers N
    #[arg(long, value_name = "N", help_heading = None::<&str>, value_parser = clap::value_parser!(u32).range(1..=SHARDS_MAX.into()))]
    pub shards: Option<u32>,
}

/// The options that say where a set is stored: in files or on a server, and in how many shards.
#[derive(Args)]
pub struct Location {
    #[command(flatten)]
    pub shards: Shards,
    #[command(flatten)]
    pub server: ServerOptions,
}

/// A set named on the command line, with the rules that the command line asks for.
pub struct Target<'a> {
    pub name: &'a Path,
    pub location: &'a Location,
    pub rules: Rules,
}

pub enum Described {
    Set(Box<dyn ReadOnlySet>),
    Sketch(SketchSummary),
}

pub enum Place {
    Files(Files),
    Keys(Keys),
}

impl Target<'_> {
    pub fn open_for_reading(&self) -> Result<Box<dyn ReadOnlySet>> {
        self.open_read_only(self.place(|name, timeout| Ok(Files::for_reading(name, timeout)))?)
    }

    /// Opens the target as a sketch if it holds one, and otherwise as a set.
    pub fn open_for_describing(&self) -> Result<Described> {
        let place = self.place(|name, timeout| Ok(Files::for_reading(name, timeout)))?;
        let sketch = match &place {
            Place::Files(it) => it.sketch_family()?.map(|family| it.sketch_summary(family)),
            Place::Keys(it) => it.sketch_family()?.map(|family| it.sketch_summary(family)),
        };
        sketch.map_or_else(
            || self.open_read_only(place).map(Described::Set),
            |it| it.map(Described::Sketch),
        )
    }

    pub fn open_for_writing(&self) -> Result<Box<dyn Set>> {
        self.open(self.place(Files::for_writing)?)
    }

    /// Opens the set, or creates it if it is missing. `parameters` is called only to create the
    /// set. If the set exists, a warning names the `sizing` options that it does not satisfy.
    pub fn open_or_create(
        &self,
        sizing: &Sizing,
        parameters: impl FnOnce() -> Result<Parameters>,
    ) -> Result<Box<dyn Set>> {
        let shape = Shape::new(self.location.shards.shards, self.rules);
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
                KeySet::create(&keys, shape, parameters()?)?;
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
        let key = self.name.to_str().context("the key is not UTF-8")?;
        Keys::connect(key, options.endpoint()?).map(Place::Keys)
    }

    fn open_read_only(&self, place: Place) -> Result<Box<dyn ReadOnlySet>> {
        let shards = self.location.shards.shards;
        let set: Box<dyn ReadOnlySet> = match place {
            Place::Files(files) => Box::new(ReadingFiles::open(files, shards)?),
            Place::Keys(keys) => Box::new(KeySet::open(keys, shards)?),
        };
        self.check_rules(&*set).map(|()| set)
    }

    fn open(&self, place: Place) -> Result<Box<dyn Set>> {
        let set: Box<dyn Set> = match place {
            Place::Files(files) => Box::new(FileSet::open(files, self.location.shards.shards)?),
            Place::Keys(keys) => Box::new(KeySet::open(keys, self.location.shards.shards)?),
        };
        self.check_rules(&*set).map(|()| set)
    }

    fn check_rules(&self, set: &dyn Lookup) -> Result<()> {
        ensure!(
            self.rules.matching.is_none() || self.rules.matching == set.rules().matching,
            "{} was made without --match, so it matches whole items only; build it anew",
            self.name.display()
        );
        if self.rules.normalization.lowercase && !set.rules().normalization.lowercase {
            warn(format!(
                "{} was made without --lowercase, so only this input is lowercased, and an item with capitals may be missed",
                self.name.display()
            ));
        }
        Ok(())
    }

    fn warn_of_unmet(&self, sizing: &Sizing, set: &dyn Set) {
        // An ACL may allow adds but not `STATS`, so a failure here is ignored.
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
