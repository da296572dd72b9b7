//! The setting `huge-pages`. In a large filter nearly every item misses the TLB. That miss costs
//! more than the rest of the lookup, above all in a virtual machine.

mod arrays;
mod collapse;

use std::alloc::Layout;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::protocol::settings::HugePages;

const PAGE_BYTES: usize = 2 << 20;
/// A block of this size holds a whole huge page, wherever it starts.
const LARGE_BYTES: usize = 2 * PAGE_BYTES;

/// A growing table takes its memory as many arrays of words, which are this long once it has a few
/// huge pages' worth.
const CHUNK_BYTES_MIN: usize = 512 << 10;

static AT_ALLOCATION: AtomicBool = AtomicBool::new(false);
static EVER_AT_ALLOCATION: AtomicBool = AtomicBool::new(false);
static ONCE_RESIDENT: AtomicBool = AtomicBool::new(false);

pub(super) fn want(setting: HugePages) {
    AT_ALLOCATION.store(setting == HugePages::Yes, Relaxed);
    EVER_AT_ALLOCATION.fetch_or(setting == HugePages::Yes, Relaxed);
    ONCE_RESIDENT.store(setting != HugePages::No, Relaxed);
}

#[inline]
pub(super) fn after_allocating(block: *mut u8, layout: Layout) {
    if let Some(pages) = pages_to_move(block, layout) {
        if layout.size() >= LARGE_BYTES && AT_ALLOCATION.load(Relaxed) {
            advise(pages.clone(), Advice::Huge);
        }
        arrays::add(pages);
    }
}

#[inline]
pub(super) fn before_freeing(block: *mut u8, layout: Layout) {
    if let Some(pages) = pages_to_move(block, layout) {
        arrays::remove(pages.start);
        // The allocator will use the range for the server's own data, which must keep small pages.
        if layout.size() >= LARGE_BYTES && EVER_AT_ALLOCATION.load(Relaxed) {
            advise(pages, Advice::Small);
        }
    }
}

#[inline]
fn pages_to_move(block: *mut u8, layout: Layout) -> Option<Range<usize>> {
    let pages = match layout.size() {
        ..CHUNK_BYTES_MIN => return None,
        LARGE_BYTES.. => pages_within(block, layout.size()),
        // A table's chunks lie mostly side by side, so each answers for the page that starts in it.
        size if layout.align() == align_of::<u64>() => {
            block.addr().div_ceil(PAGE_BYTES)..(block.addr() + size).div_ceil(PAGE_BYTES)
        }
        _ => return None,
    };
    Some(pages).filter(|pages| !pages.is_empty() && !block.is_null())
}

/// The huge pages that lie wholly within a block. A page's number is its address divided by its
/// size.
fn pages_within(block: *mut u8, size: usize) -> Range<usize> {
    block.addr().div_ceil(PAGE_BYTES)..(block.addr() + size) / PAGE_BYTES
}

enum Advice {
    Huge,
    Small,
    /// Moves the resident memory to huge pages now, and leaves no mark on the range. Needs Linux
    /// 6.1.
    Collapse,
}

/// Returns whether the kernel agreed. A refusal leaves small pages, which work as well.
#[cfg(target_os = "linux")]
fn advise(pages: Range<usize>, advice: Advice) -> bool {
    // The libc crate has this name for glibc only.
    const MADV_COLLAPSE: std::ffi::c_int = 25;
    let advice = match advice {
        Advice::Huge => libc::MADV_HUGEPAGE,
        Advice::Small => libc::MADV_NOHUGEPAGE,
        Advice::Collapse => MADV_COLLAPSE,
    };
    let start = std::ptr::without_provenance_mut(pages.start * PAGE_BYTES);
    // SAFETY: this advice never changes what a range holds, so it may even have been freed.
    unsafe { libc::madvise(start, pages.len() * PAGE_BYTES, advice) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn advise(_pages: Range<usize>, _advice: Advice) -> bool {
    false
}

/// While a forked child lives, a write splits the huge page that the two share. So pages are moved
/// again afterwards.
pub(super) fn after_fork() {
    arrays::rewind();
}

/// Called by the server's timer.
pub(super) fn tick() {
    if ONCE_RESIDENT.load(Relaxed) && arrays::unsettled().next().is_some() {
        let faults = page_faults();
        if arrays::unsettled().any(|array| array.is_due(faults)) {
            collapse::wake();
        }
    }
}

/// How many page faults the process has had.
fn page_faults() -> usize {
    // SAFETY: the struct is all integers, and the system only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    (usage.ru_minflt + usage.ru_majflt) as usize
}
