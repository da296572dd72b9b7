//! The frames of a native dump. `docs/formats.md` has the header bodies.
//!
//! ```text
//! header: "rustbloom" ff ff ff | u8 version | u8 kind | stamp | body | u64 checksum
//! chunk:  stamp | u64 offset | data | u64 checksum
//!   or:   stamp | u64 2^46 + start | u64 end | records | u64 checksum
//! stamp:  u32 history | u32 first item | u64 items
//! ```

use std::borrow::Cow;
use std::ops::Range;

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use super::codec::{CUT_SHORT, Packed};
use super::records::{FIRST_OFFSET, RecordRun};
use crate::base::error::{Error, Result, verify};
use crate::hash::mix;

/// No RedisBloom header starts with these bytes. It would have billions of layers, or a number of
/// buckets that is not a power of two.
const MAGIC: &[u8] = b"rustbloom\xff\xff\xff";

/// Bounds what decoding a body may allocate. The most tables, with every stash full, take 39 MB.
const BODY_LIMIT: usize = 40 << 20;
const BODY: Configuration<LittleEndian, Varint, Limit<BODY_LIMIT>> =
    bincode::config::standard().with_limit();

/// Which native format a header is in. Kinds are unique across families, and `docs/formats.md`
/// lists them. Each kind counts its own versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub kind: u8,
    pub version: u8,
}

/// A dump is read a chunk at a time while clients write. Its header and every chunk carry this, so
/// that a loader can tell whether they make one whole filter.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// A running hash of the parameters, and of every write that could move or remove an item.
    pub history: u32,
    /// A hash of a Bloom filter's first item. It tells this filter from another with the same
    /// parameters.
    pub(crate) first_item: u32,
    /// The item count, which never falls while `history` stays the same.
    pub items: u64,
}

/// Hashes one more write into [`Stamp::history`]. `detail` is anything that identifies the write.
#[inline(always)]
pub(crate) fn next_history(history: u32, detail: u64) -> u32 {
    (mix(detail ^ (u64::from(history) + 1)) >> 32) as u32
}

impl Stamp {
    /// Does a filter stamped `later` still hold everything that this one held, at the same offsets?
    pub(super) fn admits(self, later: Self) -> Result<()> {
        verify(
            self.is_same_filter(later) && self.items <= later.items,
            "the filter changed while it was being dumped; dump it again",
        )
    }

    /// Do only adds lie between the two stamps, whichever is the earlier?
    pub(super) fn is_same_filter(self, other: Self) -> bool {
        let same_start = self.items.min(other.items) == 0 || self.first_item == other.first_item;
        self.history == other.history && same_start
    }

    fn write(self, frame: &mut Vec<u8>) {
        frame.extend(self.history.to_le_bytes());
        frame.extend(self.first_item.to_le_bytes());
        frame.extend(self.items.to_le_bytes());
    }

    fn read(fields: &mut Packed<'_>) -> Result<Self> {
        Ok(Self {
            history: fields.unsigned::<4>()? as u32,
            first_item: fields.unsigned::<4>()? as u32,
            items: fields.unsigned::<8>()?,
        })
    }
}

pub fn is_native_header(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

pub(super) fn header(tag: Tag, stamp: Stamp, body: &impl Encode) -> Vec<u8> {
    let mut frame = Vec::with_capacity(128);
    frame.extend(MAGIC);
    frame.extend([tag.version, tag.kind]);
    stamp.write(&mut frame);
    bincode::encode_into_std_write(body, &mut frame, BODY).expect("a Vec takes any write");
    seal(frame)
}

pub struct Header<'a> {
    pub(crate) tag: Tag,
    pub(crate) stamp: Stamp,
    body: &'a [u8],
}

impl<'a> Header<'a> {
    pub(super) fn open(frame: &'a [u8]) -> Result<Self> {
        let content = unseal(frame)?.strip_prefix(MAGIC);
        let mut fields = Packed(content.ok_or(Error::Corrupt("the header is not a native one"))?);
        let version = fields.unsigned::<1>()? as u8;
        let tag = Tag { version, kind: fields.unsigned::<1>()? as u8 };
        Ok(Self { tag, stamp: Stamp::read(&mut fields)?, body: fields.0 })
    }

    pub(crate) fn body<T: Decode<()>>(&self) -> Result<T> {
        match bincode::decode_from_slice(self.body, BODY) {
            Ok((body, used)) if used == self.body.len() => Ok(body),
            _ => Err(Error::Corrupt("the header is malformed")),
        }
    }
}

pub(super) struct Chunk<'a> {
    pub(super) stamp: Stamp,
    pub(super) data: ChunkData<'a>,
}

pub(super) enum ChunkData<'a> {
    Arrays { offset: u64, bytes: &'a [u8] },
    Records(RecordRun<'a>),
}

impl<'a> Chunk<'a> {
    pub(super) fn open(iterator: i64, frame: &'a [u8]) -> Result<Self> {
        verify(!is_native_header(frame), "the key exists; delete it to load another dump")?;
        let mut fields = Packed(unseal(frame)?);
        let stamp = Stamp::read(&mut fields)?;
        let offset = fields.unsigned::<8>()?;
        let (end, data) = match offset.checked_sub(FIRST_OFFSET) {
            None => (offset + fields.0.len() as u64, ChunkData::Arrays { offset, bytes: fields.0 }),
            Some(start) => {
                let end = fields.unsigned::<8>()?;
                let run = RecordRun { start, end, data: fields.0.into() };
                (end.saturating_add(FIRST_OFFSET), ChunkData::Records(run))
            }
        };
        verify(
            i128::from(iterator) == i128::from(end) + 1,
            "the iterator is not the one that came with the chunk",
        )?;
        Ok(Self { stamp, data })
    }
}

pub(super) fn records_chunk(stamp: Stamp, run: &RecordRun<'_>) -> Vec<u8> {
    let mut frame = Vec::with_capacity(run.data.len() + 40);
    stamp.write(&mut frame);
    frame.extend((FIRST_OFFSET + run.start).to_le_bytes());
    frame.extend(run.end.to_le_bytes());
    frame.extend_from_slice(&run.data);
    seal(frame)
}

/// The frame of the data in `range`, which comes in pieces.
pub(super) fn chunk<'a>(
    stamp: Stamp,
    range: Range<usize>,
    data: impl Iterator<Item = Cow<'a, [u8]>>,
) -> Vec<u8> {
    let mut frame = Vec::with_capacity(range.len() + 32);
    stamp.write(&mut frame);
    frame.extend((range.start as u64).to_le_bytes());
    data.for_each(|piece| frame.extend_from_slice(&piece));
    seal(frame)
}

fn seal(mut frame: Vec<u8>) -> Vec<u8> {
    frame.extend(xxh3_64(&frame).to_le_bytes());
    frame
}

fn unseal(frame: &[u8]) -> Result<&[u8]> {
    let (content, checksum) = frame.split_last_chunk().ok_or(CUT_SHORT)?;
    verify(xxh3_64(content) == u64::from_le_bytes(*checksum), "the checksum does not match")?;
    Ok(content)
}
