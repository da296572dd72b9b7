//! File version 2: a filter's arrays whole and aligned, so that they can be used where they are
//! mapped.
//!
//! ```text
//! start | u16 0 | u32 length | a dump's header
//! each array | a quotient table's image, if the header has a table
//! each run of later records: u64 end | u32 length | the records
//! the trailer of a checked file
//! ```
//!
//! Zeros pad the header, each array and the content to a multiple of 64 bytes.

use std::io::{self, Write};

use super::{DAMAGED, HEADER_BYTES_MAX, Start, io_error};
use crate::base::budget::Unlimited;
use crate::base::checked_file::Checksums;
use crate::base::error::{Result, verify};
use crate::storage::arrays::{FileSource, pieces};
use crate::storage::codec::CHUNK_BYTES;
use crate::storage::dump::Dump;
use crate::storage::format::Stored;
use crate::storage::records::{POSITIONS, RecordRun};
use crate::storage::whole::dry_run;

pub(super) const VERSION: u8 = 2;

/// A cache line.
const ALIGNMENT: usize = 64;

/// The zeros that follow a section which ends at this offset.
pub(super) fn padding(offset: usize) -> usize {
    offset.wrapping_neg() % ALIGNMENT
}

struct Output<'a> {
    writer: &'a mut dyn Write,
    checksums: Checksums,
}

impl Output<'_> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksums.update(bytes);
        self.writer.write_all(bytes)
    }

    fn pad(&mut self) -> io::Result<()> {
        self.put(&[0; ALIGNMENT][..padding(self.checksums.content_bytes())])
    }
}

pub(super) fn write<T: Stored>(
    start: Start,
    dump: &Dump<'_>,
    writer: &mut dyn Write,
) -> io::Result<()> {
    let mut output = Output { writer, checksums: Checksums::default() };
    let header = dump.header();
    output.put(&[&start[..], &[0; 2], &(header.len() as u32).to_le_bytes(), header].concat())?;
    output.pad()?;
    let mut offset = 0;
    // A dump may divide its data otherwise than its loader does.
    for len in dry_run::<T>(header).map_err(io_error)?.lengths() {
        let range = offset..offset + len as usize;
        offset = range.end;
        pieces(dump.arrays.iter().copied(), range, CHUNK_BYTES)
            .try_for_each(|piece| output.put(&piece))?;
        output.pad()?;
    }
    if let Some(records) = dump.records() {
        records.write_image(&mut |bytes| output.put(bytes))?;
        let mut position = POSITIONS;
        while let Some(RecordRun { end, data, .. }) = records.read(position, CHUNK_BYTES) {
            output.put(&[&end.to_le_bytes()[..], &(data.len() as u32).to_le_bytes()].concat())?;
            output.put(&data)?;
            position = end;
        }
    }
    output.pad()?;
    output.writer.write_all(&output.checksums.into_trailer())
}

/// Reads what follows the file's start, up to the header's padding.
pub(super) fn read_header(source: &mut dyn FileSource) -> Result<Vec<u8>> {
    source.fill(&mut [0; 2])?;
    read_sized(source)
}

fn read_sized(source: &mut dyn FileSource) -> Result<Vec<u8>> {
    let mut len = [0; 4];
    source.fill(&mut len)?;
    let len = u32::from_le_bytes(len);
    verify(len <= HEADER_BYTES_MAX, DAMAGED)?;
    let mut bytes = vec![0; len as usize];
    source.fill(&mut bytes).map(|()| bytes)
}

/// Reads the records that a value awaits once it has its arrays and its table.
pub(super) fn read_records(value: &mut impl Stored, source: &mut dyn FileSource) -> Result<()> {
    while let Some(start) = value.awaited_position() {
        let run = RecordRun { start, end: source.word()?, data: read_sized(source)?.into() };
        value.load_records(&run, &Unlimited)?;
    }
    Ok(())
}
