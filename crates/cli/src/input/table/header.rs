//! Finds a table's delimiter and header from its first rows.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

use super::commented::{self, Commented};
use super::sample::{Row, SAMPLE_BYTES, SAMPLE_ROWS, Sample};
use crate::input::Selection;
use crate::input::lines::Chunk;
use crate::input::selection::Column;

/// The delimiters to try. If several fit equally well, the first wins.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// Stands for the delimiter of a table of one column, whose cells may hold any of the others.
const NO_DELIMITER: u8 = 0;

/// Limits on the column names that an error lists: how many, and how many characters of each.
const NAMES_SHOWN: usize = 100;
const NAME_CHARS_SHOWN: usize = 60;

pub struct Header {
    pub text: Vec<u8>,
    /// The names in lower case. With the delimiter, they say whether two files' rows fit together.
    pub names: Vec<String>,
    pub delimiter: u8,
    /// True if the header is a comment, and so are later lines that start as it does.
    pub is_comment: bool,
}

impl Header {
    /// Whether a blank follows each delimiter, as people type a table.
    pub fn is_spaced(&self) -> bool {
        let mut cells = self.text.split(|&byte| byte == self.delimiter).skip(1).peekable();
        self.delimiter != b' ' && cells.peek().is_some() && cells.all(|it| it.starts_with(b" "))
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.names == other.names && (self.delimiter == other.delimiter || self.names.len() == 1)
    }
}

pub struct Start {
    pub header: Option<Header>,
    /// The offset of the first row of data.
    pub offset: usize,
    pub delimiter: u8,
    /// The indexes of the item's column and of the weight's, from 0.
    pub index: usize,
    pub weight_index: Option<usize>,
    pub width: usize,
}

impl Start {
    fn new(
        header: Option<&Row<'_>>,
        delimiter: u8,
        width: usize,
        selection: &Selection,
    ) -> Result<Self> {
        let index_of = |column: &Column| match (column, header) {
            (Column::Number(number), _) if number.get() <= width => Ok(number.get() - 1),
            (Column::Name(name), Some(header)) => match header.positions(name)[..] {
                [index] => Ok(index),
                [] => Err(no_column(column, header, selection)),
                _ => bail!(
                    "it has several columns named {name:?}; give the number of one, and --header"
                ),
            },
            (Column::Name(_), None) => {
                bail!("a {column} needs --header, or a --column that is a name too")
            }
            (Column::Number(_), _) => bail!("it has no {column}"),
        };
        let index = index_of(selection.column.as_ref().expect("a table is read for a column"))?;
        let weight_index = selection.weight.as_ref().map(index_of).transpose()?;
        let offset = header.map_or(0, |row| row.span.1);
        let header = header.map(|row| {
            let names = row.cells.iter().map(|it| it.to_lowercase()).collect();
            Header { text: row.text.into(), names, delimiter, is_comment: false }
        });
        Ok(Self { header, offset, delimiter, index, weight_index, width })
    }
}

/// Finds where the table starts. `None` means that more text is needed or, in the last chunk, that
/// the table is empty.
pub fn find(chunk: Chunk<'_>, column: &Column, selection: &Selection) -> Result<Option<Start>> {
    let delimiters = selection.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let samples: Vec<_> = delimiters.iter().map(|&it| Sample::new(chunk, it, selection)).collect();
    let best = samples.iter().min_by_key(|it| Reverse(it.fit())).expect("there is a delimiter");
    let is_sampled =
        chunk.is_last || best.rows.len() == SAMPLE_ROWS || chunk.text.len() >= SAMPLE_BYTES;
    let start = match column {
        Column::Name(name) => by_name(chunk, &samples, name, is_sampled, selection)?,
        Column::Number(number) => by_number(&samples, best, number.get(), is_sampled, selection)?,
    };
    if start.is_some() || !is_sampled {
        return Ok(start);
    }
    if let Some(header) = best.likely_header() {
        return Err(no_column(column, header, selection));
    }
    let is_empty = |line: &[u8]| {
        selection.is_blank(line)
            || line.iter().all(|it| delimiters.contains(it) || it.is_ascii_whitespace())
    };
    ensure!(
        chunk.is_last && chunk.text.split(|&it| it == b'\n').all(is_empty),
        "it does not begin with a row of a table"
    );
    Ok(None)
}

