//! An exact, ordered set of 128-bit keys, for entries that a filter's hashed table has no room for.
//!
//! Anyone who knows the seed can choose items that crowd one spot of a hashed table. Those items
//! come here, where no choice of keys makes a lookup slower than a binary search.
//!
//! ```text
//! key: u64 high | u64 low
//! ```
//!
//! An [`ExactTable`] stores its keys in rising order. An [`ExactLog`] stores them in the order of
//! their arrival, so that a dump can run during adds.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::error::{Result, verify};
use crate::base::heap::heap_blocks;
use crate::storage::{Array, ArraySource};

/// The high half, and the low one.
pub(crate) type Key = (u64, u64);

const KEY_BYTES: usize = 16;

/// More than memory holds, and low enough for no size to overflow.
const KEYS_MAX: u64 = 1 << 48;

/// An insert moves at most one leaf, of 4 KiB, and now and then the list of leaves.
const LEAF_KEYS: usize = 256;

/// Makes room for one more key, by doubling up to a leaf's size. The leaf is not full.
fn make_room(leaf: &mut Vec<Key>) {
    if leaf.len() == leaf.capacity() {
        leaf.reserve_exact(leaf.len().clamp(1, LEAF_KEYS - leaf.len()));
    }
}

/// The stored bytes in `range`, with zeros after the last key.
fn read(leaves: &[Vec<Key>], range: Range<usize>) -> Cow<'static, [u8]> {
    let mut skipped = range.start / KEY_BYTES;
    let mut leaves = leaves.iter().peekable();
    while let Some(leaf) = leaves.next_if(|leaf| leaf.len() <= skipped) {
        skipped -= leaf.len();
    }
    let keys = leaves.flatten().skip(skipped);
    let bytes = keys.flat_map(|&(high, low)| [high, low]).flat_map(u64::to_le_bytes);
    let padded = bytes.chain(std::iter::repeat(0));
    padded.skip(range.start % KEY_BYTES).take(range.len()).collect()
}

/// Takes an array with room for `slots` keys, and returns the first `len`. Each loaded key counts
/// as `bytes_each` against the limits.
fn load(len: u64, slots: u64, bytes_each: u64, arrays: &mut dyn ArraySource) -> Result<Vec<Key>> {
    verify(len <= KEYS_MAX, "an exact table is out of range")?;
    let array_bytes = slots * KEY_BYTES as u64;
    arrays.note_growth(len * bytes_each - array_bytes);
    let array = arrays.plain(array_bytes)?;
    let key = |&[high, low]: &[[u8; 8]; 2]| (u64::from_le_bytes(high), u64::from_le_bytes(low));
    Ok(array.as_chunks().0.as_chunks().0.iter().take(len as usize).map(key).collect())
}

#[derive(Clone, Default)]
pub(crate) struct ExactTable {
    /// In rising order. None is empty.
    leaves: Vec<Vec<Key>>,
    len: u64,
}

heap_blocks!(ExactTable { leaves }, about: Self::bytes);

impl ExactTable {
    /// What a key counts for in a reported size, since a leaf may be half empty.
    pub(crate) const BYTES_EACH: u64 = 2 * KEY_BYTES as u64;

    fn of(mut keys: Vec<Key>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        Self { leaves: keys.chunks(LEAF_KEYS).map(Vec::from).collect(), len: keys.len() as u64 }
    }

    /// Takes the next array. Corrupt data may have keys in any order, repeated keys, or keys that
    /// fail `is_sound`.
    pub(crate) fn load(
        len: u64,
        arrays: &mut dyn ArraySource,
        is_sound: impl FnMut(&Key) -> bool,
    ) -> Result<Self> {
        let mut keys = load(len, len, Self::BYTES_EACH, arrays)?;
        keys.retain(is_sound);
        Ok(Self::of(keys))
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.len * Self::BYTES_EACH
    }

    /// In rising order.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        self.leaves.iter().flatten().copied()
    }

    /// The leaf that has the key or would take it, and the key's index there, found or not.
    fn search(&self, key: Key) -> Option<(usize, Result<usize, usize>)> {
        let leaf = self.leaves.get(1..)?.partition_point(|leaf| leaf[0] <= key);
        Some((leaf, self.leaves[leaf].binary_search(&key)))
    }

    #[inline(never)]
    pub(crate) fn contains(&self, key: Key) -> bool {
        matches!(self.search(key), Some((_, Ok(_))))
    }

    /// Says whether the key is new.
    pub(crate) fn insert(&mut self, key: Key) -> bool {
        match self.search(key) {
            None => self.leaves.push(vec![key]),
            Some((_, Ok(_))) => return false,
            Some((leaf, Err(_))) if self.leaves[leaf].len() == LEAF_KEYS => {
                let second_half = self.leaves[leaf].split_off(LEAF_KEYS / 2);
                self.leaves.insert(leaf + 1, second_half);
                return self.insert(key);
            }
            Some((leaf, Err(at))) => {
                make_room(&mut self.leaves[leaf]);
                self.leaves[leaf].insert(at, key);
            }
        }
        self.len += 1;
        true
    }

    /// Says whether the key was there.
    pub(crate) fn remove(&mut self, key: Key) -> bool {
        let Some((index, Ok(at))) = self.search(key) else { return false };
        let leaf = &mut self.leaves[index];
        leaf.remove(at);
        if leaf.is_empty() {
            self.leaves.remove(index);
        } else if 2 * leaf.len() < leaf.capacity() {
            leaf.shrink_to(leaf.len() + leaf.len() / 2);
        }
        self.len -= 1;
        true
    }
}

