use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::Arc;

use super::item::batches;
use super::{BloomFilter, CuckooFilter, Family, Filter, Item};
use crate::base::checked_file::CheckedFile;
use crate::base::error::Error;
use crate::base::mapping::Mapping;
use crate::base::stats::Stats;
use crate::bloom::Reason;
use crate::storage::file::{Mapped, io_error};

/// Lookups are slower until the whole file has been verified. So each one also verifies this many
/// further pages, which takes about as long as its own page fault.
const PAGES_SWEPT_PER_LOOKUP: usize = 8;

const TOO_LONG: Error = Error::Corrupt("the filter file has extra bytes after its end");

/// A read-only filter that stays in its file. Opening it reads little at any size, and
/// all processes that open the file share its memory.
///
/// Each 4 KiB of the file is verified when it is first read. So every lookup can fail, with
/// [`io::ErrorKind::InvalidData`], and none gives a wrong answer from a corrupt file.
///
/// If a new file is renamed into the old one's place, the filter goes on with the old one. If the
/// file is overwritten in place, lookups fail. To survive that, the first mapping installs a
/// handler for `SIGBUS`, which passes on every signal that is not about a filter file.
///
/// ```
/// use rustbloom::{BloomFilter, MappedFilter};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("blocked.rbf");
///
/// let mut blocked = BloomFilter::new(1000, 0.001)?;
/// blocked.insert("evil.example")?;
/// blocked.write_to(std::fs::File::create(&path)?)?;
/// assert!(MappedFilter::open(&path)?.contains("evil.example")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct MappedFilter {
    pub(super) filter: Filter,
    /// `None` if the filter is in the program's own memory.
    file: Option<Arc<CheckedFile>>,
}

impl MappedFilter {
    /// Opens a Bloom or cuckoo filter's file. A file of version 1 is read whole instead, and so is
    /// one that cannot be mapped, such as a pipe.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = File::open(path)?;
        let (family, reader) = Family::open(BufReader::new(&file))?;
        // A table's words are used as they lie in the file.
        let can_map = reader.is_aligned() && cfg!(target_endian = "little");
        let Some(mapping) = can_map.then(|| Mapping::new(&file)).flatten() else {
            return Filter::read_rest(family, reader).map(Self::from);
        };
        let is_whole = CheckedFile::content_bytes(&mapping).is_some();
        let (filter, file) =
            match family {
                Family::Bloom if is_whole => Mapped::open(mapping)
                    .map(|(it, file)| (Filter::Bloom(BloomFilter(it)), file))?,
                Family::Cuckoo if is_whole => Mapped::open(mapping)
                    .map(|(it, file)| (Filter::Cuckoo(CuckooFilter(it)), file))?,
                // Only a reading from the start can tell a file that is too short from one that is too long.
                _ => return Filter::read_rest(family, reader).and(Err(io_error(TOO_LONG))),
            };
        Ok(Self { filter, file: Some(file) })
    }

    /// Runs `read`, which makes about so many lookups, and gives its result if that can be trusted.
    /// Only lookups are safe with corrupt bytes. Anything else needs [`Self::whole`].
    #[doc(hidden)]
    #[inline]
    pub fn checked<'a, R>(
        &'a self,
        lookups: usize,
        read: impl FnOnce(&'a Filter) -> R,
    ) -> io::Result<R> {
        let Some(file) = &self.file else { return Ok(read(&self.filter)) };
        file.sweep(lookups.saturating_mul(PAGES_SWEPT_PER_LOOKUP));
        let result = read(&self.filter);
        file.verdict().map(|()| result).map_err(io_error)
    }

    /// `false` means that the item is certainly absent, and `true` that it is probably present.
    pub fn contains(&self, item: impl Item) -> io::Result<bool> {
        self.checked(1, |filter| filter.contains(item))
    }

    /// [`Self::contains`] for many items, borrowed or owned, and several times faster in a large
    /// filter. `each` gets the answers in order.
    pub fn contains_all(
        &self,
        items: impl IntoIterator<Item: Item>,
        mut each: impl FnMut(bool),
    ) -> io::Result<()> {
        let mut answers = Vec::new();
        batches(items).try_for_each(|batch| {
            self.checked(batch.len(), |it| it.contains_all(&batch, |found| answers.push(found)))?;
            answers.drain(..).for_each(&mut each);
            Ok(())
        })
    }

    /// As [`Filter::explain`].
    pub fn explain(&self, item: impl Item) -> io::Result<Option<Reason>> {
        self.checked(1, |filter| filter.explain(item))
    }

    /// A Bloom filter's exceptions, in their normal form.
    pub fn exceptions(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        self.filter.exceptions()
    }

    /// [`Family::Bloom`] or [`Family::Cuckoo`].
    pub fn family(&self) -> Family {
        self.filter.family()
    }

    /// Its counts, size and error rate.
    pub fn stats(&self) -> Stats {
        self.filter.stats()
    }

    /// Reads and verifies the whole file now.
    pub fn verify(&self) -> io::Result<()> {
        self.file.iter().for_each(|file| file.verify_all());
        self.checked(0, drop)
    }

    /// A copy in the program's own memory, which can take items.
    pub fn to_filter(&self) -> io::Result<Filter> {
        self.whole().map(Cow::into_owned)
    }

    /// The filter with every part checked, for a job that reads all of it. A mapped one is copied.
    #[doc(hidden)]
    pub fn whole(&self) -> io::Result<Cow<'_, Filter>> {
        let Some(file) = &self.file else { return Ok(Cow::Borrowed(&self.filter)) };
        self.checked(0, |_| Filter::read_from(file.raw()))?.map(Cow::Owned)
    }

    /// Makes lookups read a copy, which can have huge pages. They still fail once the file is
    /// overwritten.
    #[doc(hidden)]
    pub fn cache(&mut self) -> io::Result<()> {
        if let Some(file) = &self.file {
            self.filter = self.to_filter()?;
            file.end_sweeps();
        }
        Ok(())
    }

    /// Copies the filter into the program's own memory, unless it is there already.
    #[doc(hidden)]
    #[inline]
    pub fn to_mut(&mut self) -> io::Result<&mut Filter> {
        if self.file.is_some() {
            *self = self.to_filter()?.into();
        }
        Ok(&mut self.filter)
    }
}

/// A filter in memory, behind the interface of a mapped one.
impl From<Filter> for MappedFilter {
    fn from(filter: Filter) -> Self {
        Self { filter, file: None }
    }
}

impl fmt::Debug for MappedFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("MappedFilter").field(&self.filter).finish()
    }
}
