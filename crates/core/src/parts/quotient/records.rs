//! A quotient table in a dump: its pages in hash order, each as a record.
//!
//! ```text
//! record: u8 depth | u16 entries | the page's words
//! ```
//!
//! Pages can split during a dump, so a page can arrive deeper than it was when the header was read.
//! The loader joins such pages again, and ends with the pages that the header counted.

use std::io;

use super::depths::Depths;
use super::directory::Directory;
use super::page::{Packing, Page};
use super::sizing::Shape;
use super::table::{Pages, Table};
use crate::base::budget::Budget;
use crate::base::error::{Result, verify};
use crate::cpu::{Kernel, with_kernel};
use crate::storage::{POSITION_BITS, POSITIONS, Packed, RecordRun, Records};

/// A position in a dump is the first bits of a hash.
fn hash_at(position: u64) -> u64 {
    position << (64 - POSITION_BITS)
}

fn span(depth: u32) -> u64 {
    POSITIONS >> depth
}

/// The records from the one that has `position` on. `page_at` gives a position's page and its depth.
fn run_from<'a>(
    position: u64,
    bytes_max: usize,
    packing: Packing,
    page_at: impl Fn(u64) -> Option<(u32, Page<&'a [u64]>)>,
) -> Option<RecordRun<'static>> {
    let start = position - position % span(page_at(position)?.0);
    let mut end = start;
    let mut data = Vec::new();
    while data.len() < bytes_max
        && let Some((depth, page)) = page_at(end)
    {
        data.push(depth as u8);
        page.write(&mut data, packing);
        end += span(depth);
    }
    Some(RecordRun { start, end, data: data.into() })
}

impl Records for Table {
    fn read(&self, position: u64, bytes_max: usize) -> Option<RecordRun<'static>> {
        run_from(position, bytes_max, self.packing, |position| {
            let hash = (position < POSITIONS).then(|| hash_at(position))?;
            Some((self.depths.at(hash), self.pages.directory.page(self.depths.index(hash))))
        })
    }

    fn write_image(&self, put: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.put_image(put)
    }
}

/// A table whose records are still arriving.
#[derive(Clone)]
pub(crate) struct Arrival {
    pub(crate) shape: Shape,
    pub(crate) items: u64,
    /// How many pages the header counted.
    pub(crate) page_count: u64,
    /// The pages that are whole, in hash order.
    pub(crate) pages: Pages,
    /// The parts of the next page that have arrived and wait to be joined, each with its depth.
    pieces: Vec<(u32, Page)>,
    /// Where the next record starts.
    pub(crate) position: u64,
}

impl Arrival {
    pub(crate) fn new(shape: Shape, items: u64, page_count: u64) -> Self {
        let mut arrival = Self {
            shape,
            items,
            page_count,
            pages: Pages::default(),
            pieces: Vec::new(),
            position: 0,
        };
        arrival.pages.directory =
            Directory::for_bytes(arrival.announced_bytes(), arrival.packing());
        arrival
    }

    fn packing(&self) -> Packing {
        Packing::new(self.shape.width)
    }

    pub(crate) fn arrived_bytes(&self) -> u64 {
        let pieces = self.pieces.iter().map(|(_, page)| page.bytes(self.packing()));
        self.pages.table_bytes() + pieces.sum::<u64>()
    }

    /// A lower bound on the whole table's size, so that a memory limit can refuse the table at its
    /// header.
    pub(crate) fn announced_bytes(&self) -> u64 {
        let Shape { width, page_entries } = self.shape;
        (self.page_count - 1) * u64::from(page_entries) * u64::from(width) / 8
    }

    /// Takes all of the run or none of it. Gives the table once that is whole.
    pub(crate) fn add(
        &mut self,
        run: &RecordRun<'_>,
        other_bytes: u64,
        budget: &dyn Budget,
    ) -> Result<Option<Table>> {
        verify(run.start <= self.position, "an earlier chunk is missing")?;
        let mut pieces = self.pieces.clone();
        let whole = with_kernel!(|kernel| self.parse(kernel, run, &mut pieces))?;
        let packing = self.packing();
        let count = self.pages.directory.len() as u64;
        let slots = Directory::bytes_for(count + whole.len() as u64) - Directory::bytes_for(count);
        let new = whole.iter().chain(pieces.iter().map(|(_, page)| page));
        budget.allow(
            other_bytes + self.pages.table_bytes(),
            slots + new.map(|page| page.bytes(packing)).sum::<u64>(),
        )?;
        whole.into_iter().for_each(|page| self.pages.push(page, packing));
        (self.pieces, self.position) = (pieces, self.position.max(run.end));
        Ok((self.position == POSITIONS).then(|| self.finish()))
    }

    /// Returns the pages that the run makes whole, and leaves the rest in `pieces`.
    #[inline(always)]
    fn parse(
        &self,
        kernel: impl Kernel,
        run: &RecordRun<'_>,
        pieces: &mut Vec<(u32, Page)>,
    ) -> Result<Vec<Page>> {
        let depths = Depths::of(self.page_count);
        let packing = self.packing();
        let mut data = Packed(&run.data);
        let mut end = run.start;
        let mut whole = Vec::new();
        while !data.0.is_empty() {
            let start = end;
            let mut depth = data.unsigned::<1>()? as u32;
            let wanted = depths.at(hash_at(start));
            let fits = start < POSITIONS
                && (wanted..=POSITION_BITS).contains(&depth)
                && start.is_multiple_of(span(depth))
                && (start >= self.position || start + span(depth) <= self.position);
            verify(fits, "a page is out of place")?;
            let mut page = Page::read(kernel, &mut data, packing)?;
            end += span(depth);
            // A client that lost its connection may send a chunk again.
            if end <= self.position {
                continue;
            }
            while let Some((_, first)) = pieces.pop_if(|(other, _)| *other == depth) {
                (page, depth) = (Page::joined([&first, &page], packing), depth - 1);
            }
            if depth == wanted { whole.push(page) } else { pieces.push((depth, page)) }
        }
        verify(end == run.end, "the pages do not end where their chunk says")?;
        Ok(whole)
    }

    fn finish(&mut self) -> Table {
        let mut pages = std::mem::take(&mut self.pages);
        let depths = Depths::of(self.page_count);
        pages.directory.reorder(|index| depths.rank(index));
        Table::of(self.shape, pages, self.items)
    }
}

impl Records for Arrival {
    fn read(&self, position: u64, bytes_max: usize) -> Option<RecordRun<'static>> {
        let depths = Depths::of(self.page_count);
        run_from(position, bytes_max, self.packing(), |position| {
            let hash = (position < self.position).then(|| hash_at(position))?;
            let mut start = self.position;
            let piece = self.pieces.iter().rev().find(|(depth, _)| {
                start -= span(*depth);
                start <= position
            });
            Some(match piece {
                Some((depth, page)) => (*depth, page.as_ref()),
                None => {
                    (depths.at(hash), self.pages.directory.page(depths.rank(depths.index(hash))))
                }
            })
        })
    }
}
