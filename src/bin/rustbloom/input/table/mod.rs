//! One column of a CSV or TSV file.

mod header;
mod parser;

use std::borrow::Cow;

use anyhow::Result;

use super::Selection;
use super::lines::{Chunk, first_line, without_line_end};
pub use header::Start;
use parser::Parser;

pub struct Table<'s> {
    selection: &'s Selection,
    parser: Parser,
    /// Of the item's column, from 0.
    index: usize,
    /// The number of columns.
    width: usize,
}

pub struct Row<'t, 'c> {
    /// With its line end.
    pub text: &'t [u8],
    pub lines: u64,
    /// `None` for an empty row or a comment. A row that ends too early has an empty cell.
    pub cell: Option<Cow<'c, [u8]>>,
    /// Whether it has text beyond the last column, as when a cell with a delimiter was not quoted.
    pub is_too_wide: bool,
}

impl<'s> Table<'s> {
    /// Finds the delimiter, the column and the start of the data. `None` asks for more text.
    pub fn find<'t>(
        chunk: Chunk<'t>,
        selection: &'s Selection,
    ) -> Result<Option<(Self, Start<'t>)>> {
        Ok(header::find(chunk, selection)?.map(|start| {
            let parser = Parser::new(start.delimiter);
            (Self { selection, parser, index: start.index, width: start.width }, start)
        }))
    }

    /// The chunk's first row, if it is all there.
    #[inline]
    pub fn row<'t: 'c, 'c>(&'c mut self, chunk: Chunk<'t>) -> Result<Option<Row<'t, 'c>>> {
        let line = match memchr::memchr2(b'\n', b'"', chunk.text) {
            Some(at) if chunk.text[at] == b'\n' => &chunk.text[..=at],
            Some(at) if !self.comment_starts_in(&chunk.text[..at]) => {
                return self.quoted_row(chunk);
            }
            _ if chunk.text.is_empty() => return Ok(None),
            _ => first_line(chunk.text),
        };
        Ok(Some(self.unquoted_row(line)))
    }

    fn comment_starts_in(&self, text: &[u8]) -> bool {
        self.selection.without_comment(text).len() < text.len()
    }

    /// Without quotes a row is its line, split at each delimiter, and nothing need be copied.
    #[inline]
    fn unquoted_row<'t>(&self, text: &'t [u8]) -> Row<'t, 't> {
        let (line, delimiter) =
            (self.selection.without_comment(without_line_end(text)), self.parser.delimiter);
        let is_empty =
            |text: &[u8]| text.iter().all(|&it| it == delimiter || it.is_ascii_whitespace());
        let (mut cell, mut start, mut is_too_wide) = (&line[..0], 0, false);
        for (index, end) in memchr::memchr_iter(delimiter, line).chain([line.len()]).enumerate() {
            if index == self.index {
                cell = &line[start..end];
            }
            if index >= self.width {
                is_too_wide = !is_empty(&line[start..]);
                break;
            }
            start = end + 1;
        }
        Row { text, lines: 1, cell: (!is_empty(line)).then_some(cell.into()), is_too_wide }
    }

    fn quoted_row<'t, 'c>(&'c mut self, chunk: Chunk<'t>) -> Result<Option<Row<'t, 'c>>> {
        let Some(record) = self.parser.record(chunk)? else { return Ok(None) };
        let is_filled = |cell: &[u8]| !cell.trim_ascii().is_empty();
        let mut cell = record.cell(self.index);
        // The parser joins a comment to the last cell. It can only follow the last quote.
        if self.selection.comment.is_some() && self.index + 1 == record.len() {
            let line = without_line_end(record.text);
            let tail = &line[memchr::memrchr(b'"', line).unwrap_or(0)..];
            let comment = &tail[self.selection.without_comment(tail).len()..];
            cell = cell.strip_suffix(comment).unwrap_or(cell);
        }
        let cell = match record.lines {
            1 => Cow::Borrowed(cell),
            _ => with_lf_line_ends(cell).into(),
        };
        Ok(Some(Row {
            text: record.text,
            lines: record.lines,
            cell: record.cells().any(is_filled).then_some(cell),
            is_too_wide: (self.width..record.len()).any(|index| is_filled(record.cell(index))),
        }))
    }
}

/// A cell of several lines is the same item whichever line ends its file was saved with.
fn with_lf_line_ends(cell: &[u8]) -> Vec<u8> {
    let kept = (0..cell.len()).filter(|&at| !cell[at..].starts_with(b"\r\n"));
    kept.map(|at| cell[at]).collect()
}
