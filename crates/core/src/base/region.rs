//! The bytes of an array that is read and written at random, in either of two encodings: plain, or
//! [`Sparse`] while it is mostly zeros. An array in a mapped file is read like a sparse one, a few
//! bytes at a time, until the whole file is verified.
//!
//! The command calls [`use_huge_pages`], so its large arrays are mapped on their own. The module must
//! allocate from the server, and has the setting `huge-pages`; a library leaves the choice to its program.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::access::{RandomAccess, RandomAccessMut, seldom};
use super::array::{Bytes, ZEROS, clear, first_nonzero, is_zero, zeroed};
use super::budget::Budget;
use super::checked_file::FilePart;
use super::error::Result;
use super::heap::{Defragmenter, HeapBlocks, Meter};
use super::sparse::Sparse;

static USES_HUGE_PAGES: AtomicBool = AtomicBool::new(false);

/// From now on, on Linux, regions of 2 MiB or more bypass the allocator and take huge pages.
pub fn use_huge_pages() {
    USES_HUGE_PAGES.store(true, Relaxed);
}

pub enum Region {
    Heap(Bytes),
    /// Boxed, so that a region takes no more memory than a slice does.
    Other(Box<Other>),
}

pub enum Other {
    Sparse(Sparse),
    #[cfg(target_os = "linux")]
    Anonymous(memmap2::MmapMut),
    /// Never written to.
    File(FilePart),
}

enum Encoding<P, O> {
    Plain(P),
    /// Sparse, or in a file that is not yet verified.
    Other(O),
}

impl Other {
    #[inline(always)]
    fn as_plain(&self) -> Option<&[u8]> {
        match self {
            Self::Sparse(_) => None,
            #[cfg(target_os = "linux")]
            Self::Anonymous(map) => Some(map),
            Self::File(part) => part.if_verified(),
        }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        match self {
            Self::Sparse(sparse) => sparse.len(),
            #[cfg(target_os = "linux")]
            Self::Anonymous(map) => map.len(),
            Self::File(part) => part.len(),
        }
    }

    /// Copies the bytes from `offset` on into `buffer`, which must be all zeros.
    #[inline(always)]
    fn read(&self, offset: usize, buffer: &mut [u8]) {
        match self {
            Self::Sparse(sparse) => _ = sparse.read(offset, buffer),
            _ => buffer.copy_from_slice(self.slice(offset..offset + buffer.len())),
        }
    }

    /// The array must not be sparse.
    #[cold]
    #[inline(never)]
    fn slice(&self, range: Range<usize>) -> &[u8] {
        match self {
            Self::File(part) => part.read(range),
            _ => &self.as_plain().expect("it is not sparse")[range],
        }
    }
}

impl Region {
    /// A plain array of zeros.
    pub fn zeroed(len: u64) -> Result<Self> {
        Self::mapped(len).map_or_else(|| zeroed(len).map(Self::Heap), Ok)
    }

    /// An array of zeros, which is sparse if its length allows.
    #[inline]
    pub(crate) fn empty(len: u64, unit: usize) -> Result<Self> {
        Sparse::empty(len, unit).map_or_else(|| Self::zeroed(len), |sparse| Ok(sparse.into()))
    }

