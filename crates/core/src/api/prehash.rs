//! Lets the command hash items on several threads while one adds them. It is no part of the
//! library's stable API.

use super::BloomFilter;
use crate::base::budget::Unlimited;
use crate::base::error::Result;
use crate::bloom::prehash;

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Hasher(prehash::Hasher);

#[doc(hidden)]
pub struct Hashes(prehash::Hashes);

impl Hasher {
    pub fn hash_all(self, items: &[&[u8]]) -> Hashes {
        Hashes(self.0.hash_all(items))
    }
}

#[doc(hidden)]
impl BloomFilter {
    /// `None` if the filter has to hash its items itself.
    pub fn hasher(&self) -> Option<Hasher> {
        self.0.hasher().map(Hasher)
    }

    /// As `insert_all` of their items. They must come from this filter's hasher.
    pub fn insert_hashes(&mut self, hashes: &Hashes, mut each: impl FnMut(bool)) -> Result<()> {
        self.0.insert_hashes(&hashes.0, &Unlimited, |answer| answer.map(&mut each))
    }
}
