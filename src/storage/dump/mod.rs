//! Filters as a header and data chunks: `SCANDUMP`, `LOADCHUNK`, AOF rewrite and filter files.
//!
//! In both layouts the data is the filter's arrays laid end to end, and a chunk's iterator is one
//! more than the offset at which it ends. The header has iterator 1.

mod loading;
pub(crate) mod native;
mod peer;
mod whole;

use std::borrow::Cow;
use std::ffi::CStr;
use std::ops::{Deref, Range};

use crate::base::array::{AlignedBytes, Allocations, Bytes, zeroed};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::storage::codec::{Sink, Source};
use crate::storage::payload;
use crate::storage::stored::{Emit, Format, Layout, Stored};
pub(crate) use loading::Loading;
use native::{Header, Stamp};
pub(crate) use whole::from_chunks;

pub(crate) use peer::{CHUNK_OUTSIDE, CHUNK_OVERHANGS};

pub(crate) const HEADER_ITERATOR: i64 = 1;

/// A run of stored bytes, which need not lie in memory as such.
pub(crate) trait Array {
    fn byte_len(&self) -> usize;
    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]>;
}

impl<T: Deref<Target = [u8]>> Array for T {
    fn byte_len(&self) -> usize {
        self.len()
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self[range])
    }
}

/// Supplies a native filter's arrays in order, by their length. A header is first checked in a
/// dry run, in which the arrays are empty and the filter is dropped unused.
pub(crate) trait ArraySource {
    fn plain(&mut self, len: u64) -> Result<Bytes>;
    fn aligned(&mut self, len: u64) -> Result<AlignedBytes>;
}

pub(crate) type TakeArray<'a> = &'a mut dyn ArraySource;

/// The arrays of a new filter.
pub(crate) struct Zeroed;

impl ArraySource for Zeroed {
    fn plain(&mut self, len: u64) -> Result<Bytes> {
        zeroed(len)
    }

    fn aligned(&mut self, len: u64) -> Result<AlignedBytes> {
        AlignedBytes::zeroed(len)
    }
}

/// A family that has both layouts and travels in chunks.
pub(crate) trait Filter: Clone + Send + 'static {
    const FAMILY: &'static str;
    const FORMATS: &'static [Format];
    const LOAD_COMMAND: &'static CStr;

    fn layout(&self) -> Layout;
    fn bytes(&self) -> u64;
    fn allocations(&mut self, visitor: &mut impl Allocations);
    fn header(&self) -> Vec<u8>;
    fn arrays(&self) -> Vec<&dyn Array>;

    /// False for the rare stored filter that its header cannot describe.
    fn has_dump(&self) -> bool {
        true
    }

    /// `None` in the `redisbloom` layout.
    fn stamp(&self) -> Option<Stamp>;
    fn from_native(header: &Header<'_>, take: TakeArray<'_>) -> Result<Self>;

    /// A filter with zeroed arrays.
    fn from_compat_header(header: &[u8], budget: &dyn Budget) -> Result<Self>;
    /// None in the native layout.
    fn compat_arrays(&mut self) -> Vec<&mut [u8]>;
    /// Writes nothing in the native layout.
    fn save_compat(&self, sink: &mut dyn Sink);
    fn load_compat(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self>;
}

/// The chunk that follows `iterator`, with its own iterator.
pub(crate) fn next_chunk<F: Filter>(filter: &F, iterator: i64) -> Option<(i64, Cow<'_, [u8]>)> {
    if iterator == 0 {
        return Some((HEADER_ITERATOR, filter.header().into()));
    }
    let offset = usize::try_from(iterator).ok()? - 1;
    let (end, chunk) = match filter.stamp() {
        Some(stamp) => native::chunk_at(&filter.arrays(), offset..usize::MAX, stamp)?,
        None => peer::chunk_at(&filter.arrays(), offset, peer::SCANDUMP_BYTES)?,
    };
    Some((end as i64 + 1, chunk))
}

/// The whole dump, header first, in chunks that every server takes.
pub(crate) fn chunks<F: Filter>(filter: &F) -> impl Iterator<Item = (i64, Cow<'_, [u8]>)> {
    let (arrays, mut offset) = (filter.arrays(), 0);
    let data = std::iter::from_fn(move || {
        let chunk;
        (offset, chunk) = match filter.stamp() {
            Some(stamp) => native::chunk_at(&arrays, offset..usize::MAX, stamp)?,
            None => peer::chunk_at(&arrays, offset, native::CHUNK_BYTES)?,
        };
        Some((offset as i64 + 1, chunk))
    });
    std::iter::once((HEADER_ITERATOR, filter.header().into())).chain(data)
}

