//! A dump's chunks in a file, or for a sketch the pieces of its payload. Part of the format: file version 1.
//!
//! ```text
//! 89 "RBF" 0d 0a 1a 0a | u8 version | u8 family
//! each chunk: u64 iterator | u32 length | the chunk
//! u64 0 | u64 XXH3 of everything before
//! ```

use std::io::{self, ErrorKind, Read, Write};

use xxhash_rust::xxh3::Xxh3;

use super::codec::CHUNK_BYTES;
use super::format::Stored;
use super::payload;
use super::whole::from_chunks;
use crate::base::budget::Unlimited;
use crate::base::error::{Error, verify};

/// Modelled on PNG's signature, so that a transfer which rewrites line ends or drops the high bit
/// is noticed.
pub const MAGIC: [u8; 8] = *b"\x89RBF\r\n\x1a\n";
const VERSION: u8 = 1;

/// Longer than the longest header.
const CHUNK_BYTES_MAX: u32 = 64 << 20;

pub(crate) const FROM_NEWER_RELEASE: Error =
    Error::Corrupt("the filter file is from a newer release of rustbloom");

pub(crate) fn io_error(error: Error) -> io::Error {
    match error {
        Error::OutOfMemory(_) => io::Error::new(ErrorKind::OutOfMemory, error),
        _ => io::Error::new(ErrorKind::InvalidData, error),
    }
}

/// `family` is the code by which a reader knows what type to ask for.
pub fn write(family: u8, value: &impl Stored, writer: impl Write) -> io::Result<()> {
    match value.dump() {
        Some(dump) => write_chunks(family, dump.into_chunks(), writer),
        None => write_chunks(family, (1..).zip(payload::of(value).chunks(CHUNK_BYTES)), writer),
    }
}

fn write_chunks(
    family: u8,
    chunks: impl Iterator<Item = (i64, impl AsRef<[u8]>)>,
    mut writer: impl Write,
) -> io::Result<()> {
    let mut checksum = Xxh3::new();
    let mut put = |parts: &[&[u8]]| {
        parts.iter().try_for_each(|part| {
            checksum.update(part);
            writer.write_all(part)
        })
    };
    put(&[&MAGIC, &[VERSION, family]])?;
    for (iterator, chunk) in chunks {
        let chunk = chunk.as_ref();
        put(&[&iterator.to_le_bytes(), &(chunk.len() as u32).to_le_bytes(), chunk])?;
    }
    put(&[&0_i64.to_le_bytes()])?;
    writer.write_all(&checksum.digest().to_le_bytes())?;
    writer.flush()
}

/// Lets `?` take both kinds of error, without a public conversion between them.
struct ReadError(io::Error);

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self(io_error(error))
    }
}

pub(crate) struct Reader<R> {
    source: R,
    checksum: Xxh3,
}

impl<R: Read> Reader<R> {
    /// Reads as far as the family's code, and gives that too.
    pub fn open(source: R) -> io::Result<(Self, u8)> {
        let mut reader = Self { source, checksum: Xxh3::new() };
        let mut start = Vec::new();
        reader.source.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
        let is_ours = !start.is_empty() && MAGIC.starts_with(&start);
        verify(is_ours, "this is not a rustbloom filter file").map_err(io_error)?;
        reader.checksum.update(&start);
        match reader.field().map_err(|ReadError(error)| error)? {
            [VERSION, family] => Ok((reader, family)),
            _ => Err(io_error(FROM_NEWER_RELEASE)),
        }
    }

    pub fn value<T: Stored>(mut self) -> io::Result<T> {
        from_chunks(std::iter::from_fn(|| self.next_chunk().transpose()))
            .map_err(|ReadError(it)| it)
    }

    /// For a value that has no chunks.
    pub(crate) fn payload_value<T: Stored>(mut self) -> io::Result<T> {
        let mut bytes = Vec::new();
        while let Some((_, piece)) = self.next_chunk().map_err(|ReadError(it)| it)? {
            bytes.extend(piece);
        }
        let value = payload::read(&bytes, &Unlimited).map_err(io_error)?;
        value.ok_or_else(|| io_error(FROM_NEWER_RELEASE))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.source.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Error::Corrupt("the filter file is cut short").into(),
            _ => ReadError(error),
        })?;
        self.checksum.update(buffer);
        Ok(())
    }

    fn field<const N: usize>(&mut self) -> Result<[u8; N], ReadError> {
        let mut field = [0; N];
        self.fill(&mut field).map(|()| field)
    }

    fn next_chunk(&mut self) -> Result<Option<(i64, Vec<u8>)>, ReadError> {
        let iterator = i64::from_le_bytes(self.field()?);
        if iterator == 0 {
            let expected = self.checksum.digest();
            verify(u64::from_le_bytes(self.field()?) == expected, "the checksum does not match")?;
            return Ok(None);
        }
        let len = u32::from_le_bytes(self.field()?);
        verify(len <= CHUNK_BYTES_MAX, "the filter file is damaged")?;
        let mut chunk = vec![0; len as usize];
        self.fill(&mut chunk)?;
        Ok(Some((iterator, chunk)))
    }
}
