//! A set that is stored on a server. Another client may replace it at any time, so its description
//! is checked again after each batch.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use rustbloom_core::Reason;
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::Rules;
use rustbloom_sets::description::{Part, Shape};
use rustbloom_sets::store::{self, Found, Store};
use rustbloom_sets::{
    Lookup, Parameters, ReadOnlySet, Reader, Route, Set, Summary, by_shard, create,
};

use crate::keys::Keys;
use crate::server::is_refusal;

pub struct KeySet {
    keys: Keys,
    /// The value of `--shards`, if it was given.
    shards: Option<u32>,
    opened: Opened,
}

/// The set as it was when it was last looked at.
struct Opened {
    found: Found,
    filters: Vec<(String, FilterFamily)>,
    /// The rules that the first filter stores.
    stored_rules: Rules,
}

impl Opened {
    fn new(keys: &Keys, shards: Option<u32>) -> Result<Self> {
        let open = |found: Found| {
            let names = found.shape.filters().into_iter().map(|part| keys.key(part));
            let filters = names.map(|key| keys.server.family(&key).map(|family| (key, family)));
            let filters = filters.collect::<Result<Vec<_>>>()?;
            let stored_rules = keys.server.rules(filters[0].1, &filters[0].0)?;
            Ok(Self { found, filters, stored_rules })
        };
        let attempt = || store::open(keys, shards, |found| Ok(open(found)));
        match attempt()? {
            // Without a description, nothing shows that the set was replaced meanwhile.
            (Found { description: None, .. }, Err(_)) => attempt()?.1,
            (_, opened) => opened,
        }
    }

    fn rules(&self) -> Rules {
        self.found.shape.rules.or(self.stored_rules)
    }

    /// Callers normalize their items, which is wrong for a filter that no longer does. Without a
    /// description, only the filter itself shows such a change.
    fn has_lost_rules(&self, keys: &Keys) -> bool {
        let (key, family) = &self.filters[0];
        self.found.description.is_none()
            && !self.stored_rules.is_none()
            && keys.server.rules(*family, key).is_ok_and(|now| now != self.stored_rules)
    }
}

impl KeySet {
    pub fn open(keys: Keys, shards: Option<u32>) -> Result<Self> {
        Ok(Self { opened: Opened::new(&keys, shards)?, keys, shards })
    }

    /// Creates the keys and the description of an empty Bloom set, unless another client just has.
    pub fn create(keys: &Keys, shape: Shape, parameters: Parameters) -> Result<()> {
        let parameters = parameters.for_shard(shape.shards);
        create(keys, shape, |part| keys.server.reserve(&keys.key(part), &parameters))
    }

    /// Checks whether the set was replaced since it was opened, in which case `outcome` may be
    /// stale. If so, opens the new set and returns true.
    fn reopen_if_replaced<T>(&mut self, outcome: &Result<T>) -> Result<bool> {
        let description = match outcome {
            Ok(_) => self.keys.description_at(self.opened.found.shape.description_part())?,
            // The command may have failed because shards replaced a single filter, so look for a
            // description in both places. If that fails too, the caller reports the original error.
            Err(_) => self.keys.description().unwrap_or(self.opened.found.description),
        };
        // A key of the wrong type was replaced, even if what it held has come back since.
        let is_replaced = description != self.opened.found.description
            || self.opened.has_lost_rules(&self.keys)
            || outcome.as_ref().is_err_and(|error| is_refusal(error, "WRONGTYPE"));
        if !is_replaced {
            return Ok(false);
        }
        let opened = Opened::new(&self.keys, self.shards)?;
        ensure!(
            opened.rules() == self.opened.rules(),
            "{} no longer lowercases, trims and matches its items as it did when this began",
            self.keys.place(Part::Own)
        );
        self.opened = opened;
        Ok(true)
    }

    fn lookup_route(&self) -> Route {
        Route::of_lookups(self.opened.filters.len(), self.rules())
    }

    /// Runs `write` on each shard's items. Unlike a lookup, a write is not repeated after a
    /// replacement, because part of it may already have reached the new set.
    fn write(
        &mut self,
        items: &[&[u8]],
        write: impl Fn(&Keys, &(String, FilterFamily), &[&[u8]]) -> Result<Vec<bool>>,
    ) -> Result<Vec<bool>> {
        let shape = self.opened.found.shape;
        let route = Route::of_writes(self.opened.filters.len(), self.rules());
        let outcome = by_shard(route, items, |shard, items| {
            write(&self.keys, &self.opened.filters[shard], items)
        });
        self.reopen_if_replaced(&outcome)?;
        ensure!(
            self.opened.found.shape == shape,
            "{} was replaced by a set with other shards while it was being written to",
            self.keys.place(Part::Own)
        );
        outcome
    }
}

impl Lookup for KeySet {
    fn shape(&self) -> Shape {
        self.opened.found.shape
    }

    fn rules(&self) -> Rules {
        self.opened.rules()
    }

    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        loop {
            let answers = by_shard(self.lookup_route(), items, |shard, items| {
                let (key, family) = &self.opened.filters[shard];
                self.keys.server.contains(*family, key, items)
            });
            if !self.reopen_if_replaced(&answers)? {
                return answers;
            }
        }
    }

    fn summary(&self) -> Result<Summary> {
        let shards =
            self.opened.filters.iter().map(|(key, family)| self.keys.server.summary(*family, key));
        Summary::of_shards(shards.collect::<Result<_>>()?)
    }
}

impl ReadOnlySet for KeySet {
    fn exceptions(&self) -> Result<BTreeSet<Vec<u8>>> {
        let mut all = BTreeSet::new();
        for (key, _) in self.opened.filters.iter().filter(|(_, it)| *it == FilterFamily::Bloom) {
            all.extend(self.keys.server.exceptions(key)?);
        }
        Ok(all)
    }

    fn explain(&self, item: &[u8]) -> Result<Option<Reason>> {
        let (key, family) = &self.opened.filters[self.lookup_route().shards_of(item).start];
        match family {
            FilterFamily::Bloom => self.keys.server.reason(key, item),
            FilterFamily::Cuckoo => {
                let is_found = self.keys.server.contains(*family, key, &[item])?[0];
                Ok(is_found.then(|| Reason::Entry(item.into())))
            }
        }
    }

    fn into_reader(self: Box<Self>) -> Reader {
        Reader::Server(Mutex::new(self))
    }
}

impl Set for KeySet {
    fn add(&mut self, items: &[&[u8]]) -> Result<()> {
        let added = self.write(items, |keys, (key, family), items| {
            keys.server.add(*family, key, items).map(|()| Vec::new())
        });
        added.map(drop)
    }

    fn can_remove(&self) -> bool {
        self.opened.filters.iter().all(|(_, family)| match family {
            FilterFamily::Bloom => false,
            FilterFamily::Cuckoo => true,
        })
    }

    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.write(items, |keys, (key, _), items| keys.server.remove(key, items))
    }

    fn except(&mut self, items: &[&[u8]]) -> Result<()> {
        let excepted = self.write(items, |keys, (key, family), items| match family {
            FilterFamily::Bloom => keys.server.except(key, items).map(|()| Vec::new()),
            FilterFamily::Cuckoo => {
                bail!("{} is a cuckoo filter, which has no exceptions", keys.server.place(key))
            }
        });
        excepted.map(drop)
    }

    /// Does nothing, because each write has already been sent to the server.
    fn save(&self) -> Result<()> {
        Ok(())
    }
}
