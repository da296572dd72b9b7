//! A set on a server, where it may be replaced at any time.

use std::sync::Mutex;

use anyhow::{Result, ensure};
use rustbloom::Family;

use super::description::{Part, Shape};
use super::keys::Keys;
use super::store::{self, Found, Store};
use super::{Reader, Set, Summary, by_shard};

pub struct KeySet {
    keys: Keys,
    /// The count on the command line.
    shards: Option<u32>,
    found: Found,
    filters: Vec<(String, Family)>,
}

fn open_filters(keys: &Keys, shards: Option<u32>) -> Result<(Found, Vec<(String, Family)>)> {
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

    /// Whether the set was replaced before `outcome` came about. If so, it is opened again.
    fn reopen_if_replaced<T>(&mut self, outcome: &Result<T>) -> Result<bool> {
        let description = match outcome {
            Ok(_) => self.keys.description_at(self.found.shape.description_part())?,
            // A single filter may have given way to shards. If the server is gone, the first error says so.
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

    /// A write is not repeated, since some of it may have reached the new set.
    fn write(
        &mut self,
        items: &[&[u8]],
        write: impl Fn(&Keys, &(String, Family), &[&[u8]]) -> Result<Vec<bool>>,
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

    fn is_cuckoo(&self) -> bool {
        self.filters.iter().all(|&(_, family)| family == Family::Cuckoo)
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

    /// A server has its items already.
    fn save(&self) -> Result<()> {
        Ok(())
    }
}
