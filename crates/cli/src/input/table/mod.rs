//! Extracts one column from the rows of a CSV or TSV file.

mod commented;
mod header;
mod parser;
mod sample;

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustbloom_core::cpu::Positions;

use super::Selection;
use super::lines::{Chunk, first_line, without_line_end};
use super::selection::Column;
pub use header::Header;
use parser::Parser;
pub use parser::{Dialect, Malformed, Quoting};

pub struct Table<'s> {
    dialect: Dialect<'s>,
    parser: Parser,
    pub header: Option<Arc<Header>>,
    /// The indexes of the item's column and of the weight's, from 0.
    index: usize,
    weight_index: Option<usize>,
    /// The number of columns.
    width: usize,
    /// The mark that starts a line which is a comment.
    line_comment: Option<&'s [u8]>,
    /// True if no option stands in the way of [`Self::simple_row`].
    is_simple: bool,
}

pub struct Row<'t, 'c> {
    /// The row's text, including its line end.
    pub text: &'t [u8],
    pub lines: u64,
    /// The item's cell, or `None` for an empty row or a comment. If the row has too few cells, the
    /// cell is empty.
    pub cell: Option<&'c [u8]>,
    pub weight: &'c [u8],
    /// True if the row has text beyond the last column, as when a cell that contains the delimiter
    /// was not quoted.
    pub is_too_wide: bool,
}

impl<'s> Table<'s> {
    /// Finds the delimiter and the column, and the offset of the data. Returns `None` if more text
    /// is needed.
    pub fn find(
        chunk: Chunk<'_>,
        column: &Column,
        selection: &'s Selection,
    ) -> Result<Option<(Self, usize)>> {
        let Some(start) = header::find(chunk, column, selection)? else { return Ok(None) };
        let is_spaced = start.header.as_ref().is_some_and(Header::is_spaced);
        let dialect = Dialect { is_spaced, ..selection.dialect(start.delimiter) };
        let has_comments = start.header.as_ref().is_some_and(|it| it.is_comment);
        let table = Self {
            dialect,
            parser: Parser::default(),
            header: start.header.map(Arc::new),
            index: start.index,
            weight_index: start.weight_index,
            width: start.width,
            line_comment: dialect.comment.or(has_comments.then_some(b"#")),
            is_simple: start.weight_index.is_none()
                && !is_spaced
                && dialect.quoting != Some(Quoting::None),
        };
        Ok(Some((table, start.offset)))
    }

    /// A copy of this table with a fresh parser, for use on another thread.
    pub fn with_own_parser(&self) -> Self {
        Self { parser: Parser::default(), header: self.header.clone(), ..*self }
    }

    pub fn delimiter(&self) -> u8 {
        self.dialect.delimiter
    }

    /// Whether `text` may end inside a quoted cell. It must start at the start of a row.
    pub fn may_end_in_cell(&self, text: &[u8]) -> bool {
        self.dialect.may_end_in_cell(text)
    }

    /// The length of the first line, if that is a comment or the header again, as in files that
    /// `cat` has joined. In a single column an item may equal the header, so there only a byte
    /// order mark shows that a file begins.
    #[inline]
    pub fn line_to_pass_over(&self, text: &[u8], follows_bom: bool) -> Result<Option<usize>> {
        let is_header = |header: &Arc<Header>| {
            text.first() == header.text.first()
                && text
                    .strip_prefix(&header.text[..])
                    .is_some_and(|it| without_line_end(first_line(it)).is_empty())
        };
        if self.header.as_ref().is_some_and(is_header) && (self.width > 1 || follows_bom) {
            return Ok(Some(first_line(text).len()));
        }
        self.line_comment.map_or(Ok(None), |mark| self.comment_line(first_line(text), mark))
    }

    fn comment_line(&self, line: &[u8], mark: &[u8]) -> Result<Option<usize>> {
        let Some((_, is_labelled)) = commented::names_in(line.trim_ascii_start(), mark) else {
            return Ok(None);
        };
        ensure!(
            !is_labelled || self.header.as_ref().is_none_or(|header| !header.is_comment),
            "the log changes its columns here; split the file at this line"
        );
        Ok(Some(line.len()))
    }

    /// Parses the chunk's first row. Returns `None` if the chunk does not hold a complete row.
    #[inline]
    pub fn row<'t: 'c, 'c>(
        &'c mut self,
        chunk: Chunk<'t>,
    ) -> Result<Option<Row<'t, 'c>>, Malformed> {
        let has_comment = |mark| memchr::memmem::find(first_line(chunk.text), mark).is_some();
        if self.is_simple
            && !self.dialect.comment.is_some_and(has_comment)
            && let Some(row) = self.simple_row(chunk.text)
        {
            return Ok(Some(row));
        }
        self.parsed_row(chunk)
    }

    /// The fast path, for a row of one line whose only quotes enclose whole cells. Its cells are
    /// slices of the text, which is several times faster than the full parser's copying. Returns
    /// `None` for any other row.
    #[inline]
    fn simple_row<'t>(&self, text: &'t [u8]) -> Option<Row<'t, 't>> {
        let mut marks = Positions::new(text, [self.dialect.delimiter, b'"', b'\n']);
        let mut item = &text[..0];
        let mut is_filled = false;
        let mut is_too_wide = false;
        let mut start = 0;
        let mut index = 0;
        loop {
            let mut end = marks.next().unwrap_or(text.len());
            let mut cell = &text[start..end];
            if text.get(end) == Some(&b'"') {
                let close = marks.find(|&at| text[at] != self.dialect.delimiter)?;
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
                    cell: is_filled.then_some(item),
                    weight: &[],
                    is_too_wide,
                });
            }
            (start, index) = (end + 1, index + 1);
        }
    }

    fn parsed_row<'t, 'c>(
        &'c mut self,
        chunk: Chunk<'t>,
    ) -> Result<Option<Row<'t, 'c>>, Malformed> {
        let Some(record) = self.parser.record(chunk, self.dialect)? else { return Ok(None) };
        let is_filled = |cell: &[u8]| !cell.trim_ascii().is_empty();
        Ok(Some(Row {
            text: record.text,
            lines: 1 + memchr::memchr_iter(b'\n', without_line_end(record.text)).count() as u64,
            cell: record.cells().any(is_filled).then(|| record.cell(self.index)),
            weight: self.weight_index.map_or(&[], |index| record.cell(index)),
            is_too_wide: (self.width..record.len()).any(|index| is_filled(record.cell(index))),
        }))
    }
}
