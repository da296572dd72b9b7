//! Splits chunks of text into records, and picks the item of each.

use std::borrow::Cow;

use anyhow::{Context, Result};

use super::lines::{Chunk, first_line, without_line_end};
use super::scan::Positions;
use super::table::{Row, Table};
use super::{Selection, json};

pub struct Split<'a> {
    pub header: Option<&'a [u8]>,
    pub records: Vec<&'a [u8]>,
    /// `None` if the records are the items.
    pub items: Option<Vec<&'a [u8]>>,
    /// How much of the chunk these took. The rest needs more text.
    pub used: usize,
}

/// Records with one kind of fault.
#[derive(Default)]
struct Tally {
    count: u64,
    first_line: u64,
}

impl Tally {
    fn add(&mut self, line: u64) {
        self.first_line = if self.count == 0 { line } else { self.first_line };
        self.count += 1;
    }

    fn describe(&self, fault: &str) -> Option<String> {
        match (self.count, self.first_line) {
            (0, _) => None,
            (1, line) => Some(format!("1 record, on line {line}, has {fault}")),
            (count, line) => {
                Some(format!("{count} records, the first on line {line}, have {fault}"))
            }
        }
    }
}

/// Reads one file.
pub struct Splitter<'s> {
    selection: &'s Selection,
    /// Once its header or its delimiter has been found.
    table: Option<Table<'s>>,
    /// The number of the next line.
    line: u64,
    /// A chunk's items, laid end to end.
    item_bytes: Vec<u8>,
    item_ends: Vec<usize>,
    lacking: Tally,
    too_wide: Tally,
    /// The last line of a header that may be none.
    doubtful_header: Option<u64>,
}

impl<'s> Splitter<'s> {
    pub fn new(selection: &'s Selection) -> Self {
        let (item_bytes, item_ends, lacking, too_wide) = Default::default();
        Self {
            selection,
            table: None,
            line: 1,
            item_bytes,
            item_ends,
            lacking,
            too_wide,
            doubtful_header: None,
        }
    }

    pub fn split<'a>(&'a mut self, chunk: Chunk<'a>) -> Result<Split<'a>> {
        let selection = self.selection;
        let records = Vec::with_capacity(chunk.text.len() / 32);
        let mut split = Split { header: None, records, items: None, used: 0 };
        if !selection.picks_part()
            && selection.comment.is_none()
            && selection.normalization.is_none()
        {
            split_plain_lines(chunk.text, &mut split);
            return Ok(split);
        }
        self.item_bytes.clear();
        self.item_ends.clear();
        match selection.column {
            Some(_) => self.split_rows(chunk, &mut split)?,
            None => self.split_lines(chunk.text, &mut split)?,
        }
        let mut start = 0;
        let item = |&end: &usize| &self.item_bytes[std::mem::replace(&mut start, end)..end];
        Ok(Split { items: Some(self.item_ends.iter().map(item).collect()), ..split })
    }

    fn split_lines<'a>(&mut self, text: &'a [u8], split: &mut Split<'a>) -> Result<()> {
        while split.used < text.len() {
            let line = first_line(&text[split.used..]);
            split.used += line.len();
            let record = without_line_end(line);
            if !self.selection.is_blank(record) {
                let item = self.pick(record)?.unwrap_or_default();
                split.records.extend(self.keep(&item).then_some(record));
            }
            self.line += 1;
        }
        Ok(())
    }

    fn pick<'a>(&self, line: &'a [u8]) -> Result<Option<Cow<'a, [u8]>>> {
        if let Some(path) = &self.selection.json_field {
            return json::member(line, path).ok().with_context(|| {
                format!("line {} is not a JSON object; `jq -c` writes one on each line", self.line)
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

    fn split_rows<'a>(&mut self, chunk: Chunk<'a>, split: &mut Split<'a>) -> Result<()> {
        let mut table = match self.table.take() {
            Some(table) => table,
            None => {
                let Some((table, start)) = Table::find(chunk, self.selection)? else {
                    return Ok(());
                };
                (split.header, split.used) = (start.header, start.offset);
                self.line += memchr::memchr_iter(b'\n', &chunk.text[..start.offset]).count() as u64;
                self.doubtful_header = start.is_doubtful.then_some(self.line - 1);
                table
            }
        };
        while let Some(Row { text, lines, cell, is_too_wide }) = table
            .row(Chunk { text: &chunk.text[split.used..], ..chunk })
            .with_context(|| format!("line {}", self.line))?
        {
            split.used += text.len();
            if is_too_wide {
                self.too_wide.add(self.line);
            }
            if let Some(cell) = cell {
                split.records.extend(self.keep(&cell).then(|| without_line_end(text)));
            }
            self.line += lines;
        }
        self.table = Some(table);
        Ok(())
    }

    /// Stores the item's normal form, unless that is empty.
    #[inline]
    fn keep(&mut self, item: &[u8]) -> bool {
        let start = self.item_bytes.len();
        self.selection.normalization.append(item, &mut self.item_bytes);
        let is_item = self.item_bytes.len() > start;
        match is_item {
            true => self.item_ends.push(self.item_bytes.len()),
            false => self.lacking.add(self.line),
        }
        is_item
    }

    pub fn complaints(&self) -> impl Iterator<Item = String> {
        let part = match self.selection {
            Selection { column: Some(column), .. } => column.to_string(),
            Selection { field: Some(field), .. } => format!("field {field}"),
            Selection { json_field: Some(path), .. } => format!("member {path:?}"),
            _ => "the line".into(),
        };
        let lacking = format!("no item in {part}; such records are passed over");
        let too_wide = "more cells than the table has columns, so an item may be cut; quote the \
            cells, or check --delimiter";
        let header = self.doubtful_header.map(|line| {
            format!("line {line} is taken for the header, and rows above it that look like data are passed over")
        });
        [header, self.lacking.describe(&lacking), self.too_wide.describe(too_wide)]
            .into_iter()
            .flatten()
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
