//! How many further copies an entry stands for. If copies took slots of their own, they would fill
//! both of an item's buckets, and no eviction could move them.
//!
//! Each range of buckets has a hash table of counts, called a page. So a count is one cache miss
//! away, and growing or sorting touches only one bounded page. Counts are stored as 16-byte records
//! in rising order:
//!
//! ```text
//! from the top: the lower bucket of the pair (40 bits) | fingerprint (56) | count (32)
//! ```

use std::borrow::Cow;
use std::ops::Range;

use crate::base::heap::heap_blocks;
use crate::cpu::prefetch;
use crate::hash::mix;
use crate::hash::range::reduce;
use crate::parts::exact::Key;
use crate::parts::fingerprints::{Candidates, PartialKey};
use crate::storage::Array;

pub(super) const RECORD_BYTES: u64 = 16;
pub(super) const BUCKET_BITS: u32 = 40;
const FINGERPRINT_BITS: u32 = 56;

/// A page covers about 2^13 slots of the cuckoo table.
const PAGE_SLOTS_LOG2: u32 = 13;

/// An entry's count as it is stored.
pub(super) struct Record {
    pub(super) key: Key,
    pub(super) count: u32,
}

impl Record {
    #[inline]
    pub(super) fn from_bytes(bytes: [u8; RECORD_BYTES as usize]) -> Self {
        let record = u128::from_le_bytes(bytes);
        let bucket = (record >> (FINGERPRINT_BITS + u32::BITS)) as u64;
        let fingerprint = (record >> u32::BITS) as u64 % (1 << FINGERPRINT_BITS);
        Self { key: (bucket, fingerprint), count: record as u32 }
    }

    pub(super) fn to_bytes(&self) -> [u8; RECORD_BYTES as usize] {
        let entry = u128::from(self.key.0) << FINGERPRINT_BITS | u128::from(self.key.1);
        (entry << u32::BITS | u128::from(self.count)).to_le_bytes()
    }
}

/// The two halves of a key, and then the count. The key is the bucket within its page, above the
/// fingerprint. A count of 0 marks a free slot.
#[derive(Clone, Copy, Default)]
struct Counter([u32; 3]);

impl Counter {
    fn new(key: u64, count: u32) -> Self {
        Self([key as u32, (key >> 32) as u32, count])
    }

    fn key(self) -> u64 {
        u64::from(self.0[0]) | u64::from(self.0[1]) << 32
    }

    fn count(self) -> u32 {
        self.0[2]
    }
}

/// A hash table with linear probing. It either has no slots, or has a free one.
#[derive(Clone, Default)]
struct Page {
    places: Box<[Counter]>,
    len: usize,
}

impl Page {
    #[inline(always)]
    fn home(&self, key: u64) -> usize {
        reduce(mix(key), self.places.len() as u64) as usize
    }

