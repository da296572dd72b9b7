//! Finds a table's delimiter and header from its first rows.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

use super::parser::Parser;
use crate::input::Selection;
use crate::input::lines::{Chunk, first_line, without_line_end};
use crate::input::selection::Column;

/// The delimiters to try. If several fit equally well, the first wins.
const DELIMITERS: [u8; 3] = *b",;\t";

/// The header must lie within this many rows, and within `SAMPLE_BYTES`.
const SAMPLE_ROWS: usize = 100;
const SAMPLE_BYTES: usize = 1 << 20;

/// Limits on the column names that an error lists: how many, and how many characters of each.
const NAMES_SHOWN: usize = 100;
const NAME_CHARS_SHOWN: usize = 60;

pub struct Start<'t> {
    pub header: Option<&'t [u8]>,
    /// The offset of the first row of data.
    pub offset: usize,
    pub delimiter: u8,
    /// The index of the item's column, from 0.
    pub index: usize,
    pub width: usize,
    /// True if rows above the header look like data. The column's name may then have matched an
    /// ordinary cell.
    pub is_doubtful: bool,
}

struct Row<'t> {
    text: &'t [u8],
    /// The offsets of the row's start and end in the chunk.
    span: (usize, usize),
    /// The cells, without the white space around them.
    cells: Vec<String>,
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The indexes of the cells that equal `name` exactly or, if there are none, in any letter
    /// case.
    fn positions(&self, name: &str) -> Vec<usize> {
        let matching = |is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.cells.len()).filter(|&index| is_match(&self.cells[index])).collect()
        };
        let exact = matching(&|cell| cell == name);
        let lowercase = name.to_lowercase();
        if exact.is_empty() { matching(&|cell| cell.to_lowercase() == lowercase) } else { exact }
    }
}

/// The first non-empty rows of a file, split at one candidate delimiter.
struct Sample<'t> {
    delimiter: u8,
    rows: Vec<Row<'t>>,
}

impl<'t> Sample<'t> {
    fn new(chunk: Chunk<'t>, delimiter: u8, selection: &Selection) -> Self {
        let mut parser = Parser::new(delimiter);
        let mut rows = Vec::new();
        let mut start = 0;
        // After an unclosed quote, each attempt reads to the end of the chunk. So the number of
        // failed attempts is limited too.
        let mut failures = 0;
        while rows.len().max(failures) < SAMPLE_ROWS && start < chunk.text.len().min(SAMPLE_BYTES) {
            let rest = Chunk { text: &chunk.text[start..], ..chunk };
            let mut end = start + first_line(rest.text).len();
            if !selection.is_blank(&chunk.text[start..end]) {
                parser.reset();
                match parser.record(rest) {
                    Ok(Some(record)) => {
                        end = start + record.text.len();
                        let cells =
                            record.cells().map(|it| String::from_utf8_lossy(it).trim().into());
                        let row = Row {
                            text: without_line_end(record.text),
                            span: (start, end),
                            cells: cells.collect(),
                        };
                        rows.extend((row.filled() > 0).then_some(row));
                    }
                    // The row may be a title, or this may be the wrong delimiter.
                    _ => failures += 1,
                }
            }
            start = end;
        }
        Self { delimiter, rows }
    }

    /// The most common number of cells in a row, and how many rows have it.
    fn usual_width(&self) -> (usize, usize) {
        let rows_of = |width| self.rows.iter().filter(|row| row.cells.len() == width).count();
        let widths = self.rows.iter().map(|row| (row.cells.len(), rows_of(row.cells.len())));
        widths.max_by_key(|&(width, rows)| (rows, width)).unwrap_or((1, 0))
    }

    /// How well the delimiter fits: the number of rows that have the usual width, or 0 if that
    /// width is one cell.
    fn fit(&self) -> usize {
        Some(self.usual_width()).filter(|&(width, _)| width > 1).map_or(0, |(_, rows)| rows)
    }

    /// The first row that is not a title. A title has text in its first cell only, though empty
    /// cells may follow.
    fn likely_header(&self) -> Option<&Row<'t>> {
        let is_title =
            |row: &Row<'_>| self.fit() > 0 && row.cells[1..].iter().all(String::is_empty);
        self.rows.iter().find(|row| !is_title(row)).or(self.rows.first())
    }

    fn start(&self, header: Option<&Row<'t>>, index: usize, width: usize) -> Start<'t> {
        let (start, offset) = header.map_or((0, 0), |row| row.span);
        let is_like_data = |row: &&Row<'_>| {
            row.span.0 < start
                && row.cells.len() == width
                && row.filled() >= width.min(2)
                && !row.text.starts_with(b"#")
        };
        // In a table of one column a title looks like data, so allow two such rows.
        let is_doubtful =
            self.rows.iter().filter(is_like_data).count() > if width == 1 { 2 } else { 0 };
        let header = header.map(|row| row.text);
        let delimiter = self.delimiter;
        Start { header, offset, delimiter, index, width, is_doubtful }
    }
}

