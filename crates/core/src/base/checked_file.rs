//! A file with a checksum for each page, so that a lookup verifies only what it reads. Part of the
//! format: file version 2.
//!
//! ```text
//! content | for each 4 KiB of it: u64 XXH3 + the page's number | u64 length | u64 XXH3 of the trailer
//! ```
//!
//! A read of a corrupt page goes on, since every layout is safe with any bytes. It marks the file,
//! and the reader asks [`CheckedFile::verdict`] before it gives an answer.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use super::error::{Error, Result};
use super::mapping::Mapping;

const PAGE_BYTES: usize = 4 << 10;

pub(crate) const CUT_SHORT: Error = Error::Corrupt("the filter file is cut short");
pub(crate) const MISMATCH: Error = Error::Corrupt("the checksum does not match");
pub const OVERWRITTEN: Error =
    Error::Corrupt("the filter file was overwritten while it was open; open it again");

fn checksum(number: usize, page: &[u8]) -> [u8; 8] {
    xxh3_64(page).wrapping_add(number as u64).to_le_bytes()
}

/// Works out the trailer of content that passes in pieces.
#[derive(Default)]
pub struct Checksums {
    sums: Vec<[u8; 8]>,
    unfinished_page: Vec<u8>,
}

impl Checksums {
    pub(crate) fn content_bytes(&self) -> usize {
        self.sums.len() * PAGE_BYTES + self.unfinished_page.len()
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = PAGE_BYTES - self.unfinished_page.len();
            let (piece, rest) = bytes.split_at(room.min(bytes.len()));
            bytes = rest;
            if piece.len() == PAGE_BYTES {
                self.sums.push(checksum(self.sums.len(), piece));
                continue;
            }
            self.unfinished_page.extend(piece);
            if piece.len() == room {
                self.finish_page();
            }
        }
    }

    fn finish_page(&mut self) {
        self.sums.push(checksum(self.sums.len(), &self.unfinished_page));
        self.unfinished_page.clear();
    }

    pub fn into_trailer(mut self) -> Vec<u8> {
        let len = self.content_bytes() as u64;
        if !self.unfinished_page.is_empty() {
            self.finish_page();
        }
        let mut trailer = self.sums.into_flattened();
        trailer.extend(len.to_le_bytes());
        trailer.extend(xxh3_64(&trailer).to_le_bytes());
        trailer
    }
}

pub struct CheckedFile {
    mapping: Mapping,
    content_bytes: usize,
    /// A bit for each page.
    is_verified: Box<[AtomicU64]>,
    pages_left: AtomicUsize,
    /// The page at which the next sweep begins.
    next_swept: AtomicUsize,
    is_corrupt: AtomicBool,
}

impl CheckedFile {
    /// Checks the file's length, and none of its content.
    pub(crate) fn new(mapping: Mapping) -> Result<Self> {
        let content_bytes = Self::content_bytes(&mapping).ok_or(CUT_SHORT)?;
        let pages = content_bytes.div_ceil(PAGE_BYTES);
        Ok(Self {
            mapping,
            content_bytes,
            is_verified: (0..pages.div_ceil(64)).map(|_| AtomicU64::new(0)).collect(),
            pages_left: pages.into(),
            next_swept: 0.into(),
            is_corrupt: false.into(),
        })
    }

    /// `None` if the file's length does not agree with its last bytes.
    pub(crate) fn content_bytes(mapping: &Mapping) -> Option<usize> {
        let (rest, end) = mapping.bytes().split_last_chunk::<16>()?;
        let len = u128::from_le_bytes(*end) as u64 as usize;
        (len.checked_add(8 * len.div_ceil(PAGE_BYTES)) == Some(rest.len())).then_some(len)
    }

    /// The whole file, unverified.
    pub(crate) fn raw(&self) -> &[u8] {
        self.mapping.bytes()
    }