    #[inline(always)]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.places.len() { 0 } else { at + 1 }
    }

    /// The slot that has the key, or else the free slot that would take it.
    #[inline(always)]
    fn find(&self, key: u64) -> usize {
        let mut at = self.home(key);
        while self.places.get(at).is_some_and(|it| it.count() > 0 && it.key() != key) {
            at = self.after(at);
        }
        at
    }

    #[inline(always)]
    fn get(&self, key: u64) -> u32 {
        self.places.get(self.find(key)).map_or(0, |counter| counter.count())
    }

    #[inline(always)]
    fn set(&mut self, key: u64, count: u32) {
        let mut at = self.find(key);
        match (self.places.get(at).is_some_and(|counter| counter.count() > 0), count) {
            (true, 0) => return self.remove(at),
            (false, 0) => return,
            (true, _) => {}
            (false, _) => {
                self.len += 1;
                if self.len >= self.places.len() - self.places.len() / 7 {
                    self.resize();
                    at = self.find(key);
                }
            }
        }
        self.places[at] = Counter::new(key, count);
    }

    /// Removes a counter, and shifts back each later counter whose search would otherwise stop at
    /// the gap.
    fn remove(&mut self, mut gap: usize) {
        let mut at = self.after(gap);
        while self.places[at].count() > 0 {
            let steps_from = |start: usize| (at + self.places.len() - start) % self.places.len();
            if steps_from(self.home(self.places[at].key())) >= steps_from(gap) {
                self.places[gap] = self.places[at];
                gap = at;
            }
            at = self.after(at);
        }
        self.places[gap] = Counter::default();
        self.len -= 1;
        if self.len <= self.places.len() / 4 {
            self.resize();
        }
    }

    /// Resizes to leave a quarter of the slots free. The size is a power of two of bytes, or one
    /// and a half times that, so the allocator wastes nothing.
    #[cold]
    fn resize(&mut self) {
        let needed = (self.len + self.len.div_ceil(4)) * size_of::<Counter>();
        let bytes = needed.next_multiple_of(1 << needed.max(2).ilog2() >> 1);
        let places = vec![Counter::default(); bytes / size_of::<Counter>()].into();
        for counter in std::mem::replace(&mut self.places, places) {
            if counter.count() > 0 {
                self.places[self.find(counter.key())] = counter;
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Repeats {
    /// Empty until there is a repeat.
    pages: Box<[Page]>,
    len: usize,
    buckets: u64,
    page_buckets_log2: u8,
    width: u8,
}

heap_blocks!(Counter {});
heap_blocks!(Page { places });
heap_blocks!(Repeats { pages }, about: Self::bytes);

impl Repeats {
    pub(super) fn new(hashing: &PartialKey, bucket_size: u8) -> Self {
        let buckets = hashing.buckets();
        let width = hashing.width();
        let page_buckets_log2 = ((PAGE_SLOTS_LOG2 - bucket_size.ilog2()) as u8).min(64 - width);
        Self { pages: Box::default(), len: 0, buckets, page_buckets_log2, width }
    }

    /// Takes records as [`Array::read`] gives them. Corrupt data may have them in any order, or
    /// have records that fit no entry.
    pub(super) fn load(&mut self, records: &[u8]) {
        for &record in records.as_chunks().0 {
            let Record { key: (bucket, fingerprint), count } = Record::from_bytes(record);
            if bucket < self.buckets && fingerprint >> self.width == 0 {
                self.set(&Candidates { buckets: [bucket; 2], fingerprint }, count);
            }
        }
    }

    pub(super) fn clear(&mut self) {
        (self.pages, self.len) = Default::default();
    }

    /// The size of the stored records.
    pub(super) fn bytes(&self) -> u64 {
        self.len as u64 * RECORD_BYTES
    }

    /// The index of the page, and the key within it.
    #[inline(always)]
    fn locate(&self, candidates: &Candidates) -> (usize, u64) {
        let bucket = candidates.buckets[0].min(candidates.buckets[1]);
        let in_page = bucket % (1 << self.page_buckets_log2);
        (
            (bucket >> self.page_buckets_log2) as usize,
            in_page << self.width | candidates.fingerprint,
        )
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, candidates: &Candidates) {
        let (index, key) = self.locate(candidates);
        if let Some(page) = self.pages.get(index) {
            prefetch(&page.places, page.home(key));
            // A search often runs on into the next cache line.
            prefetch(&page.places, page.home(key) + 5);
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(super) fn get(&self, candidates: &Candidates) -> u32 {
        let (index, key) = self.locate(candidates);
        self.pages.get(index).map_or(0, |page| page.get(key))
    }

    #[inline(always)]
    pub(super) fn set(&mut self, candidates: &Candidates, count: u32) {
        if self.pages.is_empty() && count > 0 {
            let pages = self.buckets.div_ceil(1 << self.page_buckets_log2);
            self.pages = vec![Page::default(); pages as usize].into();
        }
        let (index, key) = self.locate(candidates);
        if let Some(page) = self.pages.get_mut(index) {
            let others = self.len - page.len;
            page.set(key, count);
            self.len = others + page.len;
        }
    }

    /// One page as it is stored.
    fn records(&self, index: usize) -> Vec<[u8; RECORD_BYTES as usize]> {
        let mut counters = self.pages[index].places.to_vec();
        counters.retain(|counter| counter.count() > 0);
        counters.sort_unstable_by_key(|counter| counter.key());
        let record = |counter: Counter| {
            let bucket = (index as u64) << self.page_buckets_log2 | counter.key() >> self.width;
            let fingerprint = counter.key() % (1 << self.width);
            Record { key: (bucket, fingerprint), count: counter.count() }.to_bytes()
        };
        counters.into_iter().map(record).collect()
    }
}

impl Array for Repeats {
    fn byte_len(&self) -> usize {
        self.bytes() as usize
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        let mut bytes = Vec::with_capacity(range.len());
        let mut start = 0;
        for (index, page) in self.pages.iter().enumerate() {
            let len = page.len * RECORD_BYTES as usize;
            let [from, to] = [range.start, range.end].map(|at| at.saturating_sub(start).min(len));
            if from < to {
                bytes.extend_from_slice(&self.records(index).as_flattened()[from..to]);
            }
            start += len;
        }
        bytes.into()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn empty(buckets: u64, width: u8) -> Repeats {
        let hashing =
            PartialKey { base_buckets: buckets, base_width: width, doublings: 0, extra_width: 0 };
        Repeats::new(&hashing, 2)
    }

    fn candidates((bucket, fingerprint): (u64, u64)) -> Candidates {
        Candidates { buckets: [bucket + 1, bucket], fingerprint }
    }

    #[test]
    fn acts_as_a_sorted_map_through_growth_and_decline() {
        let mut random = fastrand::Rng::with_seed(6);
        for width in [8, 33, 56] {
            let mut repeats = empty(50 << 10, width);
            let mut model = BTreeMap::new();
            for keep_percent in [90, 1, 60, 0] {
                for _ in 0..60_000 {
                    let key = (random.u64(..50) << 10, random.u64(1..64) << (width - 6) | 1);
                    assert_eq!(
                        repeats.get(&candidates(key)),
                        model.get(&key).copied().unwrap_or(0)
                    );
                    let count = if random.u8(..100) < keep_percent { random.u32(1..) } else { 0 };
                    repeats.set(&candidates(key), count);
                    model.insert(key, count);
                }
                let record = |(&(bucket, fingerprint), &count): (&(u64, u64), &u32)| {
                    let record = u128::from(bucket) << 88 | u128::from(fingerprint) << 32;
                    (count > 0).then(|| (record | u128::from(count)).to_le_bytes())
                };
                let bytes: Vec<u8> = model.iter().filter_map(record).flatten().collect();
                assert_eq!(repeats.read(0..repeats.byte_len()), bytes);
                let middle = bytes.len() / 3..bytes.len() / 2;
                assert_eq!(repeats.read(middle.clone()), &bytes[middle]);
                let mut loaded = empty(50 << 10, width);
                loaded.load(&bytes);
                assert_eq!(loaded.read(0..bytes.len()), bytes);
            }
            assert!(repeats.pages.iter().all(|page| page.places.is_empty()));
        }
    }

    /// Short searches are what keep the time and memory that `make bench` measures low.
    #[test]
    fn a_count_is_a_few_steps_from_where_it_is_prefetched() {
        let mut random = fastrand::Rng::with_seed(17);
        let mut repeats = empty(600_000, 8);
        for _ in 0..1_000_000 {
            let bucket = random.u64(..599_999).min(random.u64(..599_999));
            repeats.set(&candidates((bucket, random.u64(1..256))), 1);
        }
        let mut steps = 0;
        let mut bytes = 0;
        for page in &repeats.pages {
            let used = page.places.iter().enumerate().filter(|(_, it)| it.count() > 0);
            let size = page.places.len();
            steps += used.map(|(at, it)| (at + size - page.home(it.key())) % size).sum::<usize>();
            bytes += size_of_val(&*page.places);
        }
        assert!(steps < 2 * repeats.len && bytes < 18 * repeats.len, "{steps}, {bytes}");
    }
}
