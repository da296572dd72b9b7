//! A set that is stored on a server. Another client may replace it at any time, so its description
//! is checked again after each batch.

use std::sync::Mutex;

use anyhow::{Result, ensure};
use rustbloom_core::exhaustive::FilterFamily;

use crate::description::{Part, Shape};
use crate::keys::Keys;
use crate::parameters::Parameters;
use crate::replace;
use crate::set::{Reader, Set, by_shard};
use crate::store::{self, Found, Store};
use crate::summary::Summary;

pub struct KeySet {
    keys: Keys,
    /// The value of `--shards`, if it was given.
    shards: Option<u32>,
    found: Found,
    filters: Vec<(String, FilterFamily)>,
}

fn open_filters(keys: &Keys, shards: Option<u32>) -> Result<(Found, Vec<(String, FilterFamily)>)> {
    store::open(keys, shards, |found| {
        let names = found.shape.filters().into_iter().map(|part| keys.key(part));
        names.map(|key| keys.server.family(&key).map(|family| (key, family))).collect()
    })
}

impl KeySet {
    pub fn open(keys: Keys, shards: Option<u32>) -> Result<Self> {
        let (found, filters) = open_filters(&keys, shards)?;
        Ok(Self { keys, shards, found, filters })
    }

    /// Creates the keys and the description of an empty Bloom set, unless another client just has.
    pub fn create(keys: &Keys, shape: Shape, parameters: Parameters) -> Result<()> {
        let parameters = parameters.for_shard(shape.shards);
        replace::create(keys, shape, |part| keys.server.reserve(&keys.key(part), &parameters))
    }

    /// Checks whether the set was replaced since it was opened, in which case `outcome` may be
    /// stale. If so, opens the new set and returns true.
    fn reopen_if_replaced<T>(&mut self, outcome: &Result<T>) -> Result<bool> {
        let description = match outcome {
            Ok(_) => self.keys.description_at(self.found.shape.description_part())?,
            // The command may have failed because shards replaced a single filter, so look for a
            // description in both places. If that fails too, the caller reports the original error.
            Err(_) => self.keys.description().unwrap_or(self.found.description),
        };
        if description == self.found.description {
            return Ok(false);
        }
        let (found, filters) = open_filters(&self.keys, self.shards)?;
        ensure!(
            found.shape.normalization == self.found.shape.normalization,
            "{} no longer lowercases and trims its items as it did when this began",
            self.keys.place(Part::Own)
        );
        (self.found, self.filters) = (found, filters);
        Ok(true)
    }

    /// Runs `write` on each shard's items. Unlike a lookup, a write is not repeated after a
    /// replacement, because part of it may already have reached the new set.
    fn write(
        &mut self,
        items: &[&[u8]],
        write: impl Fn(&Keys, &(String, FilterFamily), &[&[u8]]) -> Result<Vec<bool>>,
    ) -> Result<Vec<bool>> {
        let shape = self.found.shape;
        let outcome = by_shard(self.filters.len(), items, |shard, items| {
            write(&self.keys, &self.filters[shard], items)
        });
        self.reopen_if_replaced(&outcome)?;
        ensure!(
            self.found.shape == shape,
            "{} was replaced by a set with other shards while it was being written to",
            self.keys.place(Part::Own)
        );
        outcome
    }
}

impl Set for KeySet {
    fn shape(&self) -> Shape {
        self.found.shape
    }

    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        loop {
            let answers = by_shard(self.filters.len(), items, |shard, items| {
                let (key, family) = &self.filters[shard];
                self.keys.server.contains(*family, key, items)
            });
            if !self.reopen_if_replaced(&answers)? {
                return answers;
            }
        }
    }

    fn add(&mut self, items: &[&[u8]]) -> Result<()> {
        let added = self.write(items, |keys, (key, family), items| {
            keys.server.add(*family, key, items).map(|()| Vec::new())
        });
        added.map(drop)
    }

    fn can_remove(&self) -> bool {
        self.filters.iter().all(|(_, family)| match family {
            FilterFamily::Bloom => false,
            FilterFamily::Cuckoo => true,
        })
    }

    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.write(items, |keys, (key, _), items| keys.server.remove(key, items))
    }

    fn summary(&self) -> Result<Summary> {
        let shards =
            self.filters.iter().map(|(key, family)| self.keys.server.summary(*family, key));
        Summary::of_shards(shards.collect::<Result<_>>()?)
    }

    fn into_reader(self: Box<Self>) -> Reader {
        Reader::Server(Mutex::new(self))
    }

    /// Does nothing, because each write has already been sent to the server.
    fn save(&self) -> Result<()> {
        Ok(())
    }
}
