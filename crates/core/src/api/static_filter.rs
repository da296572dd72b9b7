use std::{fmt, io};

use super::{BloomFilter, Item};
use crate::base::error::Result;
use crate::bloom::{RuledBuilder, StaticSpec};
use crate::rules::{Match, Rules};

/// The parameters of a static filter: a [`BloomFilter`] that is built from all its items at once,
/// in two thirds of the memory.
///
/// It can still take items afterwards, and keeps its error rate. It cannot be merged.
///
/// ```
/// let mut builder = rustbloom::StaticOptions::new(0.001).builder()?;
/// builder.insert_all(["evil.example", "spam.example", "evil.example"])?;
/// let mut blocked = builder.build()?;
/// assert!(blocked.contains("evil.example"));
/// assert_eq!(blocked.stats().items, 2);
/// blocked.insert("later.example")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct StaticOptions {
    spec: StaticSpec,
    rules: Rules,
}

impl StaticOptions {
    /// The rate is at least 1e-9. One above 0.25 is lowered to that.
    pub fn new(error_rate: f64) -> Self {
        Self {
            spec: StaticSpec { rate: error_rate, non_scaling: false, seed: 0 },
            rules: Rules::NONE,
        }
    }

    /// If true, the filter is a little smaller, and refuses new items once it is built.
    pub fn nonscaling(self, non_scaling: bool) -> Self {
        Self { spec: StaticSpec { non_scaling, ..self.spec }, ..self }
    }

    /// A secret seed keeps an adversary from choosing items that collide.
    pub fn seed(self, seed: u64) -> Self {
        Self { spec: StaticSpec { seed, ..self.spec }, ..self }
    }

    /// If true, the filter puts each item in lower case, whether it is added or looked up.
    pub fn lowercase(mut self, lowercase: bool) -> Self {
        self.rules.normalization.lowercase = lowercase;
        self
    }

    /// If true, the filter removes the white space around each item.
    pub fn trim(mut self, trim: bool) -> Self {
        self.rules.normalization.trim = trim;
        self
    }

    /// As [`BloomOptions::matching`](crate::BloomOptions::matching). The rate is then at least 1.6e-8.
    pub fn matching(mut self, matching: impl Into<Option<Match>>) -> Self {
        self.rules.matching = matching.into();
        self
    }

    /// For the shards of a set.
    #[doc(hidden)]
    pub fn rules(self) -> Rules {
        self.rules
    }

    /// A builder with no items yet.
    pub fn builder(self) -> Result<StaticBuilder> {
        Ok(self.builders(1)?.remove(0))
    }

    /// Builders for the shards of one set. They share a temporary file, and the memory of one.
    pub fn builders(self, count: usize) -> Result<Vec<StaticBuilder>> {
        Ok(RuledBuilder::sharing(self.spec, self.rules, count)?.map(StaticBuilder).collect())
    }

    /// The size to expect for so many distinct items. From a million on it is right within 1%.
    pub fn bytes(self, items: u64) -> Result<u64> {
        RuledBuilder::expected_bytes(self.spec, self.rules, items)
    }
}

/// Gathers the items of a static filter. See [`StaticOptions`].
///
/// It keeps 64 MiB of their hashes in memory, and the rest in a temporary file, at 16 bytes an
/// item. The same items give the same bytes, in any order and however often each comes.
pub struct StaticBuilder(RuledBuilder);

impl StaticBuilder {
    /// Fails, and leaves the item out, if the temporary file cannot be written. Where addresses are
    /// matched, an item that is none gives [`io::ErrorKind::InvalidInput`].
    pub fn insert(&mut self, item: impl Item) -> io::Result<()> {
        self.0.insert(item.item_bytes().as_ref())
    }

    /// [`Self::insert`] for each, until one fails.
    pub fn insert_all(&mut self, items: impl IntoIterator<Item: Item>) -> io::Result<()> {
        items.into_iter().try_for_each(|item| self.insert(item))
    }

    /// The filter. This works on every core, through `rayon`.
    pub fn build(self) -> io::Result<BloomFilter> {
        self.0.build().map(BloomFilter)
    }

    /// For a process that may fork. Its child would wait for ever for the threads of rayon's
    /// global pool.
    #[doc(hidden)]
    pub fn build_on_own_threads(self) -> io::Result<BloomFilter> {
        rayon::ThreadPoolBuilder::new().build().map_err(io::Error::other)?.install(|| self.build())
    }
}

impl fmt::Debug for StaticBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StaticBuilder").finish_non_exhaustive()
    }
}
