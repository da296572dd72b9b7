//! The sparse encoding of an array that is mostly zeros: a sorted list of the parts that are not.
//!
//! ```text
//! entry: the unit's offset in the array (1 to 3 bytes, as the array's length needs) | the unit
//! ```
//!
//! A *unit* is a byte of a filter, a cell of a sketch, or a group of cells of a windowed sketch. As
//! with Redis's HyperLogLog, either encoding can be made from the other. Only the plain one is stored.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::array::{charged, first_nonzero};
use super::heap::heap_blocks;

/// A longer array is plain from the start, so that a large reservation is checked when it is made.
const ARRAY_BYTES_MAX: u64 = 1 << 20;

/// A shorter array would gain nothing, since the list has a header.
const ARRAY_BYTES_MIN: u64 = 128;

/// An insert moves half of the list, which must cost little beside the rest of a command. A list of
/// large units may be longer, or else it would hold only a few items.
const LIST_BYTES_MAX: usize = 4 << 10;
const LARGE_UNITS_MAX: usize = 128;

/// The list grows by at least this much, which is room for three items of a default Bloom filter.
const GROWTH_BYTES_MIN: usize = 48;

/// A list of up to this many entries is searched from its start.
const SCANNED_ENTRIES: usize = 8;

static IS_ALLOWED: AtomicBool = AtomicBool::new(true);

/// Decides whether values that are made or loaded from now on take memory only as they fill.
pub fn allow_sparse(is_allowed: bool) {
    IS_ALLOWED.store(is_allowed, Relaxed);
}

/// May an array of this length take its memory only as it fills?
#[inline]
pub(crate) fn may_defer(len: u64, unit: usize) -> bool {
    (ARRAY_BYTES_MIN.max(8 * unit as u64)..=ARRAY_BYTES_MAX).contains(&len)
        && IS_ALLOWED.load(Relaxed)
}

#[derive(Clone)]
pub struct Sparse {
    list: Vec<u8>,
    len: u32,
    unit: u16,
    offset_bytes: u8,
    /// The offset's bytes and any padding. That keeps a unit of several words on a word boundary.
    head_bytes: u8,
}

heap_blocks!(Sparse { list });

impl Sparse {
    /// An array of zeros, or `None` if it has to be plain. `len` is a multiple of `unit`.
    #[inline]
    pub(super) fn empty(len: u64, unit: usize) -> Option<Self> {
        may_defer(len, unit).then(|| {
            let offset_bytes = (len - 1).ilog2() as u8 / 8 + 1;
            let head_bytes = if unit > 8 { 8 } else { offset_bytes };
            Self { list: Vec::new(), len: len as u32, unit: unit as u16, offset_bytes, head_bytes }
        })
    }

    /// `None` if the plain encoding is the better one. Only an array of bytes has a second piece.
    pub(super) fn of(pieces: [&[u8]; 2], unit: usize) -> Option<Self> {
        let mut sparse = Self::empty((pieces[0].len() + pieces[1].len()) as u64, unit)?;
        let nonzero = count_nonzero(pieces, sparse.limit() / sparse.stride() * unit)?;
        let is_small = match unit {
            1 => sparse.list_bytes(pieces, nonzero),
            _ => sparse.list_units(pieces[0]),
        };
        is_small.then_some(sparse)
    }

    /// Fills an empty list whose unit is a byte. Says whether it stayed below its limit.
    fn list_bytes(&mut self, [first, second]: [&[u8]; 2], nonzero: usize) -> bool {
        self.list = vec![0; nonzero * self.stride()];
        let mut entries = &mut self.list[..];
        for (start, piece) in [(0, first), (first.len(), second)] {
            for (offset, run) in (start..).step_by(64).zip(piece.chunks(64)) {
                entries = encode(offset, run, nonzero_mask(run), self.offset_bytes, entries);
            }
        }
        !self.is_full()
    }

    /// As [`Self::list_bytes`], for longer units.
    fn list_units(&mut self, bytes: &[u8]) -> bool {
        let unit = usize::from(self.unit);
        let mut at = 0;
        while let Some(skipped) = first_nonzero(&bytes[at..]).filter(|_| !self.is_full()) {
            at += skipped - skipped % unit;
            self.list.extend(&(at as u64).to_le_bytes()[..self.head_bytes.into()]);
            self.list.extend(&bytes[at..at + unit]);
            at += unit;
        }
        self.list.shrink_to_fit();
        !self.is_full()
    }

