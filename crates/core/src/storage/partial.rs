//! A native value between its header and the last byte of its arrays.

use super::arrays::DryRun;
use super::format::{Stored, from_native_header};
use super::frame::{Chunk, ChunkData, Header, Stamp};
use super::layout::Layout;
use super::{Array, Dump, Source, dump::Framing};
use crate::base::array::{Bytes, copy_sparse};
use crate::base::blocks::Blocks;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};
use crate::base::heap::heap_blocks;

#[derive(Clone, Default)]
pub struct Partial {
    header: Bytes,
    stamp: Stamp,
    /// The layout that the value will have once it is whole.
    pub(super) layout: Layout,
    /// For a server: its replicas and its AOF are known to have all that has arrived so far.
    pub is_replicated: bool,
    arrays: Vec<Blocks>,
    total: usize,
    loaded: usize,
    /// The piece, counting two for each array, and the offset in it that `loaded` has reached.
    cursor: (usize, usize),
}

heap_blocks!(Partial { header, arrays }, about: Self::total_bytes);

impl Partial {
    pub(super) fn start<T: Stored>(frame: Bytes, budget: &dyn Budget) -> Result<Self> {
        let header = Header::open(&frame)?;
        let mut dry_run = DryRun::default();
        let without_arrays: T = from_native_header(&header, &mut dry_run)?;
        let stamp = header.stamp;
        let total = dry_run.total_bytes();
        budget.allow(without_arrays.bytes(), total.saturating_add(dry_run.growth_bytes))?;
        let arrays = dry_run.allocate()?;
        Ok(Self {
            header: frame,
            stamp,
            layout: without_arrays.layout(),
            is_replicated: false,
            arrays,
            total: total as usize,
            loaded: 0,
            cursor: (0, 0),
        })
    }

    pub(super) fn is_complete(&self) -> bool {
        self.loaded == self.total
    }

    /// Says whether the chunk was new, since a client that lost its connection may send one again.
    /// With the last byte it also gives the value.
    pub(super) fn add<T: Stored>(&mut self, chunk: Chunk<'_>) -> Result<(bool, Option<T>)> {
        let before = (self.loaded, self.cursor);
        self.stamp.admits(chunk.stamp)?;
        let fresh = match chunk.data {
            ChunkData::Arrays { offset, bytes } if offset <= self.loaded as u64 => {
                bytes.get(self.loaded - offset as usize..).unwrap_or_default()
            }
            _ => return Err(Error::Corrupt("an earlier chunk is missing")),
        };
        // The source may have grown since its header was read.
        self.append(&fresh[..fresh.len().min(self.total - self.loaded)]);
        let value = self.is_complete().then(|| self.assemble()).transpose();
        Ok((!fresh.is_empty(), value.inspect_err(|_| self.rewind(before))?))
    }

    /// Takes back the last chunk, so that refusing it changes nothing.
    fn rewind(&mut self, (loaded, cursor): (usize, (usize, usize))) {
        let (index, mut offset) = cursor;
        for piece in self.arrays.iter_mut().flat_map(Blocks::pieces_mut).skip(index) {
            piece[std::mem::take(&mut offset)..].fill(0);
        }
        (self.loaded, self.cursor) = (loaded, cursor);
    }

    fn append(&mut self, mut data: &[u8]) {
        self.loaded += data.len();
        while !data.is_empty() {
            let (index, offset) = self.cursor;
            let room = &mut self.arrays[index / 2].pieces_mut()[index % 2][offset..];
            let (head, rest) = data.split_at(data.len().min(room.len()));
            copy_sparse(&mut room[..head.len()], head);
            self.cursor =
                if rest.is_empty() { (index, offset + head.len()) } else { (index + 1, 0) };
            data = rest;
        }
    }

    /// Builds the value from the arrays. `start` has checked the header, so only the arrays'
    /// content can be refused.
    pub(super) fn assemble<T: Stored>(&mut self) -> Result<T> {
        from_native_header(&Header::open(&self.header)?, &mut self.arrays.iter_mut())
    }
}

impl Partial {
    /// Reads the rest of what [`Dump::save`] wrote, after the header and the number of `stored`
    /// bytes. `first` is the first piece of the data, if that has been read too.
    pub(super) fn load<T: Stored>(
        (header, stored, mut first): (Bytes, u64, Option<Bytes>),
        source: &mut dyn Source,
        budget: &dyn Budget,
    ) -> Result<Self> {
        let mut partial = Self::start::<T>(header, budget)?;
        verify(stored <= partial.total_bytes(), "there is more data than the header allows")?;
        while partial.loaded_bytes() < stored {
            let piece = first.take().map_or_else(|| source.bytes(), Ok)?;
            let left = stored - partial.loaded_bytes();
            verify((1..=left).contains(&(piece.len() as u64)), "a piece has the wrong length")?;
            partial.append(&piece);
        }
        Ok(partial)
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.total as u64
    }

    pub(crate) fn loaded_bytes(&self) -> u64 {
        self.loaded as u64
    }

    /// The dump of the data that has arrived so far.
    pub(super) fn dump(&self) -> Dump<'_> {
        Dump {
            header: self.header[..].into(),
            arrays: self.arrays.iter().map(|array| array as &dyn Array).collect(),
            len: self.loaded,
            framing: Framing::Native(self.stamp),
            records: None,
        }
    }
}
