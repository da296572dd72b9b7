//! A set that is stored in files. All its filters are held in memory while it is open.

use anyhow::{Context, Result};
use rustbloom_core::exhaustive::{FilterFamily, FilterMut, FilterRef};
use rustbloom_core::{BloomFilter, Filter};

use crate::description::Shape;
use crate::files::Files;
use crate::interrupt::uninterrupted;
use crate::parameters::Parameters;
use crate::replace::replace;
use crate::set::{Reader, Set, by_shard};
use crate::store::{self, Found, Store};
use crate::summary::Summary;

pub struct FileSet {
    files: Files,
    shape: Shape,
    filters: Vec<Filter>,
    is_new: bool,
}

impl FileSet {
    /// Creates a set in memory. No file is written until the set is saved.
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

    fn look_up(&self, items: &[&[u8]]) -> Result<Vec<bool>> {
        by_shard(self.filters.len(), items, |shard, items| {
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

    fn contains(&mut self, items: &[&[u8]]) -> Result<Vec<bool>> {
        self.look_up(items)
    }

    fn add(&mut self, items: &[&[u8]]) -> Result<()> {
        let added = by_shard(self.filters.len(), items, |shard, items| {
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
        by_shard(self.filters.len(), items, |shard, items| {
            match FilterMut::of(&mut self.filters[shard]) {
                FilterMut::Cuckoo(cuckoo) => {
                    Ok(items.iter().map(|item| cuckoo.remove(item)).collect())
                }
                FilterMut::Bloom(_) => unreachable!("the caller has checked `can_remove`"),
            }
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
