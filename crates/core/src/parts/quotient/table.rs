//! The quotient table: lookups, adds and the splits that they cause.
//!
//! ```text
//! an item's 128-bit hash, from the top:  page (its depth) | bucket (8 bits) | remainder
//! ```
//!
//! An item whose group of buckets is full keeps its whole hash in an exact table. It stays there when
//! a split makes room, since a dump that is under way would miss an item that moved.

use super::depths::Depths;
use super::directory::Directory;
use super::page::{Packing, Page};
use super::sizing::{ITEMS_MAX, Shape};
use super::slabs::PAGES_MAX;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::cpu::{Kernel, Line, with_kernel};
use crate::hash::ItemHash;
use crate::parts::exact::ExactLog;

/// What the table counts for in the reported size, beside its pages and directory.
const OVERHEAD_BYTES: u64 = 128;

/// Pages, their running totals, and the items that they had no room for.
#[derive(Clone, Default)]
pub(crate) struct Pages {
    pub(crate) directory: Directory,
    pub(crate) entries: u64,
    /// The reported size of the pages alone.
    pub(crate) bytes: u64,
    /// The hashes that found their group full.
    pub(crate) crowded: Option<Box<ExactLog>>,
}

impl Pages {
    /// The reported size of a table of these pages.
    #[inline]
    pub(crate) fn table_bytes(&self) -> u64 {
        let crowded = self.crowded.as_ref().map_or(0, |crowded| crowded.bytes());
        OVERHEAD_BYTES + Directory::bytes_for(self.directory.len() as u64) + self.bytes + crowded
    }

    pub(super) fn push(&mut self, page: Page, packing: Packing) {
        self.entries += page.len() as u64;
        self.bytes += page.bytes(packing);
        self.directory.push(page);
    }

    fn replace(&mut self, index: usize, page: Page, packing: Packing) {
        let old = self.directory.page(index);
        self.entries = self.entries - old.len() as u64 + page.len() as u64;
        self.bytes = self.bytes - old.bytes(packing) + page.bytes(packing);
        self.directory.replace(index, page);
    }
}

impl HeapBlocks for Pages {
    #[inline]
    fn measure(&self, meter: &mut impl Meter) {
        self.directory.measure(self.bytes, meter);
        self.crowded.measure(meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.directory.defragment(mover);
        self.crowded.defragment(mover);
    }
}

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) shape: Shape,
    pub(crate) packing: Packing,
    pub(crate) depths: Depths,
    pub(crate) pages: Pages,
    /// The items added, crowded ones included. Entries can be more, since a split doubles the void ones.
    pub(crate) items: u64,
    /// The next page splits when there are this many entries.
    split_at: u64,
}

impl Table {
    pub(crate) fn empty(shape: Shape) -> Self {
        let packing = Packing::new(shape.width);
        let mut pages = Pages::default();
        pages.push(Page::of(&[], packing), packing);
        Self::of(shape, pages, 0)
    }

    /// There is at least one page.
    pub(crate) fn of(shape: Shape, pages: Pages, items: u64) -> Self {
        let count = pages.directory.len() as u64;
        let packing = Packing::new(shape.width);
        let split_at = count * u64::from(shape.page_entries);
        Self { shape, packing, depths: Depths::of(count), pages, items, split_at }
    }

    /// A crowded item is stored exactly, and so adds nothing to the rate.
    pub(crate) fn estimated_rate(&self) -> f64 {
        let crowded = self.pages.crowded.as_ref().map_or(0, |crowded| crowded.len());
        self.shape.rate_at(self.items - crowded)
    }

    /// The index of an item's page, its bucket, and its entry.
    #[inline(always)]
    fn locate(&self, hash: ItemHash) -> (usize, u8, u64) {
        let depth = self.depths.at(hash.high);
        let rest = hash.high << depth | hash.low >> 1 >> (63 - depth);
        (self.depths.index(hash.high), (rest >> 56) as u8, rest << 8 >> (64 - self.shape.width) | 1)
    }

    /// Prefetching a page takes a fifth of an add's time, which pays only outside the core's cache.
    #[inline(always)]
    pub(crate) fn outgrows_cache(&self) -> bool {
        self.pages.bytes >= 512 << 10
    }