/// What a key or a file reader holds: a filter, or a native one whose chunks are still arriving.
#[derive(Clone)]
pub(crate) enum Contents<F> {
    Ready(F),
    Loading(Box<Loading>),
}

impl<F: Filter> Contents<F> {
    pub(crate) fn from_header(header: &[u8], budget: &dyn Budget) -> Result<Self> {
        if native::is_header(header) {
            Loading::start::<F>(header.into(), budget).map(|start| Self::Loading(start.into()))
        } else {
            F::from_compat_header(header, budget).map(Self::Ready)
        }
    }

    /// Takes a data chunk, and says whether that changed anything.
    pub(crate) fn load_chunk(&mut self, iterator: i64, chunk: &[u8]) -> Result<bool> {
        match self {
            Self::Loading(loading) => {
                let changed = loading.add(native::Chunk::open(iterator, chunk)?)?;
                self.finish()?;
                Ok(changed)
            }
            Self::Ready(filter) => match filter.stamp() {
                None => peer::load_chunk(filter.compat_arrays(), iterator, chunk).map(|()| true),
                Some(stamp) => {
                    // A source that grew during the dump goes on to layers that only hold items
                    // from after its start.
                    let chunk = native::Chunk::open(iterator, chunk)?;
                    let end = total_len(&filter.arrays()) as u64;
                    verify(chunk.offset >= end, "the filter is already complete")?;
                    stamp.admits(chunk.stamp).map(|()| false)
                }
            },
        }
    }

    fn finish(&mut self) -> Result<()> {
        if let Self::Loading(loading) = self
            && loading.is_complete()
        {
            *self = Self::Ready(loading.assemble()?);
        }
        Ok(())
    }
}

impl<F: Filter> Stored for Contents<F> {
    const FAMILY: &'static str = F::FAMILY;
    const FORMATS: &'static [Format] = F::FORMATS;

    fn layout(&self) -> Layout {
        match self {
            Self::Ready(filter) => filter.layout(),
            Self::Loading(_) => Layout::Native,
        }
    }

    fn bytes(&self) -> u64 {
        match self {
            Self::Ready(filter) => filter.bytes(),
            Self::Loading(loading) => loading.total_bytes(),
        }
    }

    fn save(&mut self, sink: &mut dyn Sink) {
        match self {
            Self::Loading(loading) => loading.save(sink),
            Self::Ready(filter) => match filter.layout() {
                Layout::Native => native::save(&filter.header(), &filter.arrays(), None, sink),
                Layout::RedisBloom => filter.save_compat(sink),
            },
        }
    }

    fn load(
        layout: Layout,
        version: u32,
        source: &mut dyn Source,
        budget: &dyn Budget,
    ) -> Result<Self> {
        if layout == Layout::RedisBloom {
            return F::load_compat(version, source, budget).map(Self::Ready);
        }
        let mut loading = Loading::load::<F>(source, budget)?;
        Ok(if loading.is_complete() {
            Self::Ready(loading.assemble()?)
        } else {
            Self::Loading(loading.into())
        })
    }

    fn rewrite(&mut self, emit: Emit<'_>) {
        if matches!(self, Self::Ready(filter) if !filter.has_dump()) {
            return payload::emit_restore(self, emit);
        }
        let mut emit_chunk = |end: usize, chunk: &[u8]| {
            emit(F::LOAD_COMMAND, &[(end + 1).to_string().as_bytes(), chunk]);
        };
        match self {
            Self::Loading(loading) => loading.each_chunk(&mut emit_chunk),
            Self::Ready(filter) => {
                emit_chunk(0, &filter.header());
                match filter.stamp() {
                    Some(stamp) => {
                        native::each_chunk(&filter.arrays(), usize::MAX, stamp, &mut emit_chunk);
                    }
                    None => peer::each_nonzero_chunk(&filter.arrays(), &mut emit_chunk),
                }
            }
        }
    }

    fn allocations(&mut self, visitor: &mut impl Allocations) {
        match self {
            Self::Ready(filter) => filter.allocations(visitor),
            Self::Loading(loading) => loading.allocations(visitor),
        }
    }
}

/// The parts of `range` in each array that it crosses, none longer than `most`.
fn pieces<'a>(
    arrays: &[&'a dyn Array],
    range: Range<usize>,
    most: usize,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let mut start = 0;
    arrays.iter().flat_map(move |&array| {
        let len = array.byte_len();
        let [from, to] = [range.start, range.end].map(|at| at.saturating_sub(start).min(len));
        start += len;
        (from..to).step_by(most).map(move |at| array.read(at..to.min(at + most)))
    })
}

fn total_len(arrays: &[&dyn Array]) -> usize {
    arrays.iter().map(|array| array.byte_len()).sum()
}
