//! Many streams of fixed-size entries in one temporary file.
//!
//! A stream is a chain of blocks, each of which ends with the offset of the next. So it takes one
//! block of memory however long it is, and a short one never touches the disk.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};

/// Longer blocks write no faster, and push each other out of the CPU's cache.
const BLOCK_ENTRIES_MAX: usize = 4096;
const LINK_BYTES: usize = 8;

const FAILED: &str = "cannot use a temporary file in TMPDIR";

pub struct Spill {
    file: OnceLock<File>,
    len: AtomicU64,
    block_entries: usize,
}

impl Spill {
    pub fn new(block_entries: usize) -> Self {
        let block_entries = block_entries.min(BLOCK_ENTRIES_MAX);
        Self { file: OnceLock::new(), len: AtomicU64::new(0), block_entries }
    }

    pub fn stream<const N: usize>(&self) -> Stream<N> {
        let block_bytes = self.block_entries * N;
        let (first, tail) =
            (self.reserve(block_bytes), Vec::with_capacity(block_bytes + LINK_BYTES));
        Stream { block_bytes, first, next: first, blocks: 0, tail }
    }

    /// The offset for one more block.
    fn reserve(&self, block_bytes: usize) -> u64 {
        self.len.fetch_add((block_bytes + LINK_BYTES) as u64, Relaxed)
    }

    fn file(&self) -> Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = tempfile::tempfile().context(FAILED)?;
        Ok(self.file.get_or_init(|| file))
    }
}

/// Entries of `N` bytes.
pub struct Stream<const N: usize> {
    block_bytes: usize,
    /// The offsets of the first block, and of the one that `tail` will become.
    first: u64,
    next: u64,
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
        spill.file()?.write_all_at(&self.tail, offset).context(FAILED)?;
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
    /// The tail counts as the last.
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
            spill.file()?.read_exact_at(&mut self.block, self.next).context(FAILED)?;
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
