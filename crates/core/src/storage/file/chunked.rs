//! File version 1: the pieces of a sketch's payload, or in an old filter file a dump's chunks.
//!
//! ```text
//! start
//! each chunk: u64 iterator | u32 length | the chunk
//! u64 0 | u64 XXH3 of everything before
//! ```

use std::io::{self, Read, Write};

use xxhash_rust::xxh3::Xxh3;

use super::{DAMAGED, FROM_NEWER_RELEASE, HEADER_BYTES_MAX, Start, io_error, read_exact};
use crate::base::budget::Unlimited;
use crate::base::checked_file::MISMATCH;
use crate::base::error::{Error, verify};
use crate::storage::codec::CHUNK_BYTES;
use crate::storage::format::Stored;
use crate::storage::payload;
use crate::storage::whole::from_chunks;

pub(super) const VERSION: u8 = 1;

pub(super) fn write_payload(
    start: Start,
    value: &impl Stored,
    writer: &mut dyn Write,
) -> io::Result<()> {
    let mut checksum = Xxh3::new();
    let mut put = |parts: &[&[u8]]| {
        parts.iter().try_for_each(|part| {
            checksum.update(part);
            writer.write_all(part)
        })
    };
    put(&[&start])?;
    for (number, piece) in (1_i64..).zip(payload::of(value).chunks(CHUNK_BYTES)) {
        put(&[&number.to_le_bytes(), &(piece.len() as u32).to_le_bytes(), piece])?;
    }
    put(&[&0_i64.to_le_bytes()])?;
    writer.write_all(&checksum.digest().to_le_bytes())
}

/// Lets `?` take both kinds of error, without a public conversion between them.
struct ReadError(io::Error);

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self(io_error(error))
    }
}

pub(super) struct Chunks<R> {
    source: R,
    checksum: Xxh3,
}

impl<R: Read> Chunks<R> {
    pub(super) fn new(start: Start, source: R) -> Self {
        let mut checksum = Xxh3::new();
        checksum.update(&start);
        Self { source, checksum }
    }

    pub(super) fn value<T: Stored>(mut self) -> io::Result<T> {
        from_chunks(std::iter::from_fn(|| self.next_chunk().transpose()))
            .map_err(|ReadError(it)| it)
    }

    pub(super) fn payload_value<T: Stored>(mut self) -> io::Result<T> {
        let mut bytes = Vec::new();
        while let Some((_, piece)) = self.next_chunk().map_err(|ReadError(it)| it)? {
            bytes.extend(piece);
        }
        let value = payload::read(&bytes, &Unlimited).map_err(io_error)?;
        value.ok_or_else(|| io_error(FROM_NEWER_RELEASE))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<(), ReadError> {
        read_exact(&mut self.source, buffer).map_err(ReadError)?;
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
            let is_sound = u64::from_le_bytes(self.field()?) == expected;
            return if is_sound { Ok(None) } else { Err(MISMATCH.into()) };
        }
        let len = u32::from_le_bytes(self.field()?);
        verify(len <= HEADER_BYTES_MAX, DAMAGED)?;
        let mut chunk = vec![0; len as usize];
        self.fill(&mut chunk)?;
        Ok(Some((iterator, chunk)))
    }
}
