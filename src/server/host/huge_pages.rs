//! The setting `huge-pages`. In a large filter nearly every item misses the TLB, and above all in a
//! virtual machine that costs more than everything else.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const PAGE_BYTES: usize = 2 << 20;

static WANTED: AtomicBool = AtomicBool::new(false);
static EVER_WANTED: AtomicBool = AtomicBool::new(false);

pub(super) fn want(wanted: bool) {
    WANTED.store(wanted, Relaxed);
    EVER_WANTED.fetch_or(wanted, Relaxed);
}

#[inline]
pub(super) fn after_allocating(block: *mut u8, size: usize) {
    if size >= 2 * PAGE_BYTES && !block.is_null() && WANTED.load(Relaxed) {
        advise(block, size, true);
    }
}

/// The allocator will use the range for the server's own data, which must keep small pages.
#[inline]
pub(super) fn before_freeing(block: *mut u8, size: usize) {
    if size >= 2 * PAGE_BYTES && EVER_WANTED.load(Relaxed) {
        advise(block, size, false);
    }
}

#[cfg(target_os = "linux")]
fn advise(block: *mut u8, size: usize, huge: bool) {
    let skipped = block.addr().next_multiple_of(PAGE_BYTES) - block.addr();
    let len = (size - skipped) / PAGE_BYTES * PAGE_BYTES;
    let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: the range lies within the block, and this advice never changes what it holds.
    unsafe { libc::madvise(block.wrapping_add(skipped).cast(), len, advice) };
}

#[cfg(not(target_os = "linux"))]
fn advise(_block: *mut u8, _size: usize, _huge: bool) {}
