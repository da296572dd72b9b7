//! Splits a row of a table into its cells, and says where its quotes leave that in doubt.
//!
//! General CSV readers make something of any quote. A stray one then joins rows or changes a cell,
//! in silence.

use clap::ValueEnum;

use crate::input::lines::{Chunk, first_line, without_line_end};

/// Limits the memory that a line made only of delimiters can take.
const CELLS_MAX: usize = 1 << 20;

/// An incomplete record that is longer than this is parsed again only once it has grown by an
/// eighth. Otherwise a quote that is never closed would take quadratic time.
const PROMPT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Quoting {
    /// A quote that starts a cell always starts a quoted cell
    Csv,
    /// Quotes are ordinary characters
    None,
}

/// Why a row cannot be read.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Malformed {
    #[error("a quote is not closed; {}", UNQUOTED)]
    Unclosed,
    #[error("a quoted cell goes on after its closing quote; {}, or else --quoting csv", UNQUOTED)]
    TextAfterQuote,
    #[error(
        "a quote seems to join several rows into one cell; {}, or else --quoting csv",
        UNQUOTED
    )]
    JoinedRows,
    #[error("a row has more than {CELLS_MAX} cells")]
    TooManyCells,
}

const UNQUOTED: &str = "if this file does not quote its cells, give --quoting none or use --field";

/// How a table's rows are written.
#[derive(Clone, Copy)]
pub struct Dialect<'s> {
    pub delimiter: u8,
    /// `None` reads quotes as CSV has them, and refuses any that CSV would not have.
    pub quoting: Option<Quoting>,
    pub comment: Option<&'s [u8]>,
    /// True if a blank after the delimiter belongs to it.
    pub is_spaced: bool,
}

#[derive(Default)]
pub struct Parser {
    /// The record's cells without their quotes, laid end to end.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The length of the text at the last attempt, if its record was incomplete.
    tried: usize,
}

pub struct Record<'t, 'c> {
    /// The record's text, including its line end.
    pub text: &'t [u8],
    bytes: &'c [u8],
    ends: &'c [usize],
}

impl<'c> Record<'_, 'c> {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The cell at `index`, or an empty cell if the record has too few.
    pub fn cell(&self, index: usize) -> &'c [u8] {
        let Some(&end) = self.ends.get(index) else { return &[] };
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub fn cells(&self) -> impl Iterator<Item = &'c [u8]> {
        (0..self.len()).map(|index| self.cell(index))
    }
}

impl Parser {
    /// Parses the record at the start of the chunk. Returns `None` if the record is incomplete:
    /// call again with a longer chunk that has the same start.
    pub fn record<'t>(
        &mut self,
        chunk: Chunk<'t>,
        dialect: Dialect<'_>,
    ) -> Result<Option<Record<'t, '_>>, Malformed> {
        let text = chunk.text;
        if !chunk.is_last && self.tried > PROMPT_BYTES && text.len() < self.tried + self.tried / 8 {
            return Ok(None);
        }
        self.bytes.clear();
        self.ends.clear();
        self.tried = 0;
        let mut rest = text;
        loop {
            if self.ends.len() == CELLS_MAX {
                return Err(Malformed::TooManyCells);
            }
            let quoted = dialect.after_opening_quote(rest);
            if let Some(quoted) = quoted {
                match self.quoted(quoted, dialect)? {
                    Some(after) => rest = after,
                    None if chunk.is_last => return Err(Malformed::Unclosed),
                    None => {
                        self.tried = text.len();
                        return Ok(None);
                    }
                }
            }
            let (plain, after, is_last) = dialect.plain(rest);
            if quoted.is_none() || dialect.quoting.is_some() {
                self.bytes.extend_from_slice(plain);
            } else if !plain.trim_ascii().is_empty() {
                let spans_lines = text[..text.len() - rest.len()].contains(&b'\n');
                return Err(if spans_lines {
                    Malformed::Unclosed
                } else {
                    Malformed::TextAfterQuote
                });
            }
            self.ends.push(self.bytes.len());
            rest =
                after.strip_prefix(b" ").filter(|_| dialect.is_spaced && !is_last).unwrap_or(after);
            if is_last {
                let text = &text[..text.len() - rest.len()];
                return Ok(Some(Record { text, bytes: &self.bytes, ends: &self.ends }));
            }
        }
    }

    /// Appends a quoted cell, and returns the text after its closing quote, if it has one.
    fn quoted<'t>(
        &mut self,
        mut text: &'t [u8],
        dialect: Dialect<'_>,
    ) -> Result<Option<&'t [u8]>, Malformed> {
        let start = self.bytes.len();
        let mut spans_lines = false;
        loop {
            let Some(at) = memchr::memchr2(b'"', b'\n', text) else { return Ok(None) };
            let (part, rest) = text.split_at(at + 1);
            text = rest;
            self.bytes.extend_from_slice(if part[at] == b'"' {
                &part[..at]
            } else {
                without_line_end(part)
            });
            if part[at] == b'\n' {
                // A cell is the same whichever line ends its file was saved with.
                self.bytes.push(b'\n');
                spans_lines = true;
            } else if let Some(rest) = text.strip_prefix(b"\"") {
                self.bytes.push(b'"');
                text = rest;
            } else {
                break;
            }
        }
        // Programs that write commas or semicolons quote their cells. With other delimiters many
        // do not.
        let is_doubtful =
            spans_lines && dialect.quoting.is_none() && !b",;".contains(&dialect.delimiter);
        if is_doubtful && self.bytes[start..].contains(&dialect.delimiter) {
            return Err(Malformed::JoinedRows);
        }
        Ok(Some(text))
    }
}

