//! Adds whose items another thread has hashed.

use super::{Bloom, Variant};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::hash::ItemHash;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Hasher {
    seed: u64,
}

pub(crate) struct Hashes {
    hasher: Hasher,
    hashes: Vec<ItemHash>,
}

impl Hasher {
    pub(crate) fn with_capacity(self, items: usize) -> Hashes {
        Hashes { hasher: self, hashes: Vec::with_capacity(items) }
    }
}

impl Hashes {
    pub(crate) fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: &[u8]) {
        self.hashes.push(ItemHash::of(item, self.hasher.seed));
    }
}

impl Bloom {
    /// `None` unless the filter has the default layout.
    pub(crate) fn hasher(&self) -> Option<Hasher> {
        let Variant::Growing(filter) = &self.0 else { return None };
        Some(Hasher { seed: filter.seed() })
    }

    /// Acts as `insert_each` on the items that these hashes came from.
    pub(crate) fn insert_hashes(
        &mut self,
        Hashes { hasher, hashes }: &Hashes,
        budget: &dyn Budget,
        each: impl FnMut(Result<bool>) -> Result<()>,
    ) -> Result<()> {
        match &mut self.0 {
            Variant::Growing(filter) if filter.seed() == hasher.seed => {
                filter.insert_each_by(hashes.iter(), |&hash| hash, budget, each)
            }
            _ => unreachable!("hashes go to the filter whose hasher made them"),
        }
    }
}
