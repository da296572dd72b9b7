use std::io;

use crate::base::error::Error;
use crate::storage::file;

/// Which commands a filter or a sketch answers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// `BF.*`
    Bloom,
    /// `CF.*`
    Cuckoo,
    /// `TOPK.*`
    TopK,
    /// `CMS.*`
    CountMin,
    /// `TDIGEST.*`
    TDigest,
}

impl Family {
    pub(super) const ALL: [Self; 5] =
        [Self::Bloom, Self::Cuckoo, Self::TopK, Self::CountMin, Self::TDigest];

    /// What a filter file or a sketch file holds, from its first bytes.
    pub fn of_file(reader: impl io::Read) -> io::Result<Self> {
        Self::open(reader).map(|(family, _)| family)
    }

    /// Part of the file format.
    pub(super) fn file_code(self) -> u8 {
        match self {
            Self::Bloom => 1,
            Self::Cuckoo => 2,
            Self::TopK => 3,
            Self::CountMin => 4,
            Self::TDigest => 5,
        }
    }

    /// Reads a file as far as its family.
    pub(super) fn open<R: io::Read>(reader: R) -> io::Result<(Self, file::Reader<R>)> {
        let (reader, code) = file::Reader::open(reader)?;
        let family = Self::ALL.into_iter().find(|it| it.file_code() == code);
        Ok((family.ok_or_else(|| file::io_error(file::FROM_NEWER_RELEASE))?, reader))
    }

    /// Opens a file that must be of this family.
    pub(super) fn expect<R: io::Read>(self, reader: R) -> io::Result<file::Reader<R>> {
        let (found, reader) = Self::open(reader)?;
        if found == self { Ok(reader) } else { Err(found.unexpected()) }
    }

    /// The error for a file of this family, where another is wanted.
    pub(super) fn unexpected(self) -> io::Error {
        file::io_error(Error::Corrupt(match self {
            Self::Bloom => "the file holds a Bloom filter",
            Self::Cuckoo => "the file holds a cuckoo filter",
            Self::TopK => "the file holds a Top-K",
            Self::CountMin => "the file holds a count-min sketch",
            Self::TDigest => "the file holds a t-digest",
        }))
    }
}
