//! Normalized items on their way to a filter's batch loop.

use std::ops::Range;

use super::Normalization;

/// Long enough for a batch loop to reach its full speed, and short enough to stay in cache.
const ITEMS_MAX: usize = 256;
const BYTES_MAX: usize = 32 << 10;

/// Items as ranges of one buffer. They may overlap, as a host name and its parent domains do.
#[derive(Default)]
pub(crate) struct Run {
    pub(crate) bytes: Vec<u8>,
    pub(crate) ranges: Vec<Range<usize>>,
}

impl Run {
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.ranges.len() >= ITEMS_MAX || self.has_enough_bytes()
    }

    #[inline]
    pub(crate) fn has_enough_bytes(&self) -> bool {
        self.bytes.len() >= BYTES_MAX
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.ranges.clear();
    }

    /// Replaces the run with the next items, and says whether there were any.
    pub(crate) fn refill(
        &mut self,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        normalization: Normalization,
    ) -> bool {
        self.clear();
        while !self.is_full()
            && let Some(item) = items.next()
        {
            let start = self.bytes.len();
            normalization.append(item.as_ref(), &mut self.bytes);
            self.ranges.push(start..self.bytes.len());
        }
        !self.ranges.is_empty()
    }

    #[inline]
    pub(crate) fn items(&self) -> Items<'_> {
        Items { bytes: &self.bytes, ranges: self.ranges.iter() }
    }
}

pub(crate) struct Items<'a> {
    bytes: &'a [u8],
    ranges: std::slice::Iter<'a, Range<usize>>,
}

impl<'a> Iterator for Items<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        Some(&self.bytes[self.ranges.next()?.clone()])
    }
}
