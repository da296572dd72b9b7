//! Reads text in chunks of whole lines.

use std::io::Read;

use anyhow::{Result, ensure};

/// Small enough to stay in cache while its lines are hashed and printed.
const CHUNK_BYTES: usize = 256 << 10;
const RECORD_BYTES_MAX: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub text: &'a [u8],
    /// Whether the input is known to end here. Only then may the last line lack its line end.
    pub is_last: bool,
}

pub struct Lines<R> {
    text: R,
    buffer: Vec<u8>,
    /// What has been read and not consumed.
    pending: std::ops::Range<usize>,
    is_first: bool,
    has_ended: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(text: R) -> Self {
        Self { text, buffer: vec![0; CHUNK_BYTES], pending: 0..0, is_first: true, has_ended: false }
    }

    /// What was not consumed, and the whole lines that have arrived since. It does not wait for
    /// more than one, so a slow pipe flows.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk<'_>>> {
        if self.has_ended {
            return Ok(None);
        }
        if self.pending.start > 0 {
            self.buffer.copy_within(self.pending.clone(), 0);
        }
        let mut filled = self.pending.len();
        let end = loop {
            if filled == self.buffer.len() {
                ensure!(filled < RECORD_BYTES_MAX, "a line or a quoted cell is longer than 64 MiB");
                self.buffer.resize(2 * filled, 0);
            }
            let fresh = self.text.read(&mut self.buffer[filled..])?;
            let last_newline = memchr::memrchr(b'\n', &self.buffer[filled..filled + fresh]);
            (filled, self.has_ended) = (filled + fresh, fresh == 0);
            match last_newline {
                Some(at) => break filled - fresh + at + 1,
                None if self.has_ended => break filled,
                None => {}
            }
        };
        self.pending = 0..filled;
        if std::mem::take(&mut self.is_first) {
            check_start(&self.buffer[..filled])?;
        }
        Ok((end > 0).then(|| Chunk { text: &self.buffer[..end], is_last: self.has_ended }))
    }

    /// Drops the first `len` bytes of the last chunk. The next chunk begins with the rest.
    pub fn consume(&mut self, len: usize) {
        self.pending.start = len;
    }
}

/// Refuses the kinds of text that would otherwise give wrong items without a word.
fn check_start(text: &[u8]) -> Result<()> {
    // A tar archive's signature follows a name that is padded with zeroes, so no line end precedes it.
    ensure!(
        !matches!(text.get(256..263), Some(b"\0ustar\0" | b"\0ustar ")),
        "it is a tar archive; unpack it, or pipe it through: tar -xOf"
    );
    ensure!(
        !matches!(text, [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..]),
        "it looks like UTF-16 without a byte order mark; convert it to UTF-8"
    );
    ensure!(
        text.contains(&b'\n') || !text.trim_ascii_end().contains(&b'\r'),
        "its lines end in CR alone; convert them with: tr '\\r' '\\n'"
    );
    Ok(())
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The first line, with its line end.
pub fn first_line(text: &[u8]) -> &[u8] {
    memchr::memchr(b'\n', text).map_or(text, |at| &text[..=at])
}