impl Array for ExactTable {
    fn byte_len(&self) -> usize {
        self.len as usize * KEY_BYTES
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        read(&self.leaves, range)
    }
}

/// An [`ExactTable`] that is only added to, and whose stored keys never move.
///
/// Its array is padded with zeros to a power of two of keys. If each add made it longer, a dump of a
/// busy filter would never reach its end.
#[derive(Clone, Default)]
pub(crate) struct ExactLog {
    table: ExactTable,
    /// The same keys as they came. All pieces but the last have [`LEAF_KEYS`].
    pieces: Vec<Vec<Key>>,
    len: u64,
    /// One bit for each value of a key's first six bits, set if a key here has that prefix. Keys
    /// that crowd one spot share their first bits, so this spares most lookups the search.
    prefixes: u64,
}

heap_blocks!(ExactLog { table, pieces }, about: Self::bytes);

#[inline(always)]
fn prefix_bit((high, _): Key) -> u64 {
    1 << (high >> 58)
}

impl ExactLog {
    /// What a key counts for in a reported size.
    pub(crate) const BYTES_EACH: u64 = ExactTable::BYTES_EACH + KEY_BYTES as u64;

    fn of(keys: Vec<Key>) -> Self {
        Self {
            pieces: keys.chunks(LEAF_KEYS).map(Vec::from).collect(),
            len: keys.len() as u64,
            prefixes: keys.iter().fold(0, |bits, &key| bits | prefix_bit(key)),
            table: ExactTable::of(keys),
        }
    }

    /// Takes the next array. Keys beyond `len` came after the dump's header, and are left out.
    pub(crate) fn load(len: u64, arrays: &mut dyn ArraySource) -> Result<Self> {
        load(len, Self::slots(len.min(KEYS_MAX)), Self::BYTES_EACH, arrays).map(Self::of)
    }

    fn slots(len: u64) -> u64 {
        if len == 0 { 0 } else { len.next_power_of_two() }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.len * Self::BYTES_EACH
    }

    #[inline(always)]
    pub(crate) fn contains(&self, key: Key) -> bool {
        self.prefixes & prefix_bit(key) != 0 && self.table.contains(key)
    }

    /// Says whether the key is new.
    pub(crate) fn insert(&mut self, key: Key) -> bool {
        if !self.table.insert(key) {
            return false;
        }
        match self.pieces.last_mut().filter(|last| last.len() < LEAF_KEYS) {
            Some(last) => {
                make_room(last);
                last.push(key);
            }
            None => self.pieces.push(vec![key]),
        }
        self.len += 1;
        self.prefixes |= prefix_bit(key);
        true
    }
}

impl Array for ExactLog {
    fn byte_len(&self) -> usize {
        Self::slots(self.len) as usize * KEY_BYTES
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        read(&self.pieces, range)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::base::blocks::Blocks;

    fn stored(keys: impl IntoIterator<Item = Key>) -> Vec<u8> {
        keys.into_iter().flat_map(|(high, low)| [high, low]).flat_map(u64::to_le_bytes).collect()
    }

    fn as_arrays(bytes: &[u8]) -> [Blocks; 1] {
        [Blocks::copy_of(bytes).unwrap()]
    }

    #[test]
    fn a_table_acts_as_a_sorted_set_through_growth_and_decline() {
        let mut random = fastrand::Rng::with_seed(31);
        let mut table = ExactTable::default();
        let mut model = BTreeSet::new();
        for insert_percent in [90, 10, 60, 0] {
            for _ in 0..60_000 {
                let key = (random.u64(..50), random.u64(..100) << 57);
                assert_eq!(table.contains(key), model.contains(&key));
                if random.u8(..100) < insert_percent {
                    assert_eq!(table.insert(key), model.insert(key));
                } else {
                    assert_eq!(table.remove(key), model.remove(&key));
                }
            }
            let held: usize = table.leaves.iter().map(|leaf| leaf.capacity() * KEY_BYTES).sum();
            assert!(held as u64 <= table.bytes());
            let bytes = stored(model.iter().copied());
            let middle = bytes.len() / 3..bytes.len() / 2;
            assert_eq!(table.read(0..table.byte_len()), bytes);
            assert_eq!(table.read(middle.clone()), &bytes[middle]);
            table =
                ExactTable::load(table.len(), &mut as_arrays(&bytes).iter_mut(), |_| true).unwrap();
            assert!(table.keys().eq(model.iter().copied()));
        }
    }

    #[test]
    fn a_log_keeps_its_stored_keys_in_place() {
        let mut random = fastrand::Rng::with_seed(32);
        let keys: Vec<Key> = (0..1000).map(|_| (random.u64(..) >> 3, random.u64(..))).collect();
        let mut log = ExactLog::default();
        assert!(keys.iter().all(|&key| !log.contains(key) && log.insert(key) && !log.insert(key)));
        let bytes = log.read(0..log.byte_len());
        assert_eq!(bytes, stored(keys.iter().copied().chain([(0, 0); 24])));
        let earlier = ExactLog::load(600, &mut as_arrays(&bytes).iter_mut()).unwrap();
        assert!((0..).zip(keys).all(|(index, key)| earlier.contains(key) == (index < 600)));
    }
}
