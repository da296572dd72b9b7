//! Finds a key's record in the log of exact items: a hash table with linear probing.
//!
//! The standard library's table needs an alignment that a server's allocator does not give, so its
//! memory would not count towards `maxmemory`.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::base::array::zeroed;
use crate::base::error::Result;
use crate::base::heap::heap_blocks;

#[derive(Clone, Default)]
pub(super) struct Index {
    /// A key's hash above its record's offset, or 0 for a free slot. The hash lets the table grow
    /// without reading the log.
    slots: Box<[u64]>,
    len: usize,
}

heap_blocks!(Index { slots });

/// Never 0. The seed is secret, so nobody can choose keys that collide. No stored byte depends on
/// it.
#[inline]
fn hash_of(key: &[u8]) -> u64 {
    static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
    xxh3_64_with_seed(key, *SEED) >> 32 | 1
}

impl Index {
    /// The slots that this many keys need, at a load of up to two thirds.
    fn slots_for(len: usize) -> usize {
        len + len / 2 + 1
    }

    pub(super) fn with_capacity(len: usize) -> Result<Self> {
        Ok(Self { slots: zeroed(Self::slots_for(len) as u64)?, len: 0 })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Makes room for one more key. `allow` is asked for any memory that this takes.
    pub(super) fn make_room(&mut self, allow: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        if Self::slots_for(self.len + 1) > self.slots.len() {
            let len = self.len + self.len / 2 + 1;
            allow(((Self::slots_for(len) - self.slots.len()) * size_of::<u64>()) as u64)?;
            let old = std::mem::replace(self, Self::with_capacity(len)?);
            old.slots.iter().filter(|&&slot| slot != 0).for_each(|&slot| self.place(slot));
        }
        Ok(())
    }

    /// There must be room.
    pub(super) fn insert(&mut self, key: &[u8], offset: u32) {
        self.place(hash_of(key) << 32 | u64::from(offset));
    }

    fn place(&mut self, slot: u64) {
        let free = self.positions(slot >> 32).find(|&at| self.slots[at] == 0);
        self.slots[free.expect("a third of the slots are free")] = slot;
        self.len += 1;
    }

    #[inline]
    fn positions(&self, hash: u64) -> impl Iterator<Item = usize> + use<> {
        let home = ((hash * self.slots.len() as u64) >> 32) as usize;
        (home..self.slots.len()).chain(0..home)
    }

    /// The offsets of the records that may have this key.
    #[inline]
    pub(super) fn offsets(&self, key: &[u8]) -> impl Iterator<Item = usize> {
        let hash = hash_of(key);
        let slots = self.positions(hash).map(|at| self.slots[at]).take_while(|&slot| slot != 0);
        slots.filter(move |slot| slot >> 32 == hash).map(|slot| slot as u32 as usize)
    }
}