    /// The length of the array.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        usize::from(self.head_bytes) + usize::from(self.unit)
    }

    /// The length of the list at which the array should become plain.
    #[inline]
    fn limit(&self) -> usize {
        (self.len() / 2).min(LIST_BYTES_MAX.max(LARGE_UNITS_MAX * usize::from(self.unit)))
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.may_fill(0)
    }

    /// Could this many more units fill the list?
    #[inline]
    pub(super) fn may_fill(&self, units: usize) -> bool {
        self.list.len().saturating_add(units.saturating_mul(self.stride())) >= self.limit()
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.list.len() >= 2 * self.limit()
    }

    #[inline(always)]
    fn offset_at(&self, position: usize) -> Option<usize> {
        let entry = self.list.get(position..)?;
        match self.offset_bytes {
            1 => entry.first_chunk::<1>().map(offset_from),
            2 => entry.first_chunk::<2>().map(offset_from),
            _ => entry.first_chunk::<3>().map(offset_from),
        }
    }

    /// Where in the list the first entry at or after this offset is.
    #[inline(always)]
    fn search(&self, offset: usize) -> usize {
        match self.offset_bytes {
            1 => self.search_by::<1>(offset),
            2 => self.search_by::<2>(offset),
            _ => self.search_by::<3>(offset),
        }
    }

    /// An interpolation search, since hashes spread the offsets evenly. Items that were chosen to
    /// cluster make it a scan of the list, which is short. Offsets have `N` bytes.
    #[inline(always)]
    fn search_by<const N: usize>(&self, offset: usize) -> usize {
        let list = &self.list[..];
        let stride = self.stride();
        let offset_at = |position: usize| list[position..].first_chunk::<N>().map(offset_from);
        let mut position = 0;
        if list.len() > SCANNED_ENTRIES * stride {
            let entries = i64::from(list.len() as u32 / stride as u32);
            // Entries for each byte of the array, in fixed point.
            let density = (entries << 32) / i64::from(self.len);
            let mut index = ((offset as i64 * density) >> 32).min(entries - 1);
            for _ in 0..2 {
                let distance =
                    offset as i64 - offset_at(index as usize * stride).unwrap_or(0) as i64;
                index = (index + ((distance * density) >> 32)).clamp(0, entries - 1);
            }
            position = index as usize * stride;
            while position > 0 && offset_at(position) >= Some(offset) {
                position -= stride;
            }
        }
        while offset_at(position).is_some_and(|it| it < offset) {
            position += stride;
        }
        position
    }

    /// The offset of the first listed unit at or after this offset.
    pub(super) fn next_used(&self, offset: usize) -> usize {
        self.offset_at(self.search(offset)).unwrap_or(self.len())
    }

    /// The offset and the bytes of each listed unit.
    pub(super) fn units(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.list.chunks_exact(self.stride()).map(|entry| {
            let (offset, unit) = entry.split_at(self.head_bytes.into());
            (offset.iter().rev().fold(0, |high, &low| high << 8 | usize::from(low)), unit)
        })
    }

    /// Copies whole units into a buffer of zeros. Returns where in the list their entries are.
    #[inline(never)]
    pub(super) fn read(&self, offset: usize, buffer: &mut [u8]) -> Range<usize> {
        match self.offset_bytes {
            _ if self.list.is_empty() => 0..0,
            1 => self.read_by::<1>(offset, buffer),
            2 => self.read_by::<2>(offset, buffer),
            _ => self.read_by::<3>(offset, buffer),
        }
    }

    #[inline(always)]
    fn read_by<const N: usize>(&self, offset: usize, buffer: &mut [u8]) -> Range<usize> {
        let start = self.search_by::<N>(offset);
        let mut rest = &self.list[start..];
        while let Some(at) = rest.first_chunk::<N>().map(|it| offset_from(it) - offset)
            && at < buffer.len()
        {
            match self.unit {
                1 => buffer[at] = rest[N],
                unit => buffer[at..][..unit.into()]
                    .copy_from_slice(&rest[self.head_bytes.into()..self.stride()]),
            }
            rest = &rest[self.stride()..];
        }
        start..self.list.len() - rest.len()
    }

    /// Changes a few neighbouring bytes, in an array whose unit is a byte.
    #[inline]
    pub(super) fn update<const N: usize>(
        &mut self,
        offset: usize,
        edit: impl FnOnce(&mut [u8; N]),
    ) {
        const { assert!(N <= 64) };
        let mut bytes = [0; N];
        let old = self.read(offset, &mut bytes);
        edit(&mut bytes);
        let nonzero = nonzero_mask(&bytes);
        let offset_bytes = self.offset_bytes;
        let entries = self.resize(old, nonzero.count_ones() as usize * self.stride());
        encode(offset, &bytes, nonzero, offset_bytes, entries);
    }

    /// The unit that starts at this offset, if it is listed.
    #[inline(never)]
    pub(super) fn unit(&self, offset: usize) -> Option<&[u8]> {
        let start = self.search(offset);
        (self.offset_at(start)? == offset)
            .then(|| &self.list[start + usize::from(self.head_bytes)..start + self.stride()])
    }

    /// Lists the unit that starts at this offset, and says where in [`Self::list_mut`] it is. That
    /// moves only units with higher offsets.
    #[inline(never)]
    pub(super) fn open(&mut self, offset: usize) -> usize {
        let start = self.search(offset);
        let head_bytes = usize::from(self.head_bytes);
        if self.offset_at(start) != Some(offset) {
            self.insert(start, offset);
        }
        start + head_bytes
    }

    /// Adds an entry of zeros.
    #[inline(always)]
    fn insert(&mut self, start: usize, offset: usize) {
        let head = (offset as u64).to_le_bytes();
        // A scattered Bloom filter adds many of these entries for an item, so they have code of
        // their own, in which every length is a constant.
        if (self.head_bytes, self.unit) == (2, 1) && self.list.capacity() - self.list.len() >= 3 {
            let end = self.list.len();
            self.list.extend_from_slice(&[0; 3]);
            self.list.copy_within(start..end, start + 3);
            return self.list[start..start + 3].copy_from_slice(&[head[0], head[1], 0]);
        }
        let head_bytes = usize::from(self.head_bytes);
        let entry = self.resize(start..start, self.stride());
        entry[..head_bytes].copy_from_slice(&head[..head_bytes]);
        entry[head_bytes..].fill(0);
    }

    #[inline(always)]
    pub(super) fn list_mut(&mut self) -> &mut [u8] {
        &mut self.list
    }

    /// Gives a part of the list another length, and returns it to be overwritten.
    #[inline(always)]
    fn resize(&mut self, part: Range<usize>, len: usize) -> &mut [u8] {
        if len != part.len() {
            let before = self.list.len();
            let after = before - part.len() + len;
            if after > self.list.capacity() {
                let capacity = charged(after.max(before + GROWTH_BYTES_MIN) as u64);
                let mut longer = Vec::with_capacity(capacity as usize);
                longer.extend_from_slice(&self.list);
                self.list = longer;
            }
            if after > before {
                self.list.resize(after, 0);
            }
            if part.end < before {
                self.list.copy_within(part.end..before, part.start + len);
            }
            self.list.truncate(after);
        }
        &mut self.list[part.start..part.start + len]
    }
}

