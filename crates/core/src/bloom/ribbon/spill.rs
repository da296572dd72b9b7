//! More hashes than fit in memory: sorted runs in a temporary file, read back by their first byte.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::base::spill_file::SpillFile;

pub(super) const PARTITIONS: usize = 256;

/// The hashes that wait in memory: 64 MiB.
const BUFFERED_HASHES: usize = 4 << 20;

/// A core sorts this many at a time.
const RUN_HASHES: usize = 256 << 10;

/// With shorter runs, their indexes would take more memory than the buffers.
const RUN_HASHES_MIN: usize = 4 << 10;

struct Run {
    offset: u64,
    /// Where each partition starts in the run, and where the last ends.
    starts: [u32; PARTITIONS + 1],
}

pub(super) struct Spill {
    buffer: Vec<u128>,
    buffer_len_max: usize,
    runs: Vec<Run>,
    file: Arc<SpillFile>,
}

fn partition_start(sorted: &[u128], partition: usize) -> usize {
    sorted.partition_point(|&hash| hash >> 120 < partition as u128)
}

fn sorted_distinct(mut hashes: Vec<u128>) -> Vec<u128> {
    // The stable sort merges runs that are sorted already.
    hashes.sort();
    hashes.dedup();
    hashes
}

impl Spill {
    /// Makes `count` spills that share one file and the memory of one spill.
    pub(super) fn sharing(count: usize) -> impl Iterator<Item = Self> {
        let file = Arc::<SpillFile>::default();
        (0..count).map(move |_| Self {
            buffer: Vec::new(),
            buffer_len_max: (BUFFERED_HASHES / count).max(RUN_HASHES_MIN),
            runs: Vec::new(),
            file: Arc::clone(&file),
        })
    }

    /// After an error the hash is left out, and all earlier ones are kept.
    #[inline]
    pub(super) fn push(&mut self, hash: u128) -> io::Result<()> {
        if self.buffer.len() == self.buffer_len_max {
            self.write_runs()?;
        }
        self.buffer.push(hash);
        Ok(())
    }

    #[cold]
    fn write_runs(&mut self) -> io::Result<()> {
        let write = |chunk: &mut [u128]| {
            chunk.sort_unstable();
            let mut hashes = chunk.to_vec();
            hashes.dedup();
            let starts =
                std::array::from_fn(|partition| partition_start(&hashes, partition) as u32);
            let bytes: &[u8] = bytemuck::cast_slice(&hashes);
            let offset = self.file.reserve(bytes.len());
            self.file.write_at(offset, bytes).map(|()| Run { offset, starts })
        };
        let runs: io::Result<Vec<Run>> =
            self.buffer.par_chunks_mut(RUN_HASHES).map(write).collect();
        self.runs.extend(runs?);
        self.buffer.clear();
        Ok(())
    }

    /// Ends the writing. What is still in memory stays there.
    pub(super) fn sorted(mut self) -> Sorted {
        self.buffer.par_chunks_mut(RUN_HASHES).for_each(<[u128]>::sort_unstable);
        Sorted(self)
    }
}

pub(super) struct Sorted(Spill);

impl Sorted {
    /// The distinct hashes of these partitions, in rising order.
    pub(super) fn read(&self, partitions: Range<usize>) -> io::Result<Vec<u128>> {
        let Spill { buffer, runs, file, .. } = &self.0;
        let mut hashes = Vec::new();
        for run in buffer.chunks(RUN_HASHES) {
            let [start, end] =
                [partitions.start, partitions.end].map(|it| partition_start(run, it));
            hashes.extend_from_slice(&run[start..end]);
        }
        let mut distinct = hashes.len();
        for Run { offset, starts } in runs {
            // Removes repeats on the way, or an item that is in every run would take memory for
            // each run.
            if hashes.len() > (2 * distinct).max(4 * RUN_HASHES) {
                hashes = sorted_distinct(hashes);
                distinct = hashes.len();
            }
            let start = starts[partitions.start];
            let end = starts[partitions.end];
            let len = hashes.len();
            hashes.resize(len + (end - start) as usize, 0);
            let bytes = bytemuck::cast_slice_mut(&mut hashes[len..]);
            file.read_at(offset + 16 * u64::from(start), bytes)?;
        }
        Ok(sorted_distinct(hashes))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn spills_that_share_a_file_each_give_back_their_own_distinct_hashes() {
        let mut random = fastrand::Rng::with_seed(50);
        let mut spills: Vec<_> =
            Spill::sharing(5000).take(2).map(|it| (it, BTreeSet::new())).collect();
        for _ in 0..2_400_000 {
            let (spill, expected) = &mut spills[random.usize(..2)];
            let hash = random.u128(..90_000).wrapping_mul(0x9e37_79b9_7f4a_7c15 << 64 | 1);
            spill.push(hash).unwrap();
            expected.insert(hash);
        }
        for (spill, expected) in spills {
            assert!(spill.runs.len() > 100 && !spill.buffer.is_empty());
            let sorted = spill.sorted();
            let one_by_one = (0..PARTITIONS).flat_map(|it| sorted.read(it..it + 1).unwrap());
            assert!(one_by_one.eq(expected.iter().copied()));
            assert!(sorted.read(0..PARTITIONS).unwrap().into_iter().eq(expected));
        }
    }
}
