//! Lets the command and the Python extension spread a filter's adds over threads. It is no part of the
//! library's stable API.

use super::BloomFilter;
use crate::base::budget::Unlimited;
use crate::base::error::Result;
use crate::bloom::prehash;
use crate::bloom::stripes::Stripes;

#[doc(hidden)]
#[derive(Clone, Copy, PartialEq)]
pub struct Hasher(prehash::Hasher);

#[doc(hidden)]
pub struct Hashes(prehash::Hashes);

impl Hasher {
    pub fn with_capacity(self, items: usize) -> Hashes {
        Hashes(self.0.with_capacity(items))
    }
}

impl Hashes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, item: &[u8]) {
        self.0.push(item);
    }
}

#[doc(hidden)]
impl BloomFilter {
    /// `None` if the filter has to hash its items itself.
    pub fn hasher(&self) -> Option<Hasher> {
        self.0.hasher().map(Hasher)
    }

    /// Runs `fill`, unless the filter has items already, or another layout than the default one.
    pub fn in_stripes<R>(&mut self, fill: impl FnOnce(&Stripes<'_>) -> R) -> Option<R> {
        self.0.in_stripes(fill)
    }

    /// As `insert_all` of their items. They must come from this filter's hasher.
    pub fn insert_hashes(&mut self, hashes: &Hashes, mut each: impl FnMut(bool)) -> Result<()> {
        self.0.insert_hashes(&hashes.0, &Unlimited, |answer| answer.map(&mut each))
    }
}