fn no_column(column: &Column, header: &Row<'_>, selection: &Selection) -> anyhow::Error {
    let shown =
        |name: &String| format!("{:?}", name.chars().take(NAME_CHARS_SHOWN).collect::<String>());
    let names: Vec<_> = header.cells.iter().take(NAMES_SHOWN).map(shown).collect();
    let is_accented = matches!(column, Column::Name(name) if !name.is_ascii());
    let hints = [
        (str::from_utf8(header.text).is_err() || is_accented && selection.encoding.is_none())
            .then_some("; if it is not UTF-8, give --encoding, such as windows-1252"),
        (names.len() == 1).then_some("; --delimiter names another separator"),
        selection
            .is_for_both_files
            .then_some("; --first-column or --first-whole-lines picks another item in A"),
    ];
    let hints: String = hints.into_iter().flatten().collect();
    anyhow::anyhow!("it has no {column}; its columns are {}{hints}", names.join(", "))
}

fn by_name(
    chunk: Chunk<'_>,
    samples: &[Sample<'_, '_>],
    name: &str,
    is_sampled: bool,
    selection: &Selection,
) -> Result<Option<Start>> {
    let rows = samples.iter().flat_map(|sample| sample.rows.iter().map(move |row| (sample, row)));
    let mut candidates: Vec<_> = rows.filter(|(_, row)| !row.positions(name).is_empty()).collect();
    candidates.sort_by_key(|(_, row)| (row.span.0, Reverse(row.filled())));
    let commented = samples.iter().flat_map(|sample| {
        commented::headers(chunk, sample, name).into_iter().map(|it| (sample.dialect.delimiter, it))
    });
    let commented: Vec<_> = commented.collect();
    let mark = selection.comment.as_deref().unwrap_or("#").as_bytes();
    let is_commented = |row: &Row<'_>| !commented.is_empty() && row.text.starts_with(mark);
    // A comment may only mention the column, so a row that is no comment comes first.
    let Some(&first) = candidates.iter().find(|(_, row)| !is_commented(row)) else {
        return by_comment(&commented, is_sampled, selection);
    };
    // A title may contain the column's name too. So if the next row also has the name, and has more
    // filled cells, that row is the header.
    let next_start = first.0.rows.iter().map(|row| row.span.0).find(|&it| it > first.1.span.0);
    let is_fuller = |(_, row): &&(_, &Row<'_>)| {
        Some(row.span.0) == next_start && row.filled() > first.1.filled()
    };
    let (sample, header) = *candidates.iter().find(is_fuller).unwrap_or(&first);
    let width = header.cells.len();
    let is_like_data = |row: &&Row<'_>| {
        row.cells.len() == width && row.filled() >= header.filled() && !row.text.starts_with(b"#")
    };
    let data_above = std::iter::successors(sample.row_above(header), |row| sample.row_above(row));
    // In a table of one column a title looks like data, so allow two such rows.
    let is_in_data = data_above.take_while(is_like_data).count() > if width == 1 { 2 } else { 0 };
    if !commented.is_empty()
        && (is_in_data || width == 1)
        && let Ok(Some(start)) = by_comment(&commented, is_sampled, selection)
    {
        return Ok(Some(start));
    }
    ensure!(
        !is_in_data || selection.skip_invalid,
        "the first row that has {name:?} lies below rows that look like data; if it is the header, --skip-invalid passes over them"
    );
    let is_open = width == 1 && selection.delimiter.is_none();
    let delimiter = if is_open { NO_DELIMITER } else { sample.dialect.delimiter };
    Start::new(Some(header), delimiter, width, selection).map(Some)
}

