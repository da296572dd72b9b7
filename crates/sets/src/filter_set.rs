//! A set in the program's own memory.

use std::io;
use std::path::Path;

use anyhow::ensure;
use rustbloom_core::exhaustive::FilterMut;
use rustbloom_core::rules::Rules;
use rustbloom_core::{BloomOptions, CuckooOptions, Error, Filter, Item, StaticOptions};

use crate::description::{SHARDS_MAX, Shape};
use crate::files::{Files, TIMEOUT, io_error};
use crate::parameters::shard_capacity;
use crate::replace::replace;
use crate::shards::{Route, by_shard, in_normal_batches, normalized};
use crate::store::{self, Found, Store};

/// One filter, or several *shards* over which the items are spread.
///
/// Its files are those that the `rustbloom` command builds with `--shards`, and can push to a
/// cluster. To only look items up in them, use [`MappedSet`](crate::MappedSet).
///
/// ```
/// use rustbloom::{BloomOptions, FilterSet, MappedSet};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("blocked");
///
/// let mut blocked = FilterSet::bloom(BloomOptions::new(1_000_000, 0.001).lowercase(true), 12)?;
/// blocked.insert("Spam@example.org")?;
/// blocked.save(&path)?;
/// assert!(MappedSet::open(&path)?.contains("spam@example.org")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct FilterSet {
    pub(crate) shape: Shape,
    pub(crate) rules: Rules,
    pub(crate) filters: Vec<Filter>,
}

fn check_shards(shards: u32) -> Result<(), Error> {
    let is_in_range = (1..=SHARDS_MAX).contains(&shards);
    is_in_range.then_some(()).ok_or(Error::Invalid("a set has 1 to 16384 shards"))
}

impl FilterSet {
    pub(crate) fn of(shape: Shape, filters: Vec<Filter>) -> Self {
        let rules = shape.rules_with(filters.iter().map(Filter::stats));
        Self { shape, rules, filters }
    }

    fn of_shards(filters: Vec<Filter>) -> Self {
        Self::of(Shape::new(Some(filters.len() as u32), Rules::of(&filters[0].stats())), filters)
    }

    /// An empty set of 1 to 16,384 Bloom filters. The options' capacity and rate are those of the
    /// whole set.
    pub fn bloom(options: BloomOptions, shards: u32) -> Result<Self, Error> {
        check_shards(shards)?;
        let options = options.map_capacity(|capacity| shard_capacity(capacity, shards));
        let filters = (0..shards).map(|_| options.build().map(Filter::Bloom));
        filters.collect::<Result<_, _>>().map(Self::of_shards)
    }

    /// As [`Self::bloom`], of cuckoo filters.
    pub fn cuckoo(options: CuckooOptions, shards: u32) -> Result<Self, Error> {
        check_shards(shards)?;
        let options = options.map_capacity(|capacity| shard_capacity(capacity, shards));
        let filters = (0..shards).map(|_| options.build().map(Filter::Cuckoo));
        filters.collect::<Result<_, _>>().map(Self::of_shards)
    }

    /// A set of static filters of these items.
    pub fn build_static(
        options: StaticOptions,
        shards: u32,
        items: impl IntoIterator<Item: Item>,
    ) -> io::Result<Self> {
        let invalid = |error| io::Error::new(io::ErrorKind::InvalidInput, error);
        let builders = check_shards(shards).and_then(|()| options.builders(shards as usize));
        let mut builders = builders.map_err(invalid)?;
        let route = Route::of_writes(builders.len(), options.rules());
        for item in items {
            let bytes = item.item_bytes();
            let item = normalized(options.rules(), bytes.as_ref());
            route.shards_of(&item).try_for_each(|shard| builders[shard].insert(&item))?;
        }
        let filters = builders.into_iter().map(|builder| builder.build().map(Filter::Bloom));
        filters.collect::<io::Result<_>>().map(Self::of_shards)
    }

    pub(crate) fn read(files: &Files, shards: Option<u32>) -> anyhow::Result<Self> {
        let read =
            |found: Found| found.shape.filters().into_iter().map(|part| files.read(part)).collect();
        store::open(files, shards, read).map(|(found, filters)| Self::of(found.shape, filters))
    }

    pub(crate) fn replace(&self, files: &Files) -> anyhow::Result<()> {
        let mut filters = self.filters.iter();
        replace(files, self.shape, |part| {
            files.draft(part, filters.next().expect("one for each part"))
        })
    }

