//! A set in files that the command writes. All its filters are held in memory while it is open.

use anyhow::{Context, Result, bail};
use rustbloom_core::exhaustive::{FilterFamily, FilterMut};
use rustbloom_core::rules::{Normalization, Rules};
use rustbloom_core::{BloomFilter, Filter};

use crate::description::Shape;
use crate::files::Files;
use crate::filter_set::{FilterSet, insert_all};
use crate::interrupt::uninterrupted;
use crate::parameters::Parameters;
use crate::set::{Lookup, Set};
use crate::store::Store;
use crate::summary::Summary;

pub struct FileSet {
    files: Files,
    set: FilterSet,
    is_new: bool,
}

impl FileSet {
    /// Creates a set in memory. No file is written until the set is saved.
    pub fn new(files: Files, shape: Shape, filters: Vec<Filter>) -> Self {
        Self { files, set: FilterSet::of(shape, filters), is_new: true }
    }

    /// Gives the filters of a new set rules that their items already obey.
    pub fn adopting(self, normalization: Normalization) -> Self {
        let filters = self.set.filters.into_iter().map(|it| it.adopting(normalization)).collect();
        Self::new(self.files, self.set.shape, filters)
    }

    pub fn empty(files: Files, shape: Shape, parameters: Parameters) -> Result<Self> {
        let parameters = parameters.for_shard(shape.shards);
        let filters = shape.filters().iter().map(|_| parameters.build()).collect::<Result<_>>()?;
        Ok(Self::new(files, shape, filters))
    }

    pub fn open(files: Files, shards: Option<u32>) -> Result<Self> {
        Ok(Self { set: FilterSet::read(&files, shards)?, files, is_new: false })
    }

    /// The set's filter, if the set is a single Bloom filter without shards.
    pub fn only_bloom(&mut self) -> Option<&mut BloomFilter> {
        match (&mut self.set.filters[..], self.set.shape.shards) {
            ([Filter::Bloom(bloom)], None) => Some(bloom),
            _ => None,
        }
    }

    /// Writes this set to `files`, replacing any set that is stored there.
    pub fn replace(&self, files: &Files) -> Result<()> {
        self.set.replace(files)
    }

    /// Runs `write` on each shard's items. `action` says what failed.
    fn write(
        &mut self,
        action: &str,
        items: &[&[u8]],
        write: impl Fn(&mut Filter, &[&[u8]]) -> Result<Vec<bool>>,
    ) -> Result<Vec<bool>> {
        let shape = self.set.shape;
        self.set.write(items, |shard, filter, items| {
            let place = || self.files.place(shape.filters()[shard]);
            write(filter, items).with_context(|| format!("cannot {action} {}", place()))
        })
    }
}

impl Lookup for FileSet {
    fn shape(&self) -> Shape {
        self.set.shape
    }

    fn rules(&self) -> Rules {
        self.set.rules
    }

    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.set.look_up(items)
    }

    fn summary(&self) -> Result<Summary> {
        let summary = |filter| Summary::of(FilterFamily::of(filter), filter.stats());
        Summary::of_shards(self.set.filters.iter().map(summary).collect())
    }
}

impl Set for FileSet {
    fn add(&mut self, items: &[&[u8]]) -> Result<()> {
        self.write("add to", items, |filter, items| Ok(insert_all(filter, items)?)).map(drop)
    }

    fn can_remove(&self) -> bool {
        self.set.filters.iter().all(|filter| match FilterFamily::of(filter) {
            FilterFamily::Bloom => false,
            FilterFamily::Cuckoo => true,
        })
    }

    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.write("remove from", items, |filter, items| match FilterMut::of(filter) {
            FilterMut::Cuckoo(cuckoo) => Ok(items.iter().map(|item| cuckoo.remove(item)).collect()),
            FilterMut::Bloom(_) => unreachable!("the caller has checked `can_remove`"),
        })
    }

    fn except(&mut self, items: &[&[u8]]) -> Result<()> {
        let excepted = self.write("make an exception in", items, |filter, items| {
            let FilterMut::Bloom(bloom) = FilterMut::of(filter) else {
                bail!("it is a cuckoo filter, which has no exceptions");
            };
            items.iter().map(|item| Ok(bloom.except(item)?)).collect()
        });
        excepted.map(drop)
    }

    fn save(&self) -> Result<()> {
        if self.is_new {
            return self.replace(&self.files);
        }
        let parts = self.set.shape.filters().into_iter().zip(&self.set.filters);
        let drafts = parts
            .map(|(part, filter)| self.files.draft(part, filter))
            .collect::<Result<Vec<_>>>()?;
        uninterrupted(|| drafts.into_iter().try_for_each(|draft| self.files.install(draft)))
    }
}
