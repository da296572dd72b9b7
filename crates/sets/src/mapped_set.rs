//! A read-only set that stays in its files.

use std::path::Path;
use std::{fmt, io};

use anyhow::{Context, ensure};
use rustbloom_core::rules::Rules;
use rustbloom_core::{Item, MappedFilter, Reason};

use crate::description::{Part, Shape};
use crate::files::{Files, TIMEOUT, io_error};
use crate::filter_set::answers;
use crate::shards::{Route, by_shard, in_normal_batches, normalized};
use crate::store::{self, Found, Store};

/// A read-only [`FilterSet`](crate::FilterSet), each of whose filters is a [`MappedFilter`].
///
/// When the set is saved anew, this goes on with the files that it opened.
pub struct MappedSet {
    pub(crate) shape: Shape,
    pub(crate) rules: Rules,
    pub(crate) filters: Vec<MappedFilter>,
}

impl MappedSet {
    /// Opens a set, or a single filter's file, as [`FilterSet::open`](crate::FilterSet::open) does.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::map(&Files::for_reading(path.as_ref(), TIMEOUT), None).map_err(io_error)
    }

    pub(crate) fn map(files: &Files, shards: Option<u32>) -> anyhow::Result<Self> {
        let map =
            |part| MappedFilter::open(files.path(part)).with_context(|| files.cannot_read(part));
        let map_all = |found: Found| found.shape.filters().into_iter().map(map).collect();
        let (Found { shape, .. }, filters): (_, Vec<_>) = store::open(files, shards, map_all)?;
        let rules = shape.rules_with(filters.iter().map(MappedFilter::stats));
        Ok(Self { shape, rules, filters })
    }

    /// Opens a set that must be one filter, and gives that filter any rules that only the set's
    /// description has.
    #[doc(hidden)]
    pub fn open_single(path: &Path) -> io::Result<MappedFilter> {
        let files = Files::for_reading(path, TIMEOUT);
        let single = |Self { shape, rules, mut filters }| {
            let place = files.place(Part::Own);
            ensure!(shape.shards.is_none(), "{place} is a set with shards, and not one filter");
            let filter = filters.remove(0);
            if Rules::of(&filter.stats()) == rules {
                return Ok(filter);
            }
            let filter = filter.to_filter()?.adopting(rules.normalization);
            ensure!(Rules::of(&filter.stats()) == rules, "{place} cannot store its set's rules");
            Ok(filter.into())
        };
        Self::map(&files, None).and_then(single).map_err(io_error)
    }

    /// Its filters, in the order of their numbers.
    pub fn shards(&self) -> &[MappedFilter] {
        &self.filters
    }

    pub(crate) fn route(&self) -> Route {
        Route::of_lookups(self.filters.len(), self.rules)
    }

    fn ask<T>(&self, item: impl Item, ask: impl FnOnce(&MappedFilter, &[u8]) -> T) -> T {
        let bytes = item.item_bytes();
        let item = normalized(self.rules, bytes.as_ref());
        ask(&self.filters[self.route().shards_of(&item).start], &item)
    }

    /// As [`MappedFilter::contains`].
    pub fn contains(&self, item: impl Item) -> io::Result<bool> {
        self.ask(item, |filter, item| filter.contains(item))
    }

    /// As [`MappedFilter::explain`].
    pub fn explain(&self, item: impl Item) -> io::Result<Option<Reason>> {
        self.ask(item, |filter, item| filter.explain(item))
    }

    /// A failure comes with the number of its shard.
    pub(crate) fn look_up(&self, items: &[&[u8]]) -> Result<Vec<bool>, (usize, io::Error)> {
        by_shard(self.route(), items, |shard, items| {
            let found = self.filters[shard].checked(items.len(), |filter| answers(filter, items));
            found.map_err(|error| (shard, error))
        })
    }

    /// As [`MappedFilter::contains_all`].
    pub fn contains_all(
        &self,
        items: impl IntoIterator<Item: Item>,
        each: impl FnMut(bool),
    ) -> io::Result<()> {
        in_normal_batches(self.rules, items, each, |items| self.look_up(items))
            .map_err(|(_, error)| error)
    }
}

impl fmt::Debug for MappedSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("MappedSet").field(&self.filters).finish()
    }
}
