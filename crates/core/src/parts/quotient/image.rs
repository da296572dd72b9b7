//! A quotient table in a filter file: its pages by their index, so that a lookup in a mapped file
//! finds its page at once. Part of the format: file version 2.
//!
//! ```text
//! u64 entries | u64 the pages' reported bytes | u64 words | u64 0
//! for each page: a byte for each group with its entries | u64 the page's first word
//! the pages' words
//! ```

use std::io;

use super::directory::Directory;
use super::mapped::{MappedPages, SLOT_BYTES, slot_from_bytes};
use super::page::{Packing, Page, used_words};
use super::sizing::{ITEMS_MAX, Shape};
use super::table::{Pages, Table};
use crate::base::error::{Result, verify};
use crate::cpu::with_kernel;
use crate::storage::{FileSource, Packed};

const MISFIT: &str = "the table's directory does not fit its pages";

/// Small pieces are gathered up to this size before they are written.
const WRITE_BYTES: usize = 64 << 10;

impl Table {
    pub(super) fn put_image(&self, put: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let Pages { directory, entries, bytes, .. } = &self.pages;
        let pages = || (0..directory.len()).map(|index| directory.page(index));
        let words_of = |page: &Page<&[u64]>| used_words(page.len(), self.packing);
        let mut buffer = Vec::new();
        let mut put_words = |words: &[u64]| {
            buffer.extend(words.iter().flat_map(|word| word.to_le_bytes()));
            if buffer.len() < WRITE_BYTES { Ok(()) } else { put(&buffer).map(|()| buffer.clear()) }
        };
        put_words(&[*entries, *bytes, pages().map(|page| words_of(&page) as u64).sum(), 0])?;
        let mut first_word = 0;
        for page in pages() {
            put_words(&[page.group_entries.to_word(), first_word])?;
            first_word += words_of(&page) as u64;
        }
        pages().try_for_each(|page| put_words(&page.words[..words_of(&page)]))?;
        put(&buffer)
    }

    /// `pages` has no page yet, and any crowded items.
    pub(crate) fn from_image(
        shape: Shape,
        items: u64,
        page_count: u64,
        mut pages: Pages,
        source: &mut dyn FileSource,
    ) -> Result<Self> {
        let packing = Packing::new(shape.width);
        let [entries, bytes, words] = [source.word()?, source.word()?, source.word()?];
        source.word()?;
        verify(entries <= 2 * ITEMS_MAX && words <= 1 << 50 && bytes <= 16 * words, MISFIT)?;
        if let Some(file) = source.unread_mapping() {
            let directory = Directory::mapped(MappedPages::new(file, page_count, words, packing)?);
            return Ok(Self::of(shape, Pages { directory, entries, bytes, ..pages }, items));
        }
        let words_read = read_pages(&mut pages, page_count, packing, source)?;
        verify([pages.entries, pages.bytes, words_read] == [entries, bytes, words], MISFIT)?;
        Ok(Self::of(shape, pages, items))
    }
}

/// Returns the number of words.
fn read_pages(
    pages: &mut Pages,
    count: u64,
    packing: Packing,
    source: &mut dyn FileSource,
) -> Result<u64> {
    let mut words = 0;
    // It grows as the slots arrive, since the count cannot be trusted.
    let mut all_group_entries = Vec::new();
    for _ in 0..count {
        let mut slot = [0; SLOT_BYTES];
        source.fill(&mut slot)?;
        let (group_entries, first_word) = slot_from_bytes(slot);
        verify(first_word == words, MISFIT)?;
        words += used_words(group_entries.total(), packing) as u64;
        all_group_entries.push(group_entries);
    }
    let mut record = Vec::new();
    for group_entries in all_group_entries {
        let entries = group_entries.total();
        record.resize(2 + 8 * used_words(entries, packing), 0);
        record[..2].copy_from_slice(&(entries as u16).to_le_bytes());
        source.fill(&mut record[2..])?;
        let page = with_kernel!(|kernel| Page::read(kernel, &mut Packed(&record), packing))?;
        verify(page.group_entries == group_entries, MISFIT)?;
        pages.push(page, packing);
    }
    Ok(words)
}
