use std::time::SystemTime;
use std::{fmt, io};

use super::bloom::add_time;
use super::item::batches;
use super::{BloomFilter, Item};
use crate::base::error::Result;
use crate::bloom::{AddTime, Concurrent};

/// A [`BloomFilter`] that threads share through `&self`.
///
/// Within its capacity it takes no lock. Beyond that it grows and keeps its error rate, and the
/// further items go through a lock. So does every item of a filter that has a window or exceptions,
/// matches addresses, is static, or has another module's layout.
///
/// An item whose insert has returned is always found. Of several racing inserts of a new item at
/// least one says that it was new, and each that says so counts towards the capacity.
///
/// ```
/// let seen = rustbloom::ConcurrentBloomFilter::new(1_000_000, 0.001)?;
/// std::thread::scope(|scope| {
///     scope.spawn(|| seen.insert_all(0..1000, drop));
///     scope.spawn(|| seen.insert("https://example.org/"));
/// });
/// assert!(seen.contains(7) && seen.contains("https://example.org/"));
/// # Ok::<(), rustbloom::Error>(())
/// ```
///
/// For other parameters, convert the filter that [`BloomOptions`](crate::BloomOptions) builds. A
/// conversion in either direction copies the filter's bits.
pub struct ConcurrentBloomFilter {
    filter: Concurrent,
    has_window: bool,
}

impl ConcurrentBloomFilter {
    /// As [`BloomFilter::new`].
    pub fn new(capacity: u64, error_rate: f64) -> Result<Self> {
        BloomFilter::new(capacity, error_rate).map(Self::from)
    }

    #[inline]
    fn now(&self) -> AddTime {
        if self.has_window { add_time(SystemTime::now()) } else { AddTime::TIMELESS }
    }

    /// Adds an item. `true` means that it was certainly absent when the call began, and `false`
    /// that it probably was not.
    #[inline]
    pub fn insert(&self, item: impl Item) -> Result<bool> {
        self.filter.insert(item.item_bytes().as_ref(), self.now())
    }

    /// `false` means that the item is certainly absent, and `true` that it is probably present.
    #[inline]
    pub fn contains(&self, item: impl Item) -> bool {
        self.filter.contains(item.item_bytes().as_ref(), self.now().now_ms)
    }

    /// [`Self::insert`] for many items, borrowed or owned, and several times faster in a large
    /// filter. `each` gets the answers in order. An error stops it, and the items before that stay in.
    pub fn insert_all(
        &self,
        items: impl IntoIterator<Item: Item>,
        mut each: impl FnMut(bool),
    ) -> Result<()> {
        batches(items).try_for_each(|batch| {
            let bytes: Vec<_> = batch.iter().map(Item::item_bytes).collect();
            self.filter.insert_each(&bytes, self.now(), &mut each)
        })
    }

    /// [`Self::contains`] for many items, borrowed or owned, and several times faster in a large
    /// filter.
    pub fn contains_all(&self, items: impl IntoIterator<Item: Item>, mut each: impl FnMut(bool)) {
        for batch in batches(items) {
            let bytes: Vec<_> = batch.iter().map(Item::item_bytes).collect();
            self.filter.contains_each(&bytes, self.now().now_ms, &mut each);
        }
    }

    /// The items that it holds, as [`Stats::items`](crate::Stats::items) counts them.
    pub fn items(&self) -> u64 {
        self.filter.items(self.now().now_ms)
    }

    /// A copy with every item whose insert has returned. Other threads may go on inserting.
    pub fn to_filter(&self) -> BloomFilter {
        BloomFilter(self.filter.snapshot())
    }

    /// Writes the filter file of [`Self::to_filter`].
    pub fn write_to(&self, writer: impl io::Write) -> io::Result<()> {
        self.to_filter().write_to(writer)
    }

    /// As [`BloomFilter::read_from`].
    pub fn read_from(reader: impl io::Read) -> io::Result<Self> {
        BloomFilter::read_from(reader).map(Self::from)
    }
}

impl From<BloomFilter> for ConcurrentBloomFilter {
    fn from(BloomFilter(bloom): BloomFilter) -> Self {
        Self { has_window: bloom.has_window(), filter: Concurrent::new(bloom) }
    }
}

impl From<ConcurrentBloomFilter> for BloomFilter {
    fn from(shared: ConcurrentBloomFilter) -> Self {
        Self(shared.filter.into_bloom())
    }
}

impl fmt::Debug for ConcurrentBloomFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ConcurrentBloomFilter");
        fields.field("items", &self.items()).finish_non_exhaustive()
    }
}
