//! Finds the page that holds a hash, by linear hashing (Litwin, 1980).
//!
//! A page of *depth* `d` holds the hashes that share their first `d` bits. Pages split one at a
//! time, in hash order. So every page has one of two depths, and the number of pages alone says
//! which.

/// The depths of a table's pages. A hash is given by its first 64 bits.
#[derive(Clone, Copy)]
pub(crate) struct Depths {
    /// The depth of the pages that have yet to split in this doubling.
    shallow: u32,
    /// The first hash of the next page to split.
    next_split: u64,
}

impl Depths {
    pub(crate) fn of(pages: u64) -> Self {
        let shallow = pages.ilog2();
        Self { shallow, next_split: pages << 1 << (63 - shallow) }
    }

    #[inline(always)]
    pub(crate) fn at(self, hash: u64) -> u32 {
        self.shallow + u32::from(hash < self.next_split)
    }

    /// The index of the page that holds this hash.
    ///
    /// A split leaves the first half at the page's index, and appends the second half. So to get
    /// the index, put a 1 before the page's prefix, and drop the trailing zeros and the lowest 1.
    #[inline(always)]
    pub(crate) fn index(self, hash: u64) -> usize {
        let prefix = (hash >> 1 | 1 << 63) >> (63 - self.at(hash));
        (prefix >> prefix.trailing_zeros() >> 1) as usize
    }

    pub(crate) fn index_of_next_split(self) -> usize {
        self.index(self.next_split)
    }

    /// How many pages come before the one at `index` in hash order.
    pub(crate) fn rank(self, index: usize) -> usize {
        let odd_prefix = 2 * index as u64 + 1;
        let hash = odd_prefix << 1 << odd_prefix.leading_zeros();
        let in_halves = |hash: u64| (hash >> (63 - self.shallow)) as usize;
        (in_halves(hash) + in_halves(hash.min(self.next_split))) / 2
    }
}
