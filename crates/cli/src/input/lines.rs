//! Reads text in chunks of whole lines.

use std::io::Read;

use anyhow::{Result, ensure};
use rustbloom_core::cpu::line_length;

/// Small enough to stay in cache while its lines are hashed and printed.
pub const CHUNK_BYTES: usize = 256 << 10;
const RECORD_BYTES_MAX: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub text: &'a [u8],
    /// True if the input is known to end with this chunk. Only then may the last line lack its line
    /// end.
    pub is_last: bool,
}

/// One thread's read buffer. It holds a chunk of whole lines, followed by the start of the next
/// line.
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
    /// Bytes that have already been read, and belong to the next chunk.
    rest: Vec<u8>,
    is_first: bool,
    /// True if the file's lines end in CR alone. Each CR is then read as LF.
    has_cr_ends: bool,
    /// True at the end of the input. It is also true from `resume` until `leave`, so that if a
    /// thread fails in between, no other thread continues reading.
    has_ended: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(text: R) -> Self {
        Self { text, rest: Vec::new(), is_first: true, has_cr_ends: false, has_ended: false }
    }

    /// Starts `buffer` with the bytes that the previous buffer left over. No other buffer can be
    /// filled until [`Self::leave`] is called.
    pub fn resume(&mut self, buffer: &mut Buffer) {
        buffer.bytes.resize(CHUNK_BYTES.max(self.rest.len().next_power_of_two()), 0);
        buffer.bytes.shrink_to_fit();
        buffer.bytes[..self.rest.len()].copy_from_slice(&self.rest);
        buffer.filled = self.rest.len();
        buffer.is_last = std::mem::replace(&mut self.has_ended, true);
    }

    /// Extends the buffer's chunk by the whole lines that have arrived, and returns false if there
    /// are no more. It waits for one line at most, so that lines from a slow pipe are passed on
    /// promptly.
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
            let mut start = *filled;
            let fresh = self.text.read(&mut bytes[*filled..])?;
            (*filled, *is_last) = (start + fresh, fresh == 0);
            if self.is_first
                && (*is_last || *filled == bytes.len() || bytes[start..*filled].contains(&b'\n'))
            {
                self.is_first = false;
                self.has_cr_ends = check_start(&bytes[..*filled])?;
                start = 0;
            }
            if self.has_cr_ends {
                bytes[start..*filled]
                    .iter_mut()
                    .filter(|it| **it == b'\r')
                    .for_each(|it| *it = b'\n');
            }
            if *is_last {
                break *filled;
            }
            if let Some(at) = memchr::memrchr(b'\n', &bytes[start..*filled]) {
                break start + at + 1;
            }
        };
        Ok(*chunk_len > 0)
    }

    /// Keeps all but the buffer's first `used` bytes for the next chunk.
    pub fn leave(&mut self, buffer: &Buffer, used: usize) {
        buffer.bytes[used..buffer.filled].clone_into(&mut self.rest);
        self.has_ended = buffer.is_last;
    }
}

/// Refuses text that would otherwise silently give wrong items: a tar archive, and UTF-16 without
/// a byte order mark. Says whether its lines end in CR alone.
fn check_start(text: &[u8]) -> Result<bool> {
    // A tar signature follows a file name that is padded with zeroes. No newline precedes it, so it
    // lies within the first chunk.
    ensure!(
        !matches!(text.get(256..263), Some(b"\0ustar\0" | b"\0ustar ")),
        "it is a tar archive; unpack it, or pipe it through: tar -xOf"
    );
    ensure!(
        !matches!(text, [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..]),
        "it looks like UTF-16 without a byte order mark; give --encoding utf-16le or utf-16be"
    );
    if !without_line_end(first_line(text)).contains(&b'\r') {
        return Ok(false);
    }
    // A file with CR ends may have LFs inside quoted cells, and one that an editor put at its end.
    let unquoted = text.split(|&it| it == b'"').step_by(2);
    let line_feeds = unquoted.map(|it| memchr::memchr_iter(b'\n', it).count()).sum();
    let lone_returns = memchr::memchr_iter(b'\r', text)
        .filter(|&at| text.get(at + 1).is_some_and(|it| !b"\r\n".contains(it)));
    Ok(lone_returns.count() > line_feeds)
}

/// Files that `cat` has joined have a byte order mark at the start of each.
#[inline(always)]
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The first line, with its line end.
pub fn first_line(text: &[u8]) -> &[u8] {
    text.get(..=line_length(text)).unwrap_or(text)
}
