//! Reads a file of version 2 from a stream, into the program's own memory.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use super::aligned::{padding, read_header, read_records};
use super::{Start, io_error, read_exact};
use crate::base::array::{Bytes, copy_sparse};
use crate::base::blocks::Blocks;
use crate::base::checked_file::{CUT_SHORT, Checksums, MISMATCH};
use crate::base::error::Result;
use crate::base::region::Region;
use crate::storage::arrays::{ArraySource, FileSource};
use crate::storage::codec::CHUNK_BYTES;
use crate::storage::format::Stored;
use crate::storage::whole::{PARTS_TRUSTED, dry_run, from_any_header};

pub(super) fn read<T: Stored>(start: Start, mut source: impl Read) -> io::Result<T> {
    let mut stream = Stream {
        ahead: Cursor::default(),
        source: &mut source,
        checksums: Checksums::default(),
        failure: None,
    };
    stream.checksums.update(&start);
    let value = stream.read_value();
    let Stream { checksums, failure, .. } = stream;
    let value = value.map_err(|error| failure.unwrap_or_else(|| io_error(error)))?;
    let expected = checksums.into_trailer();
    let mut trailer = vec![0; expected.len()];
    read_exact(&mut source, &mut trailer)?;
    if trailer == expected { Ok(value) } else { Err(io_error(MISMATCH)) }
}

struct Stream<'a> {
    /// What has been read ahead of its turn.
    ahead: Cursor<Vec<u8>>,
    source: &'a mut dyn Read,
    checksums: Checksums,
    /// A loader passes on only our own errors, so the stream's error waits here.
    failure: Option<io::Error>,
}

impl Stream<'_> {
    fn read_value<T: Stored>(&mut self) -> Result<T> {
        let header = read_header(self)?;
        self.skip_padding()?;
        let wanted = dry_run::<T>(&header)?;
        self.read_ahead(wanted.total_bytes() / PARTS_TRUSTED)?;
        let mut arrays = wanted.allocate()?;
        let mut buffer = Vec::new();
        for array in &mut arrays {
            for piece in array.pieces_mut().into_iter().flat_map(|it| it.chunks_mut(CHUNK_BYTES)) {
                buffer.resize(piece.len(), 0);
                self.fill(&mut buffer)?;
                copy_sparse(piece, &buffer);
            }
            self.skip_padding()?;
        }
        let mut value = from_any_header(&header, &mut Filled(arrays.iter_mut(), self))?;
        read_records(&mut value, self)?;
        self.skip_padding().map(|()| value)
    }

    fn read_ahead(&mut self, len: u64) -> Result<()> {
        let ahead = self.ahead.get_mut();
        self.failure = self.source.take(len).read_to_end(ahead).err();
        if self.failure.is_some() || (ahead.len() as u64) < len { Err(CUT_SHORT) } else { Ok(()) }
    }

    fn skip_padding(&mut self) -> Result<()> {
        self.fill(&mut vec![0; padding(self.checksums.content_bytes())])
    }
}

impl FileSource for Stream<'_> {
    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.failure = read_exact(&mut (&mut self.ahead).chain(&mut *self.source), buffer).err();
        self.checksums.update(buffer);
        if self.failure.is_some() { Err(CUT_SHORT) } else { Ok(()) }
    }
}

/// The arrays that have been read, and the stream that goes on with the table.
struct Filled<'a>(std::slice::IterMut<'a, Blocks>, &'a mut dyn FileSource);

impl ArraySource for Filled<'_> {
    fn region(&mut self, len: u64) -> Result<Region> {
        self.0.region(len)
    }

    fn plain(&mut self, len: u64) -> Result<Bytes> {
        self.0.plain(len)
    }

    fn blocks(&mut self, len: u64) -> Result<Blocks> {
        self.0.blocks(len)
    }

    fn peek(&self, len: u64) -> Option<Cow<'_, [u8]>> {
        ArraySource::peek(&self.0, len)
    }

    fn table_image(&mut self) -> Option<&mut dyn FileSource> {
        Some(self.1)
    }
}