    /// Can all earlier reads be trusted?
    #[inline]
    pub(crate) fn verdict(&self) -> Result<()> {
        match (self.mapping.is_unchanged(), self.is_corrupt.load(Relaxed)) {
            (false, _) => Err(OVERWRITTEN),
            (true, true) => Err(MISMATCH),
            (true, false) => Ok(()),
        }
    }

    #[inline(always)]
    fn is_all_verified(&self) -> bool {
        self.pages_left.load(Relaxed) == 0
    }

    /// Verifies the next pages in the file's order.
    #[inline]
    pub(crate) fn sweep(&self, pages: usize) {
        let all = self.content_bytes.div_ceil(PAGE_BYTES);
        if self.next_swept.load(Relaxed) < all {
            let first = self.next_swept.fetch_add(pages.min(all), Relaxed);
            self.verify_pages(first..all.min(first.saturating_add(pages)));
        }
    }

    /// For a file that lookups no longer read.
    pub(crate) fn end_sweeps(&self) {
        self.next_swept.store(self.content_bytes.div_ceil(PAGE_BYTES), Relaxed);
    }

    pub(crate) fn verify_all(&self) {
        self.verify_pages(0..self.content_bytes.div_ceil(PAGE_BYTES));
        let trailer = self.raw()[self.content_bytes..].split_last_chunk();
        if trailer.is_none_or(|(hashed, hash)| xxh3_64(hashed).to_le_bytes() != *hash) {
            self.is_corrupt.store(true, Relaxed);
        }
    }

    #[inline(never)]
    fn verify_pages(&self, pages: Range<usize>) {
        let (content, trailer) = self.raw().split_at(self.content_bytes);
        for number in pages {
            let word = &self.is_verified[number / 64];
            let bit = 1 << (number % 64);
            if word.load(Relaxed) & bit != 0 {
                continue;
            }
            let rest = &content[number * PAGE_BYTES..];
            let page = &rest[..rest.len().min(PAGE_BYTES)];
            if checksum(number, page) != trailer.as_chunks().0[number] {
                return self.is_corrupt.store(true, Relaxed);
            }
            if word.fetch_or(bit, Relaxed) & bit == 0 {
                self.pages_left.fetch_sub(1, Relaxed);
            }
        }
    }
}

/// A range of a [`CheckedFile`]'s content.
#[derive(Clone)]
pub struct FilePart {
    file: Arc<CheckedFile>,
    start: usize,
    len: usize,
}

impl FilePart {
    pub(crate) fn content_of(file: Arc<CheckedFile>) -> Self {
        Self { start: 0, len: file.content_bytes, file }
    }

    /// The offset in the file.
    pub(crate) fn start(&self) -> usize {
        self.start
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Takes the first `len` bytes off this part.
    pub(crate) fn split_off(&mut self, len: u64) -> Result<Self> {
        let len = usize::try_from(len).ok().filter(|&len| len <= self.len).ok_or(CUT_SHORT)?;
        let head = Self { len, ..self.clone() };
        self.start += len;
        self.len -= len;
        Ok(head)
    }

    /// The bytes without their verification, which is enough for a prefetch.
    #[inline(always)]
    pub(crate) fn raw(&self) -> &[u8] {
        &self.file.raw()[self.start..][..self.len]
    }

    /// `None` until every page of the file has been verified.
    #[inline]
    pub(crate) fn if_verified(&self) -> Option<&[u8]> {
        self.file.is_all_verified().then(|| self.raw())
    }

    /// Verifies the pages of the range.
    #[inline]
    pub(crate) fn read(&self, range: Range<usize>) -> &[u8] {
        let bytes = &self.raw()[range.clone()];
        if !self.file.is_all_verified() {
            let first = (self.start + range.start) / PAGE_BYTES;
            self.file.verify_pages(first..(self.start + range.end).div_ceil(PAGE_BYTES));
        }
        bytes
    }

    pub(crate) fn read_all(&self) -> &[u8] {
        self.read(0..self.len)
    }
}
