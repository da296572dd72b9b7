//! Splits chunks of text into records, and picks the item of each.

use std::borrow::Cow;
use std::iter::repeat_n;

use anyhow::{Context, Result};
use rustbloom_core::ListReader;
use rustbloom_core::cpu::Positions;

use super::faults::Faults;
use super::lines::{Chunk, first_line, without_line_end};
use super::selection::Purpose;
use super::table::{Row, Table};
use super::{Selection, json};

pub struct Split<'a> {
    pub header: Option<&'a [u8]>,
    pub records: Vec<&'a [u8]>,
    /// `None` if the records are the items.
    pub items: Option<Vec<&'a [u8]>>,
    /// The number of the chunk's bytes that these records cover. The rest is an incomplete record,
    /// which needs more text.
    pub used: usize,
}

/// The parser's state at the start of a file's next chunk.
pub struct Cursor<'s> {
    /// The line number. It is not updated for plain lines, which have no faults to report.
    line: u64,
    /// `Some` once the table's header or delimiter has been found.
    table: Option<Table<'s>>,
    list: ListReader,
}

impl Cursor<'_> {
    pub fn start() -> Self {
        Self { line: 1, table: None, list: ListReader::new() }
    }

    /// Advances past `chunk` without splitting it, and returns a cursor for its start, so that the
    /// chunk can be split in parallel with later ones.
    ///
    /// Returns `None` if the chunk must be split first: when the table's header is not known yet,
    /// when the chunk has quotes, and so may end in the middle of a record, and in a blocklist,
    /// whose lines can change the meaning of later ones.
    pub fn pass_over(&mut self, chunk: Chunk<'_>, selection: &Selection) -> Option<Self> {
        if selection.purpose == Purpose::List
            || selection.column.is_some()
                && (self.table.is_none() || memchr::memchr(b'"', chunk.text).is_some())
        {
            return None;
        }
        let table = self.table.as_ref().map(Table::with_own_parser);
        let here = Self { line: self.line, table, ..Self::start() };
        if !selection.is_plain() {
            self.line += memchr::memchr_iter(b'\n', chunk.text).count() as u64;
        }
        Some(here)
    }
}

/// Splits chunks into records and items. Each thread has its own splitter.
pub struct Splitter<'s> {
    selection: &'s Selection,
    /// A chunk's items, laid end to end.
    item_bytes: Vec<u8>,
    item_ends: Vec<usize>,
    pub faults: Faults,
}

impl<'s> Splitter<'s> {
    pub fn new(selection: &'s Selection) -> Self {
        let (item_bytes, item_ends, faults) = Default::default();
        Self { selection, item_bytes, item_ends, faults }
    }

    pub fn split<'a>(&'a mut self, chunk: Chunk<'a>, cursor: &mut Cursor<'s>) -> Result<Split<'a>> {
        let records = Vec::with_capacity(chunk.text.len() / 32);
        let mut split = Split { header: None, records, items: None, used: 0 };
        if self.selection.is_plain() {
            split_plain_lines(chunk.text, &mut split);
            return Ok(split);
        }
        self.item_bytes.clear();
        self.item_ends.clear();
        match self.selection.column {
            Some(_) => self.split_rows(chunk, cursor, &mut split)?,
            None => self.split_lines(chunk.text, cursor, &mut split)?,
        }
        let mut start = 0;
        let item = |&end: &usize| &self.item_bytes[std::mem::replace(&mut start, end)..end];
        Ok(Split { items: Some(self.item_ends.iter().map(item).collect()), ..split })
    }

    fn split_lines<'a>(
        &mut self,
        text: &'a [u8],
        cursor: &mut Cursor<'_>,
        split: &mut Split<'a>,
    ) -> Result<()> {
        while split.used < text.len() {
            let line = first_line(&text[split.used..]);
            split.used += line.len();
            let record = without_line_end(line);
            if !self.selection.is_blank(record) {
                let item = self.pick(record, cursor.line)?.unwrap_or_default();
                split.records.extend(repeat_n(record, self.keep(&item, cursor)));
            }
            cursor.line += 1;
        }
        Ok(())
    }

    fn pick<'a>(&self, line: &'a [u8], number: u64) -> Result<Option<Cow<'a, [u8]>>> {
        if let Some(path) = &self.selection.json_field {
            return json::member(line, path).ok().with_context(|| {
                format!("line {number} is not a JSON object; `jq -c` writes one on each line")
            });
        }
        let line = self.selection.without_comment(line);
        let item = match (self.selection.field.map(|it| it.get() - 1), self.selection.delimiter) {
            (None, _) => Some(line),
            (Some(index), Some(delimiter)) => line.split(|&byte| byte == delimiter).nth(index),
            (Some(index), None) => {
                line.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty()).nth(index)
            }
        };
        Ok(item.map(Cow::Borrowed))
    }

    fn split_rows<'a>(
        &mut self,
        chunk: Chunk<'a>,
        cursor: &mut Cursor<'s>,
        split: &mut Split<'a>,
    ) -> Result<()> {
        let mut table = match cursor.table.take() {
            Some(table) => table,
            None => {
                let Some((table, start)) = Table::find(chunk, self.selection)? else {
                    return Ok(());
                };
                (split.header, split.used) = (start.header, start.offset);
                cursor.line +=
                    memchr::memchr_iter(b'\n', &chunk.text[..start.offset]).count() as u64;
                self.faults.doubtful_header = start.is_doubtful.then_some(cursor.line - 1);
                table
            }
        };
        while let Some(Row { text, lines, cell, is_too_wide }) = table
            .row(Chunk { text: &chunk.text[split.used..], ..chunk })
            .with_context(|| format!("line {}", cursor.line))?
        {
            split.used += text.len();
            if is_too_wide {
                self.faults.too_wide.add(cursor.line);
            }
            if let Some(cell) = cell {
                split.records.extend(repeat_n(without_line_end(text), self.keep(&cell, cursor)));
            }
            cursor.line += lines;
        }
        cursor.table = Some(table);
        Ok(())
    }

    /// Normalizes and stores a record's items, and returns their number. If the item is empty,
    /// counts a fault instead.
    #[inline]
    fn keep(&mut self, item: &[u8], cursor: &mut Cursor<'_>) -> usize {
        let normalization = self.selection.normalization.get();
        if self.selection.purpose == Purpose::List && !item.is_empty() {
            let entries = self.faults.list.take(cursor.list.read(item), cursor.line);
            for entry in &entries {
                normalization.append(entry.as_bytes(), &mut self.item_bytes);
                self.item_ends.push(self.item_bytes.len());
            }
            return entries.len();
        }
        let start = self.item_bytes.len();
        normalization.append(item, &mut self.item_bytes);
        let is_item = self.item_bytes.len() > start;
        match is_item {
            true => self.item_ends.push(self.item_bytes.len()),
            false => self.faults.lacking.add(cursor.line),
        }
        is_item.into()
    }
}

fn split_plain_lines<'a>(text: &'a [u8], split: &mut Split<'a>) {
    let mut start = 0;
    let mut push = |line: &'a [u8]| match line {
        [] | b"\r" => {}
        [record @ .., b'\r'] | record => split.records.push(record),
    };
    for end in Positions::new(text, *b"\n") {
        push(&text[start..end]);
        start = end + 1;
    }
    push(&text[start..]);
    split.used = text.len();
}
