//! Exact answers about more items than fit in memory: a hash join over partitions on disk.
//!
//! Each item is represented by a 128-bit hash, whose low byte selects one of 256 partitions. The
//! partitions are then processed in memory one at a time. That produces a verdict, yes or no, for
//! each hash in the partition's order. Finally the input is read again, and each item takes the
//! next verdict of its partition.

mod memory;
mod spill;

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hasher};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::input::{Batch, Input, Warnings};
pub use memory::Memory;
use spill::{Reader, Spill, Stream};

const PARTITIONS: usize = 256;
const HASH_BYTES: usize = 16;

const NO: [u8; 1] = [0];
const YES: [u8; 1] = [1];
/// The table was full when this hash came up, so a later round must decide.
const UNDECIDED: [u8; 1] = [2];

const CHANGED: &str = "the input changed between its two readings";

/// A hasher for keys that are already hashes, and need no further mixing.
#[derive(Default)]
pub struct Identity(u64);

impl Hasher for Identity {
    fn write(&mut self, _: &[u8]) {
        unreachable!("the table holds only u128");
    }

    fn write_u128(&mut self, hash: u128) {
        // Use the high half, because all hashes in a partition have the same low byte.
        self.0 = (hash >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// A set of 128-bit hashes.
pub type Table = HashSet<u128, BuildHasherDefault<Identity>>;

/// The hashes of one input, by partition. The checksum detects an input that changes between
/// readings.
struct Partitions {
    streams: Vec<Stream<HASH_BYTES>>,
    checksum: u128,
}

struct Join {
    spill: Spill,
    /// Random, so that nobody can prepare lines that collide.
    seed: u64,
    table_items_max: usize,
}

impl Join {
    /// Gives half the memory to the in-memory blocks of the two inputs' streams, and a quarter to
    /// the table.
    fn new(memory: Memory) -> Self {
        let memory = memory.bytes_for_hashes();
        // A `HashSet` has a power of two of slots, with one control byte each, and fills 7 slots in
        // 8.
        let slots = 1 << (memory / 4 / (HASH_BYTES + 1)).ilog2();
        let spill = Spill::new(memory / 2 / (2 * PARTITIONS * HASH_BYTES));
        Self { spill, seed: fastrand::u64(..), table_items_max: slots / 8 * 7 }
    }

    fn partition(&self, input: &Input, warnings: Warnings) -> Result<Partitions> {
        let mut streams: Vec<_> = (0..PARTITIONS).map(|_| self.spill.stream()).collect();
        let mut checksum = 0;
        input.each_batch("hashing", warnings, |batch| {
            for item in batch.items {
                let hash = hash(item, self.seed, &mut checksum);
                streams[usize::from(hash as u8)].push(hash.to_le_bytes(), &self.spill)?;
            }
            Ok(())
        })?;
        Ok(Partitions { streams, checksum })
    }

    /// Empties the table, and reserves room for `items` hashes or for as many as the memory limit
    /// allows.
    fn prepare(&self, table: &mut Table, items: u64) {
        let items = self.table_items_max.min(items as usize);
        table.clear();
        if table.capacity() < items {
            // Free the old table first, so that two tables never exist at once.
            *table = Table::default();
            table.reserve(items);
        }
    }

    /// Makes one pass over a partition, and returns its verdicts. `decide` is called for each hash
    /// that the `earlier` pass left undecided.
    fn round(
        &self,
        hashes: &Stream<HASH_BYTES>,
        earlier: Option<&Stream<1>>,
        mut decide: impl FnMut(u128) -> [u8; 1],
    ) -> Result<Stream<1>> {
        let mut hashes = hashes.reader();
        let mut verdicts = self.spill.stream();
        let mut earlier = earlier.map(Stream::reader);
        while let Some(hash) = hashes.next(&self.spill)? {
            let verdict = earlier.as_mut().map_or(Ok(None), |it| it.next(&self.spill))?;
            let verdict = verdict.filter(|&it| it != UNDECIDED);
            verdicts
                .push(verdict.unwrap_or_else(|| decide(u128::from_le_bytes(hash))), &self.spill)?;
        }
        Ok(verdicts)
    }
}

#[inline]
fn hash(item: &[u8], seed: u64, checksum: &mut u128) -> u128 {
    let hash = xxh3_128_with_seed(item, seed);
    *checksum = checksum.rotate_left(1).wrapping_add(hash);
    hash
}

/// A yes or a no for each item of an input.
pub struct Verdicts {
    join: Join,
    streams: Vec<Stream<1>>,
    checksum: u128,
    pub yes_count: u64,
}

impl Verdicts {
    /// Gives a yes to each item of `second` that also occurs in `first`.
    pub fn common(first: &Input, second: &Input, memory: Memory) -> Result<Self> {
        let join = Join::new(memory);
        let mut table = Table::default();
        let known = join.partition(first, Warnings::Items)?;
        let asked = join.partition(second, Warnings::Items)?;
        let mut streams = Vec::new();
        let mut yes_count = 0;
        for (known, asked) in known.streams.into_iter().zip(asked.streams) {
            let mut reader = known.reader();
            let mut verdicts = None;
            let mut is_last = false;
            while !is_last {
                join.prepare(&mut table, known.len());
                while table.len() < join.table_items_max && !is_last {
                    match reader.next(&join.spill)? {
                        Some(hash) => _ = table.insert(u128::from_le_bytes(hash)),
                        None => is_last = true,
                    }
                }
                verdicts = Some(join.round(&asked, verdicts.as_ref(), |hash| {
                    let is_known = table.contains(&hash);
                    yes_count += u64::from(is_known);
                    if is_known {
                        YES
                    } else if is_last {
                        NO
                    } else {
                        UNDECIDED
                    }
                })?);
            }
            streams.extend(verdicts);
        }
        Ok(Self { join, streams, checksum: asked.checksum, yes_count })
    }

    /// Gives a yes to the first occurrence of each item, and a no to its repeats.
    pub fn distinct(input: &Input, memory: Memory) -> Result<Self> {
        let join = Join::new(memory);
        let mut table = Table::default();
        let partitions = join.partition(input, Warnings::Items)?;
        let mut streams = Vec::new();
        let mut yes_count = 0;
        for hashes in partitions.streams {
            let mut verdicts = None;
            let mut is_settled = false;
            while !std::mem::replace(&mut is_settled, true) {
                join.prepare(&mut table, hashes.len());
                verdicts = Some(join.round(&hashes, verdicts.as_ref(), |hash| {
                    if table.contains(&hash) {
                        NO
                    } else if table.len() < join.table_items_max {
                        table.insert(hash);
                        YES
                    } else {
                        is_settled = false;
                        UNDECIDED
                    }
                })?);
                yes_count += table.len() as u64;
            }
            streams.extend(verdicts);
        }
        Ok(Self { join, streams, checksum: partitions.checksum, yes_count })
    }

    pub fn no_count(&self) -> u64 {
        self.streams.iter().map(Stream::len).sum::<u64>() - self.yes_count
    }

    /// Reads the input again, and calls `each` with every batch and the verdicts of its items.
    pub fn replay(
        &self,
        input: &Input,
        activity: &'static str,
        mut each: impl FnMut(&Batch<'_>, &[bool]) -> Result<()> + Send,
    ) -> Result<()> {
        let mut readers: Vec<Reader<'_, 1>> = self.streams.iter().map(Stream::reader).collect();
        let mut verdicts = Vec::new();
        let mut checksum = 0;
        input.each_batch(activity, Warnings::None, |batch| {
            verdicts.clear();
            for item in batch.items {
                let reader =
                    &mut readers[usize::from(hash(item, self.join.seed, &mut checksum) as u8)];
                verdicts.push(reader.next(&self.join.spill)?.context(CHANGED)? == YES);
            }
            each(batch, &verdicts)
        })?;
        ensure!(checksum == self.checksum, CHANGED);
        Ok(())
    }
}

/// The items whose verdict is yes.
pub fn chosen<'a>(items: &[&'a [u8]], verdicts: &[bool]) -> Vec<&'a [u8]> {
    items.iter().zip(verdicts).filter(|&(_, &yes)| yes).map(|(&item, _)| item).collect()
}
