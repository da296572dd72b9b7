use std::borrow::Cow;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use super::item::batches;
use super::{Family, Item};
use crate::base::budget::Unlimited;
use crate::base::error::Result;
use crate::base::matching::Match;
use crate::base::stats::Stats;
use crate::base::window::Timed;
use crate::bloom::{AddTime, Bloom, BloomLayout, Merge, Reason, Spec};
use crate::storage::file;

/// A set that never misses an item it was given, and wrongly finds others at a rate you choose.
///
/// It has the same bytes as the filter that `BF.RESERVE` makes with the same parameters.
///
/// ```
/// let mut seen = rustbloom::BloomFilter::new(1_000_000, 0.001)?;
/// assert!(seen.insert("https://example.org/")?);
/// assert!(!seen.insert("https://example.org/")?);
/// assert!(!seen.contains("https://example.com/"));
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone)]
pub struct BloomFilter(#[doc(hidden)] pub Bloom);

/// The parameters of a [`BloomFilter`].
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// let (day, now) = (Duration::from_secs(86_400), SystemTime::now());
/// let mut recent = rustbloom::BloomOptions::new(10_000, 0.001).window(day).build()?;
/// recent.insert_at("page", now)?;
/// assert!(recent.contains_at("page", now + day));
/// assert!(!recent.contains_at("page", now + 2 * day));
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BloomOptions(Spec);

/// A version of the native layout, as `LAYOUT` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Grows by doubling layers.
    Native1,
    /// Grows with its items, in about half the memory.
    Native2,
}

impl BloomOptions {
    /// For `capacity` items at first, and `error_rate` however far it grows. A rate above 0.25 is
    /// lowered to that.
    pub fn new(capacity: u64, error_rate: f64) -> Self {
        Self(Spec::native(capacity, error_rate))
    }

    /// By what factor the capacity steps up when it is reached: 2 by default. With 0 the filter is
    /// a little smaller, and refuses items beyond its capacity.
    pub fn expansion(self, expansion: u32) -> Self {
        Self(Spec { expansion, ..self.0 })
    }

    /// A secret seed keeps an adversary from choosing items that collide.
    pub fn seed(self, seed: u64) -> Self {
        Self(Spec { seed, ..self.0 })
    }

    /// Items stay this long after their last insert, rounded up to whole seconds, and are gone a
    /// quarter later. The capacity is then the distinct items in one window.
    pub fn window(self, window: Duration) -> Self {
        let seconds = window.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(u32::MAX);
        Self(Spec { window: Some(seconds), ..self.0 })
    }

    /// If true, the filter puts each item in lower case, whether it is added or looked up.
    pub fn lowercase(mut self, lowercase: bool) -> Self {
        self.0.rules.normalization.lowercase = lowercase;
        self
    }

    /// If true, the filter removes the white space around each item.
    pub fn trim(mut self, trim: bool) -> Self {
        self.0.rules.normalization.trim = trim;
        self
    }

    /// Makes each entry cover more than its own bytes. The error rate is then that of a whole
    /// lookup. Such a filter cannot have a window.
    ///
    /// ```
    /// use rustbloom::{BloomOptions, Match};
    ///
    /// let mut blocked = BloomOptions::new(1000, 1e-6).matching(Match::Address).build()?;
    /// blocked.insert_all(&["example.org", "192.0.2.0/24"], |_| {})?;
    /// blocked.except("help.example.org")?;
    /// assert!(blocked.contains("https://WWW.example.org:8443/a?b"));
    /// assert!(blocked.contains("192.0.2.7"));
    /// assert!(!blocked.contains("ann@help.example.org"));
    /// # Ok::<(), rustbloom::Error>(())
    /// ```
    pub fn matching(mut self, matching: impl Into<Option<Match>>) -> Self {
        self.0.rules.matching = matching.into();
        self
    }

    /// [`Layout::Native2`] by default. A server with release 0.1.0 loads only [`Layout::Native1`].
    pub fn layout(self, layout: Layout) -> Self {
        let layout = match layout {
            Layout::Native1 => BloomLayout::Native1,
            Layout::Native2 => BloomLayout::Native2,
        };
        Self(Spec { layout, ..self.0 })
    }

    /// For the shards of a set.
    #[doc(hidden)]
    pub fn map_capacity(self, change: impl FnOnce(u64) -> u64) -> Self {
        Self(Spec { capacity: change(self.0.capacity), ..self.0 })
    }

    /// The empty filter.
    pub fn build(self) -> Result<BloomFilter> {
        Bloom::new(&self.0, &Unlimited).map(BloomFilter)
    }

    /// The size that the filter would start with. Nothing is allocated.
    pub fn bytes(self) -> Result<u64> {
        Bloom::initial_native_bytes(&self.0)
    }
}

pub(super) fn add_time(time: SystemTime) -> AddTime {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    AddTime { now_ms: since_1970.as_millis() as u64, refresh: true }
}

impl BloomFilter {
    /// Short for [`BloomOptions::new`] and [`BloomOptions::build`].
    pub fn new(capacity: u64, error_rate: f64) -> Result<Self> {
        BloomOptions::new(capacity, error_rate).build()
    }

    /// Only a filter with a window reads the clock.
    #[inline]
    fn now(&self) -> AddTime {
        self.0.clock().map_or(AddTime::TIMELESS, |_| add_time(SystemTime::now()))
    }

    /// Adds an item. `true` means that it was certainly new, and `false` that it probably was not.
    pub fn insert(&mut self, item: impl Item) -> Result<bool> {
        self.0.insert(item.item_bytes().as_ref(), self.now(), &Unlimited)
    }

    /// `false` means that the item is certainly absent, and `true` that it is probably present.
    pub fn contains(&self, item: impl Item) -> bool {
        self.0.contains(item.item_bytes().as_ref(), self.now().now_ms)
    }

