//! A table's pages by their index. Where they lie in memory is no part of the format.

use super::mapped::MappedPages;
use super::page::{Packing, Page, Run};
use super::slabs::Slabs;
use crate::base::access::seldom;
use crate::base::array::charged;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::cpu::{Kernel, prefetch};

/// From this size on, the pages move to [`Slabs`]. The slabs that are partly filled would be too
/// large a share of a smaller table.
const SLABS_FROM_BYTES: u64 = 1 << 20;

/// They move this many at a time, so that no add stalls.
const PAGES_PER_MOVE: usize = 16;

/// The reported size counts a directory as pieces of this many pages, and so many bytes for each
/// page and each piece.
const REPORTED_PIECE_PAGES: u64 = 256;
const REPORTED_SLOT_BYTES: u64 = 24;

/// The first pages are in the slabs, if there are any. Each later page is an allocation of its own.
#[derive(Clone, Default)]
pub(crate) struct Directory {
    slabs: Option<Box<Slabs>>,
    /// By index, with empty pages for those in the slabs. Empty once all are there.
    own: Vec<Page>,
    /// If set, all pages are here, and the table is never written to.
    mapped: Option<Box<MappedPages>>,
}

impl Directory {
    /// An empty directory, for pages that will take at least this many bytes.
    pub(super) fn for_bytes(bytes: u64, packing: Packing) -> Self {
        let slabs = (bytes >= SLABS_FROM_BYTES).then(|| Slabs::new(packing, bytes).into());
        Self { slabs, ..Self::default() }
    }

    pub(super) fn mapped(pages: MappedPages) -> Self {
        Self { mapped: Some(pages.into()), ..Self::default() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match (&self.slabs, &self.mapped) {
            (Some(slabs), _) => slabs.len().max(self.own.len()),
            (None, Some(mapped)) => mapped.len(),
            (None, None) => self.own.len(),
        }
    }

    /// What a directory of this many pages counts for in the reported size, without the pages.
    #[inline]
    pub(crate) fn bytes_for(pages: u64) -> u64 {
        let rest = pages % REPORTED_PIECE_PAGES;
        let pieces = charged(REPORTED_SLOT_BYTES * pages.div_ceil(REPORTED_PIECE_PAGES));
        pieces + REPORTED_SLOT_BYTES * (pages - rest) + charged(REPORTED_SLOT_BYTES * rest)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, index: usize) {
        match &self.slabs {
            Some(slabs) if index < slabs.len() => slabs.prefetch(index),
            _ => match &self.mapped {
                Some(mapped) => mapped.prefetch(index),
                None => prefetch(&self.own, index),
            },
        }
    }

    #[inline(always)]
    pub(super) fn page(&self, index: usize) -> Page<&[u64]> {
        match &self.slabs {
            Some(slabs) if index < slabs.len() => slabs.page(index),
            _ => match self.own.get(index) {
                Some(page) => page.as_ref(),
                None => {
                    seldom();
                    self.mapped.as_ref().expect("the index is a page's").page(index)
                }
            },
        }
    }

    /// Is [`Self::reserve`] due before the next insert?
    #[inline(always)]
    pub(super) fn is_short(&self) -> bool {
        self.slabs.as_ref().is_some_and(|slabs| slabs.is_short())
    }

    /// Takes the memory that the slabs allocate in large steps, for one insert and its split. Also
    /// goes on with the move to slabs. `page_bytes` is the reported size of all pages.
    pub(super) fn reserve(
        &mut self,
        page_bytes: u64,
        packing: Packing,
        budget: &dyn Budget,
    ) -> Result<()> {
        if self.slabs.is_none() {
            self.slabs = Self::for_bytes(page_bytes, packing).slabs;
        }
        let Some(slabs) = &mut self.slabs else { return Ok(()) };
        for page in self.own.iter_mut().skip(slabs.len()).take(PAGES_PER_MOVE) {
            slabs.reserve(budget)?;
            slabs.push(std::mem::take(page).as_ref());
        }
        if slabs.len() >= self.own.len() {
            self.own = Vec::new();
        }
        slabs.reserve(budget)
    }

    /// See [`Page::insert`].
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        kernel: impl Kernel,
        index: usize,
        run: Run,
        entry: u64,
        packing: Packing,
    ) {
        let (words, group_entries) = match &mut self.slabs {
            Some(slabs) if index < slabs.len() => slabs.with_room(index),
            _ => self.own[index].with_room(packing),
        };
        let mut page = Page { words, group_entries: *group_entries };
        page.insert(kernel, run, entry, packing);
        *group_entries = page.group_entries;
    }

    pub(super) fn replace(&mut self, index: usize, page: Page) {
        match &mut self.slabs {
            Some(slabs) if index < slabs.len() => slabs.replace(index, page.as_ref()),
            _ => self.own[index] = page,
        }
    }

    pub(super) fn push(&mut self, page: Page) {
        match &mut self.slabs {
            Some(slabs) if self.own.is_empty() => slabs.push(page.as_ref()),
            _ => {
                let room = charged((size_of::<Page>() * (self.own.len() + 1)) as u64);
                self.own.reserve_exact(room as usize / size_of::<Page>() - self.own.len());
                self.own.push(page);
            }
        }
    }

    /// Gives each index the page that was at `former_index(index)`. No move to slabs is under way.
    pub(super) fn reorder(&mut self, former_index: impl Fn(usize) -> usize) {
        match &mut self.slabs {
            Some(slabs) => slabs.reorder(former_index),
            None => {
                let indexes = (0..self.own.len()).map(former_index);
                self.own = indexes.map(|index| std::mem::take(&mut self.own[index])).collect();
            }
        }
    }

    /// Uses running totals, since visiting the pages would take too long. `page_bytes` is the
    /// reported size of all pages.
    #[inline]
    pub(super) fn measure(&self, page_bytes: u64, meter: &mut impl Meter) {
        meter.add_vec(&self.own);
        let Some(slabs) = &self.slabs else { return meter.add_bytes(page_bytes) };
        meter.add_box(slabs);
        meter.add_bytes(slabs.held_bytes());
        if !self.own.is_empty() {
            // During the move, the pages that are left are taken to be of average size.
            let left = self.own.len() - slabs.len();
            meter.add_bytes(page_bytes * left as u64 / self.own.len() as u64);
        }
    }

    /// Slabs keep themselves compact.
    pub(super) fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.own.defragment(mover);
    }
}
