//! Prefetches of cache lines.

use super::arch;

/// A cache line to prefetch. Its address is never read, and so may lie outside the array.
#[derive(Clone, Copy)]
pub(crate) struct Line(*const u8);

impl Line {
    /// The line of `array[index]`.
    #[inline(always)]
    pub(crate) fn of<T>(array: &[T], index: usize) -> Self {
        Self(array.as_ptr().wrapping_add(index).cast())
    }

    /// Asks for the line without waiting for it.
    #[inline(always)]
    pub(crate) fn prefetch(self) {
        arch::prefetch(self.0);
    }
}

#[inline(always)]
pub(crate) fn prefetch<T>(array: &[T], index: usize) {
    Line::of(array, index).prefetch();
}
