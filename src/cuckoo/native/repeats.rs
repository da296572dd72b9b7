//! How many further copies an entry stands for. Copies in slots of their own would jam eviction.
//!
//! Sorted runs of 16-byte records: small, in a fixed order for saving, and with no step that
//! takes time in proportion to their number.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::buffer::Allocations;
use crate::dump::Array;
use crate::fingerprints::Spot;

pub(super) const RECORD_BYTES: u64 = size_of::<Record>() as u64;
pub(super) const BUCKET_BITS: u32 = 40;

const RUN_MAX: usize = 256;
const RUN_STEP: usize = 8;

/// What a node of the directory costs, and how many runs it has on average.
const NODE_BYTES: usize = 512;
const RUNS_PER_NODE: usize = 7;

/// From the top: the lower bucket of the pair (40 bits), the fingerprint (56) and the count (32).
/// Two words, because a `u128` asks for more alignment than the server's allocator promises.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Record([u64; 2]);

impl Record {
    /// With a count of 0, so it sorts just before the record of its spot.
    fn key(spot: &Spot) -> Self {
        let bucket = spot.buckets[0].min(spot.buckets[1]);
        Self([bucket << 24 | spot.fingerprint >> 32, spot.fingerprint << 32])
    }

    fn count(self) -> u32 {
        self.0[1] as u32
    }

    fn with_count(self, count: u32) -> Self {
        Self([self.0[0], self.0[1] >> 32 << 32 | u64::from(count)])
    }
}

#[derive(Clone, Default)]
pub(super) struct Repeats {
    /// What sorts before all `runs`. Most tables have nothing more, and so need no directory.
    first: Vec<Record>,
    /// Each run holds the records from its own key up to the next run's.
    runs: BTreeMap<Record, Vec<Record>>,
    len: usize,
}

impl Repeats {
    /// Reads records as [`Array::read`] gives them. Altered data may be in any order.
    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        let mut repeats = Self::default();
        for &record in bytes.as_chunks().0 {
            let number = u128::from_le_bytes(record);
            let record = Record([(number >> 64) as u64, number as u64]);
            repeats.store(record.with_count(0), record.count());
        }
        repeats
    }

    pub(super) fn bytes(&self) -> u64 {
        self.len as u64 * RECORD_BYTES
    }

    pub(super) fn get(&self, spot: &Spot) -> u32 {
        let key = Record::key(spot);
        let run = self.runs.range(..=key).next_back().map_or(&self.first, |(_, run)| run);
        position(run, key).map_or(0, |at| run[at].count())
    }

    pub(super) fn set(&mut self, spot: &Spot, count: u32) {
        self.store(Record::key(spot), count);
    }

    fn store(&mut self, key: Record, count: u32) {
        let (start, run) = match self.runs.range_mut(..=key).next_back() {
            Some((&start, run)) => (Some(start), run),
            None => (None, &mut self.first),
        };
        match (position(run, key), count) {
            (Ok(at), 1..) => run[at] = key.with_count(count),
            (Ok(at), 0) => {
                run.remove(at);
                self.len -= 1;
                if run.capacity() > 2 * run.len() + RUN_STEP {
                    run.shrink_to_fit();
                }
            }
            (Err(at), 1..) => {
                if run.len() == run.capacity() {
                    run.reserve_exact(RUN_STEP.min(run.len() + 1));
                }
                run.insert(at, key.with_count(count));
                self.len += 1;
            }
            (Err(_), 0) => {}
        }
        if let Some(start) = start.filter(|_| run.is_empty()) {
            self.runs.remove(&start);
        } else if run.len() == RUN_MAX {
            let upper = run.split_off(RUN_MAX / 2);
            run.shrink_to_fit();
            self.runs.insert(upper[0].with_count(0), upper);
        }
    }

    pub(super) fn allocations(&mut self, visitor: &mut impl Allocations) {
        visitor.other(self.runs.len().div_ceil(RUNS_PER_NODE) * NODE_BYTES);
        visitor.list(&mut self.first);
        self.runs.values_mut().for_each(|run| visitor.list(run));
    }
}

fn position(run: &[Record], key: Record) -> Result<usize, usize> {
    run.binary_search_by_key(&key, |record| record.with_count(0))
}

impl Array for Repeats {
    fn byte_len(&self) -> usize {
        self.bytes() as usize
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        let record_bytes = RECORD_BYTES as usize;
        let records =
            self.first.iter().chain(self.runs.values().flatten()).skip(range.start / record_bytes);
        let bytes = records.flat_map(|&Record([high, low])| {
            (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
        });
        bytes.skip(range.start % record_bytes).take(range.len()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acts_as_a_sorted_map_through_growth_and_decline() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut repeats, mut model) = (Repeats::default(), BTreeMap::new());
        let spot = |(bucket, fingerprint)| Spot { buckets: [bucket + 1, bucket], fingerprint };
        for keep_percent in [90, 1, 60, 0] {
            for _ in 0..60_000 {
                let key = (random.u64(..50) << 30, random.u64(1..60) << 40 | 1);
                assert_eq!(repeats.get(&spot(key)), model.get(&key).copied().unwrap_or(0));
                let count = if random.u8(..100) < keep_percent { random.u32(1..) } else { 0 };
                repeats.set(&spot(key), count);
                model.insert(key, count);
            }
            assert_eq!(repeats.len, model.values().filter(|&&count| count > 0).count());
            let bytes = repeats.read(0..repeats.byte_len());
            assert!(bytes.as_chunks().0.iter().map(|&it| u128::from_le_bytes(it)).is_sorted());
            assert_eq!(Repeats::from_bytes(&bytes).read(0..bytes.len()), bytes);
            let middle = bytes.len() / 3..bytes.len() / 2;
            assert_eq!(repeats.read(middle.clone()), &bytes[middle]);
        }
        assert!(repeats.runs.is_empty());
    }
}