/// Only the rows below show whether a comment is the header, and whether its mark is a column.
fn by_comment(
    commented: &[(u8, Commented<'_>)],
    is_sampled: bool,
    selection: &Selection,
) -> Result<Option<Start>> {
    let Some((_, last)) = commented.last().filter(|(_, it)| is_sampled || it.width.is_some())
    else {
        return Ok(None);
    };
    let fits = |it: &Commented<'_>| it.width.is_none_or(|width| width == it.header.cells.len());
    let fitting = commented.iter().filter(|(_, it)| fits(it));
    let Some(&(delimiter, ref found)) =
        fitting.max_by_key(|(_, it)| (it.header.cells.len(), it.header.span))
    else {
        bail!(
            "the comment that names the column has {} names, but the rows below it have {} cells; check --delimiter, or give the column's number",
            last.header.cells.len(),
            last.width.unwrap_or(0)
        );
    };
    let mut start =
        Start::new(Some(&found.header), delimiter, found.header.cells.len(), selection)?;
    start.header.iter_mut().for_each(|header| header.is_comment = found.is_comment);
    Ok(Some(start))
}

fn by_number<'a, 't, 's>(
    samples: &'a [Sample<'t, 's>],
    mut best: &'a Sample<'t, 's>,
    number: usize,
    is_sampled: bool,
    selection: &Selection,
) -> Result<Option<Start>> {
    // On a tie prefer tabs: cells often contain commas and semicolons, but hardly ever tabs.
    let tied = |delimiter| {
        samples
            .iter()
            .find(|it| it.dialect.delimiter == delimiter && it.fit() > 0 && it.fit() == best.fit())
    };
    match tied(b'\t') {
        Some(tabs) => best = tabs,
        None => ensure!(
            tied(b',').and(tied(b';')).is_none(),
            "both commas and semicolons could separate its columns; give --delimiter"
        ),
    }
    let delimiter = best.dialect.delimiter;
    ensure!(
        number > 1 || selection.delimiter.is_some() || !may_be_one_column(best),
        "its first line has no {0:?}, so it is a title or the header of a single column; give --delimiter {0:?}, or --delimiter tab for a single column",
        char::from(delimiter)
    );
    let header = best.likely_header().filter(|_| selection.header);
    if !best.rows.iter().any(|row| row.cells.len() >= number) {
        return Ok(None);
    }
    if let Some(header) = header.filter(|row| row.cells[1..].iter().any(String::is_empty)) {
        let next = best.rows.iter().find(|row| row.span.0 > header.span.0);
        if next.is_none() && !is_sampled {
            return Ok(None);
        }
        let is_name = |cell: &String| cell.starts_with(|it: char| !it.is_ascii_digit());
        ensure!(
            next.is_none_or(|row| !row.cells.iter().all(is_name)),
            "its first row has empty cells, so it may name groups of columns above the header; give the column's name"
        );
    }
    let width = header.map_or(best.usual_width().0, |row| row.cells.len()).max(number);
    let is_open = width == 1 && selection.delimiter.is_none() && header.is_some();
    Start::new(header, if is_open { NO_DELIMITER } else { delimiter }, width, selection).map(Some)
}

/// Is there one cell, and right below it a row that may be one cell with a comma in it, as `1,5`
/// and `Doe, Jane` are?
fn may_be_one_column(sample: &Sample<'_, '_>) -> bool {
    let Some(row) = sample.likely_header().filter(|_| sample.dialect.delimiter != b'\t') else {
        return false;
    };
    let is_like_data = row.cells.len() == 2
        || row.cells.iter().any(|cell| cell.starts_with(|it: char| it.is_ascii_digit()))
        || row.text.windows(2).any(|pair| pair == [sample.dialect.delimiter, b' ']);
    is_like_data
        && sample.row_above(row).is_some_and(|it| it.cells.len() == 1 && !it.text.starts_with(b"#"))
}