/// Finds where the table starts. `None` means that more text is needed or, in the last chunk, that
/// the table is empty.
pub fn find<'t>(chunk: Chunk<'t>, selection: &Selection) -> Result<Option<Start<'t>>> {
    let delimiters = selection.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let samples: Vec<_> = delimiters.iter().map(|&it| Sample::new(chunk, it, selection)).collect();
    let best = samples.iter().min_by_key(|it| Reverse(it.fit())).expect("there is a delimiter");
    let start = match &selection.column {
        Some(Column::Name(name)) => by_name(&samples, name)?,
        Some(Column::Number(number)) => by_number(&samples, best, number.get(), selection.header)?,
        None => None,
    };
    let is_sampled =
        chunk.is_last || best.rows.len() == SAMPLE_ROWS || chunk.text.len() >= SAMPLE_BYTES;
    let Some(column) = selection.column.as_ref().filter(|_| start.is_none() && is_sampled) else {
        return Ok(start);
    };
    let Some(header) = best.likely_header() else {
        let is_empty = |line: &[u8]| {
            selection.is_blank(line)
                || line.iter().all(|it| delimiters.contains(it) || it.is_ascii_whitespace())
        };
        ensure!(
            chunk.is_last && chunk.text.split(|&it| it == b'\n').all(is_empty),
            "it does not begin with a row of a table"
        );
        return Ok(None);
    };
    let shown =
        |name: &String| format!("{:?}", name.chars().take(NAME_CHARS_SHOWN).collect::<String>());
    let names: Vec<_> = header.cells.iter().take(NAMES_SHOWN).map(shown).collect();
    let hint = if names.len() == 1 { "; --delimiter names another separator" } else { "" };
    bail!("it has no {column}; its columns are {}{hint}", names.join(", "))
}

fn by_name<'t>(samples: &[Sample<'t>], name: &str) -> Result<Option<Start<'t>>> {
    let candidates =
        samples.iter().flat_map(|sample| sample.rows.iter().map(move |row| (sample, row)));
    let mut candidates: Vec<_> =
        candidates.filter(|(_, row)| !row.positions(name).is_empty()).collect();
    candidates.sort_by_key(|(_, row)| (row.span.0, Reverse(row.filled())));
    let Some(&first) = candidates.first() else { return Ok(None) };
    // A title may contain the column's name too. So if the next row also has the name, and has more
    // filled cells, that row is the header.
    let next_start = first.0.rows.iter().map(|row| row.span.0).find(|&it| it > first.1.span.0);
    let is_fuller = |(_, row): &&(_, &Row<'_>)| {
        Some(row.span.0) == next_start && row.filled() > first.1.filled()
    };
    let (mut sample, header) = *candidates.iter().find(is_fuller).unwrap_or(&first);
    // A table of one column does not reveal its delimiter, and its cells may contain unquoted
    // commas. Use the last candidate, the tab, which is the least likely to cut a cell.
    if header.cells.len() == 1 && samples.iter().all(|it| it.fit() == 0) {
        sample = samples.last().unwrap_or(sample);
    }
    match header.positions(name)[..] {
        [index] => Ok(Some(sample.start(Some(header), index, header.cells.len()))),
        _ => bail!("it has several columns named {name:?}; give the number of one, and --header"),
    }
}

fn by_number<'s, 't>(
    samples: &'s [Sample<'t>],
    mut best: &'s Sample<'t>,
    number: usize,
    has_header: bool,
) -> Result<Option<Start<'t>>> {
    // On a tie prefer tabs: cells often contain commas and semicolons, but hardly ever tabs.
    let tied: Vec<_> = samples.iter().filter(|it| it.fit() > 0 && it.fit() == best.fit()).collect();
    match tied.iter().find(|it| it.delimiter == b'\t') {
        Some(tabs) => best = tabs,
        None => ensure!(
            tied.len() < 2,
            "both commas and semicolons could separate its columns; give --delimiter"
        ),
    }
    let header = best.likely_header().filter(|_| has_header);
    let has_column = best.rows.iter().any(|row| row.cells.len() >= number);
    let width = header.map_or(best.usual_width().0, |row| row.cells.len()).max(number);
    Ok(has_column.then(|| best.start(header, number - 1, width)))
}
