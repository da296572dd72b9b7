//! A set in files, held in memory while it is used.

use anyhow::{Context, Result};
use rustbloom::{BloomFilter, Filter};

use super::description::Shape;
use super::files::Files;
use super::store::{self, Found, Store};
use super::{Parameters, Reader, Set, Summary, by_shard, replace};
use crate::interrupt::uninterrupted;

pub struct FileSet {
    files: Files,
    shape: Shape,
    filters: Vec<Filter>,
    is_new: bool,
}

impl FileSet {
    /// Nothing is written until it is saved.
    pub fn new(files: Files, shape: Shape, filters: Vec<Filter>) -> Self {
        Self { files, shape, filters, is_new: true }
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
        Ok(Self { files, shape: found.shape, filters, is_new: false })
    }

    pub fn look_up(&self, items: &[&[u8]]) -> Result<Vec<bool>> {
        by_shard(self.filters.len(), items, |shard, items| {
            let mut answers = Vec::with_capacity(items.len());
            match &self.filters[shard] {
                Filter::Bloom(bloom) => bloom.contains_all(items, |found| answers.push(found)),
                Filter::Cuckoo(cuckoo) => cuckoo.contains_all(items, |found| answers.push(found)),
                _ => unreachable!("the library has two families"),
            }
            Ok(answers)
        })
    }

    pub fn only_bloom(&mut self) -> Option<&mut BloomFilter> {
        match (&mut self.filters[..], self.shape.shards) {
            ([Filter::Bloom(bloom)], None) => Some(bloom),
            _ => None,
        }
    }

    /// Writes it in the place of whatever set is there.
    pub fn replace(&self, files: &Files) -> Result<()> {
        let mut filters = self.filters.iter();
        replace::replace(files, self.shape, |part| {
            files.draft(part, filters.next().expect("one for each part"))
        })
    }
}

impl Set for FileSet {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.look_up(items)
    }

    fn add(&mut self, items: &[&[u8]]) -> Result<()> {
        let added = by_shard(self.filters.len(), items, |shard, items| {
            let added = match &mut self.filters[shard] {
                Filter::Bloom(bloom) => bloom.insert_all(items, |_| {}),
                Filter::Cuckoo(cuckoo) => cuckoo.insert_all(items),
                _ => unreachable!("the library has two families"),
            };
            let context =
                || format!("cannot add to {}", self.files.place(self.shape.filters()[shard]));
            added.map(|()| Vec::new()).with_context(context)
        });
        added.map(drop)
    }

    fn is_cuckoo(&self) -> bool {
        self.filters.iter().all(|filter| matches!(filter, Filter::Cuckoo(_)))
    }

    fn remove(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        by_shard(self.filters.len(), items, |shard, items| match &mut self.filters[shard] {
            Filter::Cuckoo(cuckoo) => Ok(items.iter().map(|item| cuckoo.remove(item)).collect()),
            _ => unreachable!("only a cuckoo filter is asked to remove"),
        })
    }

    fn summary(&self) -> Result<Summary> {
        Summary::of_shards(self.filters.iter().map(Summary::of).collect())
    }

    fn into_reader(self: Box<Self>) -> Reader {
        Reader::Files(*self)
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
