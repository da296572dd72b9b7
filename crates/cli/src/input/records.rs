//! Splits chunks of text into records, and picks the item of each.

use std::iter::repeat_n;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustbloom_core::ListReader;
use rustbloom_core::cpu::Positions;

use super::items::{Items, Picked};
use super::lines::{Chunk, first_line, without_bom, without_line_end};
use super::selection::{Column, Purpose};
use super::table::{Header, Row, Table};
use super::{Selection, json};

const TOO_WIDE: &str = "it has more cells than the table has columns, so its item may be cut or \
    shifted (check --delimiter, or use --field if the rows differ in length)";

pub struct Split<'a> {
    pub header: Option<Arc<Header>>,
    pub records: Vec<&'a [u8]>,
    /// `None` if the records are the items.
    pub items: Option<Vec<&'a [u8]>>,
    pub numbers: &'a [f64],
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
    /// when the chunk may end in the middle of a quoted cell, and in a blocklist,
    /// whose lines can change the meaning of later ones.
    pub fn pass_over(&mut self, chunk: Chunk<'_>, selection: &Selection) -> Option<Self> {
        if selection.purpose == Purpose::List
            || selection.column.is_some()
                && self.table.as_ref().is_none_or(|table| table.may_end_in_cell(chunk.text))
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
    pub items: Items<'s>,
}

impl<'s> Splitter<'s> {
    pub fn new(selection: &'s Selection) -> Self {
        Self { selection, items: Items::new(selection) }
    }

    pub fn split<'a>(&'a mut self, chunk: Chunk<'a>, cursor: &mut Cursor<'s>) -> Result<Split<'a>> {
        let records = Vec::with_capacity(chunk.text.len() / 32);
        let mut split = Split { header: None, records, items: None, numbers: &[], used: 0 };
        if self.selection.is_plain() {
            split_plain_lines(chunk.text, self.selection.whole_lines, &mut split);
            return Ok(split);
        }
        self.items.clear();
        match &self.selection.column {
            Some(column) => self.split_rows(chunk, column, cursor, &mut split)?,
            None => self.split_lines(chunk.text, cursor, &mut split)?,
        }
        Ok(Split { items: Some(self.items.slices()), numbers: &self.items.numbers, ..split })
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
            let record = without_bom(without_line_end(line));
            if !self.selection.skips(record) {
                split.records.extend(repeat_n(record, self.keep_line(record, cursor)?));
            }
            cursor.line += 1;
        }
        Ok(())
    }

    /// Stores the line's items, and returns how many it has.
    #[inline]
    fn keep_line(
        &mut self,
        record: &[u8],
        &mut Cursor { line, ref mut list, .. }: &mut Cursor<'_>,
    ) -> Result<usize> {
        let Selection { field, delimiter, weight, json_field, .. } = self.selection;
        if let Some(path) = json_field {
            let member = |path: &str| json::member(record, path).map(Option::unwrap_or_default);
            let weight = weight.as_ref().map(|it| member(&it.as_path())).transpose();
            let (Ok(item), Ok(weight)) = (member(path), weight) else {
                let cause = || "it is not a JSON object (`jq -c` writes one on each line)".into();
                return self.items.refuse(line, cause).map(|()| 0);
            };
            return self
                .items
                .keep(Picked { item: &item, weight: &weight.unwrap_or_default(), line }, list);
        }
        let text = self.selection.without_comment(record);
        let item = field.map_or(text, |number| field_of(text, number, *delimiter));
        let weight = match weight {
            Some(Column::Number(number)) => field_of(text, *number, *delimiter),
            _ => &[],
        };
        self.items.keep(Picked { item, weight, line }, list)
    }

    fn split_rows<'a>(
        &mut self,
        chunk: Chunk<'a>,
        column: &Column,
        cursor: &mut Cursor<'s>,
        split: &mut Split<'a>,
    ) -> Result<()> {
        let mut table = match cursor.table.take() {
            Some(table) => table,
            None => {
                let Some((table, offset)) = Table::find(chunk, column, self.selection)? else {
                    return Ok(());
                };
                (split.header, split.used) = (table.header.clone(), offset);
                cursor.line += memchr::memchr_iter(b'\n', &chunk.text[..offset]).count() as u64;
                self.items.faults.has_semicolons = table.delimiter() == b';';
                table
            }
        };
        while split.used < chunk.text.len() {
            let line = cursor.line;
            let context = || format!("line {line}");
            let rest = without_bom(&chunk.text[split.used..]);
            let start = chunk.text.len() - rest.len();
            if let Some(len) =
                table.line_to_pass_over(rest, start > split.used).with_context(context)?
            {
                (split.used, cursor.line) = (start + len, line + 1);
                continue;
            }
            let row = table.row(Chunk { text: rest, ..chunk }).with_context(context)?;
            let Some(Row { text, lines, cell, weight, is_too_wide }) = row else { break };
            (split.used, cursor.line) = (start + text.len(), line + lines);
            if is_too_wide {
                self.items.refuse(line, || TOO_WIDE.into())?;
            } else if let Some(item) = cell {
                let count = self.items.keep(Picked { item, weight, line }, &mut cursor.list)?;
                split.records.extend(repeat_n(without_line_end(text), count));
            }
        }
        cursor.table = Some(table);
        Ok(())
    }
}

/// The field with this number, or nothing if the line has too few.
#[inline]
fn field_of(line: &[u8], number: NonZeroUsize, delimiter: Option<u8>) -> &[u8] {
    let index = number.get() - 1;
    let field = match delimiter {
        Some(delimiter) => line.split(|&byte| byte == delimiter).nth(index),
        None => line.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty()).nth(index),
    };
    field.unwrap_or_default()
}

fn split_plain_lines<'a>(text: &'a [u8], keeps_blanks: bool, split: &mut Split<'a>) {
    // A local list stays in registers.
    let mut records = std::mem::take(&mut split.records);
    let mut start = 0;
    for end in Positions::new(text, *b"\n") {
        match &text[start..end] {
            line @ [b'!'..=b'~', .., b' '..=u8::MAX] => records.push(line),
            line => records.extend(plain_record(line, keeps_blanks)),
        }
        start = end + 1;
    }
    records.extend(plain_record(&text[start..], keeps_blanks));
    split.records = records;
    split.used = text.len();
}

/// `None` for an empty line.
#[inline(always)]
fn plain_record(line: &[u8], keeps_blanks: bool) -> Option<&[u8]> {
    match without_bom(line) {
        [] | b"\r" => None,
        [b' ' | b'\t', rest @ ..] if !keeps_blanks && rest.trim_ascii().is_empty() => None,
        [record @ .., b'\r'] | record => Some(record),
    }
}
