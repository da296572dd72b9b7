//! Runs the `csv-core` parser on text in memory, so that each record's original bytes stay
//! available for printing.

use anyhow::{Result, bail, ensure};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};

use crate::input::lines::{Chunk, without_line_end};

/// Limits the memory that a line made only of delimiters can take.
const CELLS_MAX: usize = 1 << 20;

pub struct Parser {
    pub delimiter: u8,
    reader: Reader,
    /// The record's cells without their quotes, laid end to end.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// For an incomplete record: how much of the text has been read, and how much of `bytes` and
    /// `ends` has been written.
    progress: (usize, usize, usize),
}

pub struct Record<'t, 'c> {
    /// The record's text, including its line end.
    pub text: &'t [u8],
    pub lines: u64,
    bytes: &'c [u8],
    ends: &'c [usize],
}

impl<'c> Record<'_, 'c> {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The cell at `index`, or an empty cell if the record has too few.
    #[inline]
    pub fn cell(&self, index: usize) -> &'c [u8] {
        let Some(&end) = self.ends.get(index) else { return &[] };
        let cell = &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end];
        if index + 1 == self.len() { cell.strip_suffix(b"\r").unwrap_or(cell) } else { cell }
    }

    pub fn cells(&self) -> impl Iterator<Item = &'c [u8]> {
        (0..self.len()).map(|index| self.cell(index))
    }

    /// Detects a stray quote. The parser accepts one, and then joins every row up to the next quote
    /// into one cell. So a cell of several lines is valid only if the text has it quoted and
    /// escaped exactly as a CSV writer would write it.
    fn check_quoting(&self) -> Result<()> {
        let mut rest = without_line_end(self.text);
        for cell in self.cells().filter(|cell| cell.contains(&b'\n')) {
            let escaped = cell.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
            let quoted = [b"\"", &escaped[..], b"\""].concat();
            let Some(at) = memchr::memmem::find(rest, &quoted) else { bail!(UNCLOSED_QUOTE) };
            rest = &rest[at + quoted.len()..];
        }
        Ok(())
    }
}

const UNCLOSED_QUOTE: &str =
    "a quote is not closed; if this file does not quote its cells, use --field with --delimiter";

impl Parser {
    pub fn new(delimiter: u8) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        Self { delimiter, reader, bytes: vec![0; 1024], ends: vec![0; 64], progress: (0, 0, 0) }
    }

    /// Discards the state of an incomplete record.
    pub fn reset(&mut self) {
        self.reader.reset();
        self.progress = (0, 0, 0);
    }

    /// Parses the record at the start of the chunk, which must not begin with an empty line.
    /// Returns `None` if the record is incomplete: call again with a longer chunk that has the same
    /// start.
    #[inline]
    pub fn record<'t>(&mut self, chunk: Chunk<'t>) -> Result<Option<Record<'t, '_>>> {
        let (mut read, mut written, mut cells) = std::mem::take(&mut self.progress);
        loop {
            // `csv-core` treats empty input as the end of the file, so pass it none before the last
            // chunk.
            if read == chunk.text.len() && !chunk.is_last {
                self.progress = (read, written, cells);
                return Ok(None);
            }
            let input = &chunk.text[read..];
            let output = &mut self.bytes[written..];
            let step = self.reader.read_record(input, output, &mut self.ends[cells..]);
            (read, written, cells) = (read + step.1, written + step.2, cells + step.3);
            match step.0 {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => {
                    ensure!(cells < CELLS_MAX, "a row has more than {CELLS_MAX} cells");
                    self.ends.resize(2 * self.ends.len(), 0);
                }
                ReadRecordResult::Record | ReadRecordResult::End => break,
            }
        }
        let bytes = &self.bytes[..written];
        let ends = &self.ends[..cells];
        let mut record = Record { text: &chunk.text[..read], lines: 1, bytes, ends };
        if memchr::memchr(b'\n', bytes).is_some() {
            record.lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
            record.check_quoting()?;
        }
        Ok(Some(record))
    }
}
