use std::io;

use crate::base::error::Error;
use crate::storage::{Stored, file};

/// Which commands a filter answers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// `BF.*`
    Bloom,
    /// `CF.*`
    Cuckoo,
}

impl Family {
    /// Part of the file format.
    pub(super) fn file_code(self) -> u8 {
        match self {
            Self::Bloom => 1,
            Self::Cuckoo => 2,
        }
    }

    /// Reads a filter file as far as its family.
    pub(super) fn open<R: io::Read>(reader: R) -> io::Result<(Self, file::Reader<R>)> {
        let (reader, code) = file::Reader::open(reader)?;
        let family = [Self::Bloom, Self::Cuckoo].into_iter().find(|it| it.file_code() == code);
        Ok((family.ok_or_else(|| file::io_error(file::FROM_NEWER_RELEASE))?, reader))
    }

    /// Reads a filter file that must be of this family.
    pub(super) fn read<T: Stored>(self, reader: impl io::Read) -> io::Result<T> {
        let mismatch = match Self::open(reader)? {
            (found, reader) if found == self => return reader.value(),
            (Self::Bloom, _) => "the file holds a Bloom filter",
            (Self::Cuckoo, _) => "the file holds a cuckoo filter",
        };
        Err(file::io_error(Error::Corrupt(mismatch)))
    }
}