    /// Reads a set, or a single filter's file. While the set is being replaced by one with other
    /// shards, this waits, for up to 30 seconds.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::read(&Files::for_reading(path.as_ref(), TIMEOUT), None).map_err(io_error)
    }

    /// Replaces whatever set is at `path`. Each file appears whole or not at all, and no reader
    /// misses an item that is in both the old set and the new one.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let files = Files::for_writing(path.as_ref(), TIMEOUT);
        files.and_then(|files| self.save_described(&files)).map_err(io_error)
    }

    /// Fails if the description cannot be written. The command would warn and go on without one,
    /// but a library has no way to warn.
    fn save_described(&self, files: &Files) -> anyhow::Result<()> {
        let part = self.shape.description_part();
        ensure!(
            !self.shape.needs_description() || files.may_describe(part)?,
            "the set's description belongs in {}, which holds other data",
            files.place(part)
        );
        self.replace(files)
    }

    /// Opens a set, changes it, and saves it unless `change` fails. Other writers of the set wait
    /// meanwhile, the command too, so that none loses another's items.
    pub fn update<T, E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        path: impl AsRef<Path>,
        change: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> io::Result<T> {
        let files = Files::for_writing(path.as_ref(), TIMEOUT).map_err(io_error)?;
        let mut set = Self::read(&files, None).map_err(io_error)?;
        let result = change(&mut set).map_err(io::Error::other)?;
        set.save_described(&files).map(|()| result).map_err(io_error)
    }

    /// Its filters, in the order of their numbers.
    pub fn shards(&self) -> &[Filter] {
        &self.filters
    }

    /// Runs `write` on each shard with its number and its items.
    pub(crate) fn write<E>(
        &mut self,
        items: &[&[u8]],
        mut write: impl FnMut(usize, &mut Filter, &[&[u8]]) -> Result<Vec<bool>, E>,
    ) -> Result<Vec<bool>, E> {
        let route = Route::of_writes(self.filters.len(), self.rules);
        by_shard(route, items, |shard, items| write(shard, &mut self.filters[shard], items))
    }

    /// True if `write` was true for any of the item's shards.
    fn write_one(
        &mut self,
        item: impl Item,
        write: impl Fn(FilterMut<'_>, &[u8]) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let bytes = item.item_bytes();
        let item = normalized(self.rules, bytes.as_ref());
        let shards = Route::of_writes(self.filters.len(), self.rules).shards_of(&item);
        let mut filters = self.filters[shards].iter_mut();
        filters.try_fold(false, |any, filter| Ok(write(FilterMut::of(filter), &item)? || any))
    }

    /// Adds an item. `true` means that it was certainly new, and `false` that it probably was not.
    /// Cuckoo filters store one more copy, and always say `true`.
    pub fn insert(&mut self, item: impl Item) -> Result<bool, Error> {
        self.write_one(item, |filter, item| match filter {
            FilterMut::Bloom(bloom) => bloom.insert(item),
            FilterMut::Cuckoo(cuckoo) => cuckoo.insert(item).map(|()| true),
        })
    }

    /// [`Self::insert`] for many items, borrowed or owned. `each` gets the answers in order. After
    /// an error the items that `each` has not answered may or may not be in.
    pub fn insert_all(
        &mut self,
        items: impl IntoIterator<Item: Item>,
        each: impl FnMut(bool),
    ) -> Result<(), Error> {
        in_normal_batches(self.rules, items, each, |items| {
            self.write(items, |_, filter, items| insert_all(filter, items))
        })
    }

    /// As [`CuckooFilter::remove`](rustbloom_core::CuckooFilter::remove). Bloom filters refuse.
    pub fn remove(&mut self, item: impl Item) -> Result<bool, Error> {
        self.write_one(item, |filter, item| match filter {
            FilterMut::Bloom(_) => Err(Error::Invalid("a Bloom filter cannot remove an item")),
            FilterMut::Cuckoo(cuckoo) => Ok(cuckoo.remove(item)),
        })
    }

    /// As [`BloomFilter::except`](rustbloom_core::BloomFilter::except). Cuckoo filters refuse.
    pub fn except(&mut self, item: impl Item) -> Result<bool, Error> {
        self.write_one(item, |filter, item| match filter {
            FilterMut::Bloom(bloom) => bloom.except(item),
            FilterMut::Cuckoo(_) => Err(Error::Invalid("a cuckoo filter has no exceptions")),
        })
    }

    fn lookup_route(&self) -> Route {
        Route::of_lookups(self.filters.len(), self.rules)
    }

    /// `false` means that the item is certainly absent, and `true` that it is probably present.
    pub fn contains(&self, item: impl Item) -> bool {
        let bytes = item.item_bytes();
        let item = normalized(self.rules, bytes.as_ref());
        self.filters[self.lookup_route().shards_of(&item).start].contains(&item)
    }

    pub(crate) fn look_up<E>(&self, items: &[&[u8]]) -> Result<Vec<bool>, E> {
        by_shard(self.lookup_route(), items, |shard, items| {
            Ok(answers(&self.filters[shard], items))
        })
    }

    /// [`Self::contains`] for many items, borrowed or owned. `each` gets the answers in order.
    pub fn contains_all(&self, items: impl IntoIterator<Item: Item>, each: impl FnMut(bool)) {
        let look_up = |items: &[&[u8]]| self.look_up::<std::convert::Infallible>(items);
        let Ok(()) = in_normal_batches(self.rules, items, each, look_up);
    }
}

pub(crate) fn insert_all(filter: &mut Filter, items: &[&[u8]]) -> Result<Vec<bool>, Error> {
    let mut answers = Vec::with_capacity(items.len());
    match FilterMut::of(filter) {
        FilterMut::Bloom(bloom) => bloom.insert_all(items, |is_new| answers.push(is_new))?,
        FilterMut::Cuckoo(cuckoo) => cuckoo.insert_all(items)?,
    }
    answers.resize(items.len(), true);
    Ok(answers)
}

pub(crate) fn answers(filter: &Filter, items: &[&[u8]]) -> Vec<bool> {
    let mut answers = Vec::with_capacity(items.len());
    filter.contains_all(items, |found| answers.push(found));
    answers
}

/// A set of this one filter, which is saved as that filter's file alone.
impl From<Filter> for FilterSet {
    fn from(filter: Filter) -> Self {
        Self::of(Shape::default(), vec![filter])
    }
}

impl std::fmt::Debug for FilterSet {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("FilterSet").field(&self.filters).finish()
    }
}