    #[cfg(target_os = "linux")]
    pub(super) fn mapped(len: u64) -> Option<Self> {
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        let len = usize::try_from(len).ok().filter(|&len| len >= HUGE_PAGE_BYTES)?;
        let map = USES_HUGE_PAGES.load(Relaxed).then(|| memmap2::MmapMut::map_anon(len))?.ok()?;
        // A refusal leaves small pages, which work as well.
        _ = map.advise(memmap2::Advice::HugePage);
        Some(Self::Other(Other::Anonymous(map).into()))
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn mapped(_len: u64) -> Option<Self> {
        None
    }

    /// For a read of a few bytes.
    #[inline(always)]
    fn encoding(&self) -> Encoding<&[u8], &Other> {
        match self {
            Self::Heap(bytes) => Encoding::Plain(bytes),
            Self::Other(other) => other.as_plain().map_or(Encoding::Other(other), Encoding::Plain),
        }
    }

    /// For a pass over the array, all of which is verified first.
    #[inline(always)]
    fn whole(&self) -> Encoding<&[u8], &Sparse> {
        match self.encoding() {
            Encoding::Plain(bytes) => Encoding::Plain(bytes),
            Encoding::Other(Other::Sparse(sparse)) => Encoding::Other(sparse),
            Encoding::Other(other) => Encoding::Plain(other.slice(0..other.len())),
        }
    }

    #[inline(always)]
    fn encoding_mut(&mut self) -> Encoding<&mut [u8], &mut Sparse> {
        match self {
            Self::Heap(bytes) => Encoding::Plain(bytes),
            Self::Other(other) => match &mut **other {
                Other::Sparse(sparse) => Encoding::Other(sparse),
                #[cfg(target_os = "linux")]
                Other::Anonymous(map) => Encoding::Plain(map),
                Other::File(_) => unreachable!("a mapped filter is never written to"),
            },
        }
    }

    #[inline(always)]
    pub(super) fn as_sparse(&self) -> Option<&Sparse> {
        let Self::Other(other) = self else { return None };
        if let Other::Sparse(sparse) = &**other { Some(sparse) } else { None }
    }

    #[inline(always)]
    pub(crate) fn as_plain(&self) -> Option<&[u8]> {
        match self.encoding() {
            Encoding::Plain(bytes) => Some(bytes),
            Encoding::Other(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn as_plain_mut(&mut self) -> Option<&mut [u8]> {
        match self.encoding_mut() {
            Encoding::Plain(bytes) => Some(bytes),
            Encoding::Other(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.len(),
            Self::Other(other) => other.len(),
        }
    }

    /// The range consists of whole units.
    pub(crate) fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        match self.encoding() {
            Encoding::Plain(bytes) => bytes[range].into(),
            Encoding::Other(sparse) => {
                let mut bytes = vec![0; range.len()];
                sparse.read(range.start, &mut bytes);
                bytes.into()
            }
        }
    }

    /// All of the array, as it is stored.
    pub(crate) fn to_plain(&self) -> Cow<'_, [u8]> {
        self.read(0..self.len())
    }

    pub(crate) fn is_zero(&self) -> bool {
        match self.whole() {
            Encoding::Plain(bytes) => is_zero(bytes),
            Encoding::Other(sparse) => sparse.units().all(|(_, unit)| is_zero(unit)),
        }
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Other(_) => self.to_plain().into(),
        }
    }
}

/// Access for filters, whose unit is a byte.
impl Region {
    #[inline(never)]
    fn update_sparse<const N: usize>(&mut self, offset: usize, edit: impl FnOnce(&mut [u8; N])) {
        let Encoding::Other(sparse) = self.encoding_mut() else { unreachable!("it is not plain") };
        sparse.update(offset, edit);
        // This bounds the list under writes that cannot be refused, such as a compaction's.
        if sparse.is_overfull() {
            self.plain_mut();
        }
    }

    /// Stops at the first bit that is not set, which in a sparse array is nearly always the first.
    #[cold]
    #[inline(never)]
    pub(crate) fn has_bits(&self, mut positions: impl Iterator<Item = usize>) -> bool {
        positions.all(|at| self.unit(at / 8, 1)[0] >> (at % 8) & 1 == 1)
    }

    /// Bits count from the lowest of the first byte.
    #[inline(always)]
    pub(crate) fn set_bits(&mut self, positions: impl Iterator<Item = usize>) {
        match self.encoding_mut() {
            Encoding::Plain(bytes) => positions.for_each(|at| bytes[at / 8] |= 1 << (at % 8)),
            Encoding::Other(sparse) => {
                seldom();
                for at in positions {
                    let start = sparse.open(at / 8);
                    sparse.list_mut()[start] |= 1 << (at % 8);
                }
            }
        }
    }

    /// The offset of the first byte from `offset` on that is not zero.
    #[inline]
    pub(crate) fn next_nonzero(&self, offset: usize) -> Option<usize> {
        match self.whole() {
            Encoding::Plain(bytes) => Some(offset + first_nonzero(&bytes[offset..])?),
            Encoding::Other(sparse) => {
                Some(sparse.next_used(offset)).filter(|&it| it < sparse.len())
            }
        }
    }

    /// The bytes from `offset` up to the result are zeros. A plain array is not searched.
    #[inline(always)]
    pub(crate) fn skip_zeros(&self, offset: usize) -> usize {
        self.as_sparse().map_or(offset, |sparse| sparse.next_used(offset))
    }
}

impl RandomAccess for Region {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn view<const N: usize, R>(
        &self,
        offset: usize,
        len: usize,
        look: impl FnOnce(&[u8]) -> R,
    ) -> R {
        match self.encoding() {
            Encoding::Plain(bytes) => bytes.view::<N, R>(offset, len, look),
            Encoding::Other(sparse) => {
                let buffer = &mut [0; N][..len];
                sparse.read(offset, buffer);
                look(buffer)
            }
        }
    }

    #[inline(always)]
    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        match self.encoding() {
            Encoding::Plain(bytes) => bytes.load(offset),
            Encoding::Other(sparse) => load_sparse(sparse, offset),
        }
    }

    #[inline(always)]
    fn prefetchable(&self) -> &[u8] {
        self.as_plain().unwrap_or_default()
    }
}

impl RandomAccessMut for Region {
    #[inline(always)]
    fn update<const N: usize>(&mut self, offset: usize, edit: impl FnOnce(&mut [u8; N])) {
        match self.as_plain_mut() {
            Some(bytes) => bytes.update(offset, edit),
            None => {
                seldom();
                self.update_sparse(offset, edit);
            }
        }
    }
}

/// Access for sketches, one unit at a time.
impl Region {
    /// The unit at this offset. `len` is the length of every unit.
    #[inline(always)]
    pub(crate) fn unit(&self, offset: usize, len: usize) -> &[u8] {
        match self.encoding() {
            Encoding::Plain(bytes) => &bytes[offset..offset + len],
            Encoding::Other(Other::Sparse(sparse)) => {
                seldom();
                &sparse.unit(offset).unwrap_or(&ZEROS)[..len]
            }
            Encoding::Other(other) => other.slice(offset..offset + len),
        }
    }