#[inline(always)]
fn offset_from<const N: usize>(bytes: &[u8; N]) -> usize {
    let mut word = [0; 4];
    word[..N].copy_from_slice(bytes);
    u32::from_le_bytes(word) as usize
}

/// Writes an entry for each of up to 64 bytes that `nonzero` marks, and returns the entries after those.
#[inline(always)]
fn encode<'a>(
    offset: usize,
    bytes: &[u8],
    nonzero: u64,
    offset_bytes: u8,
    entries: &'a mut [u8],
) -> &'a mut [u8] {
    match offset_bytes {
        1 => encode_by::<2>(offset, bytes, nonzero, entries),
        2 => encode_by::<3>(offset, bytes, nonzero, entries),
        _ => encode_by::<4>(offset, bytes, nonzero, entries),
    }
}

/// An entry has `N` bytes.
#[inline(always)]
fn encode_by<'a, const N: usize>(
    offset: usize,
    bytes: &[u8],
    mut nonzero: u64,
    mut entries: &'a mut [u8],
) -> &'a mut [u8] {
    while nonzero != 0 {
        let at = nonzero.trailing_zeros() as usize;
        let word = (offset + at) as u32 | u32::from(bytes[at]) << (8 * (N - 1));
        let entry;
        (entry, entries) = entries.split_at_mut(N);
        entry.copy_from_slice(&word.to_le_bytes()[..N]);
        nonzero &= nonzero - 1;
    }
    entries
}

/// Bit `i` says whether byte `i` is not zero. There are at most 64 bytes.
#[inline(always)]
fn nonzero_mask(bytes: &[u8]) -> u64 {
    const HIGHS: u64 = 0x8080_8080_8080_8080;
    let (words, tail) = bytes.as_chunks();
    let in_tail = tail.iter().rev().fold(0, |mask, &byte| mask << 1 | u64::from(byte != 0));
    words.iter().rev().fold(in_tail, |mask, &word| {
        let word = u64::from_le_bytes(word);
        let highs = (((word & !HIGHS) + !HIGHS) | word) & HIGHS;
        // The multiplication gathers each byte's high bit in the top byte.
        mask << 8 | highs.wrapping_mul(0x0002_0408_1020_4081) >> 56
    })
}

/// How many bytes are not zero, or `None` as soon as there are more than `most`.
fn count_nonzero(pieces: [&[u8]; 2], most: usize) -> Option<usize> {
    // A run of this length is counted in one byte, which compiles to vector code.
    let mut runs = pieces.into_iter().flat_map(|piece| piece.chunks(192));
    runs.try_fold(0, |count, run| {
        let in_run = run.iter().fold(0, |sum, &byte| sum + u8::from(byte != 0));
        Some(count + usize::from(in_run)).filter(|&count| count <= most)
    })
}
