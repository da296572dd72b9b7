//! The most frequent items of a stream, in fixed memory (Manku and Motwani, "Approximate Frequency
//! Counts over Data Streams", 2002).
//!
//! Items are counted exactly in a hash table. When the table is full, the half with the lowest
//! counts is dropped. An item that enters later may have been dropped before, so its count can be
//! too low, but by no more than the highest count ever dropped. Unlike a Top-K sketch, this gives
//! exact counts for most files, and knows when a count is not exact.
//!
//! An occurrence may have a weight other than 1. A count is then the sum of the weights.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const ENTRIES_MAX: usize = 1 << 17;
const SLOTS: usize = 4 * ENTRIES_MAX;
const NAME_BYTES_MAX: usize = 8 << 20;

/// The low bits of a slot hold an entry's index plus 1, or 0 if the slot is free. The bits above
/// them are taken from the entry's hash.
const INDEX_MASK: u32 = 2 * ENTRIES_MAX as u32 - 1;

#[derive(Clone, Copy)]
struct Entry {
    hash: u64,
    count: f64,
    /// The most times that the item can have occurred before it entered the table.
    missed: f64,
    /// The end of the item's bytes in `names`. They start where the previous entry's bytes end.
    end: usize,
}

pub struct Counted<'a> {
    pub item: &'a [u8],
    pub count: f64,
    /// The most by which `count` can be too low.
    pub missed: f64,
}

pub struct Frequent {
    k: usize,
    /// Random, so that nobody can prepare lines that collide.
    seed: u64,
    slots: Vec<u32>,
    entries: Vec<Entry>,
    names: Vec<u8>,
    name_bytes_max: usize,
    /// An upper bound on the count of any item that is not in the table.
    pub floor: f64,
}

impl Frequent {
    /// The `k` items with the highest possible counts are never dropped. `k` must be at most half
    /// of `ENTRIES_MAX`.
    pub fn new(k: usize) -> Self {
        Self {
            k,
            seed: fastrand::u64(..),
            slots: vec![0; SLOTS],
            entries: Vec::with_capacity(ENTRIES_MAX),
            names: Vec::with_capacity(NAME_BYTES_MAX),
            name_bytes_max: NAME_BYTES_MAX,
            floor: 0.0,
        }
    }

    /// No weight may be negative.
    pub fn add_all(&mut self, items: &[&[u8]], weights: impl Iterator<Item = f64>) {
        // Compute all hashes first, so that the CPU can overlap the cache misses of the lookups.
        let hashes: Vec<u64> =
            items.iter().map(|item| xxh3_64_with_seed(item, self.seed)).collect();
        for ((item, hash), weight) in items.iter().zip(hashes).zip(weights) {
            match self.find(hash) {
                Ok(index) => self.entries[index].count += weight,
                Err(slot) => self.enter(slot, item, hash, weight),
            }
        }
    }

    /// Returns the index of the entry with this hash, or else the free slot to put it in. Items are
    /// compared by their 64-bit hashes only.
    #[inline]
    fn find(&self, hash: u64) -> Result<usize, usize> {
        let mut slot = (hash >> 32) as usize % SLOTS;
        loop {
            let held = self.slots[slot];
            let Some(index) = ((held & INDEX_MASK) as usize).checked_sub(1) else {
                return Err(slot);
            };
            if held ^ hash as u32 <= INDEX_MASK && self.entries[index].hash == hash {
                return Ok(index);
            }
            slot = (slot + 1) % SLOTS;
        }
    }

    #[inline]
    fn enter(&mut self, slot: usize, item: &[u8], hash: u64, count: f64) {
        self.names.extend_from_slice(item);
        self.entries.push(Entry { hash, count, missed: self.floor, end: self.names.len() });
        self.slots[slot] = hash as u32 & !INDEX_MASK | self.entries.len() as u32;
        if self.entries.len() == ENTRIES_MAX || self.names.len() >= self.name_bytes_max {
            self.drop_half();
        }
    }

    #[cold]
    fn drop_half(&mut self) {
        let len = self.entries.len();
        let kept = (self.entries.len() / 2).max(self.k);
        if kept < len {
            let mut bounds: Vec<f64> = self.entries.iter().map(|it| it.count + it.missed).collect();
            let (higher, &mut cut, _) = bounds.select_nth_unstable_by(kept, |a, b| b.total_cmp(a));
            self.keep_above(cut, higher.iter().filter(|&&bound| bound == cut).count());
        }
        // The limit rises only if the `k` items that must be kept are very long.
        self.name_bytes_max = NAME_BYTES_MAX.max(self.names.len() + NAME_BYTES_MAX / 8);
    }

    /// Keeps the entries whose highest possible count is above `cut`, and the first `ties` entries
    /// where it equals `cut`.
    fn keep_above(&mut self, cut: f64, mut ties: usize) {
        let mut start = 0;
        let mut end = 0;
        self.entries.retain_mut(|entry| {
            let name = std::mem::replace(&mut start, entry.end)..entry.end;
            let bound = entry.count + entry.missed;
            let is_kept = bound > cut || (bound == cut && ties > 0);
            if is_kept {
                ties -= usize::from(bound == cut);
                entry.end = end + name.len();
                self.names.copy_within(name, std::mem::replace(&mut end, entry.end));
            }
            is_kept
        });
        self.names.truncate(end);
        self.floor = self.floor.max(cut);
        self.slots.fill(0);
        for (link, entry) in (1..).zip(&self.entries) {
            let slot = self.find(entry.hash).expect_err("each hash is entered once");
            self.slots[slot] = entry.hash as u32 & !INDEX_MASK | link;
        }
    }

    /// The `k` most frequent items, highest count first. Items with equal counts are ordered by
    /// their bytes.
    pub fn top(&self) -> Vec<Counted<'_>> {
        let mut start = 0;
        let counted = |&Entry { count, missed, end, .. }| Counted {
            item: &self.names[std::mem::replace(&mut start, end)..end],
            count,
            missed,
        };
        let mut all: Vec<_> = self.entries.iter().map(counted).collect();
        let order = |a: &Counted<'_>, b: &Counted<'_>| {
            b.count.total_cmp(&a.count).then_with(|| a.item.cmp(b.item))
        };
        if all.len() > self.k {
            all.select_nth_unstable_by(self.k, order);
            all.truncate(self.k);
        }
        all.sort_unstable_by(order);
        all
    }
}
