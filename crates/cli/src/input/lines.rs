//! Reads text in chunks of whole lines.

use std::io::Read;

use anyhow::{Result, ensure};

/// Small enough to stay in cache while its lines are hashed and printed.
pub const CHUNK_BYTES: usize = 256 << 10;
const RECORD_BYTES_MAX: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub text: &'a [u8],
    /// Whether the input is known to end here. Only then may the last line lack its line end.
    pub is_last: bool,
}

/// One thread's text: a chunk, and after it the start of a line.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    chunk_len: usize,
    filled: usize,
    is_last: bool,
}

impl Buffer {
    pub fn chunk(&self) -> Chunk<'_> {
        Chunk { text: &self.bytes[..self.chunk_len], is_last: self.is_last }
    }
}

pub struct Lines<R> {
    text: R,
    /// What has been read, and belongs to the next chunk.
    rest: Vec<u8>,
    is_first: bool,
    /// Also while a buffer is being filled, so that nobody reads on after an error.
    has_ended: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(text: R) -> Self {
        Self { text, rest: Vec::new(), is_first: true, has_ended: false }
    }

    /// Starts a buffer with what the last one left. Until [`Self::leave`], only that buffer can be filled.
    pub fn resume(&mut self, buffer: &mut Buffer) {
        buffer.bytes.resize(CHUNK_BYTES.max(self.rest.len().next_power_of_two()), 0);
        buffer.bytes.shrink_to_fit();
        buffer.bytes[..self.rest.len()].copy_from_slice(&self.rest);
        buffer.filled = self.rest.len();
        buffer.is_last = std::mem::replace(&mut self.has_ended, true);
    }

    /// Extends the buffer's chunk by the whole lines that have arrived, or says that there are no more.
    /// It does not wait for more than one, so a slow pipe flows.
    pub fn read_on(&mut self, buffer: &mut Buffer) -> Result<bool> {
        let Buffer { bytes, chunk_len, filled, is_last } = buffer;
        if *is_last {
            return Ok(false);
        }
        *chunk_len = loop {
            if *filled == bytes.len() {
                ensure!(
                    *filled < RECORD_BYTES_MAX,
                    "a line or a quoted cell is longer than 64 MiB"
                );
                bytes.resize(2 * *filled, 0);
            }
            let (start, fresh) = (*filled, self.text.read(&mut bytes[*filled..])?);
            (*filled, *is_last) = (start + fresh, fresh == 0);
            match memchr::memrchr(b'\n', &bytes[start..*filled]) {
                Some(at) => break start + at + 1,
                None if *is_last => break *filled,
                None => {}
            }
        };
        if std::mem::take(&mut self.is_first) {
            check_start(&bytes[..*filled])?;
        }
        Ok(*chunk_len > 0)
    }

    /// Keeps all but the buffer's first `used` bytes for the next chunk.
    pub fn leave(&mut self, buffer: &Buffer, used: usize) {
        buffer.bytes[used..buffer.filled].clone_into(&mut self.rest);
        self.has_ended = buffer.is_last;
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