    /// [`Self::insert`] by a clock of your own, for a filter with a window.
    pub fn insert_at(&mut self, item: impl Item, time: SystemTime) -> Result<bool> {
        self.0.insert(item.item_bytes().as_ref(), add_time(time), &Unlimited)
    }

    /// [`Self::contains`] by a clock of your own, for a filter with a window.
    pub fn contains_at(&self, item: impl Item, time: SystemTime) -> bool {
        self.0.contains(item.item_bytes().as_ref(), add_time(time).now_ms)
    }

    /// [`Self::insert`] for many items, and several times faster in a large filter. `each` gets
    /// the answers in order. An error stops it, and the items before that stay in.
    pub fn insert_all<'a, T: Item + ?Sized + 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a T>,
        mut each: impl FnMut(bool),
    ) -> Result<()> {
        let items = items.into_iter().fuse().map(T::item_bytes);
        self.0.insert_each(items, self.now(), &Unlimited, |answer| answer.map(&mut each))
    }

    /// [`Self::contains`] for many items, and several times faster in a large filter.
    pub fn contains_all<'a, T: Item + ?Sized + 'a>(
        &self,
        items: impl IntoIterator<Item = &'a T>,
        each: impl FnMut(bool),
    ) {
        self.0.contains_each(items.into_iter().fuse().map(T::item_bytes), self.now().now_ms, each);
    }

    /// [`Self::insert_all`] for owned items, such as a range of numbers. It takes them from the
    /// iterator in batches, so after an error some have been taken and not added.
    pub fn insert_iter(
        &mut self,
        items: impl IntoIterator<Item: Item>,
        mut each: impl FnMut(bool),
    ) -> Result<()> {
        batches(items).try_for_each(|batch| self.insert_all(&batch, &mut each))
    }

    /// [`Self::contains_all`] for owned items.
    pub fn contains_iter(&self, items: impl IntoIterator<Item: Item>, mut each: impl FnMut(bool)) {
        batches(items).for_each(|batch| self.contains_all(&batch, &mut each));
    }

    /// [`Self::insert`], but an item that is present does not start its window again: `NOREFRESH`.
    pub fn insert_no_refresh(&mut self, item: impl Item) -> Result<bool> {
        let time = AddTime { refresh: false, ..self.now() };
        self.0.insert(item.item_bytes().as_ref(), time, &Unlimited)
    }

    /// [`Self::insert_no_refresh`] by a clock of your own.
    pub fn insert_no_refresh_at(&mut self, item: impl Item, time: SystemTime) -> Result<bool> {
        let time = AddTime { refresh: false, ..add_time(time) };
        self.0.insert(item.item_bytes().as_ref(), time, &Unlimited)
    }

    /// [`Self::insert_no_refresh`] for many items, in the manner of [`Self::insert_all`].
    pub fn insert_all_no_refresh<'a, T: Item + ?Sized + 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a T>,
        mut each: impl FnMut(bool),
    ) -> Result<()> {
        let items = items.into_iter().fuse().map(T::item_bytes);
        let time = AddTime { refresh: false, ..self.now() };
        self.0.insert_each(items, time, &Unlimited, |answer| answer.map(&mut each))
    }

    /// Makes the filter say no to this item, with certainty, until the item is inserted again. If
    /// the filter matches addresses, that goes for all that the item covers, but for more specific
    /// entries. Returns whether the exception is new.
    pub fn except(&mut self, item: impl Item) -> Result<bool> {
        self.0.except(item.item_bytes().as_ref(), &Unlimited)
    }

    /// Its exceptions, in their normal form.
    pub fn exceptions(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let page = |cursor| self.0.exceptions(cursor, 1000);
        let pages =
            std::iter::successors(Some(page(0)), move |&(next, _)| (next != 0).then(|| page(next)));
        pages.flat_map(|(_, exceptions)| exceptions)
    }

    /// The entry or exception that decides [`Self::contains`]. `None` if nothing covers the item.
    pub fn explain(&self, item: impl Item) -> Option<Reason> {
        self.0.explain(item.item_bytes().as_ref(), self.now().now_ms)
    }

    /// A filter of the items of both, with the exceptions of both. They must have the same
    /// parameters, no window and one layer. Neither may be static, or hold an exception of the other.
    pub fn union(&self, other: &Self) -> Result<Self> {
        self.merged(other, Merge::Union)
    }

    /// A filter of the items that both have, under the conditions of [`Self::union`]. They must not
    /// match addresses.
    pub fn intersection(&self, other: &Self) -> Result<Self> {
        self.merged(other, Merge::Intersection)
    }

    fn merged(&self, other: &Self, how: Merge) -> Result<Self> {
        Bloom::merged(&[&self.0, &other.0], how, &Unlimited).map(Self).map_err(|fault| fault.error)
    }

    /// Drops its items and exceptions, and takes it back to its first size. A static filter becomes
    /// an ordinary one.
    pub fn clear(&mut self) {
        self.0.reset();
    }

    /// Its counts, size and error rate.
    pub fn stats(&self) -> Stats {
        self.0.stats(self.now().now_ms)
    }

    /// Writes a filter file.
    pub fn write_to(&self, writer: impl io::Write) -> io::Result<()> {
        file::write(Family::Bloom.file_code(), &self.0, writer)
    }

    /// Reads a filter file. One that is cut short, corrupt or of another kind gives
    /// [`io::ErrorKind::InvalidData`].
    pub fn read_from(reader: impl io::Read) -> io::Result<Self> {
        Family::Bloom.expect(reader)?.value().map(Self)
    }
}

impl fmt::Debug for BloomFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("BloomFilter").field(&self.stats()).finish()
    }
}
