//! A value as a header and data chunks, for `SCANDUMP`, AOF rewrites and files.
//!
//! In every layout the data is the value's arrays laid end to end. A chunk's iterator is one more
//! than the offset at which it ends, so the header's is 1. A native value may go on with
//! [`Records`].

use std::borrow::Cow;

use bincode::Encode;

use super::arrays::{Array, pieces};
use super::codec::{CHUNK_BYTES, Sink};
use super::frame::{self, Stamp, Tag};
use super::records::{FIRST_OFFSET, Records};

pub const HEADER_ITERATOR: i64 = 1;

/// `SCANDUMP` must answer chunks of this size to give the same iterators as RedisBloom.
const PEER_SCANDUMP_BYTES: usize = 16 << 20;

type Chunk<'a> = (i64, Cow<'a, [u8]>);

#[derive(Clone, Copy)]
pub(super) enum Framing {
    /// Each chunk has a stamp, its offset and a checksum.
    Native(Stamp),
    /// A chunk is bare bytes of one array.
    Peer,
}

pub struct Dump<'a> {
    pub(super) header: Cow<'a, [u8]>,
    pub(super) arrays: Vec<&'a dyn Array>,
    /// The bytes of data: all that the arrays have, unless the value is still loading.
    pub(super) len: usize,
    pub(super) framing: Framing,
    pub(super) records: Option<&'a dyn Records>,
}

impl<'a> Dump<'a> {
    pub fn native(tag: Tag, stamp: Stamp, body: &impl Encode, arrays: Vec<&'a dyn Array>) -> Self {
        Self::whole(frame::header(tag, stamp, body), arrays, Framing::Native(stamp))
    }

    pub(crate) fn peer(header: Vec<u8>, arrays: Vec<&'a dyn Array>) -> Self {
        Self::whole(header, arrays, Framing::Peer)
    }

    fn whole(header: Vec<u8>, arrays: Vec<&'a dyn Array>, framing: Framing) -> Self {
        let len = arrays.iter().map(|array| array.byte_len()).sum();
        Self { header: header.into(), arrays, len, framing, records: None }
    }

    pub fn with(self, records: Option<&'a dyn Records>) -> Self {
        Self { records, ..self }
    }

    pub(crate) fn records(&self) -> Option<&'a dyn Records> {
        self.records
    }

    /// The header and then all data, in chunks that every server takes.
    pub fn into_chunks(mut self) -> impl Iterator<Item = Chunk<'a>> {
        let header = std::mem::take(&mut self.header);
        let mut offset = 0;
        let data: Box<dyn Iterator<Item = Chunk<'a>>> = match self.framing {
            Framing::Native(stamp) => Box::new(std::iter::from_fn(move || {
                self.native_chunk(offset, stamp).inspect(|chunk| offset = chunk.0 as usize - 1)
            })),
            Framing::Peer => {
                Box::new(pieces(self.arrays, 0..self.len, CHUNK_BYTES).map(move |piece| {
                    offset += piece.len();
                    (offset as i64 + 1, piece)
                }))
            }
        };
        std::iter::once((HEADER_ITERATOR, header)).chain(data)
    }

    /// Writes the RDB fields of a native value: the header, the number of data bytes, and the data
    /// in pieces. Pieces are used because the server would double the memory of one large string.
    ///
    /// Any records follow in runs. Each run comes after its end position, and an end of 0 closes
    /// the list.
    pub fn save(&self, sink: &mut dyn Sink) {
        sink.bytes(&self.header);
        sink.unsigned(self.len as u64);
        pieces(self.arrays.iter().copied(), 0..self.len, CHUNK_BYTES)
            .for_each(|it| sink.bytes(&it));
        let Some(records) = self.records else { return };
        let mut position = 0;
        while let Some(run) = records.read(position, CHUNK_BYTES) {
            sink.unsigned(run.end);
            sink.bytes(&run.data);
            position = run.end;
        }
        sink.unsigned(0);
    }

    fn native_chunk(&self, start: usize, stamp: Stamp) -> Option<Chunk<'a>> {
        if start >= self.len {
            let run =
                self.records?.read((start as u64).saturating_sub(FIRST_OFFSET), CHUNK_BYTES)?;
            return Some((
                (FIRST_OFFSET + run.end) as i64 + 1,
                frame::records_chunk(stamp, &run).into(),
            ));
        }
        let end = self.len.min(start.saturating_add(CHUNK_BYTES));
        let data = pieces(self.arrays.iter().copied(), start..end, CHUNK_BYTES);
        Some((end as i64 + 1, frame::chunk(stamp, start..end, data).into()))
    }
}

impl<'a> Dump<'a> {
    pub fn header(&self) -> &[u8] {
        &self.header
    }

    /// Stamps the chunks so that the loader of a dump that began on another filter refuses them.
    pub fn of_another_filter(mut self) -> Self {
        if let Framing::Native(stamp) = &mut self.framing {
            stamp.history = !stamp.history;
        }
        self
    }

    pub fn has_only_zeros(&self) -> bool {
        pieces(self.arrays.iter().copied(), 0..self.len, CHUNK_BYTES)
            .all(|piece| crate::base::array::is_zero(&piece))
    }

    /// The chunk that follows `iterator`, where 0 stands for the start.
    pub fn into_chunk_after(self, iterator: i64) -> Option<Chunk<'a>> {
        let Some(offset) = usize::try_from(iterator).ok()?.checked_sub(1) else {
            return Some((HEADER_ITERATOR, self.header));
        };
        match self.framing {
            Framing::Native(stamp) => self.native_chunk(offset, stamp),
            Framing::Peer => {
                let piece = pieces(self.arrays, offset..self.len, PEER_SCANDUMP_BYTES).next()?;
                Some((iterator + piece.len() as i64, piece))
            }
        }
    }

    /// A chunk without data, whose stamp raises the item count of a copy that has all the arrays.
    /// `None` in RedisBloom's layout, which has no such chunk.
    pub fn count_chunk(&self) -> Option<Chunk<'a>> {
        let Framing::Native(stamp) = self.framing else { return None };
        let chunk = frame::chunk(stamp, self.len..self.len, std::iter::empty());
        Some((self.len as i64 + 1, chunk.into()))
    }

    /// The chunks that a loader needs. RedisBloom's loader starts from zeroed arrays, so chunks of
    /// zeros are left out for it.
    pub fn into_needed_chunks(self) -> impl Iterator<Item = Chunk<'a>> {
        let framing = self.framing;
        self.into_chunks().filter(move |(iterator, chunk)| match framing {
            Framing::Native(_) => true,
            Framing::Peer => *iterator == HEADER_ITERATOR || !crate::base::array::is_zero(chunk),
        })
    }
}
