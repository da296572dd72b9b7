//! The large arrays that exist, and how far each has been moved to huge pages.
//!
//! There is no lock, because a forked child allocates too and could inherit it held. A race can at
//! worst skip a page, or move one that has just been freed.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Further arrays keep small pages.
const ARRAYS_MAX: usize = 4096;

static ARRAYS: [Array; ARRAYS_MAX] = [const { Array::vacant() }; _];
/// Places from here on have never been used.
static USED: AtomicUsize = AtomicUsize::new(0);

/// Its huge pages are `first..end`. Both are 0 in a vacant place.
pub(super) struct Array {
    first: AtomicUsize,
    next: AtomicUsize,
    end: AtomicUsize,
}

impl Array {
    const fn vacant() -> Self {
        Self { first: AtomicUsize::new(0), next: AtomicUsize::new(0), end: AtomicUsize::new(0) }
    }

    /// The first page that is still to be moved.
    pub(super) fn next_page(&self) -> Option<usize> {
        Some(self.next.load(SeqCst)).filter(|&page| page < self.end.load(SeqCst))
    }

    pub(super) fn pass(&self, page: usize) {
        _ = self.next.compare_exchange(page, page + 1, SeqCst, SeqCst);
    }
}

fn used() -> impl Iterator<Item = &'static Array> {
    ARRAYS.iter().take(USED.load(SeqCst))
}

pub(super) fn add(pages: Range<usize>) {
    let claim = |it: &Array| it.first.compare_exchange(0, pages.start, SeqCst, SeqCst).is_ok();
    if let Some(place) = ARRAYS.iter().position(claim) {
        ARRAYS[place].next.store(pages.start, SeqCst);
        ARRAYS[place].end.store(pages.end, SeqCst);
        USED.fetch_max(place + 1, SeqCst);
    }
}

pub(super) fn remove(first_page: usize) {
    if let Some(array) = used().find(|it| it.first.load(SeqCst) == first_page) {
        array.end.store(0, SeqCst);
        array.first.store(0, SeqCst);
    }
}

/// Has every page moved again.
pub(super) fn rewind() {
    used().for_each(|array| array.next.store(array.first.load(SeqCst), SeqCst));
}

pub(super) fn unsettled() -> impl Iterator<Item = &'static Array> {
    used().filter(|array| array.next_page().is_some())
}
