//! The large arrays that exist, and how far each has been moved to huge pages.
//!
//! There is no lock, because a forked child allocates too and could inherit it held. A race can at
//! worst skip a page, or move one that has just been freed.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Arrays beyond this number keep small pages.
const ARRAYS_MAX: usize = 4096;

/// The kernel refuses a page for a moment while it compacts or scans it, so a refused page is tried
/// again at the next tick. After this many refusals in a row the cause is assumed to last, as on an
/// old kernel or a fragmented host, and each page gets only one try.
const RETRIES_MAX: usize = 30;

static ARRAYS: [Array; ARRAYS_MAX] = [const { Array::new(0, 0) }; _];
/// The number of slots of the list that have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

pub(super) enum Attempt {
    /// The page cannot be resident before the process has had this many page faults in all.
    NotReady {
        before_faults: usize,
    },
    Refused,
    Moved,
}

/// The array covers the huge pages `first..end`. Both are 0 in a vacant slot.
pub(super) struct Array {
    first: AtomicUsize,
    next: AtomicUsize,
    end: AtomicUsize,
    refusals: AtomicUsize,
    /// No attempt is made before the process has had this many page faults.
    due_at_faults: AtomicUsize,
}

impl Array {
    const fn new(first: usize, end: usize) -> Self {
        Self {
            first: AtomicUsize::new(first),
            next: AtomicUsize::new(first),
            end: AtomicUsize::new(end),
            refusals: AtomicUsize::new(0),
            due_at_faults: AtomicUsize::new(0),
        }
    }

    /// The first page that is still to be moved.
    fn next_page(&self) -> Option<usize> {
        Some(self.next.load(SeqCst)).filter(|&page| page < self.end.load(SeqCst))
    }

    pub(super) fn is_due(&self, faults: usize) -> bool {
        self.due_at_faults.load(SeqCst) <= faults
    }

    /// Moves pages in order, up to one that has to wait for a later tick.
    pub(super) fn advance(&self, mut move_page: impl FnMut(usize) -> Attempt) {
        while let Some(page) = self.next_page() {
            match move_page(page) {
                Attempt::NotReady { before_faults } => {
                    return self.due_at_faults.store(before_faults, SeqCst);
                }
                Attempt::Refused if self.refusals.fetch_add(1, SeqCst) < RETRIES_MAX => return,
                Attempt::Refused => {}
                Attempt::Moved => self.refusals.store(0, SeqCst),
            }
            _ = self.next.compare_exchange(page, page + 1, SeqCst, SeqCst);
        }
    }

    fn restart_at(&self, page: usize) {
        self.refusals.store(0, SeqCst);
        self.due_at_faults.store(0, SeqCst);
        self.next.store(page, SeqCst);
    }
}

fn used() -> impl Iterator<Item = &'static Array> {
    ARRAYS.iter().take(USED.load(SeqCst))
}

pub(super) fn add(pages: Range<usize>) {
    let claim = |it: &Array| it.first.compare_exchange(0, pages.start, SeqCst, SeqCst).is_ok();
    if let Some(place) = ARRAYS.iter().position(claim) {
        ARRAYS[place].restart_at(pages.start);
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

/// Marks every page as still to be moved.
pub(super) fn rewind() {
    used().for_each(|array| array.restart_at(array.first.load(SeqCst)));
}

pub(super) fn unsettled() -> impl Iterator<Item = &'static Array> {
    used().filter(|array| array.next_page().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ticks until nothing is left to move, and returns every page that was tried.
    fn settle(array: &Array, mut answer: impl FnMut(usize) -> Attempt) -> Vec<usize> {
        let mut tried = Vec::new();
        while array.next_page().is_some() {
            array.advance(|page| {
                tried.push(page);
                assert!(tried.len() < 1000, "it never settles");
                answer(tried.len())
            });
        }
        tried
    }

    #[test]
    fn a_page_that_is_refused_for_a_while_still_moves() {
        let tries = RETRIES_MAX + 1;
        let at_last = |nth| if nth % tries == 0 { Attempt::Moved } else { Attempt::Refused };
        assert_eq!(
            settle(&Array::new(5, 7), at_last),
            [[5].repeat(tries), [6].repeat(tries)].concat()
        );
    }

    #[test]
    fn a_lasting_refusal_leaves_each_page_one_try_until_the_next_save() {
        let array = Array::new(5, 8);
        for _ in 0..2 {
            let tried = settle(&array, |_| Attempt::Refused);
            assert_eq!(tried, [vec![5; RETRIES_MAX], vec![5, 6, 7]].concat());
            array.restart_at(5);
        }
    }

    #[test]
    fn a_page_that_is_not_resident_is_never_given_up() {
        let at_last =
            |nth| if nth > 500 { Attempt::Moved } else { Attempt::NotReady { before_faults: 0 } };
        assert_eq!(settle(&Array::new(5, 7), at_last), [vec![5; 501], vec![6]].concat());
    }
}
