//! A set that is stored in files. All its filters are held in memory while it is open.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use rustbloom_core::exhaustive::{FilterFamily, FilterMut, FilterRef};
use rustbloom_core::rules::{Normalization, Rules};
use rustbloom_core::{BloomFilter, Filter, Reason};

use crate::description::Shape;
use crate::files::Files;
use crate::interrupt::uninterrupted;
use crate::parameters::Parameters;
use crate::replace::replace;
use crate::set::{Reader, Set};
use crate::shards::{Route, by_shard};
use crate::store::{self, Found, Store};
use crate::summary::Summary;

pub struct FileSet {
    files: Files,
    shape: Shape,
    rules: Rules,
    filters: Vec<Filter>,
    is_new: bool,
}

impl FileSet {
    /// Creates a set in memory. No file is written until the set is saved.
    pub fn new(files: Files, shape: Shape, filters: Vec<Filter>) -> Self {
        let rules = filters.iter().fold(shape.rules, |all, it| all.or(Rules::of(&it.stats())));
        Self { files, shape, rules, filters, is_new: true }
    }

    /// Gives the filters of a new set rules that their items already obey.
    pub fn adopting(self, normalization: Normalization) -> Self {
        let filters = self.filters.into_iter().map(|it| it.adopting(normalization)).collect();
        Self::new(self.files, self.shape, filters)
    }

    pub fn empty(files: Files, shape: Shape, parameters: Parameters) -> Result<Self> {
        let parameters = parameters.for_shard(shape.shards);
        let filters = shape.filters().iter().map(|_| parameters.build()).collect::<Result<_>>()?;
        Ok(Self::new(files, shape, filters))
    }

    pub fn open(files: Files, shards: Option<u32>) -> Result<Self> {
        let read =
            |found: Found| found.shape.filters().into_iter().map(|part| files.read(part)).collect();
        let (found, filters) = store::open(&files, shards, read)?;
        Ok(Self { is_new: false, ..Self::new(files, found.shape, filters) })
    }

    fn look_up(&self, items: &[&[u8]]) -> Result<Vec<bool>> {
        by_shard(Route::of_lookups(self.filters.len(), self.rules), items, |shard, items| {
            let mut answers = Vec::with_capacity(items.len());
            match FilterRef::of(&self.filters[shard]) {
                FilterRef::Bloom(bloom) => bloom.contains_all(items, |found| answers.push(found)),
                FilterRef::Cuckoo(cuckoo) => {
                    cuckoo.contains_all(items, |found| answers.push(found))
                }
            }
            Ok(answers)
        })
    }

    fn write_route(&self) -> Route {
        Route::of_writes(self.filters.len(), self.rules)
    }

    /// The set's filter, if the set is a single Bloom filter without shards.
    pub fn only_bloom(&mut self) -> Option<&mut BloomFilter> {
        match (&mut self.filters[..], self.shape.shards) {
            ([Filter::Bloom(bloom)], None) => Some(bloom),
            _ => None,
        }
    }

    /// Writes this set to `files`, replacing any set that is stored there.
    pub fn replace(&self, files: &Files) -> Result<()> {
        let mut filters = self.filters.iter();
        replace(files, self.shape, |part| {
            files.draft(part, filters.next().expect("one for each part"))
        })
    }
}

impl Set for FileSet {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn rules(&self) -> Rules {
        self.rules
    }

    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.look_up(items)
    }

    fn add(&mut self, items: &[&[u8]]) -> Result<()> {
        let added = by_shard(self.write_route(), items, |shard, items| {
            let added = match FilterMut::of(&mut self.filters[shard]) {
                FilterMut::Bloom(bloom) => bloom.insert_all(items, |_| {}),
                FilterMut::Cuckoo(cuckoo) => cuckoo.insert_all(items),
            };
            let context =
                || format!("cannot add to {}", self.files.place(self.shape.filters()[shard]));
            added.map(|()| Vec::new()).with_context(context)
        });
        added.map(drop)
    }

    fn can_remove(&self) -> bool {
        self.filters.iter().all(|filter| match FilterFamily::of(filter) {
            FilterFamily::Bloom => false,
            FilterFamily::Cuckoo => true,
        })
    }

    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        by_shard(self.write_route(), items, |shard, items| {
            match FilterMut::of(&mut self.filters[shard]) {
                FilterMut::Cuckoo(cuckoo) => {
                    Ok(items.iter().map(|item| cuckoo.remove(item)).collect())
                }
                FilterMut::Bloom(_) => unreachable!("the caller has checked `can_remove`"),
            }
        })
    }

    fn except(&mut self, items: &[&[u8]]) -> Result<()> {
        let excepted = by_shard(self.write_route(), items, |shard, items| {
            let place = self.files.place(self.shape.filters()[shard]);
            let FilterMut::Bloom(bloom) = FilterMut::of(&mut self.filters[shard]) else {
                bail!("{place} is a cuckoo filter, which has no exceptions");
            };
            let excepted = items.iter().try_for_each(|item| bloom.except(item).map(drop));
            excepted
                .map(|()| Vec::new())
                .with_context(|| format!("cannot make an exception in {place}"))
        });
        excepted.map(drop)
    }

    fn exceptions(&self) -> Result<BTreeSet<Vec<u8>>> {
        let blooms = self.filters.iter().filter_map(|filter| match FilterRef::of(filter) {
            FilterRef::Bloom(bloom) => Some(bloom),
            FilterRef::Cuckoo(_) => None,
        });
        Ok(blooms.flat_map(BloomFilter::exceptions).map(Vec::from).collect())
    }

    fn explain(&self, item: &[u8]) -> Result<Option<Reason>> {
        let shard = Route::of_lookups(self.filters.len(), self.rules).shards_of(item).start;
        Ok(match FilterRef::of(&self.filters[shard]) {
            FilterRef::Bloom(bloom) => bloom.explain(item),
            FilterRef::Cuckoo(cuckoo) => cuckoo.contains(item).then(|| Reason::Entry(item.into())),
        })
    }

    fn summary(&self) -> Result<Summary> {
        Summary::of_shards(self.filters.iter().map(Summary::of).collect())
    }

    fn into_reader(self: Box<Self>) -> Reader {
        Reader::Files(Box::new(move |items| self.look_up(items)))
    }

    fn save(&self) -> Result<()> {
        if self.is_new {
            return self.replace(&self.files);
        }
        let parts = self.shape.filters().into_iter().zip(&self.filters);
        let drafts = parts
            .map(|(part, filter)| self.files.draft(part, filter))
            .collect::<Result<Vec<_>>>()?;
        uninterrupted(|| drafts.into_iter().try_for_each(|draft| self.files.install(draft)))
    }
}
