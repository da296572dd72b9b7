//! Finds a header that is written as a comment: `# id,host`, or a log's `#Fields: date time`.

use super::sample::{Row, SAMPLE_BYTES, Sample, usual_width};
use crate::input::lines::{Chunk, without_line_end};

/// The names of a line that is a comment, and whether a label says that they are the columns.
pub fn names_in<'t>(line: &'t [u8], mark: &[u8]) -> Option<(&'t [u8], bool)> {
    let text = line.strip_prefix(mark)?;
    let text = &text[text.iter().take_while(|it| **it == b' ' || mark.contains(it)).count()..];
    let label = text.split_at_checked(6).filter(|(label, _)| label.eq_ignore_ascii_case(b"fields"));
    Some(match label.map(|(_, rest)| rest) {
        Some([b':', rest @ ..] | [b'\t', rest @ ..]) => (rest.trim_ascii_start(), true),
        _ => (text, false),
    })
}

pub struct Commented<'t> {
    /// Its text is the whole line, and its cells are the names alone.
    pub header: Row<'t>,
    /// True if the header is a real comment, and so are later lines that start as it does. In
    /// `#id,colour` the mark is only part of the header, and a row may start with it too.
    pub is_comment: bool,
    /// The number of cells in the rows below. `None` if no row has come yet.
    pub width: Option<usize>,
}

/// The comments at the top of the chunk that name this column.
pub fn headers<'t>(chunk: Chunk<'t>, sample: &Sample<'t, '_>, name: &str) -> Vec<Commented<'t>> {
    let mark = sample.dialect.comment.unwrap_or(b"#");
    let data: Vec<_> = sample.rows.iter().filter(|row| !row.text.starts_with(mark)).collect();
    let top = data.first().map_or(chunk.text.len().min(SAMPLE_BYTES), |row| row.span.0);
    let width = (!data.is_empty()).then(|| usual_width(&data).0);
    let mut end = 0;
    let lines = chunk.text[..top].split_inclusive(|&byte| byte == b'\n').filter_map(|line| {
        let span = (end, end + line.len());
        end = span.1;
        let (names, is_labelled) = names_in(line, mark)?;
        let row =
            Row::parse(Chunk { text: names.trim_ascii_end(), is_last: true }, 0, sample.dialect)?;
        let is_comment = is_labelled || line[mark.len()..].starts_with(b" ");
        let header = Row { text: without_line_end(line), span, ..row };
        (!header.positions(name).is_empty()).then_some(Commented { header, is_comment, width })
    });
    lines.collect()
}
