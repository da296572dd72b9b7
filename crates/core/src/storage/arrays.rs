//! The arrays that follow a dump's header: reading them out, and supplying them to a loader.

use std::borrow::Cow;
use std::ops::Range;

use super::codec::{CUT_SHORT, narrow};
use crate::base::array::{Bytes, zeroed};
use crate::base::blocks::Blocks;
use crate::base::checked_file::FilePart;
use crate::base::error::Result;
use crate::base::region::Region;

/// A run of stored bytes. In memory the data may be arranged differently.
pub trait Array {
    fn byte_len(&self) -> usize;
    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]>;
}

impl Array for Bytes {
    #[inline(always)]
    fn byte_len(&self) -> usize {
        self.len()
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self[range])
    }
}

impl Array for Region {
    #[inline(always)]
    fn byte_len(&self) -> usize {
        self.len()
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        self.read(range)
    }
}

impl Array for Blocks {
    #[inline(always)]
    fn byte_len(&self) -> usize {
        self.len()
    }

    fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        self.read(range)
    }
}

/// The parts of `range` in each array that it crosses, none longer than `most`.
pub(super) fn pieces<'a>(
    arrays: impl IntoIterator<Item = &'a dyn Array>,
    range: Range<usize>,
    most: usize,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let mut start = 0;
    arrays.into_iter().flat_map(move |array| {
        let len = array.byte_len();
        let [from, to] = [range.start, range.end].map(|at| at.saturating_sub(start).min(len));
        start += len;
        (from..to).step_by(most).map(move |at| array.read(at..to.min(at + most)))
    })
}

/// Supplies a value's arrays in order, given their lengths.
///
/// A header is first read in a dry run, in which every array is empty and the value is dropped
/// unused. So a loader must check its header, and must be safe with any array content that it does
/// not check.
pub trait ArraySource {
    /// Sparse, if that is the smaller encoding. The other methods give plain arrays.
    fn region(&mut self, len: u64) -> Result<Region>;
    fn plain(&mut self, len: u64) -> Result<Bytes>;
    fn blocks(&mut self, len: u64) -> Result<Blocks>;

    /// Notes how many bytes the value will take beyond the array that it is made from.
    fn note_growth(&mut self, _bytes: u64) {}

    /// The next array, which has this length, or `None` in a dry run. A loader that refuses an
    /// array's content must do so before it takes any array.
    fn peek(&self, _len: u64) -> Option<Cow<'_, [u8]>> {
        None
    }

    /// In a filter file, a table's image follows the arrays. Elsewhere the table comes as records.
    fn table_image(&mut self) -> Option<&mut dyn FileSource> {
        None
    }
}

/// The bytes of a filter file, in their order.
pub trait FileSource {
    fn fill(&mut self, buffer: &mut [u8]) -> Result<()>;

    fn word(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    /// If the file is mapped, the part that has yet to be read.
    fn unread_mapping(&mut self) -> Option<&mut FilePart> {
        None
    }
}

/// The arrays of a new value.
pub(crate) struct Zeroed;

impl ArraySource for Zeroed {
    fn region(&mut self, len: u64) -> Result<Region> {
        Region::empty(len, 1)
    }

    fn plain(&mut self, len: u64) -> Result<Bytes> {
        zeroed(len)
    }

    fn blocks(&mut self, len: u64) -> Result<Blocks> {
        Blocks::zeroed(len)
    }
}

type Allocate = fn(u64) -> Result<Blocks>;

/// Notes the arrays that a header asks for, and allocates none of them.
#[derive(Default)]
pub(super) struct DryRun {
    arrays: Vec<(u64, Allocate)>,
    pub(super) growth_bytes: u64,
}

impl DryRun {
    pub(super) fn lengths(&self) -> impl Iterator<Item = u64> {
        self.arrays.iter().map(|&(len, _)| len)
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.lengths().fold(0, u64::saturating_add)
    }

    pub(super) fn allocate(self) -> Result<Vec<Blocks>> {
        self.arrays.into_iter().map(|(len, allocate)| allocate(len)).collect()
    }
}

impl ArraySource for DryRun {
    fn region(&mut self, len: u64) -> Result<Region> {
        self.arrays.push((len, |len| Region::zeroed(len).map(Blocks::Whole)));
        Ok(Region::default())
    }

    fn plain(&mut self, len: u64) -> Result<Bytes> {
        self.arrays.push((len, |len| zeroed(len).map(Region::Heap).map(Blocks::Whole)));
        Ok(Bytes::default())
    }

    fn blocks(&mut self, len: u64) -> Result<Blocks> {
        self.arrays.push((len, Blocks::zeroed));
        Ok(Blocks::default())
    }

    fn note_growth(&mut self, bytes: u64) {
        self.growth_bytes = self.growth_bytes.saturating_add(bytes);
    }
}

/// The arrays of a [`DryRun`], once they are filled.
impl ArraySource for std::slice::IterMut<'_, Blocks> {
    fn region(&mut self, len: u64) -> Result<Region> {
        Ok(self.blocks(len)?.into_region().shrunk(1))
    }

    fn plain(&mut self, len: u64) -> Result<Bytes> {
        Ok(self.blocks(len)?.into_region().into_bytes())
    }

    fn blocks(&mut self, _len: u64) -> Result<Blocks> {
        self.next().map(std::mem::take).ok_or(CUT_SHORT)
    }

    fn peek(&self, _len: u64) -> Option<Cow<'_, [u8]>> {
        self.as_slice().first().map(|array| array.read(0..array.len()))
    }
}

/// All arrays of a small value, end to end.
impl ArraySource for &[u8] {
    fn region(&mut self, len: u64) -> Result<Region> {
        Ok(Region::Heap(self.plain(len)?).shrunk(1))
    }

    fn plain(&mut self, len: u64) -> Result<Bytes> {
        self.split_off(..narrow(len)?).map(Bytes::from).ok_or(CUT_SHORT)
    }

    fn blocks(&mut self, len: u64) -> Result<Blocks> {
        Blocks::copy_of(self.split_off(..narrow(len)?).ok_or(CUT_SHORT)?)
    }

    fn peek(&self, len: u64) -> Option<Cow<'_, [u8]>> {
        self.get(..narrow(len).ok()?).map(Cow::from)
    }
}
