//! Filter files and sketch files. Both versions begin alike:
//!
//! ```text
//! 89 "RBF" 0d 0a 1a 0a | u8 version | u8 family
//! ```
//!
//! Filters are written in [version 2](aligned), which can be mapped. Sketches, which are small, are
//! written in [version 1](chunked).

mod aligned;
mod chunked;
mod mapped;
mod streamed;

use std::io::{self, ErrorKind, Read, Write};

use super::format::Stored;
use crate::base::checked_file::CUT_SHORT;
use crate::base::error::{Error, verify};
pub(crate) use mapped::Mapped;

/// Modelled on PNG's signature, so that a transfer which rewrites line ends or drops the high bit
/// is noticed.
pub const MAGIC: [u8; 8] = *b"\x89RBF\r\n\x1a\n";

/// Longer than the longest header. It also bounds a chunk and a run of records.
const HEADER_BYTES_MAX: u32 = 64 << 20;

const DAMAGED: &str = "the filter file is damaged";

pub(crate) const FROM_NEWER_RELEASE: Error =
    Error::Corrupt("the filter file is from a newer release of rustbloom");

/// The magic, the version and the family.
type Start = [u8; MAGIC.len() + 2];

fn start(version: u8, family: u8) -> Start {
    let mut start = [family; _];
    start[..MAGIC.len()].copy_from_slice(&MAGIC);
    start[MAGIC.len()] = version;
    start
}

pub(crate) fn io_error(error: Error) -> io::Error {
    match error {
        Error::OutOfMemory(_) => io::Error::new(ErrorKind::OutOfMemory, error),
        _ => io::Error::new(ErrorKind::InvalidData, error),
    }
}

fn read_exact(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
    source.read_exact(buffer).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => io_error(CUT_SHORT),
        _ => error,
    })
}

/// `family` is the code by which a reader knows what type to ask for.
pub fn write<T: Stored>(family: u8, value: &T, mut writer: impl Write) -> io::Result<()> {
    match value.dump() {
        Some(dump) => aligned::write::<T>(start(aligned::VERSION, family), &dump, &mut writer),
        None => chunked::write_payload(start(chunked::VERSION, family), value, &mut writer),
    }?;
    writer.flush()
}

pub(crate) struct Reader<R> {
    source: R,
    start: Start,
}

impl<R: Read> Reader<R> {
    /// Reads as far as the family's code, and gives that too.
    pub fn open(mut source: R) -> io::Result<(Self, u8)> {
        let mut magic = Vec::new();
        source.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        let is_ours = !magic.is_empty() && MAGIC.starts_with(&magic);
        verify(is_ours, "this is not a rustbloom filter file").map_err(io_error)?;
        let mut fields = [0; 2];
        read_exact(&mut source, &mut fields)?;
        match fields {
            [version @ (chunked::VERSION | aligned::VERSION), family] => {
                Ok((Self { source, start: start(version, family) }, family))
            }
            _ => Err(io_error(FROM_NEWER_RELEASE)),
        }
    }

    pub(crate) fn is_aligned(&self) -> bool {
        self.start[MAGIC.len()] == aligned::VERSION
    }

    pub fn value<T: Stored>(self) -> io::Result<T> {
        match self.is_aligned() {
            true => streamed::read(self.start, self.source),
            false => chunked::Chunks::new(self.start, self.source).value(),
        }
    }

    /// For a value that has no chunks.
    pub(crate) fn payload_value<T: Stored>(self) -> io::Result<T> {
        match self.is_aligned() {
            true => Err(io_error(FROM_NEWER_RELEASE)),
            false => chunked::Chunks::new(self.start, self.source).payload_value(),
        }
    }
}
