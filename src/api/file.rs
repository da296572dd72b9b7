//! Filter files: a dump's chunks, framed.
//!
//! ```text
//! 89 "RBF" 0d 0a 1a 0a | u8 version | u8 family (1 Bloom, 2 cuckoo)
//! each chunk: u64 iterator | u32 length | the chunk
//! u64 0 | u64 XXH3 of everything before
//! ```

use std::io::{self, ErrorKind, Read, Write};

use xxhash_rust::xxh3::Xxh3;

use super::{Family, Filter};
use crate::base::error::{Error, verify};
use crate::storage::dump;

/// A transfer that rewrites line ends or drops the high bit spoils it at once.
const MAGIC: [u8; 8] = *b"\x89RBF\r\n\x1a\n";
const VERSION: u8 = 1;
const FAMILIES: [(u8, Family); 2] = [(1, Family::Bloom), (2, Family::Cuckoo)];

/// Above the longest header.
const CHUNK_BYTES_MAX: u32 = 64 << 20;

pub(super) fn invalid(error: Error) -> io::Error {
    let kind = if matches!(error, Error::OutOfMemory(_)) {
        ErrorKind::OutOfMemory
    } else {
        ErrorKind::InvalidData
    };
    io::Error::new(kind, error)
}

pub(super) fn write(
    family: Family,
    filter: &impl dump::Filter,
    mut writer: impl Write,
) -> io::Result<()> {
    let mut checksum = Xxh3::new();
    let mut put = |parts: &[&[u8]]| {
        parts.iter().try_for_each(|part| {
            checksum.update(part);
            writer.write_all(part)
        })
    };
    let code = FAMILIES.iter().find(|it| it.1 == family).map_or(0, |it| it.0);
    put(&[&MAGIC, &[VERSION, code]])?;
    for (iterator, chunk) in dump::chunks(filter) {
        put(&[&iterator.to_le_bytes(), &(chunk.len() as u32).to_le_bytes(), &chunk])?;
    }
    put(&[&0_i64.to_le_bytes()])?;
    writer.write_all(&checksum.digest().to_le_bytes())?;
    writer.flush()
}

struct Fault(io::Error);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(invalid(error))
    }
}

struct Frames<R> {
    reader: R,
    checksum: Xxh3,
}

impl<R: Read> Frames<R> {
    fn fill(&mut self, buffer: &mut [u8]) -> Result<(), Fault> {
        self.reader.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Error::Corrupt("the filter file is cut short").into(),
            _ => Fault(error),
        })?;
        self.checksum.update(buffer);
        Ok(())
    }

    fn field<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let mut field = [0; N];
        self.fill(&mut field).map(|()| field)
    }

    fn next_chunk(&mut self) -> Result<Option<(i64, Vec<u8>)>, Fault> {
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

    fn filter(&mut self) -> Result<Filter, Fault> {
        let mut start = Vec::new();
        self.reader.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start).map_err(Fault)?;
        verify(
            !start.is_empty() && MAGIC.starts_with(&start),
            "this is not a rustbloom filter file",
        )?;
        self.checksum.update(&start);
        let [version, code] = self.field()?;
        let family = FAMILIES.iter().find(|it| it.0 == code && version == VERSION);
        let family =
            family.ok_or(Error::Corrupt("the filter file is from a newer release of rustbloom"))?;
        Filter::from_chunks(family.1, std::iter::from_fn(|| self.next_chunk().transpose()))
    }
}

pub(super) fn read(reader: impl Read) -> io::Result<Filter> {
    Frames { reader, checksum: Xxh3::new() }.filter().map_err(|Fault(error)| error)
}
