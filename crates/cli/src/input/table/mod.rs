//! Extracts one column from the rows of a CSV or TSV file.

mod header;
mod parser;

use std::borrow::Cow;

use anyhow::Result;
use rustbloom_core::cpu::Positions;

use super::Selection;
use super::lines::{Chunk, first_line, without_line_end};
pub use header::Start;
use parser::Parser;

pub struct Table<'s> {
    selection: &'s Selection,
    parser: Parser,
    /// The index of the item's column, from 0.
    index: usize,
    /// The number of columns.
    width: usize,
}

pub struct Row<'t, 'c> {
    /// The row's text, including its line end.
    pub text: &'t [u8],
    pub lines: u64,
    /// The item's cell, or `None` for an empty row or a comment. If the row has too few cells, the
    /// cell is empty.
    pub cell: Option<Cow<'c, [u8]>>,
    /// True if the row has text beyond the last column, as when a cell that contains the delimiter
    /// was not quoted.
    pub is_too_wide: bool,
}

impl<'s> Table<'s> {
    /// Finds the delimiter, the column and the start of the data. Returns `None` if more text is
    /// needed.
    pub fn find<'t>(
        chunk: Chunk<'t>,
        selection: &'s Selection,
    ) -> Result<Option<(Self, Start<'t>)>> {
        Ok(header::find(chunk, selection)?.map(|start| {
            let parser = Parser::new(start.delimiter);
            (Self { selection, parser, index: start.index, width: start.width }, start)
        }))
    }

    /// A copy of this table with a fresh parser, for use on another thread.
    pub fn with_own_parser(&self) -> Self {
        Self { parser: Parser::new(self.parser.delimiter), ..*self }
    }

    /// Parses the chunk's first row. Returns `None` if the chunk does not hold a complete row.
    #[inline]
    pub fn row<'t: 'c, 'c>(&'c mut self, chunk: Chunk<'t>) -> Result<Option<Row<'t, 'c>>> {
        if chunk.text.is_empty() {
            return Ok(None);
        }
        let simple = match self.before_comment(chunk.text) {
            None => self.simple_row(chunk.text),
            // The comment mark may be inside a quoted cell, which only the full parser can tell.
            Some(content) if content.contains(&b'"') => None,
            Some(content) => {
                self.simple_row(content).map(|row| Row { text: first_line(chunk.text), ..row })
            }
        };
        match simple {
            Some(row) => Ok(Some(row)),
            None => self.parsed_row(chunk),
        }
    }

    /// The text before the comment, if the first line has a comment.
    #[inline]
    fn before_comment<'t>(&self, text: &'t [u8]) -> Option<&'t [u8]> {
        let line = self.selection.comment.as_ref().map(|_| first_line(text))?;
        Some(self.selection.without_comment(line)).filter(|content| content.len() < line.len())
    }

    /// The fast path, for a row of one line whose only quotes enclose whole cells. Its cells are
    /// slices of the text, which is several times faster than the full parser's copying. Returns
    /// `None` for any other row.
    #[inline]
    fn simple_row<'t>(&self, text: &'t [u8]) -> Option<Row<'t, 't>> {
        let mut marks = Positions::new(text, [self.parser.delimiter, b'"', b'\n']);
        let mut item = &text[..0];
        let mut is_filled = false;
        let mut is_too_wide = false;
        let mut start = 0;
        let mut index = 0;
        loop {
            let mut end = marks.next().unwrap_or(text.len());
            let mut cell = &text[start..end];
            if text.get(end) == Some(&b'"') {
                let close = marks.find(|&at| text[at] != self.parser.delimiter)?;
                if !cell.is_empty() || text[close] != b'"' {
                    return None;
                }
                (cell, end) = (&text[start + 1..close], marks.next().unwrap_or(text.len()));
                let is_followed = end != close + 1 && !text[close + 1..].starts_with(b"\r\n");
                if is_followed || text.get(end) == Some(&b'"') {
                    return None;
                }
            }
            let is_last = text.get(end).is_none_or(|&byte| byte == b'\n');
            if index == self.index {
                item = if is_last { without_line_end(cell) } else { cell };
            }
            if (!is_filled || index >= self.width) && !cell.trim_ascii().is_empty() {
                (is_filled, is_too_wide) = (true, index >= self.width);
            }
            if is_last {
                let text = text.get(..=end).unwrap_or(text);
                return Some(Row {
                    text,
                    lines: 1,
                    cell: is_filled.then_some(item.into()),
                    is_too_wide,
                });
            }
            (start, index) = (end + 1, index + 1);
        }
    }

    fn parsed_row<'t, 'c>(&'c mut self, chunk: Chunk<'t>) -> Result<Option<Row<'t, 'c>>> {
        let Some(record) = self.parser.record(chunk)? else { return Ok(None) };
        let is_filled = |cell: &[u8]| !cell.trim_ascii().is_empty();
        let mut cell = record.cell(self.index);
        // The parser knows no comments, and leaves one in the last cell. A real comment can only
        // start after the row's last quote.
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

/// Converts CRLF to LF, so that a cell of several lines gives the same item whichever line ends the
/// file was saved with.
fn with_lf_line_ends(cell: &[u8]) -> Vec<u8> {
    let kept = (0..cell.len()).filter(|&at| !cell[at..].starts_with(b"\r\n"));
    kept.map(|at| cell[at]).collect()
}
