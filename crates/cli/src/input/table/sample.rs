//! A table's first rows, split at one candidate delimiter.

use super::parser::{Dialect, Parser, Quoting};
use crate::input::Selection;
use crate::input::lines::{Chunk, first_line, without_line_end};

/// The header must lie within this many rows, and within `SAMPLE_BYTES`.
pub const SAMPLE_ROWS: usize = 100;
pub const SAMPLE_BYTES: usize = 1 << 20;

/// A row whose quote is not closed is read to the end of the text, and again whenever more text has
/// come. A title can cause one such failure. Any later quote would close the title's, so many
/// failures mean that the text is no table with this delimiter.
const FAILURES_MAX: usize = 3;

pub struct Row<'t> {
    pub text: &'t [u8],
    /// The offsets of the row's start and end in the chunk.
    pub span: (usize, usize),
    /// The cells, without the white space around them.
    pub cells: Vec<String>,
}

impl<'t> Row<'t> {
    /// The row of `text`, which lies at `start` in its chunk. `None` if it is incomplete.
    pub fn parse(text: Chunk<'t>, start: usize, dialect: Dialect<'_>) -> Option<Self> {
        // A fault is reported when the rows are read, and must not hide the table's shape here.
        let parse = |text, dialect| {
            let mut parser = Parser::default();
            parser.record(text, dialect).map(|record| {
                record.map(|it| Self {
                    text: without_line_end(it.text),
                    span: (start, start + it.text.len()),
                    cells: it.cells().map(|it| String::from_utf8_lossy(it).trim().into()).collect(),
                })
            })
        };
        let unquoted = Dialect { quoting: Some(Quoting::None), ..dialect };
        parse(text, dialect).or_else(|_| parse(text, unquoted)).ok()?
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The indexes of the cells that equal `name` exactly or, if there are none, in any letter
    /// case.
    pub fn positions(&self, name: &str) -> Vec<usize> {
        let matching = |is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.cells.len()).filter(|&index| is_match(&self.cells[index])).collect()
        };
        let exact = matching(&|cell| cell == name);
        let lowercase = name.to_lowercase();
        if exact.is_empty() { matching(&|cell| cell.to_lowercase() == lowercase) } else { exact }
    }
}

pub struct Sample<'t, 's> {
    pub dialect: Dialect<'s>,
    /// The rows that are not empty, and are no comments under `--comment`.
    pub rows: Vec<Row<'t>>,
}

impl<'t, 's> Sample<'t, 's> {
    pub fn new(chunk: Chunk<'t>, delimiter: u8, selection: &'s Selection) -> Self {
        let dialect = selection.dialect(delimiter);
        let mut rows = Vec::new();
        let mut start = 0;
        let mut failures = 0;
        while rows.len() < SAMPLE_ROWS
            && failures < FAILURES_MAX
            && start < chunk.text.len().min(SAMPLE_BYTES)
        {
            let rest = Chunk { text: &chunk.text[start..], ..chunk };
            let mut end = start + first_line(rest.text).len();
            if !selection.is_blank(&chunk.text[start..end]) {
                match Row::parse(rest, start, dialect) {
                    Some(row) => {
                        end = row.span.1;
                        rows.extend((row.filled() > 0).then_some(row));
                    }
                    // The row may be a title, or this may be the wrong delimiter.
                    None => failures += 1,
                }
            }
            start = end;
        }
        Self { dialect, rows }
    }

    /// The most common number of cells in a row, and how many rows have it.
    pub fn usual_width(&self) -> (usize, usize) {
        usual_width(&self.rows.iter().collect::<Vec<_>>())
    }

    /// How well the delimiter fits: the number of rows that have the usual width, or 0 if that
    /// width is one cell.
    pub fn fit(&self) -> usize {
        Some(self.usual_width()).filter(|&(width, _)| width > 1).map_or(0, |(_, rows)| rows)
    }

    /// The first row that is not a title. A title has text in its first cell only, though empty
    /// cells may follow.
    pub fn likely_header(&self) -> Option<&Row<'t>> {
        let is_title =
            |row: &Row<'_>| self.fit() > 0 && row.cells[1..].iter().all(String::is_empty);
        self.rows.iter().find(|row| !is_title(row)).or(self.rows.first())
    }

    /// The row that ends where this one starts, with no empty row between them.
    pub fn row_above(&self, row: &Row<'_>) -> Option<&Row<'t>> {
        self.rows.iter().find(|it| it.span.1 == row.span.0)
    }
}

pub fn usual_width(rows: &[&Row<'_>]) -> (usize, usize) {
    let rows_of = |width| rows.iter().filter(|row| row.cells.len() == width).count();
    let widths = rows.iter().map(|row| (row.cells.len(), rows_of(row.cells.len())));
    widths.max_by_key(|&(width, rows)| (rows, width)).unwrap_or((1, 0))
}
