//! A native filter between its header and its last byte.

use super::native::{self, Chunk, Header, Stamp};
use super::{Array, ArraySource, Filter};
use crate::base::array::{AlignedBytes, Allocations, Bytes, copy_sparse, zeroed};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::storage::codec::{CUT_SHORT, Sink, Source};

type Allocate = fn(u64) -> Result<AlignedBytes>;

/// The dry run: it notes the length of each array, and how to allocate it.
struct Plan(Vec<(u64, Allocate)>);

impl ArraySource for Plan {
    fn plain(&mut self, len: u64) -> Result<Bytes> {
        self.0.push((len, |len| zeroed(len).map(AlignedBytes::from)));
        Ok(Bytes::default())
    }

    fn aligned(&mut self, len: u64) -> Result<AlignedBytes> {
        self.0.push((len, AlignedBytes::zeroed));
        Ok(AlignedBytes::default())
    }
}

impl ArraySource for std::vec::Drain<'_, AlignedBytes> {
    fn plain(&mut self, len: u64) -> Result<Bytes> {
        self.aligned(len).map(AlignedBytes::into_bytes)
    }

    fn aligned(&mut self, _len: u64) -> Result<AlignedBytes> {
        self.next().ok_or(CUT_SHORT)
    }
}

#[derive(Clone)]
pub(crate) struct Loading {
    header: Bytes,
    stamp: Stamp,
    arrays: Vec<AlignedBytes>,
    total: usize,
    loaded: usize,
    /// The array, and the offset in it, that `loaded` has reached.
    cursor: (usize, usize),
}

impl Loading {
    pub(super) fn start<F: Filter>(frame: Bytes, budget: &dyn Budget) -> Result<Self> {
        let header = Header::open(&frame)?;
        let mut plan = Plan(Vec::new());
        let shell = F::from_native(&header, &mut plan)?;
        let total = plan.0.iter().fold(0, |sum: u64, &(len, _)| sum.saturating_add(len));
        budget.allow(shell.bytes(), total)?;
        let arrays =
            plan.0.into_iter().map(|(len, allocate)| allocate(len)).collect::<Result<_>>()?;
        let stamp = header.stamp;
        Ok(Self { header: frame, stamp, arrays, total: total as usize, loaded: 0, cursor: (0, 0) })
    }

    /// Reads what [`native::save`] wrote.
    pub(super) fn load<F: Filter>(source: &mut dyn Source, budget: &dyn Budget) -> Result<Self> {
        let mut loading = Self::start::<F>(source.bytes()?, budget)?;
        let stored = source.unsigned()?;
        verify(stored <= loading.total_bytes(), "there is more data than the header allows")?;
        while loading.loaded_bytes() < stored {
            let piece = source.bytes()?;
            let left = stored - loading.loaded_bytes();
            verify((1..=left).contains(&(piece.len() as u64)), "a piece has the wrong length")?;
            loading.append(&piece);
        }
        Ok(loading)
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.total as u64
    }

    pub(crate) fn loaded_bytes(&self) -> u64 {
        self.loaded as u64
    }

    pub(super) fn is_complete(&self) -> bool {
        self.loaded == self.total
    }

    /// Says whether the chunk was new: a client that lost its connection may send one again.
    pub(super) fn add(&mut self, chunk: Chunk<'_>) -> Result<bool> {
        self.stamp.admits(chunk.stamp)?;
        verify(chunk.offset <= self.loaded_bytes(), "an earlier chunk is missing")?;
        let fresh = chunk.data.get(self.loaded - chunk.offset as usize..).unwrap_or_default();
        // The source may have grown since its header was read.
        self.append(&fresh[..fresh.len().min(self.total - self.loaded)]);
        Ok(!fresh.is_empty())
    }

    fn append(&mut self, mut data: &[u8]) {
        self.loaded += data.len();
        while !data.is_empty() {
            let (index, offset) = self.cursor;
            let room = &mut self.arrays[index][offset..];
            let (head, rest) = data.split_at(data.len().min(room.len()));
            copy_sparse(&mut room[..head.len()], head);
            self.cursor =
                if rest.is_empty() { (index, offset + head.len()) } else { (index + 1, 0) };
            data = rest;
        }
    }

    /// Gives the arrays away. It cannot fail, since `start` has tried the same header.
    pub(super) fn assemble<F: Filter>(&mut self) -> Result<F> {
        F::from_native(&Header::open(&self.header)?, &mut self.arrays.drain(..))
    }

    pub(super) fn save(&self, sink: &mut dyn Sink) {
        native::save(&self.header, &self.arrays(), Some(self.loaded), sink);
    }

    pub(super) fn each_chunk(&self, each: &mut dyn FnMut(usize, &[u8])) {
        each(0, &self.header);
        native::each_chunk(&self.arrays(), self.loaded, self.stamp, each);
    }

    pub(super) fn allocations(&mut self, visitor: &mut impl Allocations) {
        visitor.other(size_of::<Self>());
        visitor.array(&mut self.header);
        visitor.list(&mut self.arrays);
        self.arrays.iter_mut().for_each(|array| array.allocations(visitor));
    }

    fn arrays(&self) -> Vec<&dyn Array> {
        self.arrays.iter().map(|array| array as &dyn Array).collect()
    }
}