    /// Makes the unit at this offset writable, and says where in [`Self::opened`] it is. The unit
    /// stays there while only units with higher offsets are opened.
    #[inline(always)]
    pub(crate) fn open(&mut self, offset: usize) -> usize {
        match self.encoding_mut() {
            Encoding::Plain(_) => offset,
            Encoding::Other(sparse) => {
                seldom();
                sparse.open(offset)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn opened(&mut self) -> &mut [u8] {
        match self.encoding_mut() {
            Encoding::Plain(bytes) => bytes,
            Encoding::Other(sparse) => sparse.list_mut(),
        }
    }
}

/// Changes of encoding.
impl Region {
    /// Is the array sparse, and due to become plain?
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.as_sparse().is_some_and(Sparse::is_full)
    }

    /// Comes before a filter's add. Makes the array plain if that is due and the budget allows.
    #[inline(always)]
    pub(crate) fn make_room(&mut self, budget: &dyn Budget) -> Result<()> {
        if self.is_full() { self.expand(budget).map(drop) } else { Ok(()) }
    }

    /// Comes before a sketch's batch. Asks for the plain array if writing this many units could
    /// make it due.
    #[inline]
    pub(crate) fn admit(&self, units: usize, budget: &dyn Budget) -> Result<()> {
        let filling = self.as_sparse().filter(|sparse| sparse.may_fill(units));
        filling.map_or(Ok(()), |sparse| budget.allow_memory(sparse.len() as u64))
    }

    /// Comes before each add of a batch that was admitted. Makes the array plain if that is due.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        if self.is_full() {
            self.plain_mut();
        }
    }

    /// Makes the array plain, if the budget allows.
    #[cold]
    pub(crate) fn expand(&mut self, budget: &dyn Budget) -> Result<&mut [u8]> {
        self.admit(usize::MAX, budget).map(|()| self.plain_mut())
    }

    /// Makes the array plain. A sparse array is small enough for that not to fail.
    #[cold]
    pub(crate) fn plain_mut(&mut self) -> &mut [u8] {
        if self.as_sparse().is_some() {
            *self = Self::Heap(self.to_plain().into());
        }
        self.opened()
    }

    /// Makes the array sparse, if that is the smaller encoding.
    pub(crate) fn shrink(&mut self, unit: usize) {
        if let Some(sparse) = self.as_plain().and_then(|bytes| Sparse::of([bytes, &[]], unit)) {
            *self = sparse.into();
        }
    }

    pub(crate) fn shrunk(mut self, unit: usize) -> Self {
        self.shrink(unit);
        self
    }

    pub(crate) fn clear(&mut self, unit: usize) {
        match Sparse::empty(self.len() as u64, unit) {
            Some(sparse) => *self = sparse.into(),
            None => clear(self.plain_mut()),
        }
    }
}

#[cold]
#[inline(never)]
fn load_sparse<const N: usize>(sparse: &Other, offset: usize) -> [u8; N] {
    let mut bytes = [0; N];
    sparse.read(offset, &mut bytes);
    bytes
}

impl From<Sparse> for Region {
    fn from(sparse: Sparse) -> Self {
        Self::Other(Other::Sparse(sparse).into())
    }
}

impl From<FilePart> for Region {
    fn from(part: FilePart) -> Self {
        Self::Other(Other::File(part).into())
    }
}

impl From<Bytes> for Region {
    fn from(bytes: Bytes) -> Self {
        Self::Heap(bytes)
    }
}

impl Default for Region {
    fn default() -> Self {
        Self::Heap(Bytes::default())
    }
}

impl Clone for Region {
    fn clone(&self) -> Self {
        match self.whole() {
            Encoding::Plain(bytes) => Self::Heap(bytes.into()),
            Encoding::Other(sparse) => sparse.clone().into(),
        }
    }
}

impl HeapBlocks for Region {
    #[inline(always)]
    fn measure(&self, meter: &mut impl Meter) {
        match self {
            Self::Heap(bytes) => bytes.measure(meter),
            Self::Other(other) => other.measure(meter),
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        match self {
            Self::Heap(bytes) => bytes.defragment(mover),
            Self::Other(other) => other.defragment(mover),
        }
    }
}

impl HeapBlocks for Other {
    #[inline(always)]
    fn measure(&self, meter: &mut impl Meter) {
        match self {
            Self::Sparse(sparse) => sparse.measure(meter),
            #[cfg(target_os = "linux")]
            Self::Anonymous(map) => meter.add_bytes(map.len() as u64),
            Self::File(_) => {}
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        if let Self::Sparse(sparse) = self {
            sparse.defragment(mover);
        }
    }
}