impl Dialect<'_> {
    /// Looks only at the last run of an odd number of quotes, since an even run leaves no
    /// cell open. If that run cannot start a cell, it closes one or is ordinary text.
    pub fn may_end_in_cell(self, mut text: &[u8]) -> bool {
        const BOM_END: u8 = 0xbf;
        while let Some(last) = memchr::memrchr(b'"', text) {
            let run = text[..=last].iter().rev().take_while(|&&byte| byte == b'"').count();
            text = &text[..last + 1 - run];
            if run % 2 == 1 {
                let starts_cell = |byte| [self.delimiter, b'\n', b' ', BOM_END].contains(byte);
                return self.quoting != Some(Quoting::None) && text.last().is_none_or(starts_cell);
            }
        }
        false
    }

    /// People put a blank after each comma, also before a quote.
    fn after_opening_quote(self, cell: &[u8]) -> Option<&[u8]> {
        let is_padding =
            |&&byte: &&u8| byte == b' ' && self.delimiter != b' ' && self.quoting.is_none();
        let cell = &cell[cell.iter().take_while(is_padding).count()..];
        cell.strip_prefix(b"\"").filter(|_| self.quoting != Some(Quoting::None))
    }

    /// The text up to the end of the cell, the text after that, and whether the row ends there.
    fn plain(self, text: &[u8]) -> (&[u8], &[u8], bool) {
        let end = memchr::memchr2(self.delimiter, b'\n', text).unwrap_or(text.len());
        let is_last = text.get(end).is_none_or(|&byte| byte == b'\n');
        let cell = if is_last { without_line_end(&text[..end]) } else { &text[..end] };
        let is_comment = |&at: &usize| {
            let follows_blank = cell[..at]
                .last()
                .map_or(self.delimiter.is_ascii_whitespace(), u8::is_ascii_whitespace);
            follows_blank && self.comment.is_some_and(|mark| cell[at..].starts_with(mark))
        };
        match self.comment.and_then(|_| (0..cell.len()).find(is_comment)) {
            Some(at) => (cell[..at].trim_ascii_end(), &text[first_line(text).len()..], true),
            None => (cell, text.get(end + 1..).unwrap_or_default(), is_last),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_said_to_end_with_a_row_does() {
        let mut draw = fastrand::Rng::with_seed(1);
        let mut passed = 0;
        for _ in 0..100_000 {
            let mut text: Vec<u8> =
                (0..draw.usize(..14)).map(|_| b"\"\"\",a \n#"[draw.usize(..8)]).collect();
            text.push(b'\n');
            let dialect = Dialect {
                delimiter: b',',
                quoting: [None, Some(Quoting::Csv), Some(Quoting::None)][draw.usize(..3)],
                comment: draw.bool().then_some(b"#"),
                is_spaced: draw.bool(),
            };
            if dialect.may_end_in_cell(&text) {
                continue;
            }
            passed += 1;
            let (mut parser, mut rest) = (Parser::default(), &text[..]);
            while !rest.is_empty()
                && let Ok(record) = parser.record(Chunk { text: rest, is_last: false }, dialect)
            {
                let record = record.unwrap_or_else(|| panic!("{}", text.escape_ascii()));
                rest = &rest[record.text.len()..];
            }
        }
        assert!(passed > 50_000);
    }
}
