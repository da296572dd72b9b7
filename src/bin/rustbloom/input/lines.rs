//! Splits text into batches of lines.

use std::io::Read;

use anyhow::{Result, ensure};

/// Small enough to stay in cache while its lines are hashed and printed.
const BATCH_BYTES: usize = 256 << 10;
const LINE_BYTES_MAX: usize = 64 << 20;

pub struct Lines<R> {
    text: R,
    buffer: Vec<u8>,
    /// The start of a line that the last batch left.
    pending: std::ops::Range<usize>,
    is_first: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(text: R) -> Self {
        Self { text, buffer: vec![0; BATCH_BYTES], pending: 0..0, is_first: true }
    }

    /// The whole lines that have arrived. It does not wait for more, so a slow pipe flows.
    pub fn next_batch(&mut self) -> Result<Option<Vec<&[u8]>>> {
        self.buffer.copy_within(self.pending.clone(), 0);
        let mut filled = self.pending.len();
        let end = loop {
            if filled == self.buffer.len() {
                ensure!(filled < LINE_BYTES_MAX, "a line is longer than 64 MiB");
                self.buffer.resize(2 * filled, 0);
            }
            let fresh = self.text.read(&mut self.buffer[filled..])?;
            let last_newline = memchr::memrchr(b'\n', &self.buffer[filled..filled + fresh]);
            filled += fresh;
            match last_newline {
                Some(at) => break filled - fresh + at + 1,
                None if fresh == 0 => break filled,
                None => {}
            }
        };
        self.pending = end..filled;
        let text = &self.buffer[..end];
        if std::mem::take(&mut self.is_first) {
            check_start(&self.buffer[..filled])?;
        }
        let (mut items, mut start) = (Vec::with_capacity(text.len() / 32), 0);
        for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
            let line = &text[start..end];
            items
                .extend(Some(line.strip_suffix(b"\r").unwrap_or(line)).filter(|it| !it.is_empty()));
            start = end + 1;
        }
        Ok((!text.is_empty()).then_some(items))
    }
}

/// Refuses the two kinds of text that would otherwise give wrong items without a word.
fn check_start(text: &[u8]) -> Result<()> {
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
