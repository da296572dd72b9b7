use std::{fmt, io};

use super::item::batches;
use super::{Family, Item};
use crate::base::budget::Unlimited;
use crate::base::error::Result;
use crate::base::stats::Stats;
use crate::base::window::Timed;
use crate::cuckoo::{Cuckoo, CuckooLayout, InsertMode, Settings, Spec};
use crate::storage::file;

/// A filter that can also count and remove items.
///
/// ```
/// let mut blocked = rustbloom::CuckooFilter::new(10_000, 0.0001)?;
/// blocked.insert("spam@example.org")?;
/// assert_eq!(blocked.count("spam@example.org"), 1);
/// assert!(blocked.remove("spam@example.org"));
/// assert!(!blocked.contains("spam@example.org"));
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone)]
pub struct CuckooFilter(#[doc(hidden)] pub Cuckoo);

/// The parameters of a [`CuckooFilter`].
///
/// ```
/// let mut blocked = rustbloom::CuckooOptions::new(10_000, 0.0001).seed(0x5ec2e7).build()?;
/// blocked.insert_iter(1..=100)?;
/// assert!(blocked.contains(7));
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CuckooOptions(Spec);

impl CuckooOptions {
    /// As `CF.RESERVE key capacity ERROR error_rate`: it grows as needed and keeps the rate.
    pub fn new(capacity: u64, error_rate: f64) -> Self {
        let settings = Settings { bucket_size: 2, moves_max: 20, expansion: 2 };
        Self(Spec {
            layout: CuckooLayout::Native1,
            capacity,
            settings,
            rate: Some(error_rate),
            seed: 0,
            normalization: <_>::default(),
        })
    }

    /// A secret seed keeps an adversary from choosing items that collide.
    pub fn seed(self, seed: u64) -> Self {
        Self(Spec { seed, ..self.0 })
    }

    /// If true, the filter puts each item in lower case, whether it is added or looked up.
    pub fn lowercase(mut self, lowercase: bool) -> Self {
        self.0.normalization.lowercase = lowercase;
        self
    }

    /// If true, the filter removes the white space around each item.
    pub fn trim(mut self, trim: bool) -> Self {
        self.0.normalization.trim = trim;
        self
    }

    /// For the shards of a set.
    #[doc(hidden)]
    pub fn map_capacity(self, change: impl FnOnce(u64) -> u64) -> Self {
        Self(Spec { capacity: change(self.0.capacity), ..self.0 })
    }

    /// The empty filter.
    pub fn build(mut self) -> Result<CuckooFilter> {
        self.0.choose_bucket_size()?;
        Cuckoo::new(&self.0, &Unlimited).map(CuckooFilter)
    }

    /// The size that the filter would start with. Nothing is allocated.
    pub fn bytes(mut self) -> Result<u64> {
        self.0.choose_bucket_size()?;
        Cuckoo::initial_native_bytes(&self.0)
    }
}

impl CuckooFilter {
    /// Short for [`CuckooOptions::new`] and [`CuckooOptions::build`].
    pub fn new(capacity: u64, error_rate: f64) -> Result<Self> {
        CuckooOptions::new(capacity, error_rate).build()
    }

    /// Adds one more copy of an item.
    pub fn insert(&mut self, item: impl Item) -> Result<()> {
        self.0.insert(item.item_bytes().as_ref(), InsertMode::Always, &Unlimited).map(drop)
    }

    /// [`Self::insert`] for many items, and faster. An error stops it, and the items before that
    /// stay in.
    pub fn insert_all<'a, T: Item + ?Sized + 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a T>,
    ) -> Result<()> {
        let items = items.into_iter().fuse().map(T::item_bytes);
        self.0.insert_each(items, InsertMode::Always, &Unlimited, |answer, _| answer.map(drop))
    }

    /// `false` means that the item is certainly absent, and `true` that it is probably present.
    pub fn contains(&self, item: impl Item) -> bool {
        self.0.contains(item.item_bytes().as_ref())
    }

    /// [`Self::contains`] for many items, and faster. `each` gets the answers in order.
    pub fn contains_all<'a, T: Item + ?Sized + 'a>(
        &self,
        items: impl IntoIterator<Item = &'a T>,
        each: impl FnMut(bool),
    ) {
        self.0.contains_each(items.into_iter().fuse().map(T::item_bytes), each);
    }

    /// [`Self::insert_all`] for owned items, such as a range of numbers. It takes them from the
    /// iterator in batches, so after an error some have been taken and not added.
    pub fn insert_iter(&mut self, items: impl IntoIterator<Item: Item>) -> Result<()> {
        batches(items).try_for_each(|batch| self.insert_all(&batch))
    }

    /// [`Self::contains_all`] for owned items.
    pub fn contains_iter(&self, items: impl IntoIterator<Item: Item>, mut each: impl FnMut(bool)) {
        batches(items).for_each(|batch| self.contains_all(&batch, &mut each));
    }

    /// The item's copies: never too few, and too many at about the error rate.
    pub fn count(&self, item: impl Item) -> u64 {
        self.0.count(item.item_bytes().as_ref())
    }

    /// Removes one copy, and says whether there was one.
    ///
    /// Remove only what you inserted. Any other item may be a false positive, and removing that
    /// takes away an item that belongs there.
    pub fn remove(&mut self, item: impl Item) -> bool {
        self.0.remove(item.item_bytes().as_ref())
    }

    /// Frees the tables that removals have made needless.
    pub fn compact(&mut self) {
        self.0.compact();
    }

    /// Empties it and takes it back to its first size.
    pub fn clear(&mut self) {
        self.0.reset();
    }

    /// Its counts, size and error rate.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Writes a filter file.
    pub fn write_to(&self, writer: impl io::Write) -> io::Result<()> {
        file::write(Family::Cuckoo.file_code(), &self.0, writer)
    }

    /// Reads a filter file. One that is cut short, corrupt or of another kind gives
    /// [`io::ErrorKind::InvalidData`].
    pub fn read_from(reader: impl io::Read) -> io::Result<Self> {
        Family::Cuckoo.expect(reader)?.value().map(Self)
    }
}

impl fmt::Debug for CuckooFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("CuckooFilter").field(&self.stats()).finish()
    }
}