    #[inline(always)]
    pub(crate) fn prefetch_slot(&self, hash: ItemHash) {
        self.pages.directory.prefetch(self.depths.index(hash.high));
    }

    #[inline(always)]
    pub(crate) fn lookup_lines(&self, hash: ItemHash) -> [Line; 4] {
        let (index, bucket, _) = self.locate(hash);
        self.pages.directory.page(index).lookup_lines(bucket, self.packing)
    }

    #[inline(always)]
    pub(crate) fn insert_lines(&self, hash: ItemHash) -> [Line; 7] {
        let (index, bucket, _) = self.locate(hash);
        self.pages.directory.page(index).insert_lines(bucket, self.packing)
    }

    #[inline(always)]
    pub(crate) fn holds(&self, kernel: impl Kernel, hash: ItemHash) -> bool {
        let (index, bucket, entry) = self.locate(hash);
        let page = self.pages.directory.page(index);
        page.holds(page.run(kernel, bucket), entry, self.packing) | self.holds_crowded(hash)
    }

    #[inline(always)]
    fn holds_crowded(&self, hash: ItemHash) -> bool {
        self.pages.crowded.as_ref().is_some_and(|crowded| crowded.contains((hash.high, hash.low)))
    }

    /// Returns whether the item is new. `other_bytes` gives the size of the rest of the filter.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        kernel: impl Kernel,
        hash: ItemHash,
        other_bytes: impl FnOnce() -> u64,
        budget: &dyn Budget,
    ) -> Result<bool> {
        let (index, bucket, entry) = self.locate(hash);
        let page = self.pages.directory.page(index);
        let run = page.run(kernel, bucket);
        if page.holds(run, entry, self.packing) || self.holds_crowded(hash) {
            return Ok(false);
        }
        if page.is_crowded_at(bucket) {
            return self.add_crowded(hash, other_bytes(), budget).map(|()| true);
        }
        let growth = page.growth(self.packing);
        let splits = self.pages.entries + 1 >= self.split_at;
        if growth > 0 || splits || self.pages.directory.is_short() {
            self.admit(other_bytes(), growth, splits, budget)?;
        }
        self.pages.directory.insert(kernel, index, run, entry, self.packing);
        self.pages.entries += 1;
        self.pages.bytes += growth;
        self.items += 1;
        if splits {
            self.split();
        }
        Ok(true)
    }

    #[cold]
    fn add_crowded(&mut self, hash: ItemHash, others: u64, budget: &dyn Budget) -> Result<()> {
        if self.items >= 2 * ITEMS_MAX {
            return Err(Error::CannotGrow);
        }
        budget.allow(others + self.pages.table_bytes(), ExactLog::BYTES_EACH)?;
        self.pages.crowded.get_or_insert_default().insert((hash.high, hash.low));
        self.items += 1;
        Ok(())
    }

    /// Asks the budget for an add and its split together, since a replica will do both or neither.
    #[cold]
    fn admit(&mut self, others: u64, growth: u64, splits: bool, budget: &dyn Budget) -> Result<()> {
        let count = self.pages.directory.len() as u64;
        let mut more = growth;
        if splits {
            if self.pages.entries >= ITEMS_MAX || count == PAGES_MAX {
                return Err(Error::CannotGrow);
            }
            // Two halves take less than twice the whole.
            more +=
                self.pages.directory.page(self.depths.index_of_next_split()).bytes(self.packing)
                    + growth;
            more += Directory::bytes_for(count + 1) - Directory::bytes_for(count);
        }
        budget.allow(others + self.pages.table_bytes(), more)?;
        self.pages.directory.reserve(self.pages.bytes, self.packing, budget)
    }

    #[inline(never)]
    fn split(&mut self) {
        let index = self.depths.index_of_next_split();
        let pages = &mut self.pages;
        let [first, second] =
            with_kernel!(|_kernel| pages.directory.page(index).split(self.packing));
        pages.replace(index, first, self.packing);
        pages.push(second, self.packing);
        *self = Self::of(self.shape, std::mem::take(pages), self.items);
    }
}
