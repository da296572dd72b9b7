use std::borrow::Cow;
use std::io;

use super::{BloomFilter, CuckooFilter, Family, Item};
use crate::base::error::Error;
use crate::base::stats::Stats;
use crate::bloom::Reason;
use crate::rules::Normalization;
use crate::storage::{Stored, file, from_chunks, from_payload};

/// A filter of either family and layout, on its way between files and servers.
///
/// ```
/// use rustbloom::{BloomFilter, Error, Family, Filter};
///
/// let mut bloom = BloomFilter::new(1000, 0.01)?;
/// bloom.insert("a")?;
/// let filter = Filter::Bloom(bloom);
/// // `BF.LOADCHUNK` takes these pairs, and `BF.SCANDUMP` gives them.
/// let chunks = filter.chunks().map(|(iterator, chunk)| Ok::<_, Error>((iterator, chunk.into())));
/// assert_eq!(Filter::from_chunks(Family::Bloom, chunks)?.stats().items, 1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Filter {
    /// With or without a window.
    Bloom(BloomFilter),
    /// One that can count and remove.
    Cuckoo(CuckooFilter),
}

impl Filter {
    /// Reads a filter file. One that is cut short, corrupt or of another kind gives
    /// [`io::ErrorKind::InvalidData`].
    pub fn read_from(reader: impl io::Read) -> io::Result<Self> {
        let (family, reader) = Family::open(reader)?;
        Self::read_rest(family, reader)
    }

    pub(super) fn read_rest(family: Family, rest: file::Reader<impl io::Read>) -> io::Result<Self> {
        match family {
            Family::Bloom => rest.value().map(BloomFilter).map(Self::Bloom),
            Family::Cuckoo => rest.value().map(CuckooFilter).map(Self::Cuckoo),
            Family::TopK | Family::CountMin | Family::TDigest => Err(family.unexpected()),
        }
    }

    /// [`Family::Bloom`] or [`Family::Cuckoo`].
    pub fn family(&self) -> Family {
        match self {
            Self::Bloom(_) => Family::Bloom,
            Self::Cuckoo(_) => Family::Cuckoo,
        }
    }

    /// `false` means that the item is certainly absent, and `true` that it is probably present.
    #[inline]
    pub fn contains(&self, item: impl Item) -> bool {
        match self {
            Self::Bloom(bloom) => bloom.contains(item),
            Self::Cuckoo(cuckoo) => cuckoo.contains(item),
        }
    }

    /// [`Self::contains`] for many items, and faster. `each` gets the answers in order.
    pub fn contains_all<'a, T: Item + ?Sized + 'a>(
        &self,
        items: impl IntoIterator<Item = &'a T>,
        each: impl FnMut(bool),
    ) {
        match self {
            Self::Bloom(bloom) => bloom.contains_all(items, each),
            Self::Cuckoo(cuckoo) => cuckoo.contains_all(items, each),
        }
    }

    /// The entry or exception that decides [`Self::contains`]. `None` if nothing covers the item.
    pub fn explain(&self, item: impl Item) -> Option<Reason> {
        match self {
            Self::Bloom(bloom) => bloom.explain(item),
            Self::Cuckoo(cuckoo) => {
                cuckoo.contains(&item).then(|| Reason::Entry(item.item_bytes().as_ref().into()))
            }
        }
    }

    /// A Bloom filter's exceptions, in their normal form. A cuckoo filter has none.
    pub fn exceptions(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let bloom = match self {
            Self::Bloom(bloom) => Some(bloom),
            Self::Cuckoo(_) => None,
        };
        bloom.into_iter().flat_map(BloomFilter::exceptions)
    }

    /// Writes a filter file.
    pub fn write_to(&self, writer: impl io::Write) -> io::Result<()> {
        match self {
            Self::Bloom(bloom) => bloom.write_to(writer),
            Self::Cuckoo(cuckoo) => cuckoo.write_to(writer),
        }
    }

    /// Its counts, size and error rate.
    pub fn stats(&self) -> Stats {
        match self {
            Self::Bloom(bloom) => bloom.stats(),
            Self::Cuckoo(cuckoo) => cuckoo.stats(),
        }
    }

    /// Gives it rules that its items already obey, if its layout can store them.
    #[doc(hidden)]
    pub fn adopting(self, normalization: Normalization) -> Self {
        match self {
            Self::Bloom(bloom) => Self::Bloom(BloomFilter(bloom.0.adopting(normalization))),
            Self::Cuckoo(cuckoo) => Self::Cuckoo(CuckooFilter(cuckoo.0.adopting(normalization))),
        }
    }

    /// The pairs of iterator and data that `LOADCHUNK` takes, in order. Each is under 1 MiB.
    pub fn chunks(&self) -> impl Iterator<Item = (i64, Cow<'_, [u8]>)> {
        // Whatever the library holds was made by it or came as chunks, and so has them.
        let dump = match self {
            Self::Bloom(bloom) => bloom.0.dump(),
            Self::Cuckoo(cuckoo) => cuckoo.0.dump(),
        };
        dump.into_iter().flat_map(|dump| dump.into_chunks())
    }

    /// The filter from what `DUMP` gave.
    #[doc(hidden)]
    pub fn from_payload(bytes: &[u8]) -> Result<Self, Error> {
        if let Some(bloom) = from_payload(bytes)? {
            return Ok(Self::Bloom(BloomFilter(bloom)));
        }
        let cuckoo = from_payload(bytes)?;
        cuckoo.map(CuckooFilter).map(Self::Cuckoo).ok_or(Error::Corrupt("the value is no filter"))
    }

    /// The filter from all the pairs that `SCANDUMP` gave, without the last one of iterator 0.
    pub fn from_chunks<E: From<Error>>(
        family: Family,
        chunks: impl IntoIterator<Item = Result<(i64, Vec<u8>), E>>,
    ) -> Result<Self, E> {
        Ok(match family {
            Family::Bloom => Self::Bloom(BloomFilter(from_chunks(chunks.into_iter())?)),
            Family::Cuckoo => Self::Cuckoo(CuckooFilter(from_chunks(chunks.into_iter())?)),
            Family::TopK | Family::CountMin | Family::TDigest => {
                return Err(Error::Invalid("a sketch has no chunks").into());
            }
        })
    }
}
