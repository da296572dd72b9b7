//! Opens a file of version 2 where it is mapped. Large arrays and the table stay in the file.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use super::aligned::{padding, read_header, read_records};
use super::{DAMAGED, Start, io_error};
use crate::base::array::Bytes;
use crate::base::blocks::Blocks;
use crate::base::checked_file::{CheckedFile, FilePart};
use crate::base::error::{Result, verify};
use crate::base::mapping::Mapping;
use crate::base::region::Region;
use crate::storage::arrays::{ArraySource, FileSource};
use crate::storage::format::Stored;
use crate::storage::whole::from_any_header;

/// Opening a file verifies this many pages, which is all of a small file.
const PAGES_VERIFIED_FIRST: usize = 16;

/// The part of a mapped file that has yet to be read.
pub(crate) struct Mapped(FilePart);

impl Mapped {
    /// The file must have version 2.
    pub(crate) fn open<T: Stored>(mapping: Mapping) -> io::Result<(T, Arc<CheckedFile>)> {
        let file = Arc::new(CheckedFile::new(mapping).map_err(io_error)?);
        file.sweep(PAGES_VERIFIED_FIRST);
        let value = Self(FilePart::content_of(file.clone())).read_value();
        Ok((file.verdict().and(value).map_err(io_error)?, file))
    }

    fn read_value<T: Stored>(&mut self) -> Result<T> {
        self.fill(&mut Start::default())?;
        let header = read_header(self)?;
        self.array(0)?;
        let mut value = from_any_header(&header, self)?;
        read_records(&mut value, self)?;
        self.array(0)?;
        verify(self.0.len() == 0, DAMAGED).map(|()| value)
    }

    /// Takes an array and its padding.
    fn array(&mut self, len: u64) -> Result<FilePart> {
        let array = self.0.split_off(len)?;
        self.0.split_off(padding(self.0.start()) as u64).map(|_| array)
    }
}

impl ArraySource for Mapped {
    fn region(&mut self, len: u64) -> Result<Region> {
        self.array(len).map(Region::from)
    }

    fn plain(&mut self, len: u64) -> Result<Bytes> {
        Ok(self.array(len)?.read_all().into())
    }

    fn blocks(&mut self, len: u64) -> Result<Blocks> {
        self.region(len).map(Blocks::Whole)
    }

    fn peek(&self, len: u64) -> Option<Cow<'_, [u8]>> {
        (len <= self.0.len() as u64).then(|| self.0.read(0..len as usize).into())
    }

    fn table_image(&mut self) -> Option<&mut dyn FileSource> {
        Some(self)
    }
}

impl FileSource for Mapped {
    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(self.0.split_off(buffer.len() as u64)?.read_all());
        Ok(())
    }

    fn unread_mapping(&mut self) -> Option<&mut FilePart> {
        Some(&mut self.0)
    }
}
