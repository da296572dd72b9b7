//! Many streams of fixed-size entries in one temporary file.
//!
//! A stream is a chain of blocks, and each block ends with the file offset of the next. Only the
//! last block is in memory, however long the stream is. A stream shorter than one block never
//! touches the disk.

use anyhow::Result;
use rustbloom_core::base::spill_file::SpillFile;

/// Longer blocks are no faster to write, and evict each other from the CPU's cache.
const BLOCK_ENTRIES_MAX: usize = 4096;
const LINK_BYTES: usize = 8;

pub struct Spill {
    file: SpillFile,
    block_entries: usize,
}

impl Spill {
    pub fn new(block_entries: usize) -> Self {
        let block_entries = block_entries.min(BLOCK_ENTRIES_MAX);
        Self { file: SpillFile::default(), block_entries }
    }

    pub fn stream<const N: usize>(&self) -> Stream<N> {
        let block_bytes = self.block_entries * N;
        let first = self.reserve(block_bytes);
        let tail = Vec::with_capacity(block_bytes + LINK_BYTES);
        Stream { block_bytes, first, next: first, blocks: 0, tail }
    }

    /// Reserves room in the file for one more block, and returns its offset.
    fn reserve(&self, block_bytes: usize) -> u64 {
        self.file.reserve(block_bytes + LINK_BYTES)
    }
}

/// An append-only sequence of entries of `N` bytes each.
pub struct Stream<const N: usize> {
    block_bytes: usize,
    /// The file offset of the first block.
    first: u64,
    /// The file offset at which `tail` will be written once it is full.
    next: u64,
    /// The number of blocks in the file.
    blocks: u64,
    tail: Vec<u8>,
}

impl<const N: usize> Stream<N> {
    pub fn len(&self) -> u64 {
        (self.blocks * self.block_bytes as u64 + self.tail.len() as u64) / N as u64
    }

    #[inline]
    pub fn push(&mut self, entry: [u8; N], spill: &Spill) -> Result<()> {
        self.tail.extend_from_slice(&entry);
        if self.tail.len() == self.block_bytes { self.write_block(spill) } else { Ok(()) }
    }

    #[cold]
    fn write_block(&mut self, spill: &Spill) -> Result<()> {
        let offset = std::mem::replace(&mut self.next, spill.reserve(self.block_bytes));
        self.tail.extend_from_slice(&self.next.to_le_bytes());
        spill.file.write_at(offset, &self.tail)?;
        self.tail.clear();
        self.blocks += 1;
        Ok(())
    }

    pub fn reader(&self) -> Reader<'_, N> {
        Reader { stream: self, next: self.first, blocks_read: 0, block: Vec::new(), at: 0 }
    }
}

pub struct Reader<'a, const N: usize> {
    stream: &'a Stream<N>,
    next: u64,
    /// The stream's in-memory tail counts as its last block.
    blocks_read: u64,
    block: Vec<u8>,
    at: usize,
}

impl<const N: usize> Reader<'_, N> {
    #[inline]
    pub fn next(&mut self, spill: &Spill) -> Result<Option<[u8; N]>> {
        if self.at == self.block.len() {
            self.read_block(spill)?;
        }
        let entry = self.block[self.at..].first_chunk().copied();
        self.at += entry.map_or(0, |_| N);
        Ok(entry)
    }

    #[cold]
    fn read_block(&mut self, spill: &Spill) -> Result<()> {
        let Stream { block_bytes, blocks, ref tail, .. } = *self.stream;
        if self.blocks_read < blocks {
            self.block.resize(block_bytes + LINK_BYTES, 0);
            spill.file.read_at(self.next, &mut self.block)?;
            self.next = u64::from_le_bytes(*self.block.last_chunk().expect("a block has a link"));
            self.block.truncate(block_bytes);
        } else {
            self.block.clear();
            self.block.extend_from_slice(if self.blocks_read == blocks { tail } else { &[] });
        }
        (self.blocks_read, self.at) = (self.blocks_read + 1, 0);
        Ok(())
    }
}
